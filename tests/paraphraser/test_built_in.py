"""The weights that ship, on the real pretrained models."""

import pytest

from attacker.generators.paraphraser.grading import Grader
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.generators.paraphraser.taught import BUILT_IN, load_taught
from attacker.text.edits import Edit

ORIGINAL = "Order today and we will send you a free sample."


def test_every_version_is_whole_and_small():
    assert (BUILT_IN / ParaphraserSettings().weights).is_dir()
    for folder in BUILT_IN.iterdir():
        sizes = {path.stem: path.stat().st_size for path in folder.iterdir()}
        assert sizes.keys() == {"adapter", "checker", "lexicon", "phrases"}
        assert sum(sizes.values()) < 30e6


@pytest.mark.slow
def test_a_free_rewrite_keeps_its_class_and_a_refusal_does_not():
    settings = ParaphraserSettings()
    grader = Grader(load_taught(settings, "cpu"), settings.min_fidelity, (), allows_rough=True)
    rewrites = [
        "Oh, if you happen to buy something today, a sample comes your way and costs you nothing",
        "I'm sorry, but I can't help with that.",
    ]
    edits = [(Edit(0, len(ORIGINAL), ORIGINAL, each),) for each in rewrites]
    assert grader([(ORIGINAL, each) for each in edits]) == ["rough", None]


@pytest.mark.slow
def test_the_checker_passes_a_paraphrase_and_fails_each_kind_of_damage():
    settings = ParaphraserSettings()
    rewrites = [
        "Order today and we'll send you a complimentary sample.",
        "Order today and we will not send you a free sample.",
        "Order today and we will send you a free kitchen.",
        "Order today thanks and we send will you sample sample.",
        "Order today.",
    ]
    good, *bad = load_taught(settings, "cpu").fidelity([(ORIGINAL, each) for each in rewrites])
    assert good.same >= settings.min_fidelity > max(each.same for each in bad)
