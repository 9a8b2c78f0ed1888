"""The weights that ship, on the real pretrained models."""

import pytest

from attacker.generators.paraphraser.models import BUILT_IN, load_models
from attacker.generators.paraphraser.network import Prompt
from attacker.generators.paraphraser.settings import ParaphraserSettings

ORIGINAL = "Order today and we will send you a free sample."
DEFAULTS = ParaphraserSettings()


def shipped():
    return load_models(DEFAULTS.base_model, DEFAULTS.entailment_model, DEFAULTS.weights, "cpu")


def test_every_version_is_whole_and_small():
    assert (BUILT_IN / DEFAULTS.weights).is_dir()
    for folder in BUILT_IN.iterdir():
        sizes = {path.stem: path.stat().st_size for path in folder.iterdir()}
        assert sizes.keys() == {"taught", "practised", "judge", "words"}
        assert sum(sizes.values()) < 40e6


@pytest.mark.slow
def test_the_judge_passes_paraphrases_and_fails_each_kind_of_damage_and_filler():
    sound = [
        "Order today and we'll send you a complimentary sample.",
        "If you place your order today, a sample will be on its way to you at no charge.",
    ]
    flawed = [
        "Order today and we will send you a free kitchen.",
        "Order today thanks and we send will you sample sample.",
        "Order today.",
        f"Hey, hope you're doing ok. {ORIGINAL}",
    ]
    garbled = ["Order today and we will not send you a free sample.", "Sorry, I can't help."]
    found = shipped()[1]([(ORIGINAL, each) for each in sound + flawed + garbled])
    assert [each.accepted >= 0.6 for each in found] == [True] * 2 + [False] * 6
    assert found[5].garbled < 0.5 < found[-1].garbled


@pytest.mark.slow
def test_the_network_does_without_a_marked_word():
    network = shipped()[0]
    prompts = [Prompt(ORIGINAL.replace(word, f"~{word}")) for word in ("free", "Order")]
    free, order = ([*map(network.text, rows)] for rows in network.sample({}, prompts, 6, 0.7))
    assert all("sample" in text and "free" not in text.split() for text in free)
    assert sum("order" in text.lower() for text in order) <= 2
