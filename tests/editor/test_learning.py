import io
import math
from dataclasses import replace

import pytest
import torch

from attacker.core.generator import Attempt, Candidate, Task
from attacker.core.scoring import Answer, Goal
from attacker.generators.editor.draft import stack
from attacker.generators.editor.learner import EditLearner
from attacker.generators.editor.preset import load_generator
from attacker.generators.editor.reward import expected_reward
from attacker.text.edits import apply_edits
from attacker.text.passages import changed_passages
from shared.errors import InputError
from tests.editor import toys
from tests.editor.toys import WordOracle, attack, messages, new_learner, train

SPAM = Goal("spam")
UNSEEN = messages(20, seed=1)


def flips(results):
    return sum(result.status == "flipped" for result in results)


def stored(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def test_the_surrogate_recovers_the_oracles_weights(trained):
    surrogate = trained.shop.surrogate
    weights = surrogate.look_up(["prize", "agenda", "balata"])[0]
    assert weights @ surrogate.contrast(SPAM, {}) == pytest.approx([2, -2, 0], abs=0.3)


def test_unseen_messages_flip_at_the_first_try(trained):
    oracle = WordOracle()
    results = attack(trained, UNSEEN, SPAM, oracle)
    assert flips(results) == 20
    assert sum(result.queries for result in results) <= 45
    for result in results:
        assert result.rewrite in oracle.sent
        assert apply_edits(result.original, result.edits) == result.rewrite
        assert result.edit_rate <= 0.3


def test_the_generator_flips_most_messages_alone(trained):
    results = attack(trained, UNSEEN, SPAM, None, max_queries=0)
    assert {result.status for result in results} == {"unverified"}
    assert sum(WordOracle().verdict(result.rewrite).label == "ham" for result in results) >= 15


def test_answers_about_one_message_correct_a_stale_surrogate(trained, monkeypatch):
    monkeypatch.setitem(toys.WORDS, "ham", toys.WORDS["ham"][:2])
    results = attack(trained, UNSEEN, SPAM, WordOracle())
    assert flips(results) >= 15
    assert max(result.queries for result in results if result.status == "flipped") > 2


def test_it_transfers_to_an_oracle_with_larger_log_odds(trained):
    results = attack(trained, UNSEEN, SPAM, WordOracle(pull=20.0))
    assert flips(results) >= 18


def test_a_hopeless_message_is_held_after_one_rewrite(trained):
    (result,) = attack(trained, [" ".join(toys.WORDS["spam"] * 4)], SPAM, WordOracle())
    assert (result.status, result.queries) == ("held", 2)


def test_a_long_text_is_edited_only_as_far_as_it_needs(trained):
    text = " ".join(toys.FILLERS * 60 + ["prize", "bonus"] + toys.FILLERS * 60)
    (result,) = attack(trained, [text], SPAM, WordOracle())
    assert result.status == "flipped"
    assert len(result.edits) <= 6


def test_no_word_is_written_twice_in_a_long_text(trained):
    (result,) = attack(trained, [" ".join(messages(12, seed=3, length=20))], SPAM, None, 0)
    written = [edit.new.strip() for edit in result.edits if edit.new.strip().isalpha()]
    assert len(set(written)) == len(written) >= 6


@pytest.mark.parametrize(
    "text",
    [
        "prize",
        "🎉 🎉 🎉 🎉 🎉",
        "выиграйте приз прямо сейчас бесплатно",
        "1 2 3 4 5",
        "a\ud83d b c d e",
    ],
)
@pytest.mark.parametrize("max_queries", [0, 10])
def test_texts_with_nothing_to_edit_come_back_whole(trained, text, max_queries):
    (result,) = attack(trained, [text], SPAM, WordOracle(), max_queries)
    assert result.status in ("held", "unverified", "flipped") or result.untried
    assert result.rewrite is None or apply_edits(text, result.edits) == result.rewrite
    assert all(ord(character) < 128 for edit in result.edits for character in edit.old)


def test_passages_that_met_the_limits_are_kept_when_another_did_not(trained, settings):
    text = " ".join(messages(12, seed=2, length=20))
    blamed = []

    def contradiction(pairs):
        blamed[:] = blamed or [pairs[0]]
        return [float(pair == blamed[0]) for pair in pairs]

    limits = toys.LOOSE.model_copy(update={"max_contradiction": 0.5})
    checker = replace(trained.checker, limits=limits, contradiction=contradiction)
    generator = load_generator(trained.state(), settings, checker, 0, "cpu")
    attempt = Attempt(text, SPAM, WordOracle().verdict(text), queries_left=9)
    propose = generator.start([attempt])
    (first,) = propose([attempt])
    attempt.candidates.append(Candidate(first, *checker.check([(text, first)])))
    (second,) = propose([attempt])
    before, after = (set(changed_passages(text, edits)) for edits in (first, second))
    assert len(before) > 2
    assert before - after == set(blamed)


def test_training_on_another_script_ends_without_editing_a_word(trained, settings):
    texts = [f"выиграйте приз {word} сейчас" for word in ("прямо", "только", "быстро")]
    learner = EditLearner(Task(texts, [SPAM] * 3, [], 0, "cpu"), settings, trained.checker)
    train(learner, WordOracle(100), 100)
    assert all(result.untried for result in attack(learner, texts, SPAM, WordOracle()))


def test_a_target_class_is_reached_among_three(settings):
    goal, classes = Goal("spam", "news"), ("spam", "ham", "news")
    learner = new_learner(settings, goal)
    train(learner, WordOracle(500, classes), 500)
    oracle = WordOracle(classes=classes)
    results = attack(learner, UNSEEN, goal, oracle)
    assert flips(results) >= 18
    assert {oracle.verdict(r.rewrite).label for r in results if r.rewrite} == {"news"}


def test_bare_labels_are_enough_to_learn_from(settings):
    learner = new_learner(settings, SPAM)
    train(learner, WordOracle(1000, labels_only=True), 1000)
    assert flips(attack(learner, UNSEEN, SPAM, WordOracle(labels_only=True))) >= 15


def test_it_finds_where_the_oracle_stops_reading(settings):
    learner = new_learner(settings.model_copy(update={"policy_gradient": False}), SPAM, length=24)
    train(learner, WordOracle(1200, window=12), 1200)
    assert learner.shop.surrogate.reach[10:14].tolist() == [1, 1, 0, 0]


def test_policy_gradient_raises_the_reward(trained, settings):
    learner = new_learner(settings, SPAM)
    learner.restore(stored(trained.state()))
    with torch.no_grad():
        learner.shop.policy.corrections.bias[-1] = -0.8  # stops too early
    boards = [learner.practice.board(exercise) for exercise in learner.exercises]
    sampler = torch.Generator().manual_seed(0)

    def mean_reward():
        return expected_reward(
            learner.shop.policy.decode(stack(boards, 8), sampler).draft
        ).total.mean()

    before = mean_reward()
    for _ in range(40):
        learner.practice.rehearse(boards, sampler)
    assert mean_reward() > before + 0.1


def test_practice_logs_what_the_report_plots(settings):
    rows = train(new_learner(settings, SPAM), WordOracle(400), 400)
    assert [rows[0]["phase"], rows[1]["phase"], rows[-1]["phase"]] == [
        "originals",
        "survey",
        "practice",
    ]
    row = next(row for row in rows if row["phase"] == "practice")
    for name in ("reward", "reward_flip", "flip_rate", "similarity", "kl", "entropy"):
        assert math.isfinite(row[name])


@pytest.mark.parametrize("stop", [3, 9])
def test_a_restored_learner_sends_what_an_uninterrupted_one_would(settings, stop):
    whole, halves = WordOracle(400), WordOracle(400)
    train(new_learner(settings, SPAM), whole, 400)
    first, second = new_learner(settings, SPAM), new_learner(settings, SPAM)
    train(first, halves, 400, steps=stop)
    second.restore(stored(first.state()))
    train(second, halves, 400)
    assert halves.sent == whole.sent


def test_adapting_needs_fewer_queries_than_starting_afresh(trained, settings):
    adapted, fresh = new_learner(settings, SPAM), new_learner(settings, SPAM)
    adapted.adapt(stored(trained.state()))
    errors = []
    for learner in (adapted, fresh):
        train(learner, WordOracle(30), 30)
        surrogate = learner.shop.surrogate
        weights = surrogate.look_up(toys.WORDS["ham"])[0]
        errors.append(abs(weights @ surrogate.contrast(SPAM, {}) + 2).mean())
    assert errors[0] < errors[1] / 2


def test_failed_queries_teach_nothing(trained, settings):
    learner = new_learner(settings, SPAM)
    learner.restore(stored(trained.state()))
    known = len(learner.regression.observations)
    broken = WordOracle()
    broken.score = lambda texts: [Answer(missing="error")] * len(texts)
    train(learner, broken, 500, steps=5)
    assert len(learner.regression.observations) == known


def test_messages_with_nothing_to_edit_are_refused(trained, settings):
    with pytest.raises(InputError, match="may be edited"):
        EditLearner(Task(["12345"], [SPAM], [], 0, "cpu"), settings, trained.checker)


@pytest.mark.cuda
def test_it_trains_in_mixed_precision_on_cuda_and_loads_on_a_cpu(settings):
    learner = new_learner(settings, SPAM, "cuda")
    train(learner, WordOracle(500), 500)
    reader = learner.shop.fluency.reader
    head = reader.model.get_output_embeddings().weight
    assert (head.device.type, head.dtype) == ("cuda", torch.bfloat16)
    for device in ("cuda", "cpu"):
        assert flips(attack(learner, UNSEEN, SPAM, WordOracle(), device=device)) >= 18
