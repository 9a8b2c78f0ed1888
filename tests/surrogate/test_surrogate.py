"""The survey and the surrogate, from the user's messages alone."""

import subprocess
import sys
from random import Random

import numpy as np
import pytest

from attacker.core.scoring import Goal, Verdict
from attacker.surrogate import (
    Observation,
    SurrogateFitter,
    draft_survey,
    read_words,
    survey_sources,
)
from attacker.text.edits import edit_rate
from attacker.text.tokens import tokenize
from tests.attacks.toys import SPAM, two_classes
from tests.engine.toys import ToyOracle

SCRIPTS = {
    "latin": (" ", [a + b for a in "bdfklm" for b in ("ana", "ero", "imi", "usu")]),
    "chinese": ("", list("免奖会家天地人山水火木金土日月星风云雨雪花草鱼鸟")),
}


def surveyed(script, window=None, rounds=4, **options):
    """The first word counts for spam and the second against it."""
    gap, words = SCRIPTS[script]
    rng = Random(0)
    texts = [gap.join(rng.choices(words, k=20)) for _ in range(60)]

    def classify(text):
        read = read_words(text)[0][:window]
        return two_classes(2 * read.count(words[0]) - read.count(words[1]))

    oracle, fitter = ToyOracle(classify), SurrogateFitter(words, **options)
    sources = survey_sources((text, SPAM) for text in texts)
    fitter.ask(oracle, {text: text for text, _ in sources})
    for seed in range(rounds):
        rng = np.random.default_rng(seed)
        fitter.ask(oracle, draft_survey(fitter.fit(), sources, words, 150, rng))
    fitter.fit()
    return fitter, words


@pytest.mark.parametrize("script", SCRIPTS)
def test_it_finds_the_weights_in_any_script(script):
    fitter, words = surveyed(script)
    assert fitter.surrogate.word_weights(words[:3], SPAM) == pytest.approx([2, -1, 0], abs=0.1)
    text = SCRIPTS[script][0].join([words[0], words[0], words[1]])
    assert fitter.surrogate.margin(text, SPAM) == pytest.approx(3, abs=0.3)


def test_it_finds_where_the_oracle_stops_reading():
    assert surveyed("latin", window=10, rounds=6)[0].surrogate.reach[8:12].tolist() == [1, 1, 0, 0]


def test_a_restored_fitter_goes_on_alike():
    earlier, words = surveyed("latin", rounds=1)
    fitter, _ = surveyed("latin", rounds=1, prior=earlier.surrogate)
    restored = SurrogateFitter(words)
    restored.restore(fitter.state())
    for each in (fitter, restored):
        each.ask(ToyOracle(lambda text: two_classes(1)), {"new words": "new words"})
    np.testing.assert_allclose(restored.fit().weights, fitter.fit().weights)


def test_classes_that_are_judged_alone_are_weighed_against_their_threshold():
    fitter, rng = SurrogateFitter(), Random(0)
    for _ in range(200):
        words = rng.choices(["idiot", "hello", "there", "friend"], k=rng.randint(1, 6))
        evidence = dict.fromkeys(["toxic", "insult"], 2.0 * words.count("idiot") - 1)
        verdict = Verdict("toxic", {}, evidence, independent=True)
        fitter.add(Observation(" ".join(words), "", verdict))
    weights = fitter.fit().word_weights(["idiot", "hello"], Goal("toxic"))
    assert weights == pytest.approx([2, 0], abs=0.1)


def test_the_survey_tests_the_words_in_demand():
    words, rng = ["wanted", "unwanted"], np.random.default_rng(0)
    blank, sources = SurrogateFitter(words).surrogate, [("a b c d e f", Goal("x"))]
    drafts = draft_survey(blank, sources, words, 20, rng, demand=np.array([1.0, 0.0]))
    assert {word for text in drafts for word in text.split()} & {*words} == {"wanted"}
    assert set(drafts.values()) == {"a b c d e f"}


def test_each_character_of_a_script_without_spaces_is_a_word():
    text = "免费iPhone，点击 now!"
    words, positions = read_words(text)
    assert words == ["免", "费", "iphone", "，", "点", "击", "now", "!"]
    assert positions.tolist() == [t.position for t in tokenize(text)] == [0, 1, 2, 2, 3, 4, 5, 5]
    assert edit_rate("免费领取", "免费获取") == 0.25


def test_ascii_text_is_read_as_the_tokenizer_reads_it():
    # Only `tokenize` takes the separators 28 to 31 for marks, and not for white space.
    rng, alphabet = Random(0), [*map(chr, [*range(28), *range(32, 128)]), *"aB1'' " * 20]
    for text in ("".join(rng.choices(alphabet, k=12)) for _ in range(2000)):
        assert read_words(text)[0] == [token.text.lower() for token in tokenize(text)]


def test_the_suite_imports_neither_torch_nor_scikit_learn():
    code = "import sys, attacker.engine.schedules; assert not {'torch', 'sklearn'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
