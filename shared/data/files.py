"""List the plain files inside a file, folder or archive.

Archives are unpacked in memory, so no member's name or link can reach the disk.
"""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from shared.data.labels import usual_class
from shared.data.reading import MAX_NESTING, File, check_count, check_size, warn
from shared.errors import InputError

_DAMAGED = (EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)
_COMPRESSED: dict[bytes, Callable[[io.BytesIO], io.BufferedIOBase]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}


def read_files(source: Path) -> list[File]:
    """Return every file that `source` holds, sorted by path, without hidden files."""
    try:
        return sorted(_Unpacker(source).files(), key=lambda file: file.path.parts)
    except OSError as error:
        raise InputError(f"Can't read {error.filename or source}: {error.strerror}.") from error


def is_workbook(data: bytes) -> bool:
    is_zip = data.startswith(b"PK\x03\x04")
    return is_zip and "xl/workbook.xml" in zipfile.ZipFile(io.BytesIO(data)).namelist()


class _Unpacker:
    """Keeps one source's running totals, so that the limits cover all its files together."""

    def __init__(self, source: Path) -> None:
        self._source, self._size, self._count = source, 0, 0

    def files(self) -> Iterator[File]:
        is_folder = self._source.is_dir()
        paths = list(self._walk(self._source, set())) if is_folder else [self._source]
        check_size(sum(path.stat().st_size for path in paths), self._source)
        for path in paths:
            place = path.relative_to(self._source).as_posix() if is_folder else path.name
            with path.open("rb") as stream:
                file = File(str(path), PurePosixPath(place), self._read(stream))
            yield from self._unpack(file, depth=0)

    def _walk(self, folder: Path, seen: set[Path]) -> Iterator[Path]:
        seen.add(folder.resolve())
        for path in sorted(folder.iterdir()):
            if path.is_dir():
                # Maildir starts the names of its folders with a dot.
                is_hidden = _is_hidden(path.name) and not (path / "cur").is_dir()
                if not is_hidden and path.resolve() not in seen:
                    yield from self._walk(path, seen)
            elif not _is_hidden(path.name) and self._admit(path, path.is_file()):
                yield path

    def _unpack(self, file: File, depth: int) -> list[File]:
        if depth > MAX_NESTING:
            raise InputError(f"{file.name}: archives are nested too deeply. Unpack it first.")
        self._size -= len(file.data)  # Only what an archive holds counts towards the limit.
        try:
            members = self._members(file)
        # zipfile raises RuntimeError for a password or an unknown kind of compression.
        except (*_DAMAGED, OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{file.name}: the archive can't be unpacked ({error}).") from error
        if members is None:
            return [file]
        return [plain for member in members for plain in self._unpack(member, depth + 1)]

    def _members(self, file: File) -> list[File] | None:
        """Return what an archive or a compressed file holds, or None for any other file."""
        packed = io.BytesIO(file.data)
        for magic, decompress in _COMPRESSED.items():
            if re.match(magic, file.data):
                is_marked = file.suffix in (".gz", ".bz2", ".xz")
                path = file.path.with_suffix("") if is_marked else file.path
                return [File(file.name, path, self._read(decompress(packed)))]
        if file.data[257:263] in (b"ustar\0", b"ustar "):
            with tarfile.open(fileobj=packed, mode="r:") as tar:
                return list(self._tar_members(file, tar))
        if not file.data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            self._size += len(file.data)
            return None
        with zipfile.ZipFile(packed) as archive:
            # zipfile never yields more than a member's declared size.
            self._add_size(sum(member.file_size for member in archive.infolist()))
            if is_workbook(file.data):
                return None
            return [
                _member(file, member.filename, archive.read(member))
                for member in archive.infolist()
                if not member.is_dir() and self._wanted(file, member.filename, is_regular=True)
            ]

    def _tar_members(self, file: File, tar: tarfile.TarFile) -> Iterator[File]:
        for member in tar:
            is_regular = member.isfile() or member.islnk()
            if member.isdir() or not self._wanted(file, member.name, is_regular):
                continue
            try:
                stream = tar.extractfile(member)
            except KeyError as error:
                raise tarfile.ReadError(f"{member.name} links to a missing file") from error
            if isinstance(stream, io.BufferedIOBase):
                yield _member(file, member.name, self._read(stream))

    def _wanted(self, archive: File, name: str, is_regular: bool) -> bool:
        *folders, last = _parts(name) or ["."]
        is_in_hidden = any(map(_is_hidden, folders)) and folders[-1] not in ("cur", "new")
        is_hidden = _is_hidden(last) or is_in_hidden
        return not is_hidden and self._admit(f"{archive.name}/{name}", is_regular)

    def _admit(self, name: object, is_regular: bool) -> bool:
        self._count += 1
        check_count(self._count, self._source)
        if not is_regular:
            warn(name, "left out, because it is a link or a special file.")
        return is_regular

    def _read(self, stream: io.BufferedIOBase) -> bytes:
        buffer = io.BytesIO()
        while chunk := stream.read(2**20):
            self._add_size(len(chunk))
            buffer.write(chunk)
        return buffer.getvalue()

    def _add_size(self, size: int) -> None:
        self._size += size
        check_size(self._size, self._source)


def _member(archive: File, name: str, data: bytes) -> File:
    """Put a member in its archive's place. `spam.zip` counts as a folder named `spam`."""
    label = usual_class(archive.path.name.partition(".")[0]) or ""
    return File(f"{archive.name}/{name}", archive.path.parent.joinpath(label, *_parts(name)), data)


def _parts(name: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")
