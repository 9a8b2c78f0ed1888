"""Load pretrained transformers and run them in batches, as fast as the device allows."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from shared.errors import InputError

BATCH_TOKENS = 1024
MAX_TOKENS = 512
CPU_PADDING = 8
"""A CPU pays for padding in full and gains little from large batches, so no row gets more."""
# Half of an emoji, as cut-off exports have them, is no Unicode that a tokenizer accepts.
_LONE_SURROGATES = dict.fromkeys(range(0xD800, 0xE000), "\ufffd")


def _matrix_dtype(device: str) -> torch.dtype:
    """bfloat16 where the hardware has it: about three times as fast on such a CPU."""
    if device.startswith("cuda"):
        return torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float32
    native = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def _fetch(loader: Any, name: str, **options: Any) -> Any:
    """From the local cache if it is there, so that a second start needs no network."""
    with suppress(Exception):
        return loader.from_pretrained(name, local_files_only=True, **options)
    try:
        return loader.from_pretrained(name, **options)
    except Exception as error:  # the hub client and the loaders have no common base class
        raise InputError(
            f"can't load the model {name!r}: {str(error).strip().splitlines()[0]} Name a model "
            "on huggingface.co or a local folder, or use --preset paper, which downloads nothing."
        ) from error


class _PackedLinear(nn.Module):
    """A frozen layer whose weights are put in oneDNN's order once, not for every product."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        weight = layer.weight if isinstance(layer, nn.Linear) else layer.weight.T.contiguous()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight, BATCH_TOKENS // 4)
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        product = torch.ops.mkldnn._linear_pointwise
        outputs: Tensor = product(inputs.bfloat16(), self._packed, self.bias, "none", [], "")
        return outputs


class Pretrained:
    """A frozen model and its tokenizer. `kind` is the name of a transformers Auto class."""

    def __init__(self, name: str, kind: str, device: str) -> None:
        # oneDNN keeps a kernel for each of the last 1,024 matrix shapes. Texts come in every
        # length, so a service would grow by a gigabyte. Both sizes are read on first use.
        for size in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
            os.environ.setdefault(size, "32")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.name, self.device, self.dtype = name, device, _matrix_dtype(device)
        self.model = _fetch(getattr(transformers, kind), name, dtype=torch.float32)
        self.tokenizer = _fetch(transformers.AutoTokenizer, name)
        self.model.eval().requires_grad_(False).to(device)
        # Only matrix products lose precision: embeddings, norms and the residual stream keep it.
        if head := self.model.get_output_embeddings():  # untied, to leave the embeddings alone
            head.weight = nn.Parameter(head.weight.clone(), requires_grad=False)
            if head.bias is not None:
                head.bias = nn.Parameter(head.bias.clone(), requires_grad=False)
            # Centring keeps the softmax as it is, and brings logits into bfloat16's accurate range.
            head.weight -= head.weight.mean(0)
        packs = device == "cpu" and self.dtype == torch.bfloat16
        for module in list(self.model.modules()):
            for part, layer in module.named_children():
                if isinstance(layer, nn.Linear | transformers.pytorch_utils.Conv1D):
                    layer.to(self.dtype)
                    setattr(module, part, _PackedLinear(layer) if packs else layer)
                elif type(layer).__name__ == "NewGELUActivation":  # the same formula, fused
                    setattr(module, part, nn.GELU(approximate="tanh"))

    def tokenize(self, *columns: Sequence[str], **options: Any) -> Any:
        """Texts, or two columns of texts for pairs. A literal `<mask>` in a text stays text."""
        texts = [[text.translate(_LONE_SURROGATES) for text in column] for column in columns]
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
