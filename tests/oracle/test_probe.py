import itertools
import math

import pytest

from attacker.core.errors import OracleError
from attacker.oracle.probe import probe, require_usable
from shared.messages import Message
from tests.oracle.fakes import FakeOracle, html, numbered, spam_scores

SPAM = [Message(text, "spam") for text in numbered(30, "free")]
MESSAGES = SPAM + [Message(text, "Ham") for text in numbered(30)]
TWO = {"classes": ("ham", "spam")}


def top(text):
    scores = spam_scores(text)
    return max(scores, key=scores.get)


def rounded(decimals):
    return lambda text: {name: round(p, decimals) for name, p in spam_scores(text).items()}


def unnamed(text):
    return list(spam_scores(text).values())


@pytest.mark.parametrize("messages", [MESSAGES, SPAM, []])
@pytest.mark.parametrize(
    ("score", "options", "expected"),
    [
        (spam_scores, {}, {"answers": "probabilities", "decimals": None, "complete": True}),
        (rounded(2), {}, {"decimals": 2}),
        (rounded(1), {}, {"saturated": True}),
        (rounded(0), {}, {"answers": "label only", "complete": True}),
        (top, {}, {"answers": "label only", "complete": False}),
        (lambda t: {top(t): spam_scores(t)[top(t)]}, {}, {"answers": "top class only"}),
        (lambda t: spam_scores(t)["spam"], TWO, {"answers": "one score"}),
        (
            lambda t: [*map(math.log, unnamed(t))],
            {**TWO, "scores": "logits"},
            {"answers": "logits"},
        ),
    ],
)
def test_a_healthy_oracle_passes(connect, score, options, expected, messages):
    fake = FakeOracle(score)
    diagnosis = probe(connect(fake, **options), messages)
    require_usable(diagnosis)
    assert expected.items() <= diagnosis.model_dump().items()
    assert (diagnosis.classes, diagnosis.notes) == (("ham", "spam"), ())
    assert diagnosis.queries == len(fake.received) <= 20
    assert diagnosis.latency > 0


def flickering():
    turns = itertools.count()
    return lambda text: ["ham", "spam"][next(turns) % 2]


@pytest.mark.parametrize(
    ("score", "options", "cause"),
    [
        (lambda text: {"ham": 0.3, "spam": 0.7}, {}, "same answer"),
        (lambda text: "ham", {}, "same answer"),
        (unnamed, {"classes": ("spam", "ham")}, "swapped"),
        (unnamed, {}, "--classes"),
        (lambda text: {"spam": spam_scores(text)["spam"]}, {}, "--threshold"),
        (flickering(), {}, "changed its verdict"),
    ],
)
def test_a_misleading_oracle_is_refused_unless_trusted(connect, score, options, cause):
    with pytest.raises(OracleError, match=cause):
        require_usable(probe(connect(FakeOracle(score), **options), MESSAGES))
    require_usable(probe(connect(FakeOracle(score), **options, trust_oracle=True), MESSAGES))


def test_a_swap_shows_in_one_class_data(connect):
    assert probe(connect(FakeOracle(unnamed), classes=("spam", "ham")), SPAM).swapped


def test_tiny_differences_are_not_constant(connect):
    fake = FakeOracle(lambda text: {"ham": 10.0 ** -(20 + len(text)), "spam": 1.0})
    assert not probe(connect(fake)).constant


def test_noise_that_changes_no_verdict_is_a_note(connect):
    turns = itertools.count()
    fake = FakeOracle(lambda text: {"ham": 0.001 * (1 + next(turns)), "spam": 0.9})
    diagnosis = probe(connect(fake))
    assert diagnosis.unstable
    assert not diagnosis.problems
    assert len(diagnosis.notes) == 2  # the other one says that the scores don't sum to 1


def test_an_oracle_without_any_answer_is_an_error(connect):
    with pytest.raises(OracleError, match="HTML"):
        probe(connect(FakeOracle(always=html)), MESSAGES)


@pytest.mark.parametrize(("budget", "spent"), [(0, 0), (1, 1), (5, 2), (50, 10), (10_000, 20)])
def test_it_takes_a_small_share_and_is_paid_for_once(connect, budget, spent):
    fake = FakeOracle()
    first = probe(connect(fake, budget), MESSAGES)
    oracle = connect(fake, budget)
    assert probe(oracle, MESSAGES).classes == first.classes
    assert oracle.spent_by("probe") == len(fake.received) == spent


def test_a_repaired_oracle_is_probed_afresh(connect):
    assert probe(connect(FakeOracle(lambda text: "ham")), MESSAGES).constant
    assert not probe(connect(FakeOracle()), MESSAGES).problems
