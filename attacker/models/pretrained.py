"""Load pretrained transformers and run them in batches, as fast as the device allows."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from attacker.models.adapter import Adapter, merge
from attacker.models.devices import has_bfloat16
from attacker.models.download import first_line, model_folder
from shared.errors import InputError

BATCH_TOKENS, GPU_BATCH_TOKENS = 1024, 8192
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
    """A frozen model and its tokenizer, with some adapters merged into it."""

    def __init__(self, name: str, kind: str, device: str, *adapters: Adapter) -> None:
        self.device = device
        self.dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        self.model, self.tokenizer = load_model(name, kind)
        self.model.to(device)
        for adapter in adapters:
            merge(self.model.base_model, adapter)
        # Only matrix products lose precision: embeddings, norms and the residual stream keep it.
        for layer in self.model.base_model.modules():
            if isinstance(layer, nn.Linear):
                layer.to(self.dtype)

    def precision(self) -> AbstractContextManager[Any]:
        """Return the context in which the model has to run."""
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device, self.dtype) if mixed else nullcontext()

    def tokenize(self, *columns: Sequence[str], **options: Any) -> Any:
        """Tokenize texts, or pairs that are given as two columns of texts."""
        return self.tokenizer(
            *([well_formed(text) for text in column] for column in columns),
            truncation=True,
            max_length=MAX_TOKENS,
            split_special_tokens=True,  # A literal "<mask>" in a message stays text.
            return_attention_mask=True,
            return_token_type_ids=False,
            **options,
        )

    @torch.no_grad()
    def states(self, *columns: Sequence[str]) -> list[Tensor]:
        """Return an encoder's last states (tokens, width) for each text or pair."""
        tokens, rows = self.tokenize(*columns)["input_ids"], dict[int, Tensor]()
        for batch in self.batches([*map(len, tokens)]):
            with self.precision():
                states = self.model(*self.pad([tokens[i] for i in batch])).last_hidden_state
            rows |= {i: row[: len(tokens[i])].float() for i, row in zip(batch, states, strict=True)}
        return [rows[i] for i in range(len(tokens))]

    def batches(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Yield the indices of inputs of similar length, longest first."""
        order = sorted(range(len(lengths)), key=lambda i: -lengths[i])
        size = GPU_BATCH_TOKENS if self.device == "cuda" else BATCH_TOKENS
        while order:
            width = max(1, lengths[order[0]])
            batch = order[: max(1, size // width)]
            if self.device == "cpu":
                batch = [i for i in batch if width - lengths[i] <= MAX_CPU_PADDING]
            order = order[len(batch) :]
            yield batch

    def pad(self, rows: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """Return the tokens (rows, time), and a mask that is false for padding."""
        filler, width = self.tokenizer.pad_token_id or 0, max(map(len, rows))
        tokens = torch.tensor([row + [filler] * (width - len(row)) for row in rows])
        mask = torch.arange(width) < torch.tensor([*map(len, rows)])[:, None]
        return tokens.to(self.device), mask.to(self.device)
