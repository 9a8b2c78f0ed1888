"""Grade a whole rewrite by its sentences. It is told nothing by whoever wrote the rewrite."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from attacker.core.limits import Grade
from attacker.generators.paraphraser import frames
from attacker.generators.paraphraser.taught import Taught
from attacker.quality.checker import Pair
from attacker.text.edits import Edits, apply_edits
from attacker.text.form import Form
from attacker.text.sentences import split_sentences

MIN_GIST = 0.6
"""Each sentence of a rough rewrite is at least this likely to make its point still."""


@dataclass(frozen=True)
class Grader:
    taught: Taught
    min_fidelity: float
    protect: Sequence[str]
    allows_rough: bool

    def __call__(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Grade | None]:
        changes = [self.changes(text, edits) for text, edits in rewrites]
        measured = iter(self.taught.fidelity.of_chosen([p for pairs, _ in changes for p in pairs]))
        grades: list[Grade | None] = []
        for (text, _), (pairs, clash) in zip(rewrites, changes, strict=True):
            found = list(islice(measured, len(pairs)))
            words = sum(len(each.text.split()) for each in split_sentences(text, self.protect))
            recast = sum(len(pair[0].split()) - frames.kept_words(*pair) for pair in pairs)
            framing = frames.fidelity(clash, max(0, 1 - recast / max(1, words)))
            if framing * math.prod(each.same for each in found) >= self.min_fidelity - 1e-9:
                grades.append("paraphrase")
            else:
                keeps_class = all(max(each.gist, each.entailed) >= MIN_GIST for each in found)
                grades.append("rough" if self.allows_rough and keeps_class else None)
        return grades

    def changes(self, text: str, edits: Edits) -> tuple[list[Pair], float]:
        """Each changed sentence before and after, and the clash of a new greeting and sign-off.

        An edit that reaches beyond its sentence takes in all that it touches.
        """
        sentences = split_sentences(text, self.protect)
        spans = sorted([(s.start, s.end) for s in sentences] + [(e.start, e.end) for e in edits])
        groups: list[list[int]] = []
        for start, end in spans:
            if groups and start <= groups[-1][1]:
                groups[-1][1] = max(groups[-1][1], end)
            else:
                groups.append([start, end])
        body = sentences[frames.first_of_body(text, sentences)].start if sentences else 0
        known, pairs, clash, position = self.taught.frames(Form.of(text)), [], 0.0, 0
        for start, end in groups:
            first = position
            while position < len(edits) and edits[position].end <= end:
                position += 1
            if position > first:
                before = text[start:end]
                after = apply_edits(before, [e.shifted(-start) for e in edits[first:position]])
                opens, closes = start <= body <= end, end == groups[-1][1]
                after, added = known.strip(before, after, opens, closes)
                pairs.append((before, after))
                clash += added
        return pairs, clash
