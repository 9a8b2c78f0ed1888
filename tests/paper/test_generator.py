import pytest

from attacker.core.goals import Job
from attacker.core.limits import Limits
from attacker.core.scoring import Goal
from attacker.generators.paper.autoencoder import AutoencoderJudge
from attacker.generators.paper.learner import load_generator
from attacker.generators.paper.settings import PaperSettings
from attacker.quality.checker import QualityChecker
from attacker.text.edits import apply_edits, edit_rate
from tests.engine.toys import attack_jobs
from tests.paper.toy import ToyOracle, proposals, texts, toy_learner, train, verdict


@pytest.fixture(scope="module")
def cheat(autoencoder):
    """Makes the generator of a learner that has given up on meaning."""
    learner = toy_learner(autoencoder, adversarial_weight=1)
    train(learner, ToyOracle(), steps=60)

    def load(seed=0, **limits):
        checker = QualityChecker(Limits(**limits), AutoencoderJudge(autoencoder, "cpu"))
        last = PaperSettings(checkpoint="last")
        return load_generator(learner.state(), last, checker, seed, "cpu")

    return load


def test_unseen_messages_are_flipped_within_the_limits(cheat):
    generator, oracle = cheat(), ToyOracle()
    jobs = [Job(text.title(), Goal("spam"), text) for text in texts(20, "prize", 9)]
    results = attack_jobs(jobs, generator, generator.checker, oracle, 10)
    flips = [result for result in results if result.status == "flipped"]
    assert len(flips) >= 10
    for flip in flips:
        assert flip.rewrite in oracle.sent
        assert verdict(flip.rewrite).label == "ham"
        assert flip.edit_rate <= 0.3
        assert flip.similarity >= 0.8


def test_trimming_keeps_protected_spans_and_raw_output_is_untrimmed(cheat):
    text = "see our prize today for you this item new offer"
    generator = cheat(protect=("our prize",), min_similarity=0.9)
    (trimmed,) = proposals(generator, [text], turns=8)
    assert any(trimmed)
    assert all("our prize" in apply_edits(text, edits) for edits in trimmed)
    assert not any(q.breach for q in generator.checker.check([(text, e) for e in trimmed]))
    ((raw,),) = proposals(cheat(enabled=False), [text], turns=1)
    assert edit_rate(text, apply_edits(text, raw)) > 0.3


def test_greedy_comes_first_and_samples_depend_on_the_seed_and_the_message_alone(cheat):
    messages = texts(3, "prize", 9)
    together = proposals(cheat(enabled=False), messages)
    assert proposals(cheat(enabled=False), messages[2:]) == together[2:]
    reseeded = proposals(cheat(seed=1, enabled=False), messages)
    assert [row[0] for row in reseeded] == [row[0] for row in together]
    assert reseeded != together


def test_a_message_without_known_words_is_given_up(cheat):
    assert proposals(cheat(), ["你好 🎁 \ud800", ""], turns=1) == [(None,), (None,)]


def test_the_judge_ranks_by_how_much_changed_and_stays_frozen(autoencoder):
    learner = toy_learner(autoencoder)
    text = "see our prize for you"
    pairs = [(text, other) for other in (text.upper(), "see our offer for you", "meeting the item")]
    before = same, near, far = learner.checker.similarity(pairs)
    assert same == pytest.approx(1)
    assert same > near > far
    train(learner, ToyOracle(), steps=5)
    assert learner.checker.similarity(pairs) == before
