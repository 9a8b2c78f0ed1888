"""Writing the files that users name, so that neither a slip nor a crash loses one."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from shared.errors import InputError


@dataclass(frozen=True)
class OutputKind:
    """One kind of file that a command writes."""

    name: str
    """For errors, with its article: `a CSV of results`."""
    recognises: Callable[[Path], bool]
    """Tells from a file's content whether it is of this kind. It may raise on any other file."""


def claim_output(
    path: Path, kind: OutputKind, inputs: Iterable[str | Path | None], overwrite: bool | None
) -> None:
    """Raise an `InputError` unless `path` may be written. Call this before any work.

    A file may be replaced if it is an earlier output of `kind`, and is neither one of `inputs` nor
    inside one of them. With `overwrite`, any regular file may be. It is None for a command that
    has no `--overwrite`.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"Can't write {path}: it is not a regular file.")
    folder = next(parent for parent in _target(path).parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Can't write {path}: {folder} is not a writable folder.")
    if overwrite or not path.exists():
        return
    if any(_reads(Path(source).expanduser(), path) for source in inputs if source):
        cause = "is an input of this command"
    elif path.stat().st_size and not _is_of_kind(path, kind):
        cause = f"exists, and is not {kind.name} from dancin"
    else:
        return
    forced = "" if overwrite is None else ", or pass --overwrite to replace it"
    raise InputError(f"{path} {cause}. Move it or write elsewhere{forced}.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is complete and on the disk."""
    target = _target(path)
    draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            if target.exists():  # A file that the user made private stays private.
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # The rename lasts only once its folder is on the disk too.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """Write a file so that readers see the old content or the new, and never a part."""
    with replacing(path) as file:
        file.write(content)


def _target(path: Path) -> Path:
    """Follow links. Unlike `Path.resolve`, this does not raise on a loop of them."""
    return Path(os.path.realpath(path))


def _reads(source: Path, path: Path) -> bool:
    """Whether reading the file or folder `source` reads `path`, under any of its names."""
    if not os.path.exists(source):  # noqa: PTH110 - Unlike Path.exists, it takes overlong names.
        return False
    return any(place.samefile(source) for place in (path, *_target(path).parents))


def _is_of_kind(path: Path, kind: OutputKind) -> bool:
    try:
        return kind.recognises(path)
    except Exception:  # A parser can raise anything on a foreign file.
        return False
