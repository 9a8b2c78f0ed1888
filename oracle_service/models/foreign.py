"""Classifiers that were trained elsewhere: a scikit-learn pipeline, or a Hugging Face model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oracle_service.models.base import Floats, require, softmax
from shared.errors import InputError

_TEXTS_AT_ONCE = 32
_USUAL_MAX_TOKENS = 512


class Pipeline:
    """Takes raw texts. Without `predict_proba`, as with a linear SVM, it gives labels only."""

    def __init__(self, pipeline: Any) -> None:
        self.estimator = pipeline
        self.classes = [str(name) for name in pipeline.classes_]

    def probabilities(self, texts: Sequence[str]) -> Floats:
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(list(texts)), np.float64)
        chosen = np.asarray(self.estimator.predict(list(texts)))
        return np.asarray(chosen[:, None] == np.asarray(self.estimator.classes_), np.float64)


class HuggingFaceModel:
    """A sequence classifier from the hub or a folder. It reads only as far as its window."""

    def __init__(self, name: str) -> None:
        require(f"hf:{name}", "torch", "transformers")
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        try:
            self._model, loading = AutoModelForSequenceClassification.from_pretrained(
                name, output_loading_info=True, trust_remote_code=False
            )
            self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        except Exception as error:  # The hub, the config and the weights each raise their own.
            raise InputError(f"Can't load hf:{name}: {error}") from error
        config = self._model.config
        if loading["missing_keys"]:
            raise InputError(f"hf:{name} has no trained classifier: its scores would be random.")
        if config.num_labels < 2 or config.problem_type not in (
            None,
            "single_label_classification",
        ):
            raise InputError(f"hf:{name} does not choose one of two or more classes.")
        self.classes = [str(config.id2label[index]) for index in range(config.num_labels)]
        self._max_tokens = min(
            self._tokenizer.model_max_length,
            getattr(config, "max_position_embeddings", _USUAL_MAX_TOKENS),
        )

    def probabilities(self, texts: Sequence[str]) -> Floats:
        import torch

        evidence = np.empty((len(texts), len(self.classes)))
        order = np.argsort([len(text) for text in texts])  # Like lengths need little padding.
        # Decoder models often have no padding token, and then take one text at a time.
        size = _TEXTS_AT_ONCE if self._tokenizer.pad_token else 1
        for start in range(0, len(texts), size):
            rows = order[start : start + size]
            inputs = self._tokenizer(
                [texts[row] or " " for row in rows],
                padding=size > 1,
                truncation=True,
                max_length=self._max_tokens,
                return_tensors="pt",
            )
            with torch.inference_mode():
                evidence[rows] = self._model(**inputs).logits.double().numpy()
        return softmax(evidence)
