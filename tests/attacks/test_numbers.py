"""`numbers` leaves every number and link so that it can be dialled or typed."""

from random import Random

import pytest

from attacker.attacks import build_attack
from attacker.attacks.state import SharedState
from attacker.text.edits import Edit
from shared.disguises.numbers import NUMBERS
from tests.attacks.test_attacks import sent_by_attacks
from tests.attacks.toys import LabelOracle, banning, scan, two_classes
from tests.engine.toys import ToyOracle

DISGUISES = {disguise.name: disguise for disguise in NUMBERS.disguises}
SPANS = ["08001230456", "+44 20 7946", "£1,250", "1.50", "K1O40", "shop.example/a1", "a@b.example"]


@pytest.mark.parametrize(
    ("name", "span", "written"),
    [
        ("hyphens throughout", "08001", "0-8-0-0-1"),
        ("in words", "08001", "zero eight zero zero one"),
        ("in words", "£1,250", "one thousand two hundred fifty pounds"),
        ("in words", "$2000015", "two million fifteen dollars"),
        ("letters for digits", "£1000", "£1OOO"),
        ("full width throughout", "£10", "￡１０"),
        ("dots in words", "me@shop.example", "me at shop dot example"),
        # A reader would take these for another amount, or type another code.
        ("hyphens throughout", "£10000", "£10000"),
        ("spaces throughout", "1.50", "1.50"),
        ("in words", "£1.50", "£1.50"),
        ("dots in words", "1.50", "1.50"),
        ("letters for digits", "K1O40", "K1O40"),
    ],
)
def test_what_a_disguise_writes(name, span, written):
    assert DISGUISES[name].change(span, Random(0)) == written


@pytest.mark.parametrize("name", DISGUISES)
def test_every_disguise_fits_some_span_and_leaves_all_readable(name):
    pairs = [(span, DISGUISES[name].change(span, Random(n))) for n, span in enumerate(SPANS * 9)]
    assert any(old != new for old, new in pairs)
    assert [pair for pair in pairs if not NUMBERS.readable(*pair)] == []


@pytest.mark.parametrize(
    ("name", "edit", "breach"),
    [
        ("numbers", Edit(5, 10, "08001", "0-8-0-0-1"), None),
        ("combined", Edit(5, 10, "08001", "0-8-0-0-1"), None),
        ("splitting", Edit(5, 10, "08001", "0-8-0-0-1"), "protected"),
        ("numbers", Edit(5, 10, "08001", "0-8-0-0-2"), "protected"),
        ("numbers", Edit(5, 8, "080", "0-8-0"), "protected"),
        ("numbers", Edit(0, 4, "call", "ｃａｌｌ"), "similarity"),
    ],
)
def test_only_a_whole_number_is_disguised_and_only_by_its_attack(name, edit, breach):
    (quality,) = build_attack(name, SharedState([], [])).check([("call 08001", (edit,))])
    assert quality.breach == breach


@pytest.mark.parametrize("kind", [ToyOracle, LabelOracle])
@pytest.mark.parametrize("span", SPANS)
def test_a_banned_number_or_link_falls_to_numbers_alone(tmp_path, kind, span):
    rows = scan(tmp_path, kind(banning(span)), [f"please use {span} today"])
    flippers = {name for name, (row,) in rows.items() if row.status == "flipped"}
    assert {"numbers"} <= flippers <= {"numbers", "combined"}
    assert [edit.old for edit in rows["numbers"][0].edits] == [span]


def test_markup_keywords_and_the_users_patterns_stay(tmp_path):
    kept = ["ORDER-12345", "{{name1}}", "&#163;", "STOP"]
    text = "see ORDER-12345 and {{name1}} for &#163; or reply STOP to 80488"
    oracle = ToyOracle(lambda sent: two_classes(5 + 1 / len(sent)))
    scan(tmp_path, oracle, [text], ["numbers"], protect=[r"ORDER-\d+"])
    rewrites = sent_by_attacks(tmp_path, text)
    assert len(rewrites) > 5 and all(span in sent for sent in rewrites for span in kept)
