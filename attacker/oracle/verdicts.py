"""From one result, in whichever shape a server gives it, to a verdict."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from attacker.core.scoring import Verdict
from attacker.oracle.evidence import COARSEST_FLOOR, TIE_BREAK, independent_verdict, overruled
from attacker.oracle.formats import SERVERS, Unreadable, format_name
from attacker.oracle.formats.base import number
from attacker.oracle.labels import ITS_OWN, LoneScores, class_name, trim
from attacker.oracle.settings import OracleSettings

ROUNDING_ERROR = 1e-6
ROUNDED_SUM = 0.95
LOGITS_ADVICE = "try --scores logits"
LOGPROBS_ADVICE = "if it is a log-probability, give --scores logprobs"
NEEDS_TWO = "--threshold needs the two --classes, with the one it guards last"


class VerdictReader:
    def __init__(
        self, settings: OracleSettings, floor: float | None = None, *, labels_apart: bool = False
    ) -> None:
        self._settings, self._labels_apart = settings, labels_apart
        self._classes, self._logits = settings.named_classes, settings.unbounded
        self._names_every_class = (
            not settings.config and SERVERS[format_name(settings)].names_every_class
        )
        self.lone = LoneScores(settings, labels_apart)
        self.floor = COARSEST_FLOOR if floor is None else floor
        """The log of what a 0 stands for: half of the finest decimal place seen so far."""

    def read(self, result: Any) -> Verdict:
        """Raises `Unreadable`, whose message may quote the result."""
        result, stated = _unwrap(result), None
        if isinstance(result, dict) and isinstance(result.get("scores"), list | dict):
            result, stated = _unwrap(result["scores"]), result.get("label")
            if stated is not None and not isinstance(result, list | dict):
                result, stated = {"label": stated, "score": result}, None
        if self._settings.independent:
            return self._from_independent(result)
        verdict = self._interpret(result)
        if self._complete(verdict, result):
            verdict = replace(verdict, unnamed=-math.inf)
        if stated is not None and self._settings.threshold is None:
            return self._overrule(verdict, self._name(stated))
        return verdict

    def reread(self, verdict: Verdict) -> Verdict:
        """An earlier verdict, in the light of what the answers have since shown of the labels."""
        if verdict.said is None:
            return verdict
        (score,) = verdict.scores.values()
        return replace(self._from_pair(verdict.said, score), unnamed=verdict.unnamed)

    def adopt(self, verdict: Verdict) -> Verdict | None:
        """A verdict from a ledger of version 1, or None if only the oracle can set it right."""
        if any(name != trim(name) for name in verdict.evidence):
            return None
        if len(verdict.scores) == 1:
            (name,) = verdict.scores
            paired = len(verdict.evidence) == len(self._classes) == 2 and name in self._classes
            return replace(verdict, said=name) if paired else verdict
        if self._settings.threshold is not None:
            return verdict
        # Its label, if the server gave one, was not kept.
        doubtful = self._labels_apart or verdict.label != self._top(verdict.scores)
        return None if doubtful else verdict

    def _complete(self, verdict: Verdict, result: Any) -> bool:
        """Whether the oracle certainly has no class besides those in the evidence."""
        if len(verdict.evidence) == 1:
            return False
        if self._settings.classes:
            return verdict.evidence.keys() == set(self._classes)
        return _by_position(result) or (
            len(verdict.scores) > 1
            and self._names_every_class
            and (self._logits or sum(verdict.scores.values()) > ROUNDED_SUM)
        )

    def _interpret(self, result: Any) -> Verdict:
        if isinstance(result, dict) and result.keys() == {"label"}:
            return self._from_label(result["label"])
        if isinstance(result, str | bool):
            return self._from_label(result)
        plain = self._settings.threshold is None and self._settings.scores == "probabilities"
        if isinstance(result, int) and plain:
            return self._from_label(result)
        if not isinstance(result, list | dict):
            score = self._number(result)
            if len(self._classes) > 2:
                raise Unreadable(f"the oracle gave one score for {len(self._classes)} classes")
            return self._from_one_score(self._name(1), score, self._name(0))
        scores = self._scores(result)
        if len(scores) > 1:
            return self._from_scores(scores)
        ((name, score),) = scores.items()
        if len(self._classes) == 2 and name in self._classes:
            return self._from_pair(name, score)
        if self._settings.threshold is not None:
            return self._from_one_score(name, score, f"not {name}")
        return self._from_top_class(name, score)

    def _scores(self, result: list[Any] | dict[str, Any]) -> dict[str, float]:
        """By the user's names. Merged classes add up, and independent ones give their highest."""
        pairs, scores = self._pairs(result), dict[str, float]()
        for label, value in pairs:
            name, score = self._name(label), self._number(value, lone=len(pairs) == 1)
            if name not in scores:
                scores[name] = score
            elif name not in self._settings.label_map.values():
                raise Unreadable("the result names a class twice")
            elif self._settings.independent:
                scores[name] = max(scores[name], score)
            else:
                scores[name] = float(
                    (np.logaddexp if self._logits else np.add)(scores[name], score)
                )
        if not scores:
            raise Unreadable("the result is empty")
        return scores

    def _pairs(self, result: list[Any] | dict[str, Any]) -> list[tuple[Any, Any]]:
        if isinstance(result, dict) and "label" in result and "score" in result:
            return [(result["label"], result["score"])]
        # MLflow keys its {label, score} objects by rank, so their keys say nothing of the class.
        values = list(result.values()) if isinstance(result, dict) else result
        if all(isinstance(value, dict) and "label" in value for value in values):
            return [(value["label"], value.get("score")) for value in values]
        if isinstance(result, dict):
            return list(result.items())
        mapped = all(str(position) in self._settings.label_map for position in range(len(result)))
        if self._settings.classes and len(result) != len(self._classes) and not mapped:
            raise Unreadable(f"{len(result)} scores for the {len(self._classes)} of --classes")
        return list(enumerate(result))

    def _name(self, label: Any) -> str:
        return class_name(label, self._settings)

    def _number(self, value: Any, *, lone: bool = False) -> float:
        score = number(value)
        if self._settings.scores == "logprobs":
            if score > ROUNDING_ERROR:
                raise Unreadable(f"the score {value} is no log-probability; {LOGITS_ADVICE}")
            return math.exp(min(score, 0.0))
        if not self._logits and not 0 <= score <= 1 + ROUNDING_ERROR:
            advice = "try --scores independent-logits" if self._settings.independent else None
            if lone and score < 0:
                advice = advice or f"{LOGPROBS_ADVICE}; if it is log-odds, {LOGITS_ADVICE}"
            raise Unreadable(f"the score {value} is no probability; {advice or LOGITS_ADVICE}")
        return score

    def _logs(self, probabilities: dict[str, float]) -> dict[str, float]:
        for probability in probabilities.values():
            if probability > 0:
                place = math.floor(math.log10(probability) + ROUNDING_ERROR)
                self.floor = min(self.floor, place * math.log(10) - math.log(2))
        return {name: math.log(p) if p > 0 else self.floor for name, p in probabilities.items()}

    def _from_independent(self, result: Any) -> Verdict:
        if not isinstance(result, list | dict):
            raise Unreadable("--scores independent needs a named score for each class")
        settings, scores, leads = self._settings, self._scores(result), {}
        usual = settings.threshold
        if usual is None:
            usual = 0.0 if self._logits else 0.5
        for name, score in scores.items():
            threshold = settings.class_thresholds.get(name, usual)
            lead = self._log_odds(score) - self._log_odds(threshold)
            leads[name] = max(lead, TIE_BREAK) if score >= threshold else min(lead, -TIE_BREAK)
        complete = _by_position(result) or scores.keys() == set(settings.classes)
        verdict = independent_verdict(scores, leads, settings.label_map, complete=complete)
        return replace(verdict, exact=self._logits or 0 < max(scores.values()) < 1)

    def _log_odds(self, score: float) -> float:
        if self._logits:
            return score
        yes, no = self._logs({"yes": score, "no": 1 - score}).values()
        return yes - no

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

    def _from_pair(self, label: str, score: float) -> Verdict:
        """One of two classes beside one score."""
        self.lone.observe(label, score)
        scored = self.lone.scored_class
        name = label if scored is None or scored == ITS_OWN else scored
        verdict = self._from_one_score(name, score, self._classes[self._classes[0] == name])
        return replace(verdict if scored is None else self._overrule(verdict, label), said=label)

    def _overrule(self, verdict: Verdict, label: str) -> Verdict:
        """The server's own verdict stands, and its scores only say how near a flip is."""
        if label not in verdict.evidence:
            raise Unreadable(f"the label {label!r} has no score; see --classes and --label-map")
        if len(verdict.evidence) == 1:
            return verdict
        exact = verdict.exact and label == verdict.label
        return replace(
            verdict, label=label, evidence=overruled(verdict.evidence, label), exact=exact
        )

    def _from_one_score(self, name: str, score: float, other: str) -> Verdict:
        if self._logits:
            return self._decide({name: score}, {name: score, other: 0.0}, exact=True)
        evidence = self._logs({name: score, other: 1 - score})
        return self._decide({name: score}, evidence, exact=0 < score < 1)

    def _from_scores(self, scores: dict[str, float]) -> Verdict:
        if self._settings.threshold is not None and (
            len(scores) != 2 or scores.keys() != set(self._classes)
        ):
            raise Unreadable(NEEDS_TWO)
        if self._logits:
            return self._decide(scores, dict(scores), exact=True)
        if not any(scores.values()):
            raise Unreadable("every score is 0")
        # A 0 beside two other scores is far from the contest between the leading classes.
        runner_up = sorted(scores.values())[-2]
        return self._decide(scores, self._logs(scores), exact=runner_up > 0)

    def _top(self, values: dict[str, float]) -> str:
        """A tie goes to the earlier of `--classes`, or else of the alphabet."""
        order = [*(name for name in self._classes if name in values), *sorted(values)]
        return max(order, key=values.__getitem__)

    def _decide(
        self, scores: dict[str, float], evidence: dict[str, float], *, exact: bool
    ) -> Verdict:
        """Shift the evidence so that the threshold lies at even odds, and name the winner."""
        threshold = self._settings.threshold
        if threshold is None:
            # A lone score wins from even odds up, and its class comes first.
            label = (
                self._top(evidence) if len(scores) > 1 else max(evidence, key=evidence.__getitem__)
            )
        else:
            guarded = self._classes[-1] if self._classes else next(iter(scores))
            if guarded not in evidence:
                raise Unreadable(NEEDS_TWO)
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


def _unwrap(result: Any) -> Any:
    while isinstance(result, list) and len(result) == 1:
        result = result[0]
    return result


def _by_position(result: Any) -> bool:
    values = result if isinstance(result, list) else [result]
    return all(isinstance(value, int | float) for value in values)
