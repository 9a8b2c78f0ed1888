"""Messages from the user's files and from the known corpora, and splits that don't leak."""

from shared.data.download import CorpusUnavailableError, cache_dir
from shared.data.labels import match_label
from shared.data.loading import load_messages
from shared.data.splits import split_messages
from shared.decoding import decode

__all__ = [
    "CorpusUnavailableError",
    "cache_dir",
    "decode",
    "load_messages",
    "match_label",
    "split_messages",
]
