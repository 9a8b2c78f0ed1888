from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from attacker.generators.paper.autoencoder import (
    pretrain,
    pretraining_texts,
    reconstruction_accuracy,
)
from attacker.generators.paper.network import Seq2Seq
from shared.errors import InputError
from tests.paper.toy import TINY, same_weights, texts, toy_task

BRIEF = TINY.model_copy(update={"pretrain_max_steps": 6})


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DANCIN_CACHE_DIR", str(tmp_path))
    return tmp_path / "autoencoders"


def watched(steps, stop_at=None, seed=0):
    """A task that lists the steps that pretraining begins."""

    def report(stage, done, total):
        if done == stop_at:
            raise KeyboardInterrupt
        if stage == "Pretraining" and done < total:
            steps.append(done)

    return replace(toy_task(seed), report=report)


def test_it_reconstructs_unseen_text(autoencoder):
    assert reconstruction_accuracy(Seq2Seq.unpack(autoencoder, "cpu"), texts(50, "prize", 9)) > 0.95


def test_the_messages_are_left_out_unless_the_corpus_is_too_small():
    corpus = [f"text {i}" for i in range(10)]
    task = replace(toy_task(messages=["A  b c"]), corpus=[*corpus, "a b d", ""])
    assert pretraining_texts(task, 2) == [tuple(text.split()) for text in corpus]
    assert pretraining_texts(replace(task, corpus=["x"]), 2) == [("a", "b"), ("x",)]
    assert pretraining_texts(replace(task, corpus=[]), 2) == [("a", "b")]


def test_the_cache_serves_other_seeds_and_rewards_but_not_other_sizes():
    steps = []
    first = pretrain(watched(steps), BRIEF)
    again = pretrain(watched(steps, seed=1), BRIEF.model_copy(update={"adversarial_weight": 1}))
    assert same_weights(first, again)
    assert len(steps) == 6
    pretrain(watched(steps), BRIEF.model_copy(update={"hidden_size": 8}))
    assert len(steps) == 12


def test_an_interruption_resumes_to_the_same_weights(cache, monkeypatch):
    expected, steps = pretrain(toy_task(), BRIEF), []
    next(cache.glob("*.pt")).unlink()
    monkeypatch.setattr("attacker.generators.paper.autoencoder.SAVE_EVERY_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        pretrain(watched(steps, stop_at=3), BRIEF)
    assert same_weights(pretrain(watched(steps), BRIEF), expected)
    assert steps == [*range(6)]


def test_parallel_runs_pretrain_once():
    steps = []
    with ThreadPoolExecutor(3) as pool:
        one, *others = pool.map(lambda _: pretrain(watched(steps), BRIEF), range(3))
    assert steps == [*range(6)]
    assert all(same_weights(one, other) for other in others)


def test_a_damaged_cache_is_rebuilt(cache, caplog):
    expected = pretrain(toy_task(), BRIEF)
    next(cache.glob("*.pt")).write_bytes(b"PK torn")
    assert same_weights(pretrain(toy_task(), BRIEF), expected)
    assert "damaged" in caplog.text


def test_an_unusable_cache_folder_is_named(cache):
    cache.write_text("a file")
    with pytest.raises(InputError, match="DANCIN_CACHE_DIR"):
        pretrain(toy_task(), BRIEF)
