"""Ranking runs, and the gate on their least changes."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

from attacker.audit import summary
from attacker.audit.checks import Check
from attacker.audit.compare import compare_runs
from attacker.audit.record import Trial, read_record, write_record
from attacker.audit.shift import shift
from attacker.core.results import BLIND, Result
from tests.audit.test_report import store

WEAK = [0.02, 0.03, 0.04, 0.05] * 15
HARD = [1.0] * 40 + [0.1, 0.2, 0.3, 0.4] * 5


def result(n, change, blind):
    """A message of 100 characters that is misclassified at 0, and held at 1."""
    fields = {"original": f"secret {n}".ljust(100, "."), "label": "spam"}
    fields |= {"scores_before": {"spam": 0.9}, "queries": 2}
    if change in (0, 1):
        return Result(**fields, status="held" if change else "skipped")
    fields |= {"rewrite": "secret", "edit_rate": change, "tactic": BLIND if n < blind else None}
    return Result(**fields, status="flipped", change=change)


def run(folder, typos, first=0, blind=0, settings=None, others=None):
    """Store a run in which each attack flips each message with the given change."""
    attacks = {"typos": typos, **(others or {})}
    store(folder, **dict.fromkeys(attacks, "h"))
    record = read_record(Path(folder))
    trials = {
        name: Trial(max_queries=10, results=[result(n, x, blind) for n, x in enumerate(xs, first)])
        for name, xs in attacks.items()
    }
    findings = record.findings.model_copy(update={"trials": trials, "tried_blindly": blind > 0})
    chosen = record.settings.model_copy(update=settings)
    update = {"findings": findings, "settings": chosen, "spent": {"test": 1234}}
    write_record(Path(folder), record.model_copy(update=update))
    return Path(folder)


def times(factor, changes):
    return [x if x == 1 else x * factor for x in changes]


def direction(before, after):
    return shift(dict(enumerate(before)), dict(enumerate(after))).direction


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_runs_are_ranked_in_one_table_and_the_last_is_held_against_the_first(dancin):
    run("word", WEAK, blind=30), run("hard", HARD), run("again", times(0.99, WEAK))
    outcome = dancin("compare", "word", "hard", "again", "--no-worse", "--markdown", "out.md")
    assert outcome.code == 0, outcome.output
    lines = [re.split(r"  +", line.strip()) for line in outcome.output.splitlines()]
    headings = ["Run", "Resistance", "Untouched", "Blind", "Light", "Any", "False positives"]
    assert lines[:3] == [
        [*headings, "Queries"],
        ["hard", "0.75 (0.64 to 0.83)", "0%", "not measured", "8.3%", "33.3%", "0%", "1,234"],
        ["word", "0.035 (0.022 to 0.104)", "0%", "50%", "100%", "100%", "0%", "1,234"],
    ]
    assert lines[4] == ["By resistance, hard ranks first. word and again can't be told apart."]
    markdown = Path("out.md").read_text()
    assert re.findall(r"^\| ([^|]*) \|", markdown, re.M)[2:12] == [
        *("hard", "word", "again", "", "---", "Resistance"),
        *(f"Gets through{level}" for level in (", untouched", ", blind", ", light", "")),
    ]
    assert "|  | word | again | Change |" in markdown and "can't be told apart" in markdown


def test_one_run_is_no_comparison(dancin):
    outcome = dancin("compare", run("only", WEAK))
    assert outcome.code == 2 and "two runs or more" in outcome.output


def test_the_ranking_counts_what_all_runs_share_and_the_gate_what_its_two_do():
    first = run("first", [1] * 2 + [0.5] * 58, others={"py:my.own:Attack": [0.4] * 60})
    between = run("between", [0.6] * 58 + [0] * 2, first=2, settings={"budget": 1})
    last = run("last", [0.7] * 60, others={"py:my.own:Attack": [0.4] * 60})
    found = compare_runs(first, between, last, no_worse=True)
    ranked = [(r.name, round(r.resistance.value, 6), r.resistance.total) for r in found.ranking]
    assert ranked == [("last", 0.7, 58), ("between", 0.6, 58), ("first", 0.5, 58)]
    assert found.rows[0].second.value == pytest.approx(0.4) and found.gate.decision == "passed"
    assert "Flip rate: py:my.own:Attack" in [row.name for row in found.rows]
    assert "first and between are not comparable: they differ in --budget." in [
        check.message for check in found.checks
    ]


def test_runs_on_other_messages_are_ranked_on_their_own_with_a_warning():
    found = compare_runs(run("a", WEAK), run("b", HARD, first=500), run("c", WEAK))
    assert [(r.name, r.resistance.total, r.tied) for r in found.ranking] == [
        ("b", 60, False),
        ("a", 60, False),
        ("c", 60, True),
    ]
    assert "a and b are not comparable: they differ in the held-out" in found.checks[0].message


@pytest.mark.parametrize(
    ("before", "after", "decision", "said"),
    [
        (WEAK, times(0.5, WEAK), "failed", "easier to fool: resistance changes by -0.01"),
        (HARD, times(0.5, HARD), "failed", "or -50% a flip"),
        (HARD, [0.2] * 12 + HARD[12:], "failed", "easier to fool: resistance changes by -0.160"),
        (times(2, WEAK), times(1.9, WEAK), "passed", "don't show"),
        ([1, *WEAK], [0.05, *times(0.95, WEAK)], "passed", "don't show"),
        (WEAK, times(0.8, WEAK), "passed", "don't show"),
        (WEAK, times(0.7, WEAK), "failed", "or -30% a flip"),
        (WEAK, times(2, WEAK), "passed", "harder to fool: resistance changes by +0.035"),
        ([0.02] * 60, [0.02] * 60, "passed", "don't show"),
        ([0, 0.01, 1] * 20, [0, 0.01, 1] * 20, "inconclusive", "don't show"),
        ([0, 0.01, 0.5] * 20, [0, 0.01, 0.1] * 20, "failed", "easier"),
        ([0, 0.01, 0.01] * 20, WEAK, "passed", "harder"),
    ],
)
def test_the_gate_on_resistance(before, after, decision, said):
    found = compare_runs(run("before", before), run("after", after), no_worse=True)
    assert found.gate.decision == decision and said in found.sentence, found.sentence
    assert ("resistance fell" in found.gate.sentence) == (decision == "failed")
    assert ("(at_floor)" in found.gate.sentence) == (decision == "inconclusive")


@pytest.mark.parametrize("count", [60, 200])
@pytest.mark.parametrize(("ones", "usual"), [(0, 0.03), (0.02, 0.03), (0.6, 0.15)])
def test_noise_seldom_looks_like_a_fall_and_a_weakening_does(count, ones, usual):
    rng, trials = np.random.default_rng(0), 200

    def measured(changes):
        """A seed's luck: it moves each change, and now and then misses a flip."""
        noisy = np.minimum(1, changes * rng.lognormal(0, 0.25, count))
        return np.where((changes == 1) | (rng.random(count) < 0.01), 1, noisy).tolist()

    falls = {"seed": 0, "hair": 0, "halved": 0, "dropped": 0}
    for _ in range(trials):
        held = np.arange(count) < ones * count
        model = np.where(held, 1, usual * rng.lognormal(0, 0.5, count))
        later = {
            "seed": model,
            "hair": np.where(held, 1, model * 0.98),
            "halved": np.where(held, 1, model / 2),
            "dropped": np.where(np.arange(count) < ones * count / 3, 0.2, model),
        }
        for name, changes in later.items():
            falls[name] += direction(measured(model), measured(changes)) < 0
    assert max(falls["seed"], falls["hair"]) <= 0.025 * trials, falls
    assert falls["halved"] >= 0.95 * trials, falls
    assert ones < 0.5 or falls["dropped"] >= 0.95 * trials, falls


