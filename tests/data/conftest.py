import pytest

from shared.data import load_messages


@pytest.fixture
def load(tmp_path):
    """Write a file and load it, as (text, label) pairs."""

    def write_and_load(name, content, **columns):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(message.text, message.label) for message in load_messages(path, **columns)]

    return write_and_load


@pytest.fixture
def load_folder(tmp_path):
    """Write a folder of files and load it, as (text, label) pairs."""

    def write_and_load(files, **options):
        for name, content in files.items():
            path = tmp_path / "folder" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(m.text, m.label) for m in load_messages(tmp_path / "folder", **options)]

    return write_and_load
