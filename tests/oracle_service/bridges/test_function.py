import sys
import types

import numpy as np
import pytest


@pytest.fixture
def serving(served, monkeypatch):
    def start(function, *options):
        monkeypatch.setitem(sys.modules, "own_filter", types.SimpleNamespace(score=function))
        return served("py:own_filter:score", *options)

    return start


def always(answer):
    return lambda texts: [answer] * len(texts)


@pytest.mark.parametrize(
    ("answer", "options", "expected"),
    [
        (0.75, [], {"ham": 0.25, "spam": 0.75}),
        (np.float32(0.75), ["--classes=ok,bad"], {"ok": 0.25, "bad": 0.75}),
        (0.5, ["--threshold=0.75"], {"ham": 0.75, "spam": 0.25}),
        (5 + np.log(3), ["--threshold=5"], {"ham": 0.25, "spam": 0.75}),
        (np.array([0.25, 0.75]), [], {"ham": 0.25, "spam": 0.75}),
        ([0.5, 0.5], ["--threshold=0.75"], {"ham": 0.75, "spam": 0.25}),
        ([-1, np.log(3) - 1], [], {"ham": 0.25, "spam": 0.75}),
        ({"b": 0.5, "a": 0.25, "c": 0.25}, [], {"a": 0.25, "b": 0.5, "c": 0.25}),
        ({"toxic": 0.9, "insult": 0.8}, [], {"toxic": 0.9, "insult": 0.8}),
        ({1: 0.75, 0: 0.25}, ["--classes=ok,bad"], {"ok": 0.25, "bad": 0.75}),
        ({"spam": 0.25}, [], {"ham": 0.75, "spam": 0.25}),
        ({"ham": 0.25}, [], {"ham": 0.25, "spam": 0.75}),
        ({"label": "LABEL_1", "score": 0.75}, [], {"ham": 0.25, "spam": 0.75}),
        ({"label": "ham", "score": 0.25}, [], {"ham": 0.75, "spam": 0.25}),
        (
            [{"label": "b", "score": 0.75}, {"label": "a", "score": 0.25}],
            [],
            {"a": 0.25, "b": 0.75},
        ),
        (("spam", 0.75), [], {"ham": 0.25, "spam": 0.75}),
        ({"label": "spam", "scores": [0.25, 0.75]}, [], {"ham": 0.25, "spam": 0.75}),
        ("Spam", [], {"ham": 0, "spam": 1}),
        (np.True_, [], {"ham": 0, "spam": 1}),
        (2, ["--classes=a,b,c"], {"a": 0, "b": 0, "c": 1}),
    ],
)
def test_each_shape_of_answer(serving, answer, options, expected):
    assert serving(always(answer), *options).scores("x", "y") == [pytest.approx(expected)] * 2


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (always(None), "not None"),
        (always(float("nan")), "not nan"),
        (always([0.1, float("inf")]), "not inf"),
        (always([0.1, 0.2, 0.7]), "3 scores for 2 classes"),
        (always([0, 0]), "every score is 0"),
        (always({}), "for each class"),
        (always({"error": "busy"}), "not 'busy'"),
        (always([{"label": "spam", "score": 0.1}, {"label": "spam", "score": 0.9}]), "twice"),
        (always("busy"), "'busy' is none of ham, spam"),
        (lambda _: [0.5], "a list of 2 answers"),
        (lambda _: "ab", "a list of 2 answers"),
        (lambda _: 1 / 0, "ZeroDivisionError"),
        (lambda _: sys.exit(1), "SystemExit"),
    ],
)
def test_a_bad_answer_is_an_error(serving, function, cause):
    answer = serving(function).score("x", "y")
    assert answer.status_code == 500 and cause in answer.json()["detail"]


def test_it_is_asked_only_what_is_counted(serving):
    asked = []
    client = serving(lambda texts: asked.extend(texts) or (0.1 for _ in texts))
    client.scores("a", "é")
    assert asked == ["a", "é"] and client.get("/usage").json()["queries"] == 2


def test_it_is_found_in_the_working_folder_or_by_its_file(served, tmp_path, monkeypatch):
    (tmp_path / "deep").mkdir()
    for path in ("near_filter.py", "deep/far_filter.py"):
        (tmp_path / path).write_text("class Model:\n    def score(texts): return [0.9]\nn = 1")
    (tmp_path / "broken_filter.py").write_text("raise SystemExit('no licence')")
    monkeypatch.chdir(tmp_path)
    assert served("py:near_filter:Model.score").verdicts("x") == ["spam"]
    assert served("py:deep/far_filter.py:Model.score").verdicts("x") == ["spam"]
    for target, cause in [
        ("near_filter", "py:MODULE:NAME"),
        ("near_filter:absent", "no attribute 'absent'"),
        ("near_filter:n", "not a function"),
        ("absent_filter:score", "No module named"),
        ("broken_filter:score", "no licence"),
    ]:
        assert cause in served(f"py:{target}")
