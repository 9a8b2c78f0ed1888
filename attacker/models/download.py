"""Fetch a pretrained model whole, once, at a known revision."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from tqdm import tqdm

from shared.errors import InputError

logger = logging.getLogger(__name__)


class Release(NamedTuple):
    revision: str
    megabytes: int
    licence: str


RELEASES = {
    "facebook/bart-base": Release("aadd2ab0ae0c8268c7c9693540e9904811f36177", 560, "Apache-2.0"),
    "cross-encoder/nli-deberta-v3-base": Release(
        "6c749ce3425cd33b46d187e45b92bbf96ee12ec7", 746, "Apache-2.0"
    ),
    "sentence-transformers/all-MiniLM-L6-v2": Release(
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", 92, "Apache-2.0"
    ),
}
"""The presets' own models. Any other is fetched from its main branch."""

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "sp*.model", "sentencepiece*.model")
_COMPANIONS = ("*config.json", "*.index.json", "special_tokens_map.json", "merges.txt")
_PROGRESS_STEPS = 5


def model_folder(name: str) -> Path:
    """Return a model's folder, after downloading it from huggingface.co if it is not cached."""
    if Path(name).is_dir():
        return Path(name)
    release = RELEASES.get(name)
    revision = release and release.revision
    try:
        if _is_whole(folder := _snapshot(name, revision, _WEIGHTS[0], local_files_only=True)):
            return folder
    except (LocalEntryNotFoundError, ValueError):
        pass
    size = f" ({release.megabytes} MB, {release.licence})" if release else ""
    logger.info("Downloading the model %s%s. This happens once.", name, size)
    try:
        for weights in _WEIGHTS:  # The second is the older format, which some models still have.
            if _is_whole(folder := _snapshot(name, revision, weights, tqdm_class=_Progress)):
                break
    except Exception as error:  # The hub's client and its transports have no common base class.
        raise InputError(
            f"can't load the model {name!r}: it is no folder, and it could not be downloaded "
            f"({first_line(error)}). Check the name, the network and the disk, and repeat the "
            "command. `dancin scan` and --preset paper download nothing."
        ) from error
    return folder


def first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def _snapshot(name: str, revision: str | None, weights: str, **options: Any) -> Path:
    wanted = [weights, *_VOCABULARIES, *_COMPANIONS]
    folder = snapshot_download(
        name, revision=revision, allow_patterns=wanted, ignore_patterns=["*/*"], **options
    )
    return Path(str(folder))


def _is_whole(folder: Path) -> bool:
    """Look for each needed file, since another program may have cached only some of them."""
    return all(
        any(file.exists() for pattern in patterns for file in folder.glob(pattern))
        for patterns in (["config.json"], _WEIGHTS, _VOCABULARIES)
    )


class _Progress(tqdm):  # type: ignore[misc]
    """Logs a download's progress in lines, which suit both a CI job and a terminal with a bar."""

    def __init__(self, *args: Any, **options: Any) -> None:
        # Of the client's three bars, this one counts the bytes that have reached the disk.
        self._counts_bytes = options.get("unit") == "B" and options["desc"] != "Downloading bytes"
        self._told = 0
        options.pop("name", None)  # Older clients pass it, and tqdm refuses it.
        super().__init__(*args, **options)

    def display(self, *_: Any, **__: Any) -> None:
        if self._counts_bytes and (self.total or 0) > 10**7:
            step = _PROGRESS_STEPS * self.n // self.total
            if step > self._told:
                self._told = step
                logger.info("  %d of %d MB", self.n // 10**6, self.total // 10**6)

    def close(self) -> None:
        self.disable = True
