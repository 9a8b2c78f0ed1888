"""Apple's GPU has no float64. Each generator trains and attacks on a stand-in for it."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from attacker.generators.paper.autoencoder import pretrain
from attacker.generators.paper.learner import load_generator
from tests.paper import toy as paper
from tests.paraphraser import toys as paraphraser
from tests.paraphraser.test_learning import attack, trained

MPS = torch.device("mps")


def names_mps(value):
    return isinstance(value, str | torch.device) and str(value) == "mps"


def is_on_mps(value):
    return isinstance(value, torch.Tensor) and getattr(value, "on_mps", False)


class PretendMps(TorchFunctionMode):
    """Computes on the CPU, tracks which tensors would be on MPS, and refuses float64 there."""

    tensors = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func == torch.Tensor.device.__get__ and is_on_mps(args[0]):
            return MPS
        if func == torch.Tensor.data.__set__:  # How a module's weights move
            args[0].on_mps = is_on_mps(args[1])
        given = tree_leaves((args, kwargs))
        is_sent = any(map(names_mps, given))
        if func in (torch.device, torch._C._nn._parse_to) or not (
            is_sent or any(map(is_on_mps, given))
        ):
            return func(*args, **kwargs)
        leaves = func == torch.Tensor.cpu or any(
            isinstance(each, str | torch.device) and str(each) == "cpu" for each in given
        )
        args, kwargs = tree_map(lambda each: "cpu" if names_mps(each) else each, (args, kwargs))
        result = func(*args, **kwargs)
        if func in (torch.Tensor.to, torch.Tensor.cpu) and result is args[0]:
            result = result.clone()
        # A packed sequence keeps its batch sizes on the CPU.
        placed = result[0] if func == torch._pack_padded_sequence else result
        for tensor in () if leaves else tree_leaves(placed):
            if isinstance(tensor, torch.Tensor):
                if tensor.dtype == torch.float64:
                    raise TypeError(f"MPS has no float64, which {func.__name__} makes.")
                tensor.on_mps = True
                self.tensors += 1
        return result


@pytest.fixture
def mps():
    with PretendMps() as mode:
        yield mode


def test_the_stand_in_refuses_float64_until_it_is_on_the_cpu(mps):
    weight = torch.nn.Linear(2, 2).to("mps").weight
    assert weight.cpu().double().dtype == torch.float64
    for make in (weight.double, lambda: torch.ones(1).double().to(weight.device)):
        with pytest.raises(TypeError, match="no float64"):
            make()


@pytest.fixture
def tiny(tmp_path):
    return paraphraser.write_models(tmp_path)


def test_the_paraphraser(tiny, mps):
    learner, rows = trained(tiny, device="mps")
    assert any("kl" in row for row in rows)
    assert {each.device for each in learner.models.policy.values()} == {MPS}
    assert attack(learner, paraphraser.messages(1, 1))[0].status == "flipped"


def test_the_papers_generator(tmp_path, monkeypatch, mps):
    monkeypatch.setenv("DANCIN_CACHE_DIR", str(tmp_path))
    task = paper.toy_task(device="mps")
    learner = paper.toy_learner(pretrain(task, paper.TINY), task, **paper.REMEDIES)
    assert len(paper.train(learner, paper.ToyOracle(), steps=3)) == 3
    generator = load_generator(learner.state(), paper.TINY, learner.checker, 0, "mps")
    assert paper.proposals(generator, paper.texts(2, "prize", 9), 1)
    assert learner.network.device == MPS
