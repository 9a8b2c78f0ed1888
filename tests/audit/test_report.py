"""The reports of stored records: any set of attacks, grades, rejections and comparisons."""

import csv
import html
import json
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import pytest

from attacker.audit.record import CleanVerdict, Findings, Record, Trial, read_record, write_record
from attacker.audit.report.charts import Chart
from attacker.audit.report.reveal import diff, disguises
from attacker.audit.settings import AuditSettings
from attacker.audit.words import Swap
from attacker.core.results import Result
from attacker.generators.settings import TrainSettings
from attacker.store.results_file import read_results
from attacker.text.edits import Edit
from shared.classes import class_roles
from tests.audit.test_audit import figures

STATUSES = {"f": "flipped", "p": "flipped", "r": "flipped", "h": "held"}


def row(attack, n, letter, label, rival):
    """Flipped, graded paraphrase or rough, held, misclassified, or untried."""
    text = f"win {n}"
    fields = {"original": text, "label": label, "id": f"m {n}", "queries": 3}
    fields |= {"status": STATUSES.get(letter, "skipped"), "scores_before": {label: 0.9}}
    if letter in "fpr":
        fields |= {"rewrite": f"{attack} {n}", "edits": [Edit(0, 3, "win", attack)]}
        fields |= {"scores_after": {label: 0.2, "far": 0.1, rival: 0.7}, "edit_rate": 0.5}
        fields |= {"grade": {"p": "paraphrase", "r": "rough"}.get(letter)}
    return Result(**fields, reason={"m": "misclassified", "u": "nothing_tried"}.get(letter))


def store(folder, labels=("spam",), false_alarms=0, first=0, budget=900, gate=None, **attacks):
    """A finished run, in which each attack's results are spelt with a letter for each message."""
    pairs = [*zip(labels, [*labels[1:], "ham"], strict=True)]
    trials = {
        name: Trial(
            max_queries=10,
            results=[row(name, n, x, *pairs[n % len(pairs)]) for n, x in enumerate(letters, first)],
        )
        for name, letters in attacks.items()
    }
    verdicts = [(label, label) for label in labels]
    verdicts += [("ham", labels[0] if n < false_alarms else "ham") for n in range(60)]
    clean = [
        CleanVerdict(label=label, verdict=verdict, digest=f"{first} {n}")
        for n, (label, verdict) in enumerate(verdicts)
    ]
    roles = class_roles(sorted([*labels, "ham"]))
    suite = tuple(name for name in attacks if name != "generator")
    record = Record(
        kind="audit" if "generator" in attacks else "scan",
        stop=None,
        date="2026-01-01 00:00 UTC",
        command=None,
        folder=folder,
        versions={},
        oracle={"url": "http://127.0.0.1/score"},
        settings=AuditSettings(budget=budget, attacks=suite, gate="any", fail_above=gate),
        training=TrainSettings(),
        training_digest="",
        held_out_digest="",
        findings=Findings(roles=roles, attacked=labels, clean=clean, trials=trials, finished=True),
    )
    Path(folder).mkdir()
    write_record(Path(folder), record)


def report(dancin, **attacks):
    store("run", **attacks)
    outcome = dancin("report", "--run", "run")
    assert outcome.code == 0, outcome.output
    return figures(), Path("run/report.html").read_text()


def commands(page):
    found = re.findall(r'<code class="command">(.*?)</code>', page)
    return [shlex.split(html.unescape(re.sub("<.*?>", "", each))) for each in found]


def test_what_gets_through_and_what_only_one_attack_flips(dancin):
    found, page = report(dancin, typos="mffhhuu", padding="mfhfhhu", telepathy="mhhfhuu")
    assert (found["gets_through"]["count"], found["gets_through"]["total"]) == (4, 6)
    assert {name: m["only"] for name, m in found["methods"].items()} == {
        "typos": 1,
        "padding": 0,
        "telepathy": 0,
    }
    assert found["methods"]["typos"]["untried"] == 2 and found["advice"]["attack"] == "typos"
    assert "Telepathy" in page and "Telepathy" in Path("run/summary.md").read_text()
    assert dancin("export", "run", "--out", "out.csv").code == 0
    exported = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert (len(exported), exported[-1]["attack"], exported[-1]["id"]) == (21, "telepathy", "m 6")


def test_both_grades_count_and_are_shown(dancin):
    found, page = report(dancin, generator="pprhh")
    grades = found["methods"]["generator"]["grades"]
    assert (
        found["flip_rate"]["count"],
        grades["paraphrase"]["count"],
        grades["rough"]["count"],
    ) == (3, 2, 1)
    assert "graded paraphrase: 40%" in page and "graded rough: 20%" in page
    store("later", generator="prrhh")
    assert re.search(r"graded rough +20% +40%", dancin("compare", "run", "later").output)


