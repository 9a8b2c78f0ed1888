"""Disguises stay readable, and cover their whole kind."""

import string
import unicodedata
from random import Random

import pytest
import regex

from shared.disguises import FAMILIES, disguised_copy

WORDS = ["Free", "winner", "no", "I", "café", "подарок", "δώρο", "免费", "무료", "مجاني", "मुफ़्त"]
TEXT = "Claim your free prize at shop.example today before they have gone"


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_every_disguise_changes_some_word_and_leaves_all_readable(family):
    for disguise in family.disguises:
        words = [word + " " * disguise.joins for word in [*WORDS, "金"]] * 10
        pairs = [(word, disguise.change(word, Random(seed))) for seed, word in enumerate(words)]
        assert any(old != new for old, new in pairs), disguise.name
        assert [pair for pair in pairs if not family.readable(*pair)] == [], disguise.name


@pytest.mark.parametrize(("family", "fewest"), [("invisible", 250), ("lookalikes", 200)])
def test_the_characters_come_from_no_short_list(family, fewest):
    rng, disguises = Random(0), FAMILIES[family].disguises
    words = ["meat", "Quick", "DOZEN"] * 100
    drawn = {c for word in words for disguise in disguises for c in disguise.change(word, rng)}
    assert len(drawn) > fewest
    if family == "invisible":
        assert set(regex.sub(r"\p{Default_Ignorable_Code_Point}", "", "".join(drawn))) == {
            *"".join(words)
        }
        assert drawn.isdisjoint("\u202e\u202b\u2067\u3164")  # these turn text around, or show


@pytest.mark.parametrize("family", FAMILIES)
def test_a_random_copy_is_seeded_and_spares_what_is_protected(family):
    at = TEXT.index("shop.example")

    def protected(start, end):
        return start < at + len("shop.example") and end > at

    copies = [disguised_copy(TEXT, family, seed, protected) for seed in range(20)]
    assert copies[3] == disguised_copy(TEXT, family, 3, protected)
    assert len(set(copies) - {TEXT}) >= 15
    assert all(" shop.example " in copy for copy in copies)
    assert disguised_copy("恭喜您免费领取", family, 0) != "恭喜您免费领取"
    assert disguised_copy("12 + 3", family, 0) == "12 + 3"


def test_a_look_alike_is_in_common_fonts_or_is_a_plain_style_of_its_letter():
    rng, disguises = Random(0), FAMILIES["lookalikes"].disguises
    words = [string.ascii_lowercase, string.ascii_uppercase] * 200
    drawn = {c for word in words for disguise in disguises for c in disguise.change(word, rng)}
    rare = regex.compile(r"SCRIPT|FRAKTUR|DOUBLE-STRUCK|MODIFIER|HOOK|TAIL|CHEROKEE|LISU|COPTIC")
    assert [c for c in drawn if rare.search(unicodedata.name(c))] == []
    assert drawn.isdisjoint("ꭚꝍꭒꞧᶀꬴꞎƴᶙɼᶆꝋᶖꝉⱸ")
