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
