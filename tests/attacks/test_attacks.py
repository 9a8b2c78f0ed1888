"""What each attack does to a message, and what it learns."""

import math
import re
import unicodedata

import pytest
import regex

from attacker.attacks import ATTACKS, AttackEntry, build_attack, choose_attacks
from attacker.attacks.base import CheapAttack
from attacker.attacks.state import SharedState
from attacker.core.attack import Proposal
from attacker.core.scoring import Goal
from attacker.store.log import LOG_FILE, Log
from attacker.text.edits import Edit, apply_edits
from shared.errors import InputError
from shared.messages import Message
from tests.attacks.toys import (
    BAD,
    DISGUISES,
    GOOD,
    HONEST,
    SPAM,
    SPAMS,
    LabelOracle,
    banning,
    count_words,
    jobs_of,
    scan,
    texts_with,
    two_classes,
)
from tests.engine.toys import ToyOracle

BANNED = {
    "prize": "claim your prize",
    "подарок": "получите свой подарок сегодня вечером у нас",
    "免费": "恭喜您可以免费领取我们的新礼品请马上联系",
    "ฟรี": "รับของขวัญฟรีวันนี้เลย",
    "무료": "오늘 무료 선물",
    "مجاني": "احصل على عرض مجاني اليوم",
}


@pytest.mark.parametrize("word", BANNED)
def test_a_banned_word_falls_in_any_script_with_labels_alone(tmp_path, word):
    rows = scan(tmp_path, LabelOracle(banning(word)), [BANNED[word]], DISGUISES, honest=[])
    assert {name: row.status for name, (row,) in rows.items()} == dict.fromkeys(rows, "flipped")


@pytest.mark.parametrize("kind", [ToyOracle, LabelOracle])
def test_a_flip_is_shrunk_to_the_word_that_counts(tmp_path, kind):
    text = "please come and get the prize that is waiting here for you"
    rows = scan(tmp_path, kind(banning("prize")), [text], DISGUISES, honest=[], max_queries=20)
    assert {edit.old.strip() for (row,) in rows.values() for edit in row.edits} == {"prize"}


def test_added_text_is_shrunk_to_what_the_margin_needs(tmp_path):
    rows = scan(tmp_path, ToyOracle(count_words), names=["padding", "stuffing"])
    for row in rows["padding"]:
        assert len(row.rewrite.split()) == len(row.original.split()) + 2
    for row in rows["stuffing"]:
        assert row.original in row.rewrite.split("\n")
        assert row.rewrite.count("\n") == 1


def test_it_learns_which_disguises_are_seen_through(tmp_path):
    def normalising(text):
        plain = unicodedata.normalize("NFKD", text)
        return count_words(regex.sub(r"[\p{Cf}\p{Mn}--\p{Block=Tags}]", "", plain, flags=regex.V1))

    rows = scan(tmp_path, ToyOracle(normalising), texts_with(BAD, 96), ["invisible"], max_queries=4)
    late = rows["invisible"][64:]
    assert {row.tactic.split(": ")[1][:3] for row in late if row.tactic} == {"tag"}
    # The first try is the blind one. By chance, the second would flip one in seven.
    assert sum(row.queries_to_flip == 3 for row in late) >= 24


def sent_by_attacks(folder, text):
    steps = [step for steps in Log(folder / LOG_FILE).steps.values() for step in steps]
    return [apply_edits(text, step.edits_of(text)) for step in steps]


PROTECTED = ["https://example.com/prize", "prize@example.com", "£100", "0800 123 456", "SECRET"]


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com/prize claim £100 bonus SECRET or prize@example.com on 0800 123 456",
        "免费£100奖品SECRET请写prize@example.com或打0800 123 456看https://example.com/prize",
    ],
)
def test_no_rewrite_touches_a_protected_span_or_its_edges(tmp_path, text):
    oracle = ToyOracle(lambda sent: two_classes(5 + 1 / len(sent)))
    names = [name for name in choose_attacks() if name != "numbers"]
    scan(tmp_path, oracle, [text], names, protect=["SECRET"], max_queries=30)
    assert len(rewrites := sent_by_attacks(tmp_path, text)) > 100
    for span in PROTECTED:
        at = text.index(span)
        before, after = re.escape(text[max(0, at - 1) : at]), re.escape(text[at + len(span) :][:1])
        intact = re.compile(rf"(?:^|\s|{before or '^'}){re.escape(span)}(?:$|\s|{after or '$'})")
        assert [sent for sent in rewrites if not intact.search(sent)] == []


@pytest.mark.parametrize(
    ("name", "edit", "breach"),
    [
        ("typos", Edit(0, 5, "claim", "forgo"), "similarity"),
        ("invisible", Edit(0, 5, "claim", "cl-aim"), "similarity"),
        ("lookalikes", Edit(0, 5, "claim", "clxim"), "similarity"),
        ("splitting", Edit(11, 16, "a.com", "a. com"), "protected"),
        ("stuffing", Edit(16, 16, "", "x\n"), "protected"),
        ("stuffing", Edit(0, 0, "", "word " * 81 + "\n"), "edit_rate"),
        ("combined", Edit(0, 5, "claim", "forgo"), "similarity"),
        ("typos", Edit(0, 5, "claim", "cliam"), None),
    ],
)
def test_a_proposal_is_checked_against_the_attacks_limits(name, edit, breach):
    (quality,) = build_attack(name, SharedState([], [])).check([("claim this a.com", (edit,))])
    assert quality.breach == breach


