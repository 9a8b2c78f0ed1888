"""The arithmetic of verdicts: evidence that agrees with the verdict, and follows the score."""

import math
from collections.abc import Mapping

from attacker.core.scoring import Verdict

COARSEST_FLOOR = math.log(0.005)
"""What a probability of 0 stands for until the oracle shows that it has over two decimals."""
SMALLEST = 1e-16
"""The nearest that a double comes to 1, and so what 0 stands for where no floor is learned."""
TIE_BREAK = 1e-9
NO_CLASS = "none"
"""With independent scores, the class of a text that reaches no threshold."""
DOUBT = 0.1
"""The log-odds within which lie all answers whose score speaks against their verdict."""


def log_odds(probability: float) -> float:
    return math.log(probability or SMALLEST) - math.log(max(1 - probability, SMALLEST))


def on_side(lead: float, positive: bool) -> float:
    """`lead`, squeezed onto the verdict's side of 0 if need be. A higher lead stays higher."""
    if not positive:
        return -on_side(-lead, True)
    return lead if lead >= DOUBT else DOUBT**2 / (2 * DOUBT - lead)


def overruled(evidence: Mapping[str, float], label: str) -> dict[str, float]:
    """`evidence` with `label` ahead, because the server says so."""
    best_rival = max(value for name, value in evidence.items() if name != label)
    lead = on_side(evidence[label] - best_rival, True)
    return {**evidence, label: max(best_rival + lead, math.nextafter(best_rival, math.inf))}


def yes_or_no(classes: tuple[str, str], score: float, lead: float) -> Verdict:
    """The verdict of a server that scores the last of two classes, which wins if `lead` is > 0."""
    first, last = classes
    return Verdict(last if lead > 0 else first, {last: score}, {first: 0.0, last: lead})


def independent_verdict(
    scores: dict[str, float], leads: dict[str, float], names: Mapping[str, str], *, complete: bool
) -> Verdict:
    """`leads` are above 0 for the classes that the text is of. `names` may rename `NO_CLASS`."""
    # A class that is left out scores no higher than the last one listed.
    unnamed = -math.inf if complete else min(leads.values())
    evidence, none = dict(leads), names.get(NO_CLASS, NO_CLASS)
    evidence.setdefault(none, -max(leads.values()))
    label = max(sorted(evidence), key=evidence.__getitem__)
    return Verdict(label, scores, evidence, unnamed, independent=True)
