"""Turn the oracle's answer about one text into a `Verdict`.

A verdict's evidence is on a log scale, and is always highest for the verdict's label.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from attacker.core.scoring import Verdict
from attacker.oracle.settings import OracleSettings
from shared.answers import ROUNDING_ERROR, Shape, Unreadable, number, position_of, shape_of

COARSEST_FLOOR = math.log(0.005)
"""The log of what a probability of 0 stands for, until the oracle shows over two decimals."""
SMALLEST = 1e-16
"""What a probability of 0 stands for in the formats that learn no floor."""
TIE_BREAK = 1e-9
OVERRULED_LOG_ODDS = 0.1
"""The most by which a stated verdict leads when its own scores speak against it."""
ROUNDED_SUM = 0.95
"""Probabilities that add up to more than this are taken to cover every class."""
NO_CLASS = "none"
"""With independent scores, the class of a text that reaches no threshold."""
LISTING_EVERY_CLASS = ("native", "tei", "hf")
"""The formats whose servers are asked for every class."""
ITS_OWN = ""
"""The `scored_class` of an oracle whose lone score belongs to the label beside it."""

LOGITS_ADVICE = "try --scores logits"
LOGPROBS_ADVICE = "if it is a log-probability, give --scores logprobs"
NEEDS_TWO = "--threshold needs the two --classes, with the one it guards last"


class VerdictReader:
    """Reads the answers of one oracle, and learns from them what 0 and a lone score mean."""

    def __init__(
        self, settings: OracleSettings, floor: float | None = None, *, labels_apart: bool = False
    ) -> None:
        """Set `labels_apart` if labels and scores come from different fields of the reply."""
        self.settings, self.labels_apart = settings, labels_apart
        self.floor = COARSEST_FLOOR if floor is None else floor
        """The log of what a 0 stands for: half of the finest decimal place seen so far."""
        self._classes, self._logits = settings.named_classes, settings.unbounded
        self._lists_all = not settings.config and settings.format_name in LISTING_EVERY_CLASS
        self._low: set[str] = set()
        """The labels that have come beside a low lone score. `_high` has the others."""
        self._high: set[str] = set()
        self._cached_name = lru_cache(typed=True)(self._find_name)

    def read(self, answer: Any) -> Verdict:
        """Return the verdict in an answer, or raise `Unreadable`."""
        settings = self.settings
        plain = settings.threshold is None and settings.scores == "probabilities"
        shape = shape_of(answer, integers_are_labels=plain)
        if settings.independent:
            return self._from_independent(shape)
        if shape.kind == "label":
            name = self._name(shape.label)
            return Verdict(name, {name: 1.0}, {name: 0.0}, self.floor, exact=False)
        verdict = self._from_shape(shape)
        if self._names_every_class(verdict, shape):
            verdict = replace(verdict, unnamed=-math.inf)
        if shape.label is not None and settings.threshold is None:
            return _overrule(verdict, self._name(shape.label))
        return verdict

    def reread(self, verdict: Verdict) -> Verdict:
        """Correct an earlier verdict, if later answers showed that its lone score was misread."""
        if verdict.said is None:
            return verdict
        (score,) = verdict.scores.values()
        again = self._from_pair(verdict.said, score)
        same = (again.label, again.scores) == (verdict.label, verdict.scores)
        return verdict if same else replace(again, unnamed=verdict.unnamed)

    def observe(self, label: str, score: float) -> None:
        """Remember that a label came beside a lone score."""
        middle = (self.settings.threshold or 0.0) if self._logits else 0.5
        (self._low if score < middle else self._high).add(label)

    @property
    def scored_class(self) -> str | None:
        """The class that is scored in `{"label": "ham", "score": 0.02}`, if the label is a verdict.

        A label that never changes only names the score's class, and then this is None. A label
        that changes is a verdict. If it ever comes beside a low score, that is the other class's.
        """
        settings, low, high = self.settings, self._low, self._high
        if settings.score_of or not low:
            return settings.score_of
        first, last = self._classes
        merged = len(set(settings.label_map.values())) < len(settings.label_map)
        if len(low | high) == 1 and not merged:
            return last if self.labels_apart and low == {first} and not high else None
        if last not in low:
            return last
        if first in low:  # as with log-probabilities, or with a threshold below the middle
            return ITS_OWN if self._logits else last
        return ITS_OWN if last in high else first

    def top_class(self, values: Mapping[str, float]) -> str:
        """Return the class with the highest value. `--classes`, or the alphabet, breaks a tie."""
        order = [name for name in self._classes if name in values] + sorted(values)
        return max(order, key=values.__getitem__)

    def _name(self, label: Any) -> str:
        """Return the user's name for one of the oracle's labels, or for a position."""
        if not isinstance(label, str | int) or not str(label).strip():
            raise Unreadable(f"expected a class, not {label!r}")
        return self._cached_name(label)

    def _find_name(self, label: str | int) -> str:
        renamed, classes = self.settings.label_map, self.settings.classes
        name = str(label).lower() if isinstance(label, bool) else first_line(str(label))
        for spelling in (label, name):
            if spelling in renamed:
                return renamed[str(spelling)]
        if not classes:
            return name
        if isinstance(label, int) and 0 <= label < len(classes):
            return classes[label]
        if (position := position_of(name, classes)) is None:
            raise Unreadable(f"the class {name!r} is not in --classes; rename it with --label-map")
        return classes[position]

    def _number(self, value: Any, *, lone: bool = False) -> float:
        score = number(value)
        if self.settings.scores == "logprobs":
            if score > ROUNDING_ERROR:
                raise Unreadable(f"the score {value} is no log-probability; {LOGITS_ADVICE}")
            return math.exp(min(score, 0.0))
        if self._logits or 0 <= score <= 1 + ROUNDING_ERROR:
            return score
        advice = LOGITS_ADVICE
        if self.settings.independent:
            advice = "try --scores independent-logits"
        elif lone and score < 0:
            advice = f"{LOGPROBS_ADVICE}; if it is log-odds, {LOGITS_ADVICE}"
        raise Unreadable(f"the score {value} is no probability; {advice}")

    def _scores(self, shape: Shape) -> dict[str, float]:
        """Return the scores under the user's names, merging the labels that share a name."""
        settings, count = self.settings, len(shape.scores)
        if shape.kind == "positions" and len(settings.classes) not in (0, count):  # noqa: SIM102
            if not all(str(position) in settings.label_map for position in range(count)):
                raise Unreadable(f"{count} scores for the {len(self._classes)} of --classes")
        scores: dict[str, float] = {}
        for label, value in shape.scores:
            name, score = self._name(label), self._number(value, lone=count == 1)
            if name not in scores:
                scores[name] = score
            elif name not in settings.label_map.values():
                raise Unreadable("the result names a class twice")
            elif settings.independent:
                scores[name] = max(scores[name], score)
            elif self._logits:
                low, high = sorted((scores[name], score))
                scores[name] = high + math.log1p(math.exp(low - high))
            else:
                scores[name] += score
        return scores

    def _logs(self, probabilities: dict[str, float]) -> dict[str, float]:
        if finest := min((p for p in probabilities.values() if p > 0), default=0):
            place = math.floor(math.log10(finest) + ROUNDING_ERROR)
            self.floor = min(self.floor, place * math.log(10) - math.log(2))
        return {name: math.log(p) if p > 0 else self.floor for name, p in probabilities.items()}

    def _log_odds(self, score: float) -> float:
        if self._logits:
            return score
        yes, no = self._logs({"yes": score, "no": 1 - score}).values()
        return yes - no

    def _names_every_class(self, verdict: Verdict, shape: Shape) -> bool:
        """Whether the oracle certainly has no class besides those in the evidence."""
        if len(verdict.evidence) == 1:
            return False
        if self.settings.classes:
            return verdict.evidence.keys() == set(self._classes)
        sums_to_one = self._logits or sum(verdict.scores.values()) > ROUNDED_SUM
        return shape.by_position or (self._lists_all and len(verdict.scores) > 1 and sums_to_one)

    def _from_shape(self, shape: Shape) -> Verdict:
        if shape.kind == "number":
            score = self._number(shape.scores[0][1])
            if len(self._classes) > 2:
                raise Unreadable(f"the oracle gave one score for {len(self._classes)} classes")
            return self._from_one_score(self._name(1), score, self._name(0))
        scores = self._scores(shape)
        if len(scores) > 1:
            return self._from_scores(scores)
        ((name, score),) = scores.items()
        if len(self._classes) == 2 and name in self._classes:
            return self._from_pair(name, score)
        if self.settings.threshold is not None:
            return self._from_one_score(name, score, f"not {name}")
        return self._from_top_class(name, score)

    def _from_independent(self, shape: Shape) -> Verdict:
        if shape.kind in ("label", "number"):
            raise Unreadable("--scores independent needs a named score for each class")
        settings, scores, leads = self.settings, self._scores(shape), {}
        usual = settings.threshold
        if usual is None:
            usual = 0.0 if self._logits else 0.5
        for name, score in scores.items():
            threshold = settings.class_thresholds.get(name, usual)
            lead = self._log_odds(score) - self._log_odds(threshold)
            leads[name] = max(lead, TIE_BREAK) if score >= threshold else min(lead, -TIE_BREAK)
        complete = shape.by_position or scores.keys() == set(settings.classes)
        verdict = independent_verdict(scores, leads, settings.label_map, complete=complete)
        return replace(verdict, exact=self._logits or 0 < max(scores.values()) < 1)

    def _from_top_class(self, name: str, score: float) -> Verdict:
        """The other classes share the complement, and none of them beats the winner."""
        if self._logits:
            return Verdict(name, {name: score}, {name: score}, min(0.0, score - 1), exact=False)
        if score == 0:
            raise Unreadable("the only score is 0; for one score, give --classes or --threshold")
        top, rest = self._logs({"top": score, "rest": 1 - score}).values()
        unnamed = min(rest, top - TIE_BREAK)
        return Verdict(name, {name: score}, {name: top}, unnamed, exact=0.5 <= score < 1)

    def _from_pair(self, label: str, score: float) -> Verdict:
        """Read one of two classes beside a lone score."""
        self.observe(label, score)
        scored = self.scored_class
        name = label if scored is None or scored == ITS_OWN else scored
        other = next(other for other in self._classes if other != name)
        verdict = self._from_one_score(name, score, other)
        return replace(verdict if scored is None else _overrule(verdict, label), said=label)

    def _from_one_score(self, name: str, score: float, other: str) -> Verdict:
        if self._logits:
            return self._decide({name: score}, {name: score, other: 0.0}, exact=True)
        evidence = self._logs({name: score, other: 1 - score})
        return self._decide({name: score}, evidence, exact=0 < score < 1)

    def _from_scores(self, scores: dict[str, float]) -> Verdict:
        if self.settings.threshold is not None and scores.keys() != set(self._classes):
            raise Unreadable(NEEDS_TWO)
        if self._logits:
            return self._decide(scores, dict(scores), exact=True)
        if not any(scores.values()):
            raise Unreadable("every score is 0")
        # Only the two leading classes have to be above 0 for their log-odds to be exact.
        runner_up = sorted(scores.values())[-2]
        return self._decide(scores, self._logs(scores), exact=runner_up > 0)

    def _decide(
        self, scores: dict[str, float], evidence: dict[str, float], *, exact: bool
    ) -> Verdict:
        """Name the winner, and keep its evidence strictly ahead."""
        if (threshold := self.settings.threshold) is not None:
            label = self._apply_threshold(threshold, scores, evidence)
        elif len(scores) > 1:
            label = self.top_class(evidence)
        else:  # A lone score wins at even odds, because its class comes first.
            label = max(evidence, key=evidence.__getitem__)
        best_rival = max(value for name, value in evidence.items() if name != label)
        evidence[label] = max(evidence[label], math.nextafter(best_rival + TIE_BREAK, math.inf))
        return Verdict(label, scores, evidence, min(evidence.values()), exact)

    def _apply_threshold(
        self, threshold: float, scores: dict[str, float], evidence: dict[str, float]
    ) -> str:
        """Shift `evidence` so that the threshold lies at even odds, and return the winner."""
        guarded = self._classes[-1] if self._classes else next(iter(scores))
        if guarded not in evidence:
            raise Unreadable(NEEDS_TWO)
        rival = next(name for name in evidence if name != guarded)
        if self._logits:
            evidence[guarded] -= threshold
        else:
            evidence[guarded] -= math.log(threshold)
            evidence[rival] -= math.log1p(-threshold)
            if guarded in scores:  # Compare the score itself, since logarithms round.
                return guarded if scores[guarded] >= threshold else rival
        return guarded if evidence[guarded] >= evidence[rival] else rival


