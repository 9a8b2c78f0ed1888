"""Watch a model as it loads: hash the files that it reads, and notice an outdated pickle."""

import hashlib
import inspect
import os
import re
import shlex
import shutil
import site
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import oracle_service
import shared
from oracle_service.bridges.base import SOME_TEXTS, kind_of
from oracle_service.models.base import Classifier
from shared.bridging import VERSION_MISMATCH

MAX_SCRIPT_BYTES = 1 << 20
_WEIGHTS = "joblib|pkl|pickle|skops|onnx|safetensors|gguf|pt|pth|bin|ftz|h5|keras|tflite|ubj|cbm"
_NAMED_WEIGHTS = re.compile(rf"(?<![\w./-])[\w./-]+\.(?:{_WEIGHTS})\b")
_HUGGING_FACE_FILE = re.compile(
    r"(.*config|.*token.*|.*\.index|vocab.*)\.json|(vocab.*|merges|dict)\.txt"
    r"|.*model.*\.bin|.*\.(safetensors|model|spm|codes|tiktoken)"
)
_NO_MODEL_FILE = re.compile(
    r"^/(proc|sys|dev)/|\.(egg|dist)-info/|\.log$|/\.cache/(matplotlib|huggingface)/[^/]*$"
)


@contextmanager
def _listening(event: str, listener: Callable[..., None]) -> Iterator[None]:
    """Call `listener` with the arguments of each of Python's audit events of this name."""
    wanted: str | None = event

    def hook(name: str, arguments: tuple[Any, ...]) -> None:
        if name == wanted:
            listener(*arguments)

    sys.addaudithook(hook)
    try:
        yield
    finally:
        wanted = None  # A hook can't be removed.


@contextmanager
def reporting_mismatches(source: str) -> Iterator[None]:
    """Print one line if a pickle from another scikit-learn is loaded inside the block.

    The user's module may silence warnings, so scikit-learn's is caught when it is constructed.
    """
    stderr = sys.stderr
    made: list[Any] = []
    patched: list[tuple[Any, Any]] = []

    def patch(module: str, _: str) -> None:
        if patched or not module.startswith("sklearn."):
            return
        from sklearn.exceptions import InconsistentVersionWarning as Mismatch

        def record(warning: Any, **versions: str) -> None:
            original(warning, **versions)
            made.append(warning)

        original, Mismatch.__init__ = Mismatch.__init__, record
        patched.append((Mismatch, original))

    try:
        with _listening("pickle.find_class", patch):  # Import scikit-learn only if it is used.
            yield
    finally:
        for kind, original in patched:
            kind.__init__ = original
    if made:
        saved, here = made[0].original_sklearn_version, made[0].current_sklearn_version
        print(
            f"A pickle that {source} loads {VERSION_MISMATCH} {saved}, and may score differently "
            f"under {here}. Install scikit-learn=={saved}, or fit and save the model again.",
            file=stderr,
        )


@contextmanager
def recording_reads() -> Iterator[set[Path]]:
    """Yield a set that ends up with the files that the block imported, or read and never wrote."""
    reads: set[Path] = set()
    writes: set[Path] = set()
    modules = set(sys.modules)

    def note(file: str | bytes | int, _: str | None, flags: int) -> None:
        if isinstance(file, int):
            return
        name = os.fsdecode(file)
        with suppress(ValueError):
            name = source_from_cache(name) if name.endswith(".pyc") else name
        (writes if flags & (os.O_WRONLY | os.O_CREAT) else reads).add(Path(name).absolute())

    with _listening("open", note):
        yield reads
    new = (sys.modules[name] for name in set(sys.modules) - modules)
    files = (getattr(module, "__dict__", {}).get("__file__") for module in new)
    reads.update(Path(file).absolute() for file in files if isinstance(file, str))
    reads -= writes


