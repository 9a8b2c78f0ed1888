"""From one result, in whichever shape a server gives it, to a verdict."""

import math
import re
from dataclasses import replace
from typing import Any

from attacker.oracle.formats import LOGITS_ADVICE, Unreadable, format_name
from attacker.oracle.settings import OracleSettings
from attacker.scoring import Verdict

COARSEST_FLOOR = math.log(0.005)
"""What a probability of 0 stands for until the oracle shows that it has over two decimals."""
TIE_BREAK = 1e-9
LARGEST_SCORE = 1e15
ROUNDING_ERROR = 1e-6
ROUNDED_SUM = 0.95
NAMES_EVERY_CLASS = ("native", "hf", "tei")
POSITION = re.compile(r"(?:LABEL_)?([0-9]{1,6})")


class VerdictReader:
    def __init__(self, settings: OracleSettings, floor: float | None = None) -> None:
        self._settings = settings
        self._classes = settings.classes or tuple(settings.label_map.values())
        self._logits = settings.scores == "logits"
        self._names_every_class = not settings.config and format_name(settings) in NAMES_EVERY_CLASS
        self.floor = COARSEST_FLOOR if floor is None else floor
        """The log of what a 0 stands for: half of the finest decimal place seen so far."""

    def read(self, result: Any) -> Verdict:
        """Raises `Unreadable`, whose message may quote the result."""
        while isinstance(result, list) and len(result) == 1:
            result = result[0]
        verdict = self._interpret(result)
        return replace(verdict, unnamed=-math.inf) if self._complete(verdict, result) else verdict

    def _complete(self, verdict: Verdict, result: Any) -> bool:
        """Whether the oracle certainly has no class besides those in the evidence."""
        if len(verdict.evidence) == 1:
            return False
        if self._settings.classes:
            return verdict.evidence.keys() == set(self._classes)
        values = result if isinstance(result, list) else [result]
        if all(isinstance(value, int | float) for value in values):  # classes known by position
            return True
        return (
            len(verdict.scores) > 1
            and self._names_every_class
            and (self._logits or sum(verdict.scores.values()) > ROUNDED_SUM)
        )

    def _interpret(self, result: Any) -> Verdict:
        if isinstance(result, dict) and result.keys() == {"label"}:
            return self._from_label(result["label"])
        if isinstance(result, str | bool):
            return self._from_label(result)
        if isinstance(result, int) and self._settings.threshold is None and not self._logits:
            return self._from_label(result)
        if not isinstance(result, list | dict):
            score = self._number(result)
            if len(self._classes) > 2:
                raise Unreadable(f"the oracle gave one score for {len(self._classes)} classes")
            return self._from_one_score(self._name(1), score, self._name(0))
        pairs = self._pairs(result)
        scores = {self._name(label): self._number(value) for label, value in pairs}
        if not scores or len(scores) < len(pairs):
            raise Unreadable("the result names a class twice" if scores else "the result is empty")
        if len(scores) > 1:
            return self._from_scores(scores)
        ((name, score),) = scores.items()
        if len(self._classes) == 2 and name in self._classes:
            return self._from_one_score(name, score, self._classes[self._classes[0] == name])
        if self._settings.threshold is not None:
            return self._from_one_score(name, score, f"not {name}")
        return self._from_top_class(name, score)

    def _pairs(self, result: list[Any] | dict[str, Any]) -> list[tuple[Any, Any]]:
        if isinstance(result, dict) and "label" in result and "score" in result:
            return [(result["label"], result["score"])]
        # MLflow keys its {label, score} objects by rank, so their keys say nothing of the class.
        values = list(result.values()) if isinstance(result, dict) else result
        if all(isinstance(value, dict) and "label" in value for value in values):
            return [(value["label"], value.get("score")) for value in values]
        if isinstance(result, dict):
            return list(result.items())
        if self._settings.classes and len(result) != len(self._classes):
            raise Unreadable(f"{len(result)} scores for the {len(self._classes)} of --classes")
        return list(enumerate(result))

    def _name(self, label: Any) -> str:
        if not isinstance(label, str | int) or label == "":
            raise Unreadable(f"expected a class, not {label!r}")
        name = str(label).lower() if isinstance(label, bool) else str(label)
        classes = self._settings.classes
        if name in self._settings.label_map:
            return self._settings.label_map[name]
        if not classes or (name in classes and isinstance(label, str)):
            return name
        if isinstance(label, int):
            position = int(label)
        else:
            position = int(match[1]) if (match := POSITION.fullmatch(name)) else -1
        if 0 <= position < len(classes):
            return classes[position]
        for known in classes:
            if known.casefold() == name.casefold():
                return known
        raise Unreadable(f"the class {name!r} is not in --classes; rename it with --label-map")

    def _number(self, value: Any) -> float:
        if value is None:
            raise Unreadable("a score is null or NaN")
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise Unreadable(f"expected a score, not {value!r}")
        if not abs(value) < LARGEST_SCORE:
            raise Unreadable("a score is NaN, or all but infinite")
        if not self._logits and not 0 <= value <= 1 + ROUNDING_ERROR:
            raise Unreadable(f"the score {value} is no probability; {LOGITS_ADVICE}")
        return float(value)

    def _logs(self, probabilities: dict[str, float]) -> dict[str, float]:
        for probability in probabilities.values():
            if probability > 0:
                place = math.floor(math.log10(probability) + ROUNDING_ERROR)
                self.floor = min(self.floor, place * math.log(10) - math.log(2))
        return {name: math.log(p) if p > 0 else self.floor for name, p in probabilities.items()}

    def _from_label(self, label: Any) -> Verdict:
        name = self._name(label)
        return Verdict(name, {name: 1.0}, {name: 0.0}, self.floor, exact=False)

    def _from_top_class(self, name: str, score: float) -> Verdict:
        """The other classes share the complement, and none of them beats the winner."""
        if self._logits:
            return Verdict(name, {name: score}, {name: score}, min(0.0, score - 1), exact=False)
        if score == 0:
            raise Unreadable("the only score is 0; for one score, give --classes or --threshold")
        top, rest = self._logs({"top": score, "rest": 1 - score}).values()
        unnamed = min(rest, top - TIE_BREAK)
        return Verdict(name, {name: score}, {name: top}, unnamed, exact=0.5 <= score < 1)

    def _from_one_score(self, name: str, score: float, other: str) -> Verdict:
        if self._logits:
            return self._decide({name: score}, {name: score, other: 0.0}, exact=True)
        evidence = self._logs({name: score, other: 1 - score})
        return self._decide({name: score}, evidence, exact=0 < score < 1)

    def _from_scores(self, scores: dict[str, float]) -> Verdict:
        if self._settings.threshold is not None and (
            len(scores) != 2 or scores.keys() != set(self._classes)
        ):
            raise Unreadable("--threshold needs the two --classes, with the one it guards last")
        if self._logits:
            return self._decide(scores, dict(scores), exact=True)
        if not any(scores.values()):
            raise Unreadable("every score is 0")
        # A 0 beside two other scores is far from the contest between the leading classes.
        runner_up = sorted(scores.values())[-2]
        return self._decide(scores, self._logs(scores), exact=runner_up > 0)

    def _decide(
        self, scores: dict[str, float], evidence: dict[str, float], *, exact: bool
    ) -> Verdict:
        """Shift the evidence so that the threshold lies at even odds, and name the winner."""
        threshold = self._settings.threshold
        if threshold is None:
            label = max(evidence, key=evidence.__getitem__)
        else:
            guarded = self._classes[-1] if self._classes else next(iter(scores))
            if guarded not in evidence:
                raise Unreadable("--threshold needs the two --classes, with the one it guards last")
            rival = next(name for name in evidence if name != guarded)
            if self._logits:
                evidence[guarded] -= threshold
            else:
                evidence[guarded] -= math.log(threshold)
                evidence[rival] -= math.log1p(-threshold)
            if guarded in scores and not self._logits:
                label = guarded if scores[guarded] >= threshold else rival
            else:
                label = guarded if evidence[guarded] >= evidence[rival] else rival
        best_rival = max(value for name, value in evidence.items() if name != label)
        evidence[label] = max(evidence[label], math.nextafter(best_rival + TIE_BREAK, math.inf))
        return Verdict(label, scores, evidence, min(evidence.values()), exact)