def first_line(label: str) -> str:
    """Trim a label. A guard model puts blank lines before its verdict, and its reasons after."""
    return label.strip().split("\n", 1)[0].strip()


def log_odds(probability: float) -> float:
    return math.log(probability or SMALLEST) - math.log(max(1 - probability, SMALLEST))


def on_side(lead: float, positive: bool) -> float:
    """Squeeze log-odds onto the verdict's side of 0, if need be, and keep their order."""
    if not positive:
        return -on_side(-lead, True)
    limit = OVERRULED_LOG_ODDS
    return lead if lead >= limit else limit**2 / (2 * limit - lead)


def overruled(evidence: Mapping[str, float], label: str) -> dict[str, float]:
    """Return `evidence` with the server's stated label ahead."""
    best_rival = max(value for name, value in evidence.items() if name != label)
    lead = on_side(evidence[label] - best_rival, True)
    return {**evidence, label: max(best_rival + lead, math.nextafter(best_rival, math.inf))}


def _overrule(verdict: Verdict, label: str) -> Verdict:
    """The server's own verdict stands, and its scores only say how near a flip is."""
    if label not in verdict.evidence:
        raise Unreadable(f"the label {label!r} has no score; see --classes and --label-map")
    if len(verdict.evidence) == 1:
        return verdict
    exact = verdict.exact and label == verdict.label
    return replace(verdict, label=label, evidence=overruled(verdict.evidence, label), exact=exact)


def yes_or_no(classes: tuple[str, str], score: float, lead: float) -> Verdict:
    """Make a verdict from the score of the last of two classes, which wins if `lead` is over 0."""
    first, last = classes
    return Verdict(last if lead > 0 else first, {last: score}, {first: 0.0, last: lead})


def independent_verdict(
    scores: dict[str, float], leads: dict[str, float], names: Mapping[str, str], *, complete: bool
) -> Verdict:
    """Make a verdict from each class's lead over its threshold. `names` may rename `NO_CLASS`."""
    # A class that is left out scores no higher than the last one listed.
    unnamed = -math.inf if complete else min(leads.values())
    evidence = dict(leads)
    evidence.setdefault(names.get(NO_CLASS, NO_CLASS), -max(leads.values()))
    label = max(sorted(evidence), key=evidence.__getitem__)
    return Verdict(label, scores, evidence, unnamed, independent=True)
