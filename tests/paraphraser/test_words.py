"""The lexicon, and blends of rewrites."""

from types import SimpleNamespace

from attacker.generators.paraphraser.blending import Blender, swaps
from attacker.generators.paraphraser.fidelity import Fidelity
from attacker.generators.paraphraser.lexicon import SIGNS, Lexicon
from attacker.text.edits import Edit, apply_edits
from attacker.text.sentences import Sentence
from training.lexicon import translations

TEXT = "claim your free prize today"
LEXICON = Lexicon({"claim": {"collect": 0.5}, "": {"the": 0.1}}, {"claim": 50, "collect": 50})


def whole(rewrite):
    return (Edit(0, len(TEXT), TEXT, rewrite),)


def test_words_that_change_together_are_told_apart():
    table = translations(
        [
            (["claim", "prize"], ["collect", "gift"]),
            (["claim", "cash"], ["collect", "money"]),
            (["win", "prize"], ["get", "gift"]),
        ]
    )
    best = {word: max(table[word], key=table[word].get) for word in ("claim", "prize")}
    assert best == {"claim": "collect", "prize": "gift"}


def test_a_sentence_calls_for_its_own_words_and_their_stand_ins():
    assert LEXICON.apt("Claim it") == {"claim", "collect", "it", "the"}


def test_a_word_that_nothing_accounts_for_shows_in_the_signs():
    known, stray = (LEXICON.signs(TEXT, TEXT.replace("claim", w)) for w in ("collect", "garden"))
    assert len(known) == len(stray) == SIGNS
    assert sum(stray) > sum(known) + 10


def test_swaps_are_cut_at_the_words_that_stay_and_add_up_to_the_rewrite():
    found = tuple(swaps(whole("collect your little gift today")))
    assert [(each.old, each.new) for each in found] == [
        ("claim", "collect"),
        ("free prize", "little gift"),
    ]
    assert apply_edits(TEXT, found) == "collect your little gift today"


def test_a_blend_takes_the_useful_swaps_of_several_rewrites_and_drops_risky_ones_first():
    checker = SimpleNamespace(guess=lambda _, after: Fidelity(0.4 if "gift" in after else 0.95, 1))
    blender = Blender(Sentence.whole(TEXT), checker)
    blender.add(swaps(whole("collect your free prize now")))
    blender.add(swaps(whole("claim your free gift today")))
    blends = blender.blends(lambda text: float(text in ("claim", "prize")))
    cheap, *_, dear = (apply_edits(TEXT, edits) for edits in blends)
    assert (cheap, dear) == ("collect your free gift today", "collect your free prize today")
