"""What to tell someone whose light install lacks a package."""

_MODELS = (
    "The generator and neural classifiers need torch, which the light install leaves out. "
    "Add it with: pip install torch transformers vadersentiment"
)
_ADVICE = {
    **dict.fromkeys(("torch", "transformers", "huggingface_hub", "safetensors"), _MODELS),
    **dict.fromkeys(("tqdm", "vaderSentiment"), _MODELS),
    "pyarrow": "Parquet files need pyarrow. Add it with: pip install pyarrow",
}


def advice_on(error: BaseException) -> str | None:
    """None unless `error` is the absence of a package that the light install leaves out."""
    return _ADVICE.get(error.name or "") if isinstance(error, ModuleNotFoundError) else None
