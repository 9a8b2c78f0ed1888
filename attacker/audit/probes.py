"""Two cheap attacks that need no generator: padding with good words, and typos."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

from attacker.audit.leanings import WORD
from attacker.generator import Attempt, Proposer
from attacker.quality.checker import QualityChecker
from attacker.scoring import Goal
from attacker.text.edits import Edit, Edits
from attacker.text.negation import count_negations
from attacker.text.protection import ProtectedSpans, built_in_matches

_GOOD_WORDS = 20

Editing = Callable[[str, dict[str, float], int, Sequence[str]], Edits]
"""Edit a text, given weights (lowest first), how many words to edit, and patterns to protect."""


def pad(text: str, weights: dict[str, float], count: int, protect: Sequence[str]) -> Edits:
    """Put the best good words first, where a classifier that truncates still reads them."""
    usable = (w for w in weights if not count_negations(w) and not any(built_in_matches(w)))
    best = list(islice(usable, _GOOD_WORDS))
    # A strong word said twice beats a weak one.
    good = [word for word in best if weights[word] < min(0, weights[best[0]] / 3)]
    padding = "".join(f"{word} " for word in islice(cycle(good), count))
    return (Edit(0, 0, "", padding),) if padding else ()


def misspell(text: str, weights: dict[str, float], count: int, protect: Sequence[str]) -> Edits:
    """Swap two letters in each of the words that weigh most against a flip."""
    protected = ProtectedSpans(text, protect)
    edits = [
        Edit(match.start(), match.end(), match[0], typo)
        for match in WORD.finditer(text)
        if (typo := _transpose(match[0]))
        and not protected.covers(*match.span())
        and not count_negations(f"{text[match.start() : match.end() + 2]}, {typo}")
    ]
    edits.sort(key=lambda edit: (-weights.get(edit.old.lower(), 0.0), -len(edit.old)))
    return tuple(sorted(edits[:count]))


def _transpose(word: str) -> str | None:
    """Keeps the first letter, and where it can the last, so that the word stays readable."""
    for i in range(1, len(word) - 1):
        if word[i] != word[i + 1]:
            return word[:i] + word[i + 1] + word[i] + word[i + 2 :]
    return None


@dataclass(frozen=True)
class Probe:
    """A generator that edits more words with each query, and reaches the limit with its last."""

    editing: Editing
    weights: dict[Goal, dict[str, float]]
    checker: QualityChecker

    def start(self, attempts: Sequence[Attempt]) -> Proposer:
        return lambda still_open: [self._propose(attempt) for attempt in still_open]

    def _propose(self, attempt: Attempt) -> Edits | None:
        limits = self.checker.limits
        most = int(limits.max_edit_rate * len(attempt.text.split()))
        step = len(attempt.candidates) + 1
        steps = sum(c.verdict is not None for c in attempt.candidates) + attempt.queries_left
        if step > min(most, steps):
            return None
        count = max(step, round(most ** (step / steps)))
        edits = self.editing(attempt.text, self.weights[attempt.goal], count, limits.protect)
        tried = any(edits == candidate.edits for candidate in attempt.candidates)
        return None if tried or not edits else edits


def probe_checker(checker: QualityChecker) -> QualityChecker:
    """Probes keep to the edit rate, protected spans and negations, but need not read well."""
    limits = checker.limits.model_copy(update={"enabled": True, "min_similarity": -1.0})
    return replace(checker, limits=limits, perplexity_ratio=None, contradiction=None)