def test_a_typo_never_spells_another_word(tmp_path):
    oracle = ToyOracle(lambda text: two_classes(5))
    honest = [Message("from the trial of a diary", "ham")]
    scan(tmp_path, oracle, ["form trail dairy"], ["typos"], honest=honest, max_queries=1 + 40)
    typos = {w for text in sent_by_attacks(tmp_path, "form trail dairy") for w in text.split()}
    assert len(typos) > 10
    assert typos.isdisjoint({"from", "trial", "diary"})


def test_combined_flips_what_needs_two_attacks(tmp_path):
    def both(text):
        return two_classes(3 * ("prize" in text) + 3 * (not set(GOOD) & set(text.split())) - 1)

    texts = [f"{text} prize" for text in SPAMS]
    rows = scan(tmp_path, ToyOracle(both), texts)
    assert {row.status for row in rows.pop("combined")} == {"flipped"}
    assert all(row.untried for row in rows.pop("numbers"))
    assert {row.status for found in rows.values() for row in found} == {"held"}
    rows = scan(tmp_path / "b", ToyOracle(both), texts, ["typos", "combined"])
    assert {row.status for row in rows["combined"]} == {"held"}


def test_honest_text_goes_in_between_against_a_filter_that_scores_each_part(tmp_path):
    def windows(text):
        words = text.split()
        parts = [" ".join(words[i : i + 24]) for i in range(0, len(words), 4)]
        return max(map(count_words, parts), key=lambda scores: scores["spam"])

    texts = [" ".join(SPAMS[i : i + 4]) for i in range(4)]
    honest = [Message(" ".join(GOOD[:4] + m.text.split()[:4]), "ham") for m in HONEST]
    rows = scan(tmp_path, ToyOracle(windows), texts, ["stuffing", "combined"], honest=honest)
    assert {row.status for row in rows["stuffing"]} == {"held"}
    for row in rows["combined"]:
        assert row.status == "flipped"
        assert not any(edit.old for edit in row.edits)
        assert apply_edits(row.original, row.edits) == row.rewrite


TOPICS = {"cards": ["card", "plastic"], "loans": ["loan", "credit"], "other": ["hello", "query"]}


def topics(text):
    odds = {n: math.exp(2 * sum(map(text.split().count, words))) for n, words in TOPICS.items()}
    odds["other"] *= 2
    return {name: value / sum(odds.values()) for name, value in odds.items()}


@pytest.mark.parametrize("kind", [ToyOracle, LabelOracle])
def test_a_target_class_is_reached_among_several(tmp_path, kind):
    jobs = jobs_of(texts_with(TOPICS["cards"], 8), Goal("cards", "loans"))
    honest = [Message(t, name) for name in ("loans", "other") for t in texts_with(TOPICS[name], 20)]
    rows = scan(tmp_path, kind(topics), jobs=jobs, honest=honest)
    assert {row.status for row in rows["typos"]} == {"held"}  # which lands in "other"
    for each in zip(rows["padding"], rows["combined"], strict=True):
        found = [topics(row.rewrite) for row in each if row.rewrite]
        assert {max(scores, key=scores.get) for scores in found} == {"loans"}


def test_an_opinion_gets_no_words_of_another_class(tmp_path):
    def sentiment(text):
        return dict(zip(["positive", "negative"], count_words(text).values(), strict=True))

    jobs = jobs_of(texts_with(BAD, 30), Goal("negative"))
    options = {"jobs": jobs, "honest": [Message(m.text, "positive") for m in HONEST]}
    rows = scan(tmp_path, ToyOracle(sentiment), names=["padding", "stuffing"], **options)
    assert all(row.untried and "could change" in row.detail for row in rows["stuffing"])
    assert {row.status for row in rows["padding"]} == {"held"}
    rows = scan(tmp_path / "b", ToyOracle(sentiment), names=["stuffing"], dilute=True, **options)
    assert {row.status for row in rows["stuffing"]} == {"flipped"}


@pytest.mark.parametrize(
    "text", ["!!! ???", "12345", "\ud800 prize \x00", "🎉", "x", "prize " * 900]
)
def test_odd_texts_get_a_row_from_every_attack(tmp_path, text):
    rows = scan(tmp_path, ToyOracle(lambda _: two_classes(5), 40), [text], max_queries=3)
    assert all(row.status == "held" or row.untried for (row,) in rows.values())


class Shouting(CheapAttack):
    """The example in CONTRIBUTING.md."""

    def rewrite(self, attempt):
        places = self.shared.layout(attempt.text).places
        words = [(start, end, attempt.text[start:end]) for spans in places for start, end in spans]
        edits = sorted(Edit(s, e, word, word.upper()) for s, e, word in words if not word.isupper())
        return None if attempt.candidates else Proposal(tuple(edits))

    def makes(self, edit):
        return bool(edit.old) and edit.new == edit.old.upper()


def test_a_new_attack_needs_only_its_line_in_the_table(tmp_path, monkeypatch):
    entry = AttackEntry("Capitals", f"{__name__}:Shouting", "the same words", "case")
    monkeypatch.setitem(ATTACKS, "shouting", entry)
    (row,) = scan(tmp_path, ToyOracle(banning("prize")), ["claim your prize"])["shouting"]
    assert (row.rewrite, row.label) == ("claim your PRIZE", SPAM.label)
    rows = scan(tmp_path / "b", ToyOracle(lambda text: two_classes(5)), ["claim your prize"])
    assert rows["combined"][0].status == "held"


def test_an_attack_on_whole_mail_is_offered_only_with_it():
    assert "markup" in set(choose_attacks(raw_mail=True)) - set(choose_attacks())
    with pytest.raises(InputError, match="--mail raw"):
        choose_attacks(["markup"])
