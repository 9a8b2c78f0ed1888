"""A Hugging Face sequence classifier, as `--model hf:NAME` serves it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from oracle_service.models.base import Floats, softmax
from shared.errors import InputError

_TOKENS_AT_ONCE = 4_096
_USUAL_WINDOW, _NO_LIMIT = 512, 10**9
_CHARS_PER_TOKEN = 8
"""A generous guess, for how much of a long text to tokenize first."""
_SPARE_TOKENS = 256
"""Cutting a text can change its last tokens, so this many have to lie beyond the window."""


class HuggingFaceModel:
    """A sequence classifier from the hub, a folder or a pipeline. It reads only its window.

    With `independent`, each logit goes through a sigmoid, and otherwise all go through a softmax.
    """

    def __init__(self, source: Any, independent: bool = False) -> None:
        from scipy.special import expit

        if isinstance(source, str):
            name, limit, (self._model, self._tokenizer) = f"hf:{source}", None, _load(source)
        else:
            name, self._model, self._tokenizer = "The pipeline", source.model, source.tokenizer
            limit = source._preprocess_params.get("max_length")
        config = self._model.config
        if len(self._tokenizer) <= len(self._tokenizer.all_special_tokens):
            raise InputError(f"{name} has no vocabulary. Save its tokenizer beside the model.")
        if mismatch := _head_mismatch(config, independent):
            raise InputError(f"{name} {mismatch}.")
        self.classes = [str(config.id2label[index]) for index in range(config.num_labels)]
        self._activation = expit if independent else softmax
        self._window = _window(self._model, self._tokenizer, limit)
        # A decoder with no padding token refuses any batch, even one that needs no padding.
        self._takes_batches = getattr(config.get_text_config(), "pad_token_id", None) is not None

    def probabilities(self, texts: Sequence[str]) -> Floats:
        """Only texts of one length share a batch, since padding changes many models' scores."""
        import torch

        encoded = list(map(self._encode, texts))
        alike = defaultdict(list)
        for row, inputs in enumerate(encoded):
            tokens = inputs["input_ids"]  # BART and T5 also need equally many end tokens.
            alike[len(tokens), tokens.count(self._tokenizer.eos_token_id)].append(row)
        logits = np.empty((len(texts), len(self.classes)))
        for (length, _), rows in alike.items():
            size = max(1, _TOKENS_AT_ONCE // length) if self._takes_batches else 1
            for start in range(0, len(rows), size):
                batch = rows[start : start + size]
                tensors = {
                    name: torch.tensor(
                        [encoded[row][name] for row in batch], device=self._model.device
                    )
                    for name in encoded[batch[0]]
                }
                with torch.inference_mode(), _without_dropout(self._model):
                    logits[batch] = self._model(**tensors).logits.float().cpu().numpy()
        return np.asarray(self._activation(logits))

    def _encode(self, text: str) -> dict[str, list[int]]:
        """Return the tokens in the window, without tokenizing all of a long text."""
        tokenizer, enough = self._tokenizer, self._window + _SPARE_TOKENS
        end = enough * _CHARS_PER_TOKEN if tokenizer.truncation_side == "right" else len(text)
        while end < len(text) and len(tokenizer(text[:end], verbose=False).input_ids) < enough:
            end *= 8
        encode = partial(tokenizer, truncation=True, max_length=self._window)
        inputs = encode(text[:end])
        if not inputs.input_ids:  # No model takes an empty sequence.
            inputs = encode(tokenizer.eos_token or tokenizer.unk_token or ".")
        return dict(inputs)


@contextmanager
def _without_dropout(model: Any) -> Iterator[None]:
    """Score a model that is still in training mode as it will be deployed, and then restore it."""
    training = [module for module in model.modules() if module.training] if model.training else []
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


def _load(name: str) -> tuple[Any, Any]:
    """Return the model and the tokenizer."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    try:
        # In half precision, a score depends on the other texts of its batch.
        model, loading = AutoModelForSequenceClassification.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # The hub, the config and the weights each raise their own.
        raise InputError(f"Can't load hf:{name}: {error}") from error
    if loading["missing_keys"]:
        raise InputError(f"hf:{name} has no trained classifier: its scores would be random.")
    return model, tokenizer


def _head_mismatch(config: Any, independent: bool) -> str | None:
    """Return why the head's logits can't be read as asked, with the remedy."""
    if config.problem_type == "regression":
        return "is a regression model: call it from a py: function, and give --threshold"
    if config.num_labels == 1 or config.problem_type == "multi_label_classification":
        return None if independent else "scores each class by itself: add --scores independent"
    if independent and config.problem_type == "single_label_classification":
        return "declares that it chooses one of its classes: leave out --scores independent"
    return None


def _window(model: Any, tokenizer: Any, asked: int | None) -> int:
    """Return the most tokens in one input. XLNet states -1, and a tokenizer with no limit 1e30."""
    config = model.config.get_text_config()
    limits = [getattr(config, key, None) for key in ("max_position_embeddings", "max_seq_len")]
    limits += [tokenizer.model_max_length, asked]
    for name, module in model.named_modules():
        # RoBERTa and its kin number their positions from just after the padding index.
        padding = getattr(module, "padding_idx", None)
        if name.endswith("position_embeddings") and padding is not None:
            limits.append(len(module.weight) - padding - 1)
    stated = (int(limit) for limit in limits if limit and 0 < limit < _NO_LIMIT)
    return min(stated, default=_USUAL_WINDOW)
