import pytest

from attacker.core.goals import Classes, choose_goals
from attacker.core.scoring import Goal
from shared.errors import InputError
from shared.messages import Message

FILTER = Classes(names=("Ham", "SPAM"), complete=True)
TOPICS = Classes(names=("Sci Tech", "sport", "world"), complete=True)


def choose(labels, classes, label=None, target=None):
    return choose_goals([Message("text", own) for own in labels], classes, label, target)


def test_spam_is_the_default_and_takes_in_unlabelled_messages():
    assert choose(["ham", "spam", None], FILTER) == {1: Goal("SPAM"), 2: Goal("SPAM")}


def test_a_label_picks_its_class_whatever_its_case_and_spacing():
    assert choose(["scitech", "sport"], TOPICS, " sci_tech") == {0: Goal("Sci Tech")}


def test_without_spam_every_labelled_message_is_attacked_and_the_rest_reported(caplog):
    assert choose(["sport", None, "world", "arts"], TOPICS) == {0: Goal("sport"), 2: Goal("world")}
    assert "1 unlabelled" in caplog.text and "no class 'arts'" in caplog.text


def test_messages_of_the_target_class_are_not_attacked():
    assert choose(["sport", "world"], TOPICS, target="WORLD") == {0: Goal("sport", "world")}
    assert choose(["spam", "ham"], FILTER, target="spam") == {1: Goal("Ham", "SPAM")}


def test_an_oracle_that_names_only_its_top_class_may_have_others():
    assert choose(["toxic"], Classes(names=("fine",)), "toxic") == {0: Goal("toxic")}


@pytest.mark.parametrize(
    ("labels", "classes", "options", "cause"),
    [
        (["spam"], FILTER, ["junk"], "no class 'junk'. It has 'Ham', 'SPAM'"),
        (["spam"], FILTER, [None, "junk"], "no class 'junk'"),
        (["spam"], FILTER, ["spam", "Spam"], "both 'SPAM'"),
        (["0", "1"], FILTER, [], "No message is labelled 'SPAM'. Their labels are '0', '1'"),
        ([None], TOPICS, [], "no labels. Name their class with --label"),
        ([], FILTER, [], "no messages"),
    ],
)
def test_an_empty_choice_says_why(labels, classes, options, cause):
    with pytest.raises(InputError, match=cause):
        choose(labels, classes, *options)