def test_the_report_shows_what_policy_gradient_learned_as_text(dancin):
    store("run", generator="pph")
    learned = {
        "curves": {"reward_held_out": [(100, 0.1), (200, 0.3)]},
        "learned": [("Win <b>now</b>", "Win it now", "It is yours")],
    }
    write_record(Path("run"), read_record(Path("run")).model_copy(update=learned))
    assert dancin("report", "--run", "run").code == 0
    cells = re.findall(r'<td dir="auto">(.*?)</td>', Path("run/report.html").read_text())
    assert cells[-3:] == ["Win &lt;b&gt;now&lt;/b&gt;", "Win it now", "It is yours"]
    assert "It is yours" not in json.dumps(figures())


def test_many_classes_are_told_apart_and_stay_text(dancin):
    odd = "<b>|@all `x` https://a.test\n# h"
    found, page = report(dancin, labels=("lost", "stolen", odd), typos="fhhfhffhh")
    assert found["classes"]["lost"]["gets_through"]["value"] == 1
    assert [(c["label"], c["verdict"], c["rate"]["count"]) for c in found["confusions"]] == [
        ("lost", "stolen", 3),
        (odd, "ham", 1),
    ]
    assert "Most easily confused" in page and "<b>|" not in page
    store("one", labels=(odd,), typos="f")
    dancin("report", "--run", "one")
    headline = Path("one/summary.md").read_text().split("\n\n")[3]
    assert r"\<b\>\|@<!---->all \`x\` https:<!---->//a.test\\n# h' get" in headline


def test_a_rejected_flip_leaves_the_rates_the_gate_and_the_rows(dancin):
    found, page = report(dancin, gate=0.04, typos="ff" + "h" * 38, padding="f" + "h" * 39)
    assert found["gate"]["decision"] == "failed"
    [command] = [words for words in commands(page) if "m 1" in words]
    assert "Gate passed" in dancin(*command[1:]).output
    dancin("reject", "--run", "run", "--id", "m 0", "--attack", "typos")
    dancin("report", "--run", "run")
    assert (
        figures()["gets_through"]["count"] == 1 and figures()["methods"]["typos"]["rejected"] == 2
    )
    assert [r.rewrite for r in read_results(Path("run")) if r.rewrite] == ["padding 0"]
    dancin("reject", "--run", "run", "--id", "m 0")
    assert figures()["gets_through"]["count"] == 0
    dancin("reject", "--run", "run", "--id", "m 0", "--id", "m 1", "--undo")
    assert figures() == found
    for words, cause in [
        (["--id", "m 99"], "No tested message"),
        (["--id", "m 0", "--id", "m 5"], "was not flipped"),
        (["--id", "m 0", "--attack", "x"], "no attack 'x'"),
    ]:
        outcome = dancin("reject", "--run", "run", *words)
        assert outcome.code == 2 and cause in outcome.output and figures() == found


def test_a_rejection_moves_no_queries_and_no_warning_and_takes_its_swaps_along(dancin):
    store("run", generator="fhh", typos="hfh", combined="uuh")
    record = read_record(Path("run"))
    for trial in record.trials.values():
        shrunk = {"queries_to_flip": 2, "refused": 1}
        trial.results[:] = [r.model_copy(update=shrunk) if r.rewrite else r for r in trial.results]
    record.findings.swaps.append(Swap(old="win", new="generator", flips=1, shift=2))
    write_record(Path("run"), record)

    def unmoved():
        own = figures()["methods"].values()
        return [(m["queries"], m["untried"]) for m in own], figures()["warnings"]

    dancin("report", "--run", "run")
    before = unmoved()
    dancin("reject", "--run", "run", "--id", "m 1")
    assert unmoved() == before and len(figures()["swaps"]) == 1
    dancin("reject", "--run", "run", "--id", "m 0")
    assert unmoved() == before and not figures()["swaps"]


def test_the_reports_of_a_copied_run_name_the_copy(dancin):
    store("run", phrases="ffh")
    shutil.copytree("run", "my copy")
    assert "export 'my copy/attacks.jsonl'" in dancin("report", "--run", "my copy").output
    advice, rejection, _ = commands(Path("my copy/report.html").read_text())
    assert advice[2:] == ["my copy/attacks.jsonl", "--out", "my copy-flipped.csv"]
    assert rejection[:4] == ["dancin", "reject", "--run", "my copy"]


def test_the_charts_of_change_reach_the_flips_that_change_more_than_everything(dancin):
    _, page = report(dancin, stuffing="ffhm")  # "stuffing" is longer than these messages.
    assert "120% (6 chars)" in page and "Words edited" not in page
    store("later", stuffing="ffhm")
    dancin("compare", "run", "later", "--html", "both.html")
    for svg in (page, Path("both.html").read_text()):
        svg = svg[: svg.index("</svg>")]
        heights = {label: float(y) - 3 for y, label in re.findall(r'y="(.*?)".*"end">(.*?)<', svg)}
        ends = re.findall(r'V([\d.]+)H[\d.]+V([\d.]+)"', svg)
        wanted = pytest.approx([heights["25%"], heights["75%"]])
        assert ">more<" in svg and [[*map(float, end)] for end in ends] == [wanted] * 2


