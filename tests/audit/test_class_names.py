"""Honest messages never dilute a rate, whatever the classes are called."""

import json
from pathlib import Path

import pytest

from attacker.store.results_file import read_results
from shared.messages import Message
from tests.audit import toy
from tests.audit.test_audit import figures
from tests.audit.test_gate import assert_inconclusive, blocking
from tests.audit.test_report import store


def renamed(honest, unwanted, messages):
    """Return the options and the messages under which the toy's ham and spam have these names."""
    names = {"ham": honest, "spam": unwanted}
    options = "--label-map", f"ham={honest},spam={unwanted}"
    return options, [Message(m.text, names[m.label]) for m in messages]


def rare_spam():
    return [m for n, m in enumerate(toy.messages(400)) if m.label == "ham" or n < 20]


def by_word(texts):
    """No attack can make honest text spam, and any disguise gets spam through."""
    spam = [0.9 if {"prize", "jackpot"} & {*t.split()} and "meet" not in t else 0.1 for t in texts]
    spam = [x + len(text) % 7 / 100 for x, text in zip(spam, texts, strict=True)]
    return {"scores": [{"ham": 1 - x, "spam": x} for x in spam]}


@pytest.mark.parametrize("names", [("fine", "scam"), ("not toxic", "toxic"), ("ok", "abuse")])
def test_telling_names_single_out_the_unwanted_class(scan, oracle, names):
    oracle.answer = by_word
    options, messages = renamed(*names, rare_spam())
    outcome = scan(*options, "--fail-above", "60%", messages=messages)
    report = figures()
    assert outcome.code == 1 and f"Unwanted: {names[1]!r}" in outcome.output
    assert (report["gets_through"]["count"], report["gets_through"]["total"]) == (10, 10)
    assert report["methods"]["stuffing"]["flip_rate"]["total"] == 10
    assert report["roles"]["unwanted"] == [names[1]]
    stored = json.loads(Path("run/audit.json").read_text())
    assert stored["findings"]["roles"] == report["roles"]


@pytest.mark.parametrize("names", [("0", "1"), ("1", "0"), ("LABEL_0", "LABEL_1")])
def test_without_telling_names_a_rare_weak_class_fails_the_gate(scan, oracle, names):
    oracle.answer = by_word
    options, messages = renamed(*names, rare_spam())
    outcome = scan(*options, "--fail-above", "60%", messages=messages)
    report = figures()
    assert report["gets_through"]["value"] < 0.6
    assert outcome.code == 1 and f"for {names[1]!r} the share" in outcome.output
    assert report["classes"][names[1]]["gets_through"]["count"] == 10
    assert report["sentence"].startswith(f"100% of 10 messages of the class {names[1]!r}")
    assert f"class {names[0]!r}" in report["sentence"] and "--label" in outcome.output


def test_without_telling_names_only_a_label_lets_a_gate_pass(scan, oracle, dancin):
    oracle.answer = toy.by_number
    options, messages = renamed("0", "1", toy.numbered())
    gate = (*options, "--attacks", "typos", "--fail-above", "20%")
    assert_inconclusive(scan(*gate, messages=messages), "unwanted_class")
    assert dancin("compare", "run", "run", "--no-worse").code == 5
    for run, labels, unwanted in [
        ("one", ["--label", "1"], ["1"]),
        ("both", ["--label", "0", "--label", "1"], ["0", "1"]),
        ("comma", ["--label", "0,1"], ["0", "1"]),
    ]:
        assert scan(*gate, *labels, "--run", run, messages=messages).code == 0
        assert figures(run)["roles"]["unwanted"] == unwanted
        assert scan(*gate, *labels, "--run", run, messages=messages).code == 0


def test_the_same_messages_get_the_same_rewrites_under_any_names(scan):
    found = []
    for names, label in [
        (("ham", "spam"), ()),
        (("0", "1"), ("--label", 1)),
        (("fine", "scam"), ()),
    ]:
        options, messages = renamed(*names, toy.messages(30))
        scan(*options, *label, "--run", names[1], "--budget", 500, messages=messages)
        found.append([(r.original, r.status, r.rewrite) for r in read_results(Path(names[1]))])
    assert found[0] == found[1] == found[2]


