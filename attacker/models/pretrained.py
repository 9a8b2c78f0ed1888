"""Load pretrained transformers and run them in batches, as fast as the device allows."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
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
MAX_CPU_PADDING = 8
"""The most padding tokens in a row on a CPU, which gains little from large batches."""
_LONE_SURROGATES = dict.fromkeys(range(0xD800, 0xE000), "\ufffd")


def well_formed(text: str) -> str:
    """Replace lone surrogates, such as half of a cut-off emoji, which tokenizers refuse."""
    return text.translate(_LONE_SURROGATES)


def load_model(name: str, kind: str) -> tuple[Any, Any]:
    """Return a frozen float32 model and its tokenizer. `kind` names a transformers Auto class.

    Both are checked, because the library fills in missing weights with random ones.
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
        self.device = device
        self.dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        self.model, self.tokenizer = load_model(name, kind)
        self.model.to(device)
        # Only matrix products lose precision: embeddings, norms and the residual stream keep it.
        for layer in self.model.modules():
            if isinstance(layer, nn.Linear):
                layer.to(self.dtype)

    def run(self, output: str, *columns: Sequence[str]) -> list[tuple[Tensor, int]]:
        """Run the model on texts, or on pairs that are given as two columns of texts.

        Returns for each input its row of the model's `output`, on the CPU, and its token count.
        """
        encoded = self.tokenizer(
            *([well_formed(text) for text in column] for column in columns),
            truncation=True,
            max_length=MAX_TOKENS,
            split_special_tokens=True,  # A literal "<mask>" in a message stays text.
            return_attention_mask=True,
            return_token_type_ids=None if len(columns) == 2 else False,
        )
        lengths, rows = [*map(len, encoded["input_ids"])], dict[int, Tensor]()
        mixed = self.dtype != torch.float32
        for batch in self._batches(lengths):
            inputs = {
                name: self._pad(name, [values[i] for i in batch])
                for name, values in encoded.items()
            }
            with (
                torch.no_grad(),
                torch.autocast(self.device, self.dtype) if mixed else nullcontext(),
            ):
                rows.update(zip(batch, self.model(**inputs)[output].float().cpu(), strict=True))
        return [(rows[i], length) for i, length in enumerate(lengths)]

    def _batches(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Yield the indices of inputs of similar length, longest first."""
        order = sorted(range(len(lengths)), key=lambda i: -lengths[i])
        while order:
            width = max(1, lengths[order[0]])
            batch = order[: max(1, BATCH_TOKENS // width)]
            if self.device == "cpu":
                batch = [i for i in batch if width - lengths[i] <= MAX_CPU_PADDING]
            order = order[len(batch) :]
            yield batch

    def _pad(self, name: str, rows: Sequence[list[int]]) -> Tensor:
        filler = (self.tokenizer.pad_token_id or 0) if name == "input_ids" else 0
        width = max(map(len, rows))
        return torch.tensor(
            [row + [filler] * (width - len(row)) for row in rows], device=self.device
        )
