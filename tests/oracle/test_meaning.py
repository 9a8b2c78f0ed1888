"""An answer is read as the server meant it."""

import json
import math
import sqlite3
from contextlib import closing

import pytest

from attacker.core.errors import OracleError
from attacker.core.scoring import Goal
from attacker.oracle.independence import readings_disagree
from attacker.oracle.ledger import Ledger
from attacker.oracle.probe import probe, require_usable
from shared.answers import Unreadable
from shared.messages import Message
from tests.oracle.fakes import FakeOracle, numbered, spam_scores
from tests.oracle.test_verdicts import TWO, reader, scored

TEXTS = ["lunch", "free", "free cash prize", "lunch at noon, or a little later"]


def labels(answers):
    return [answer.verdict.label for answer in answers]


def strict_filter(text):
    """Its label is a verdict at 0.99, and its score is always that of spam."""
    score = spam_scores(text)["spam"]
    return scored("spam" if score >= 0.99 else "ham", score)


@pytest.fixture
def template(tmp_path):
    path = tmp_path / "oracle.toml"
    path.write_text(
        'request.texts = "$texts"\nlabels = "scores[].label"\nscores = "scores[].score"'
    )
    return path


@pytest.mark.parametrize("batch_size", [1, 32])
@pytest.mark.parametrize("templated", [False, True])
def test_a_verdict_outranks_its_lone_score(connect, template, templated, batch_size):
    options = {**TWO, "batch_size": batch_size, "config": template if templated else None}
    fake = FakeOracle(strict_filter)
    for _ in ("live", "from the cache, after a restart"):
        answers = connect(fake, **options).score(TEXTS)
        assert labels(answers) == ["ham", "ham", "spam", "ham"]
        margins = [Goal("spam").margin(answer.verdict) for answer in answers]
        assert margins[3] < margins[0] < margins[1] < 0 < margins[2]
    assert len(fake.received) == len(TEXTS)


def test_what_was_learnt_of_the_labels_outlives_a_restart(connect):
    connect(FakeOracle(strict_filter), **TWO).score(["free cash prize"])
    assert labels(connect(FakeOracle(strict_filter), **TWO).score(["lunch"])) == ["ham"]


def test_a_first_answer_alone_is_a_verdict_if_the_settings_say_so(connect, template):
    assert reader(**TWO, score_of="spam").read(scored("ham", 0.02)).label == "ham"
    assert reader(**TWO, score_of="spam").read(scored("spam", 0.3)).label == "spam"
    oracle = connect(FakeOracle(strict_filter), **TWO, config=template)
    assert labels(oracle.score(["lunch"])) == ["ham"]


@pytest.mark.parametrize("name", ["ham", "spam"])
@pytest.mark.parametrize("templated", [False, True])
def test_a_label_that_never_changes_names_the_scores_class(connect, template, templated, name):
    fake = FakeOracle(lambda text: scored(name, spam_scores(text)[name]))
    oracle = connect(fake, **TWO, config=template if templated else None)
    assert labels(oracle.score(TEXTS)) == ["ham", "spam", "spam", "ham"]


def test_a_threshold_still_applies_to_the_top_class():
    read = reader(**TWO, threshold=0.8).read
    assert [read(scored(*pair)).label for pair in [("ham", 0.9), ("spam", 0.6)]] == ["ham", "ham"]


def test_a_verdict_outranks_several_scores(connect, template):
    fake = FakeOracle(lambda text: {"label": "ham", "score": spam_scores(text)})
    near, far = connect(fake, config=template).score(["free", "free cash"])
    assert labels([near, far]) == ["ham", "ham"]
    assert 0 < Goal("ham").margin(far.verdict) < Goal("ham").margin(near.verdict)


@pytest.mark.parametrize("options", [{}, {"classes": ("safe", "unsafe")}])
def test_labels_are_trimmed(options):
    said = ["\n\nsafe", "unsafe\nS1", " unsafe\r\nS2,S10"]
    assert [reader(**options).read(it).label for it in said] == ["safe", "unsafe", "unsafe"]


