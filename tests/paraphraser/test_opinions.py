import numpy as np
import pytest

from attacker.surrogate import opinions as sentiment


def test_a_few_rated_words_prove_no_agreement():
    valences = np.tile([2.0, -2.0, 0.0], 100)
    assert sentiment.agreement(-valences, valences) == pytest.approx(-1)
    assert sentiment.agreement(-valences[:30], valences[:30]) == 0
    assert sentiment.agreement(np.zeros(300), valences) == 0


def test_the_lexicon_rates_praise_and_blame():
    assert np.sign(sentiment.valences(["lovely", "dull", "remake"])).tolist() == [1, -1, 0]
