"""Read messages from the user's files and from the known corpora, and split them without leaks.

`loading` runs one pipeline: `files` unpacks a source, `folders` labels each file by its place,
`formats` reads it, `columns` chooses a table's text and label, and `labels` tidies the labels.
"""

from shared.data.corpora import CorpusUnavailableError, cache_dir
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