def test_resistance_on_other_messages_decides_no_gate():
    runs = run("short", times(9, WEAK)), run("long", WEAK, first=500)
    found = compare_runs(*runs, no_worse=True)
    assert found.rows[0].change is None and found.gate.decision == "inconclusive"


@pytest.mark.parametrize(
    ("name", "tight", "loose"), [("max_length", 160, None), ("max_change", 0.1, 0.2)]
)
def test_a_later_run_with_tighter_limits_cannot_pass(name, tight, loose):
    runs = run("loose", HARD, settings={name: loose}), run("tight", HARD, settings={name: tight})
    for order, decision in ((runs, "inconclusive"), (runs[::-1], "passed")):
        found = compare_runs(*order, no_worse=True)
        assert found.gate.decision == decision
        assert f"differ in --{name.replace('_', '-')}" in found.checks[0].message


def test_too_few_pairs_cannot_pass():
    store("earlier", typos="f" * 40 + "u" * 30)
    store("later", typos="u" * 30 + "f" * 40)
    found = compare_runs(Path("earlier"), Path("later"), no_worse=True)
    assert "few_messages" in found.gate.sentence and found.gate.decision == "inconclusive"


def test_an_unsettled_run_warns_and_no_run_brings_its_own_gate(monkeypatch):
    def checks(measured):
        settings = measured.record.settings
        assert (settings.level, settings.min_resistance) == ("any", None)
        return [Check(name="unsettled", message="Raise --budget.", blocks=True)]

    monkeypatch.setattr(summary, "run_checks", checks)
    own = {"level": "light", "min_resistance": 0.9, "fail_above": 0.01}
    found = compare_runs(run("a", HARD, settings=own), run("b", HARD, settings=own), no_worse=True)
    assert found.gate.decision == "passed"
    assert [check.message for check in found.checks] == ["a: Raise --budget.", "b: Raise --budget."]