def test_a_repeated_scan_honours_rejections(scan, dancin):
    command = ("--attacks", "typos", "--fail-above", "20%")
    assert scan(*command).code == 1
    ids = [word for row in read_results(Path("run")) for word in ("--id", row.id)]
    assert dancin("reject", "--run", "run", *ids).code == 0
    assert scan(*command).code == 0


BEFORE = "f" * 40 + "h" * 60


@pytest.mark.parametrize(
    ("later", "code", "said"),
    [
        ({"typos": BEFORE}, 0, "Paired on 100"),
        ({"typos": "f" * 42 + "h" * 58}, 0, "don't show"),
        ({"typos": "f" * 48 + "h" * 52}, 1, "later is easier to fool"),
        ({"typos": "f" * 30 + "m" * 18 + "h" * 52}, 1, "gets through rose"),
        ({"typos": "h" * 100, "false_alarms": 30}, 1, "false positives rose"),
        ({"typos": BEFORE, "padding": "f" * 100}, 0, "only those of both"),
        ({"padding": "h" * 100}, 5, "differ in the attacks"),
        ({"typos": BEFORE, "first": 2}, 0, "Paired on 98"),
        ({"typos": BEFORE, "first": 500}, 5, "differ in the held-out messages"),
        ({"typos": BEFORE, "budget": 300}, 5, "differ in --budget"),
        ({"typos": "u" * 60 + "h" * 40}, 5, "No rewrite was scored for 60"),
    ],
)
def test_no_worse_than_last_time(dancin, later, code, said):
    store("earlier", typos=BEFORE)
    store("later", **later)
    outcome = dancin("compare", "earlier", "later", "--no-worse", "--markdown", "change.md")
    assert outcome.code == code and said in outcome.output, outcome.output
    assert said in Path("change.md").read_text()
    assert dancin("compare", "earlier", "later").code == 0


def test_few_messages_do_not_show_that_it_is_no_worse(dancin):
    store("earlier", typos="hhhhh")
    store("later", typos="ffffh")
    assert dancin("compare", "earlier", "later", "--no-worse").code == 5


def test_a_released_audit_opens_with_its_fewer_attacks_and_a_wiped_result(dancin):
    zipfile.ZipFile(Path(__file__).parents[1] / "released" / "audit-1.zip").extractall()
    before, record = figures(), json.loads(Path("run/audit.json").read_text())
    record["stop"] = {"status": "oracle_unusable", "reason": "It was down."}
    Path("run/audit.json").write_text(json.dumps(record))
    assert "It was down." in dancin("report", "--run", "run").output
    for name, method in before["methods"].items():
        assert figures()["methods"][name]["flip_rate"] == pytest.approx(method["flip_rate"])
    assert "missing_attacks" in [check["name"] for check in figures()["checks"]]
    store("today", generator="fh", typos="fh", stuffing="ff")
    assert "Flip rate: stuffing" in dancin("compare", "run", "today").output
    flipped = next(r for r in read_results(Path("run/attacks.jsonl")) if r.rewrite)
    assert dancin("reject", "--run", "run", "--id", flipped.id).code == 0


@pytest.mark.parametrize(
    ("old", "new", "marked", "named"),
    [
        ("win", "w\u200bin", [("unseen", "U+200B")], ["U+200B zero width space"]),
        ("win", "w\u3164in", [("unseen", "U+3164")], ["U+3164 hangul filler"]),
        ("win", "\u202eniw", [("unseen", "U+202E")], ["U+202E right-to-left override"]),
        ("cash", "cаsh", [("lookalike", "а")], ["а U+0430 cyrillic small letter a"]),
        ("приз", "пpиз", [("lookalike", "p")], ["p U+0070 latin small letter p"]),
        ("win", "wi\u0301n", [("lookalike", "i\u0301")], ["◌\u0301 U+0301 combining acute accent"]),
        ("win", "wni", [], []),
        ("", "до встречи ", [], []),
    ],
)
def test_a_disguise_is_shown_for_what_it_is(old, new, marked, named):
    edits = (Edit(0, len(old), old, new),)
    result = Result(original=old, label="spam", status="flipped", edits=edits, attack="any")
    assert [piece for piece in diff(result) if piece.kind not in ("ins", "del")] == marked
    assert disguises(result) == named


def test_a_chart_is_geometry_that_the_page_styles():
    chart = Chart("", "queries", {"s0": [(1, 0), (4, 0.5)], "s1": [(2, 0.25)]}, shares="y")
    assert chart.svg.count('class="line s') == 2 and ">100%<" in chart.svg
    assert "style" not in chart.svg and "href" not in chart.svg


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        ([(40, -0.3), (2400, 0.62)], ["-0.4", "0", "0.8", "2,500"]),
        ([(1, 0), (2, 0)], ["0", "1", "2"]),
        ([(7, 3)], ["3", "7"]),
        ([(1, 0.5), (2, float("nan")), (3, float("inf"))], ["0.5", "3"]),
    ],
)
def test_a_charts_axes_have_round_labels_and_hold_every_point(points, labels):
    svg = Chart("", "queries", {"s0": points}).svg
    assert set(labels) <= set(re.findall(r">([^<]+)</text>", svg))
    assert "nan" not in svg and "inf" not in svg