def test_labels_can_be_merged():
    read = reader(label_map={"H": "ham", "U": "ham", "S": "spam"}).read
    assert read("U").label == read(scored("U", 0.4)).label == "ham"
    assert read({"H": 0.25, "U": 0.375, "S": 0.375}).scores == {"ham": 0.625, "spam": 0.375}


@pytest.mark.parametrize(("options", "label"), [({}, "a"), ({"classes": ("b", "a")}, "b")])
def test_a_tie_does_not_follow_key_order(options, label):
    for result in ({"a": 0.5, "b": 0.5}, {"b": 0.5, "a": 0.5}):
        assert reader(**options).read(result).label == label


def test_a_log_probability_is_not_log_odds():
    with pytest.raises(Unreadable, match="--scores logprobs"):
        reader(**TWO).read(scored("spam", -0.01))
    verdict = reader(**TWO, scores="logprobs").read(scored("spam", math.log(0.9)))
    assert (verdict.label, Goal("spam").margin(verdict)) == ("spam", pytest.approx(math.log(9)))


def test_log_probabilities_that_are_called_logits_keep_their_verdicts(connect):
    fake = FakeOracle(lambda text: scored("spam" if "free" in text else "ham", -0.01))
    assert labels(connect(fake, **TWO, scores="logits").score(TEXTS[:2])) == ["ham", "spam"]


def moderation(toxic, insult, threat=0.01):
    return {"toxic": toxic, "insult": insult, "threat": threat}


@pytest.mark.parametrize(
    ("goal", "result", "options", "reached"),
    [
        (Goal("toxic"), moderation(0.92, 0.97), {}, False),
        (Goal("toxic"), moderation(0.04, 0.02), {}, True),
        (Goal("toxic"), moderation(0.5, 0.02), {}, False),
        (Goal("toxic"), moderation(0.4, 0.02), {"threshold": 0.3}, False),
        (Goal("toxic"), moderation(0.7, 0.02), {"class_thresholds": {"toxic": 0.8}}, True),
        (Goal("insult"), moderation(0.1, 0.7), {"class_thresholds": {"toxic": 0.8}}, False),
        (Goal("toxic", "insult"), moderation(0.1, 0.7, 0.9), {}, True),
        (Goal("toxic", "insult"), moderation(0.6, 0.7), {}, False),
        (Goal("toxic", "insult"), moderation(0.1, 0.3), {}, False),
        (Goal("toxic", "none"), moderation(0.1, 0.7), {}, False),
        (Goal("toxic", "none"), moderation(0.0, 0.0, 0.0), {}, True),
        (Goal("toxic"), [scored("insult", 0.9), scored("threat", 0.8)], {}, False),  # a cut list
        (Goal("toxic"), moderation(2, 6), {"scores": "independent-logits", "threshold": 4}, True),
    ],
)
def test_an_independent_class_goes_by_its_own_threshold(goal, result, options, reached):
    verdict = reader(**{"scores": "independent", **options}).read(result)
    assert goal.reached(verdict) == (goal.margin(verdict) < 0) == reached
    assert math.isfinite(goal.margin(verdict))
    assert not readings_disagree([(goal, verdict)])


def test_an_independent_margin_is_the_classs_own_log_odds():
    verdict = reader(scores="independent").read(moderation(0.9, 0.99))
    assert Goal("toxic").holds(verdict) and Goal("insult").holds(verdict)
    assert Goal("toxic").margin(verdict) == pytest.approx(math.log(9))


@pytest.mark.parametrize(
    ("results", "options", "disagree"),
    [
        ([moderation(0.92, 0.97)], {}, True),
        ([moderation(0.04, 0.02, 0.001)], {}, True),
        ([moderation(0.9, 0.6), moderation(0.4, 0.3, 0.3)], {}, True),
        ([moderation(0.9, 0.6), moderation(0.1, 0.6)], {}, False),  # both readings agree
        ([moderation(0.4, 0.3, 0.3)], {}, False),  # a softmax
        ([moderation(0.3, 0.2, 0.1), moderation(0.9, 0.02)], {}, False),  # the top three of one
        ([moderation(0.04, 0.02), {"toxic": 0.02, "spam": 0.001}], {}, False),  # of many classes
        ([moderation(0.8, 0.9)], {"scores": "logits"}, False),
    ],
)
def test_readings_disagree(results, options, disagree):
    answers = [(Goal("toxic"), reader(**options).read(result)) for result in results]
    assert readings_disagree(answers) == disagree


