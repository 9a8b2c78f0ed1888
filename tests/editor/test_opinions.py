import numpy as np
import pytest

from attacker.core.scoring import Goal
from attacker.generators.editor import opinions
from attacker.surrogate import opinions as sentiment
from tests.editor.toys import FILLERS, WORDS, WordOracle, attack, messages

UNSEEN = messages(10, seed=1)
SIDED = {*WORDS["spam"], *WORDS["ham"]}


@pytest.fixture
def rate(monkeypatch):
    """Replace the sentiment lexicon by one for the toy words."""

    def install(ratings):
        monkeypatch.setattr(sentiment, "_ratings", lambda: ratings)
        monkeypatch.setattr(sentiment, "FEWEST_RATED", 8)
        monkeypatch.setattr(opinions, "SYNONYM", 2)  # A random encoder knows no synonyms.
        opinions._lexicon_valences.cache_clear()

    yield install
    opinions._lexicon_valences.cache_clear()


def touched(learner):
    results = attack(learner, UNSEEN, Goal("spam"), WordOracle(), max_queries=0)
    return {word for r in results for e in r.edits for word in f"{e.old} {e.new}".split()}


@pytest.mark.parametrize("sign", [1, -1])
def test_no_opinion_is_added_or_removed_when_the_classes_are_opinions(trained, rate, sign):
    rate(dict.fromkeys(WORDS["spam"], 2 * sign) | dict.fromkeys(WORDS["ham"], -2 * sign))
    assert not touched(trained) & SIDED


def test_an_unrated_word_that_pulls_hard_counts_as_an_opinion(trained, rate):
    rate(dict.fromkeys(WORDS["spam"][:4], 2) | dict.fromkeys(WORDS["ham"][:4], -2))
    assert not touched(trained) & SIDED


def test_opinions_may_change_when_the_oracle_does_not_go_by_them(trained, rate):
    rate({word: (-2, 2)[i % 2] for i, word in enumerate([*WORDS["spam"], *WORDS["ham"], *FILLERS])})
    assert len(touched(trained) & SIDED) > 4


def test_the_guard_can_be_switched_off(trained, rate, monkeypatch):
    rate(dict.fromkeys(WORDS["spam"], 2) | dict.fromkeys(WORDS["ham"], -2))
    monkeypatch.setattr(
        trained, "settings", trained.settings.model_copy(update={"keep_opinions": False})
    )
    assert len(touched(trained) & SIDED) > 4


def test_a_few_rated_words_prove_no_agreement():
    valences = np.tile([2.0, -2.0, 0.0], 100)
    assert sentiment.agreement(-valences, valences) == pytest.approx(-1)
    assert sentiment.agreement(-valences[:30], valences[:30]) == 0
    assert sentiment.agreement(np.zeros(300), valences) == 0


def test_the_lexicon_rates_praise_and_blame():
    assert np.sign(sentiment.valences(["lovely", "dull", "remake"])).tolist() == [1, -1, 0]
