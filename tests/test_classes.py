import pytest

from shared.classes import class_roles
from shared.errors import InputError

MODERATION = ["none", "hate", "hate/threatening", "harassment", "harassment/threatening"]
MODERATION += ["self-harm", "self-harm/intent", "self-harm/instructions", "sexual"]
MODERATION += ["sexual/minors", "violence", "violence/graphic", "illicit", "illicit/violent"]


@pytest.mark.parametrize(
    ("classes", "unwanted"),
    [
        (["ham", "SPAM"], ["SPAM"]),
        (["fine", "scam"], ["scam"]),
        (["legitimate", "phishing"], ["phishing"]),
        (["non-toxic", "toxic"], ["toxic"]),
        (["NotSpam", "IsSpam"], ["IsSpam"]),
        (["__label__not_spam", "__label__spam"], ["__label__spam"]),
        (["inoffensive", "offensive"], ["offensive"]),
        (["not_a_scam", "suspicious"], ["suspicious"]),
        (["blocked", "spam_free"], ["blocked"]),
        (["kein_spam", "werbung"], ["werbung"]),
        (["offense", "other"], ["offense"]),
        (["not safe", "safe"], ["not safe"]),
        (["safe", "unsafe"], ["unsafe"]),
        (["не спам", "спам"], ["спам"]),
        (["normal", "negative"], ["negative"]),
        (["ok", "phishing", "news", "spam"], ["phishing", "spam"]),
        (MODERATION, MODERATION[1:]),
        (["report_fraud", *map(str, range(20))], []),
        (["billing", "sales", "support"], []),
    ],
)
def test_unwanted_classes_are_known_by_name(classes, unwanted):
    roles = class_roles(classes)
    assert list(roles.unwanted) == unwanted and not roles.undecided


@pytest.mark.parametrize(
    "classes",
    [
        ["0", "1"],
        ["LABEL_0", "LABEL_1"],
        ["False", "True"],
        ["no", "yes"],
        ["negative", "positive"],
        ["notification", "personal"],
        ["compliant", "non_compliant"],
        ["syllabus", "whatever"],
        ["phishing", "spam"],
    ],
)
def test_two_classes_without_telling_names_are_undecided(classes):
    assert class_roles(classes).undecided
    chosen = class_roles(classes, [classes[1]])
    assert chosen.unwanted == (classes[1],) and not chosen.undecided


@pytest.mark.parametrize(
    ("classes", "labels", "diluted"),
    [
        (["ham", "spam"], [], ["spam"]),
        (["LABEL_0", "LABEL_1"], ["label 1"], ["LABEL_1"]),
        (["ham", "phishing", "news"], ["phishing", "ham"], ["phishing"]),
        (["not_spam", "spam"], ["not_spam"], []),
        (["ham", "spam"], ["ham"], []),
        (["NEGATIVE", "POSITIVE"], ["NEGATIVE"], []),
        (["normal", "negative"], [], []),
        (["LABEL_0", "LABEL_1"], ["LABEL_0", "LABEL_1"], []),
        (["billing", "sales", "support"], ["billing"], []),
        (["bad", "good"], ["bad"], ["bad"]),
        (["ham", "promo", "virus"], ["promo"], ["promo"]),
        (["report_fraud", *map(str, range(77))], ["report_fraud"], []),
    ],
)
def test_which_classes_survive_honest_text(classes, labels, diluted):
    assert list(class_roles(classes, labels).diluted) == diluted


def test_a_label_that_is_no_class_is_refused():
    with pytest.raises(InputError, match=r"no class 'spam'\. The classes are '0', '1'"):
        class_roles(["0", "1"], ["spam"])


def test_a_class_that_is_honest_only_by_default_is_named():
    assert "If 'ransom' should be too" in str(class_roles(["ham", "ransom", "spam"]))
    assert "should be" not in str(class_roles(["ham", "phishing", "spam"]))