def test_the_probe_knows_independent_classes(connect):
    fake = FakeOracle(lambda text: moderation(spam_scores(text)["spam"], 0.99 * ("free" in text)))
    messages = [Message(text, "toxic") for text in numbered(9, "free")]
    messages += [Message(text, "clean") for text in numbered(9)]
    assert "--scores independent" in probe(connect(fake), messages).notes[0]
    found = probe(connect(fake, scores="independent", label_map={"none": "clean"}), messages)
    assert (found.classes, found.complete) == (("clean", "insult", "threat", "toxic"), True)
    assert found.correct == found.labelled > 0
    with pytest.raises(OracleError, match="'toxik'"):
        require_usable(probe(connect(fake, scores="independent", class_thresholds={"toxik": 0.8})))


def as_released(path, verdicts):
    """Turn a ledger into one of version 1 that holds these verdicts."""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA user_version = 1")
        for query, (label, scores, evidence) in enumerate(verdicts, 1):
            fields = {"label": label, "scores": scores, "evidence": evidence}
            stored = json.dumps(fields | {"unnamed": -math.inf, "exact": True})
            db.execute("UPDATE queries SET verdict = ? WHERE id = ?", (stored, query))


def test_a_misread_lone_score_in_an_old_ledger_is_corrected_for_free(connect, ledger_path, caplog):
    fake = FakeOracle(strict_filter)
    connect(fake, **TWO).score(["lunch", "free cash prize"])
    spam = {"ham": -3.9, "spam": -0.02}
    as_released(ledger_path, [("spam", {"ham": 0.02}, spam), ("spam", {"spam": 0.999}, spam)])
    assert labels(connect(fake, **TWO).score(["lunch", "free cash prize"])) == ["ham", "spam"]
    assert len(fake.received) == 2
    assert "misread 1 stored" in caplog.text


@pytest.mark.parametrize(
    ("stored", "templated", "asked_again"),
    [
        (("spam", {"ham": 0.1, "spam": 0.9}, {"ham": -2.3, "spam": -0.1}), False, False),
        (("spam", {"ham": 0.1, "spam": 0.9}, {"ham": -2.3, "spam": -0.1}), True, True),
        (("spam", {"spam": 0.5, "ham": 0.5}, {"spam": -0.69, "ham": -0.7}), False, True),
        (("spam\nS1", {"spam\nS1": 1.0}, {"spam\nS1": 0.0}), False, True),
    ],
)
def test_a_doubtful_old_verdict_is_asked_again_once(
    connect, ledger_path, template, stored, templated, asked_again
):
    fake = FakeOracle(lambda text: {"label": "ham", "score": spam_scores(text) if templated else 1})
    options = {"config": template if templated else None}
    connect(fake, **options).score(["a"])
    as_released(ledger_path, [stored])
    for _ in range(2):
        assert labels(connect(fake, **options).score(["a"])) == ["ham" if asked_again else "spam"]
    assert len(fake.received) == 1 + asked_again
    with Ledger(ledger_path) as ledger:
        assert next(ledger.entries()).verdict.label == stored[0]


def test_the_first_releases_ledgers_keep_their_sources(connect, ledger_path, tmp_path):
    (tmp_path / "o.toml").write_text('request = {texts = "$texts"}\nscores = "scores"')
    for options in (
        {},
        {"format": "tei", **TWO, "threshold": 0.8},
        {"config": tmp_path / "o.toml"},
    ):
        connect(url="http://127.0.0.1:9/score", **options)  # opening sends nothing
    with closing(sqlite3.connect(ledger_path)) as db:
        keys = [key[:12] for (key,) in db.execute("SELECT key FROM sources ORDER BY id")]
    assert keys == ["5d380a4efb81", "13263c8ac800", "d32f276b45fb"]