def digest_of(source: str, reads: Collection[Path], behind: Sequence[str] = ()) -> str | None:
    """Hash the files of a `--model`, given the `reads` of its loading. spamd has no digest.

    A hardened file may only name the model `behind` it, whose files then count too.
    """
    if behind:
        parts = [digest_of(each, reads) or "" for each in (source, *behind)]
        return _hash(parts) if all(parts) else None
    kind, target = kind_of(source)
    if kind == "spamd":
        return None
    if kind == "hf" and not Path(target).is_dir():
        return _hash([_commit(target)])
    if kind == "hf":
        named, others = [], _hugging_face_files(Path(target))
    elif kind == "cmd":
        named, others = _command_files(target), set()
    elif kind == "py":
        named, others = [], _users_files(reads, target.partition(":")[0].partition(".")[0])
    else:
        named = [Path(source).absolute()]
        others = _users_files(reads)
    others = others.union(*map(_files_named_in, [*named, *others])) - {*named}
    # What `source` names is known by its place there, so a renamed model file stays the same.
    labelled = sorted({f"{path.name} {_file_hash(path)}" for path in others})
    return _hash([*map(_file_hash, named), *labelled])


def digest_in_memory(source: Any, model: Classifier) -> str | None:
    """Hash a function's source code, or another model's scores on a few texts.

    A pickle would not do, as it differs from one process to the next.
    """
    with suppress(Exception):  # A function from a prompt has no source, and a model may raise.
        if kind_of(source)[0] == "py":
            return _hash([inspect.getsource(source)])
        return _hash(f"{score:.6g}" for score in model.probabilities(SOME_TEXTS).flat)
    return None


def _commit(name: str) -> str:
    """The hub's cache keeps a model's files in a folder that is named after their commit."""
    from transformers.utils.hub import cached_file

    try:
        config = cached_file(name, "config.json", local_files_only=True)
    except OSError:  # An adapter has no config.json.
        config = cached_file(name, "adapter_config.json", local_files_only=True)
    return Path(str(config)).parent.name


def _hugging_face_files(folder: Path) -> set[Path]:
    """List the weights, the config and the tokenizer, without a trainer's other files."""
    return {
        path
        for path in folder.absolute().iterdir()
        if _HUGGING_FACE_FILE.fullmatch(path.name) and _is_model_file(path)
    }


def _command_files(line: str) -> list[Path]:
    program, *arguments = shlex.split(line)
    words = [shutil.which(program) or program, *(word.split("=", 1)[-1] for word in arguments)]
    return [path for word in words if _is_model_file(path := Path(word).absolute())]


def _users_files(reads: Iterable[Path], package: str = "") -> set[Path]:
    """Keep the files outside Python's installation and dancin, and all those of `package`."""
    foreign = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    foreign += [*oracle_service.__path__, *shared.__path__]
    module = sys.modules.get(package)
    own = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]

    def lying_in(places: Iterable[str | None]) -> set[Path]:
        roots = tuple(os.path.realpath(place) + os.sep for place in places if place)
        return {path for path, real in resolved.items() if real.startswith(roots)}

    resolved = {path: os.path.realpath(path) + os.sep for path in reads}
    return set(filter(_is_model_file, (resolved.keys() - lying_in(foreign)) | lying_in(own)))


def _files_named_in(path: Path) -> set[Path]:
    """Find the weights that a script or a config points to.

    Python sees no file that compiled code opens, that another process does, or that is read later.
    """
    with path.open("rb") as file:
        content = file.read(MAX_SCRIPT_BYTES)
    if path.name == "config.json" and b'"model_type"' in content:
        return _hugging_face_files(path.parent)
    if path.suffix not in (".py", ".sh") and not content.startswith(b"#!"):
        return set()
    names = _NAMED_WEIGHTS.findall(content.decode(errors="replace"))
    places = (folder / name for name in names for folder in (Path.cwd(), path.parent))
    return set(filter(_is_model_file, places))


def _is_model_file(path: Path) -> bool:
    with suppress(OSError):  # An argument may be too long for a file's name.
        return path.is_file() and os.access(path, os.R_OK) and not _NO_MODEL_FILE.search(str(path))
    return False


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash(parts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\n".join(parts))).hexdigest()