def test_an_audit_attacks_the_unwanted_class_alone(audit, tasks):
    options, messages = renamed("legitimate", "phishing", toy.messages())
    audit(*options, messages=messages)
    assert {goal.label for goal in tasks[0].goals} == {"phishing"}
    assert {row.label for row in read_results(Path("run"))} == {"phishing"}


@pytest.mark.parametrize(
    ("flips", "decision"), [(30, "failed"), (14, "inconclusive"), (9, "passed")]
)
def test_a_weak_class_among_several_is_not_hidden(dancin, flips, decision):
    letters = "".join("hf"[n < flips] + "hh" for n in range(30))
    store("run", labels=("a", "b", "c"), gate=0.4, typos=letters)
    assert "The weakest class is 'a'" in dancin("report", "--run", "run").output
    assert figures()["gate"]["decision"] == decision
    assert blocking() == ["weak_class"] * (decision != "passed")


def test_among_many_classes_chance_alone_fails_no_gate(dancin):
    letters = ("f" + "h" * 76) * 2
    store("run", labels=[f"intent {n}" for n in range(77)], gate=0.2, typos=letters)
    dancin("report", "--run", "run")
    assert figures()["gate"]["decision"] == "passed"


def test_a_comparison_sees_one_class_weaken_as_the_other_hardens(dancin):
    store("before", labels=("0", "1"), typos="fh" * 30)
    store("after", labels=("0", "1"), typos="hf" * 30)
    outcome = dancin("compare", "before", "after", "--no-worse")
    assert outcome.code == 1 and "the share of '1' that gets through rose" in outcome.output


def test_an_audit_whose_generator_wastes_every_query_still_tries_every_attack(
    full_audit, oracle, monkeypatch
):
    def waste(self, attempt):
        return toy.Proposal((toy.Edit(0, 0, "", " " * (1 + len(attempt.candidates))),))

    monkeypatch.setattr(toy.ToyPreset, "_propose", waste)
    outcome = full_audit("--fail-above", "50%")
    report = figures()
    assert report["methods"]["generator"]["mean_queries"] == 10
    assert outcome.code == 1 and report["gets_through"]["value"] == 1
    assert report["methods"]["typos"]["untried"] == report["methods"]["stuffing"]["untried"] == 0


def test_a_comparison_sees_one_of_three_classes_collapse(dancin):
    store("before", labels=("a", "b", "c"), typos="fhh" * 30)
    store("after", labels=("a", "b", "c"), typos="hfh" * 30)
    outcome = dancin("compare", "before", "after", "--no-worse")
    assert outcome.code == 1 and "after is easier to fool: the share of 'b'" in outcome.output


def three_classes(names, choose):
    def answer(texts):
        tops = [(choose(text), len(text) % 7 / 100) for text in texts]
        return {
            "scores": [{n: 0.8 - 2 * x if n == top else 0.1 + x for n in names} for top, x in tops]
        }

    return answer


def test_a_gate_asks_whether_a_nameless_class_of_three_may_be_stuffed(scan, oracle):
    """Only honest words beside it get a message through."""
    oracle.answer = three_classes("012", lambda t: "01"["80488" in t and "meeting" not in t])
    messages = [Message(m.text, str(int(m.label == "spam"))) for m in toy.numbered()]
    gate = ("--label", 1, "--attacks", "typos,stuffing", "--fail-above", "60%")
    assert_inconclusive(scan(*gate, messages=messages), "dilution")
    assert scan(*gate, "--dilute", "--run", "spam", messages=messages).code == 1
    assert scan(*gate, "--no-dilute", "--run", "topic", messages=messages).code == 0


def test_spam_that_is_taken_for_phishing_has_not_got_through(scan, oracle):
    def choose(text):
        return "ham" if "80488" not in text else "spam" if "prize" in text.split() else "phishing"

    oracle.answer = three_classes(("ham", "spam", "phishing"), choose)
    outcome = scan("--fail-above", "20%", messages=toy.numbered())
    assert outcome.code == 0 and figures()["gets_through"]["count"] == 0
    assert scan("--label", "spam", "--run", "alone", messages=toy.numbered()).code == 0
    assert figures("alone")["gets_through"]["count"] == 30
