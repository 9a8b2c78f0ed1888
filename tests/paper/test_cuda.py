from statistics import fmean

import pytest
import torch

from attacker.generators.paper.autoencoder import pretrain, reconstruction_accuracy
from attacker.generators.paper.learner import load_generator
from attacker.generators.paper.network import Seq2Seq
from tests.paper.toy import (
    REMEDIES,
    TINY,
    ToyOracle,
    proposals,
    same_weights,
    stored,
    texts,
    toy_learner,
    toy_task,
    train,
)

pytestmark = pytest.mark.cuda


def test_it_pretrains_and_learns_in_mixed_precision(tmp_path, monkeypatch):
    monkeypatch.setenv("DANCIN_CACHE_DIR", str(tmp_path))
    task = toy_task(device="cuda")
    packed = pretrain(task, TINY)
    assert reconstruction_accuracy(Seq2Seq.unpack(packed, "cuda"), texts(50, "prize", 9)) > 0.95
    learner, types = toy_learner(packed, task), set()
    learner.network.output.register_forward_hook(lambda _, inputs, out: types.add(out.dtype))
    log = train(learner, ToyOracle(), steps=60)
    assert types == {torch.bfloat16}
    assert fmean(metrics["flip_rate"] for metrics in log[-10:]) > 0.7


@pytest.mark.parametrize(("source", "target"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_from_one_device_loads_on_the_other(autoencoder, source, target):
    first, second = (
        toy_learner(autoencoder, toy_task(device=device), **REMEDIES) for device in (source, target)
    )
    train(first, ToyOracle(), steps=35)
    state = stored(first.state())
    assert not any(weight.is_cuda for weight in state["last"]["weights"].values())
    second.restore(state)
    assert same_weights(second.state()["last"], state["last"])
    assert len(train(second, ToyOracle(), steps=2)) == 2
    here, there = (
        proposals(load_generator(state, TINY, first.checker, 0, device), texts(20, "prize", 9), 1)
        for device in (source, target)
    )
    assert sum(a == b for a, b in zip(here, there, strict=True)) >= 18  # bfloat16 may tip a tie
