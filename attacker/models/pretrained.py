"""Load pretrained transformers and run them in batches, as fast as the device allows."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from attacker.models.devices import has_bfloat16
from attacker.models.download import first_line, model_folder
from shared.errors import InputError

BATCH_TOKENS = 1024
MAX_TOKENS = 512
CPU_PADDING = 8
"""A CPU pays for padding in full and gains little from large batches, so no row gets more."""
# Half of an emoji, as cut-off exports have them, is no Unicode that a tokenizer accepts.
_LONE_SURROGATES = dict.fromkeys(range(0xD800, 0xE000), "\ufffd")


def well_formed(text: str) -> str:
    return text.translate(_LONE_SURROGATES)


def load_model(name: str, kind: str) -> tuple[Any, Any]:
    """A model in float32 and its tokenizer, both checked: the library fills gaps with noise.

    `kind` is the name of a transformers Auto class.
    """
    # oneDNN keeps a kernel for each of the last 1,024 matrix shapes. Texts come in every
    # length, so a service would grow by a gigabyte. Both sizes are read on first use.
    for size in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(size, "32")
    folder = model_folder(name)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    def unusable(cause: str) -> InputError:
        remedy = "" if Path(name).is_dir() else f" Delete {folder.parents[1]} to fetch it again."
        return InputError(f"can't load the model {name!r}: {cause.rstrip('.')}.{remedy}")

    try:
        model, report = getattr(transformers, kind).from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    except Exception as error:  # The loaders of each file format have no common base class.
        raise unusable(first_line(error)) from error
    # Nothing here reads an encoder's pooler, and many are published without one.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise unusable(f"it lacks {len(missing)} of its weights, such as {missing[0]}")
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise unusable("its tokenizer has no vocabulary")
    return model.eval().requires_grad_(False), tokenizer


class Pretrained:
    """A frozen model and its tokenizer."""

    def __init__(self, name: str, kind: str, device: str) -> None:
        self.name, self.device = name, device
        self.dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        self.model, self.tokenizer = load_model(name, kind)
        self.model.to(device)
        # Only matrix products lose precision: embeddings, norms and the residual stream keep it.
        for layer in self.model.modules():
            if isinstance(layer, nn.Linear):
                layer.to(self.dtype)

    def tokenize(self, *columns: Sequence[str], **options: Any) -> Any:
        """Texts, or two columns of texts for pairs. A literal `<mask>` in a text stays text."""
        texts = [[well_formed(text) for text in column] for column in columns]
        return self.tokenizer(
            *texts, truncation=True, max_length=MAX_TOKENS, split_special_tokens=True, **options
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        mixed = self.dtype != torch.float32
        kind = torch.device(self.device).type if mixed else "cpu"
        with torch.no_grad(), torch.autocast(kind, torch.bfloat16, enabled=mixed):
            yield

    def batches(self, rows: Sequence[Sequence[int]]) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """Rows of similar length: their indices, ids (batch, time), and 1 for each real token."""
        order = sorted(range(len(rows)), key=lambda i: -len(rows[i]))
        while order:
            width = max(1, len(rows[order[0]]))
            chosen = order[: max(1, BATCH_TOKENS // width)]
            if self.device == "cpu":
                chosen = [i for i in chosen if width - len(rows[i]) <= CPU_PADDING]
            order = order[len(chosen) :]
            ids = self.pad([rows[i] for i in chosen], self.tokenizer.pad_token_id or 0)
            yield chosen, ids, self.pad([[1] * len(rows[i]) for i in chosen], 0)

    def pad(self, rows: Sequence[Sequence[int]], filler: int) -> Tensor:
        width = max(map(len, rows))
        padded = [[*row, *[filler] * (width - len(row))] for row in rows]
        return torch.tensor(padded, device=self.device)
