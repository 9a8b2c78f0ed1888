import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from attacker.augment import augment
from attacker.cli.app import app
from shared.copies import ATTACKS, DISGUISES
from shared.data import load_messages
from shared.errors import InputError
from shared.messages import Message

SPAM = Message("Claim your wonderful prize today at https://prize.test/now", "spam", "s")
HAM = Message("Shall we meet for lunch tomorrow, around the corner?", "ham", "h")


def written(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_every_class_gets_every_attack_under_its_true_label(tmp_path):
    augment([SPAM, HAM], tmp_path / "out", copies=len(ATTACKS))
    rows = written(tmp_path / "out")
    for message in (SPAM, HAM):
        own = [row for row in rows if row["id"] == message.id]
        assert [(r["attack"], r["label"]) for r in own] == [(a, message.label) for a in ATTACKS]
    assert all(("https://prize.test/now" in r["text"]) == (r["label"] == "spam") for r in rows)
    assert list(rows[0]) == ["text", "label", "attack", "id"]


def test_opinions_are_disguised_and_never_diluted(tmp_path):
    reviews = [Message(SPAM.text, "positive"), Message(HAM.text, "negative")]
    counts = augment(reviews, tmp_path / "out", copies=5, label="negative")
    assert set(counts) == {*DISGUISES, "combined"}
    assert not any("\n" in row["text"] for row in written(tmp_path / "out"))


def test_a_runs_flips_are_added_for_these_messages_only(tmp_path):
    rows = [
        {"original": SPAM.text, "rewrite": "Clam it", "attack": "typos"},
        {"original": SPAM.text, "rewrite": None, "attack": "padding"},
        {"original": "held out", "rewrite": "hled out", "attack": "typos"},
    ]
    (tmp_path / "attacks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert augment([SPAM, HAM], tmp_path / "out", copies=0, run=tmp_path) == Counter(typos=1)
    assert written(tmp_path / "out")[0]["text"] == "Clam it"


def test_mistakes_are_named(tmp_path):
    for data, options, cause in [
        (["no label"], {}, "No message has a label"),
        ([SPAM, HAM], {"label": "junk"}, "The classes are 'ham', 'spam'"),
        ([SPAM, HAM], {"run": tmp_path}, "neither a finished scan"),
        ([HAM], {"attacks": "stuffing"}, "need a class to attack"),
    ]:
        with pytest.raises(InputError, match=cause):
            augment(data, tmp_path / "out", copies=3, **options)


def test_the_command_writes_the_same_readable_file_each_time(tmp_path):
    (data := tmp_path / "data.tsv").write_text(f"spam\t{SPAM.text}\nham\t{HAM.text}\n")
    for name in ("a.jsonl", "b.jsonl"):
        words = ["augment", "--data", str(data), "--out", str(tmp_path / name)]
        result = CliRunner().invoke(app, words)
        assert "Wrote 6 copies" in result.output
    assert written(tmp_path / "a.jsonl") == written(tmp_path / "b.jsonl")
    assert Counter(m.label for m in load_messages(tmp_path / "a.jsonl")) == {"spam": 3, "ham": 3}