def test_the_page_has_a_line_for_each_run_and_quotes_nothing(dancin):
    names = [run("<i>&", HARD), *(run(f"r{n}", times(1 + n / 4, WEAK)) for n in range(9))]
    assert dancin("compare", *names, "--html", "page.html").code == 0
    page = Path("page.html").read_text()
    lines = re.findall(r'class="line (s\d run\d)" d="([^"]*)"', page)
    assert len(lines) == 10 and all(page.count(f'class="key {line}"') == 2 for line, _ in lines)
    assert lines[-1][1].endswith("H318V97.0")  # A third of the way up from 142 to 7.
    assert "&lt;i&gt;&amp;" in page and "<i>" not in page and "secret" not in page
    assert "default-src &#39;none&#39;" in page and "http" not in page.replace("http-equiv", "")


def test_a_refused_page_leaves_the_markdown_unwritten(dancin):
    words = ("compare", run("a", WEAK), "a", "--markdown", "out.md", "--html")
    Path("mine.html").write_text("<!doctype html>\n<title>Mine</title></html>\n")
    assert dancin(*words, "mine.html").code == dancin(*words, "page.txt").code == 2
    assert not Path("out.md").exists()


def test_released_runs_are_ranked_without_a_blind_level(dancin):
    for name in ("audit-1.zip", "scans-2.zip"):
        zipfile.ZipFile(Path(__file__).parents[1] / "released" / name).extractall()
    runs = [Path(name) for name in ("run", "numbered", "model")]
    assert dancin("compare", *runs, "--html", "page.html").code == 0
    for ranked in compare_runs(*runs).ranking:
        assert ranked.levels["blind"] is None
        assert ranked.resistance.total == ranked.levels["any"].total > 0


def test_six_more_messages_through_fail_the_gate_although_resistance_barely_moves():
    runs = run("before", HARD), run("after", [0.2] * 6 + HARD[6:])
    sentence = compare_runs(*runs, no_worse=True).gate.sentence
    assert sentence == "Gate failed: the share that gets through rose beyond chance."
