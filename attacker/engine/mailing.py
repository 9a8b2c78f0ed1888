"""Translate between a mail's visible text, which attacks work on, and the whole mail.

With `--mail raw`, the oracle and the results get the whole mail.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise

from attacker.core.results import Reader, Result
from attacker.core.scoring import Answer, Scorer
from attacker.mail import Mail, marks
from attacker.text.edits import Edits, apply_edits, change_of, edit_rate, merge_edits
from attacker.text.tokens import split_words

TEXT_ALONE = (
    "The data is mail, and the oracle got only its text, so a rate is about the text alone. A "
    "mail filter also reads headers, HTML and encodings: add --mail raw to send it whole mails."
)

Read = Callable[[str], str]
"""A function from a message as the oracle gets it to the text that a reader sees."""


def reader(raw_mail: bool) -> Read:
    return cache(lambda raw: Mail(raw).text) if raw_mail else str


def whole_mail_row(row: Result, mail: Mail) -> Result:
    """Turn a row about a mail's visible text into a row about the whole mail."""
    seen = merge_edits(marks.seen_edits(row.edits))
    changes = {"original": mail.raw, "reader": Reader(text=mail.text, edits=seen)}
    if row.rewrite is None:
        return row.model_copy(update=changes)
    return row.model_copy(update=changes | _rewritten(mail, row.edits, seen))


def _rewritten(mail: Mail, edits: Edits, seen: Edits) -> dict[str, object]:
    raw_edits = mail.raw_edits(edits)
    rewrite = apply_edits(mail.raw, raw_edits)
    change = change_of(mail.raw, rewrite, len(mail.text))
    fields: dict[str, object] = {"edits": raw_edits, "rewrite": rewrite, "change": change}
    if unseen := marks.describe(edits):
        rate = edit_rate(mail.text, apply_edits(mail.text, seen))
        fields |= {"detail": ", ".join(unseen), "edit_rate": rate}
    return fields


def in_mails(oracle: Scorer, mails: Iterable[Mail | None]) -> Scorer:
    """Wrap the oracle so that the texts of a survey or a learner are sent inside these mails."""
    known = [mail for mail in mails if mail is not None]
    return _InMails(oracle, known) if known else oracle


class _InMails:
    """Sends each text inside the mail that it was made from, or else inside the shortest mail.

    So two variants of one passage differ by their words alone, and not by their headers.
    """

    def __init__(self, oracle: Scorer, mails: Sequence[Mail]) -> None:
        self._oracle, self._mails = oracle, mails
        self._by_text = {mail.text: mail for mail in reversed(mails)}
        self._shortest = min(mails, key=lambda mail: (not mail.has_body, len(mail.raw)))

    @property
    def remaining(self) -> int | None:
        return self._oracle.remaining

    def spent_by(self, owner: str) -> int:
        return self._oracle.spent_by(owner)

    def score(
        self,
        texts: Sequence[str],
        *,
        fresh: bool = False,
        owners: Sequence[str] | None = None,
        cap: int | None = None,
    ) -> list[Answer]:
        whole = [self._home(text).with_text(text) for text in texts]
        return self._oracle.score(whole, fresh=fresh, owners=owners, cap=cap)

    def _home(self, text: str) -> Mail:
        if text in self._by_text:
            return self._by_text[text]
        pairs = [*_word_pairs(text)]
        votes = Counter(self._by_pair[pair] for pair in pairs if pair in self._by_pair)
        return votes.most_common(1)[0][0] if 2 * votes.total() > len(pairs) else self._shortest

    @cached_property
    def _by_pair(self) -> dict[int, Mail]:
        mails = (mail for mail in reversed(self._mails) if mail.has_body)
        return {pair: mail for mail in mails for pair in _word_pairs(mail.text)}


def _word_pairs(text: str) -> Iterator[int]:
    return map(hash, pairwise(split_words(text)))
