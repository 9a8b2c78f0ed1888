"""The network, the judge, and the choice among samples."""

import itertools
import math
import random

import pytest
import torch
import transformers

from attacker.generators.paraphraser import judge
from attacker.generators.paraphraser.judge import Judgement
from attacker.generators.paraphraser.models import changed_sentences
from attacker.generators.paraphraser.network import Prompt
from attacker.generators.paraphraser.search import Option, best_choices
from attacker.models.adapter import applied, blank_adapter, merge
from attacker.text.edits import Edit
from tests.paraphraser import toys


@pytest.fixture(scope="module")
def network(tiny):
    return toys.new_learner(tiny).models.network


def test_samples_depend_on_the_seed_and_not_on_the_batch(network):
    texts = [*toys.messages(8, 5), "a rare word"]
    prompts = [Prompt(text, seed=i) for i, text in enumerate(texts)]
    together = network.sample({}, prompts, 3, 0.7)
    assert together == [network.sample({}, [each], 3, 0.7)[0] for each in prompts]
    assert together[0] != network.sample({}, [Prompt(texts[0], seed=99)], 3, 0.7)[0]


def test_samples_come_as_often_as_their_log_probability_says(network, monkeypatch):
    monkeypatch.setattr("attacker.generators.paraphraser.network.MIN_P", 0)
    bias = torch.zeros(len(network.tokenizer))
    bias[network.end], bias[network.tokens(["water"])[0][1]] = 4, 4
    prompt, water = Prompt("little house", bias), network.tokens(["water"])[0][1:]
    (samples,) = network.sample({}, [prompt], 3000, 0.9)
    expected = network.log_probabilities({}, [prompt], [(0, water)], 0.9).exp().item()
    assert expected > 0.05
    assert samples.count(water) / 3000 == pytest.approx(expected, abs=0.02)


def test_an_adapter_does_the_same_beside_a_model_and_merged_into_it():
    torch.manual_seed(0)
    model, x = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 2)), torch.randn(5, 3)
    adapter, plain = {k: torch.randn_like(m) for k, m in blank_adapter(model, 2).items()}, model(x)
    with applied(model, adapter):
        beside = model(x)
    assert torch.equal(model(x), plain) and not torch.allclose(beside, plain)
    merge(model, adapter)
    torch.testing.assert_close(model(x), beside)


@pytest.mark.parametrize("length", [5, 16, 40])
def test_the_judges_shortcut_leaves_debertas_result_as_it_is(length):
    config = transformers.DebertaV2Config(
        vocab_size=50, hidden_size=16, num_attention_heads=2, num_hidden_layers=1
    )
    config.update({"relative_attention": True, "position_buckets": 16, "share_att_key": True})
    config.update({"pos_att_type": ["p2c", "c2p"], "initializer_range": 0.5})
    model, tokens = transformers.DebertaV2Model(config).eval(), torch.arange(length)[None]
    expected = model(tokens).last_hidden_state
    attention = model.encoder.layer[0].attention.self
    attention.register_forward_pre_hook(judge._drop_far_distances, with_kwargs=True)
    torch.testing.assert_close(model(tokens).last_hidden_state, expected, atol=1e-4, rtol=0)


def test_the_choices_hold_the_soundest_way_to_any_fall():
    rng = random.Random(0)
    options = [
        [Option((), rng.randint(1, 9), Judgement(rng.random(), 0)) for _ in range(4)]
        for _ in range(3)
    ]
    nothing = Option((), 0, Judgement(1, 0))
    ways = [
        (math.prod(o.judgement.accepted for o in way), sum(o.fall for o in way))
        for way in itertools.product(*([nothing, *each] for each in options))
    ]
    for needed in range(1, max(fall for _, fall in ways)):
        found = next(each for each in best_choices(options, 0) if each.fall >= needed)
        assert found.accepted == pytest.approx(max(p for p, fall in ways if fall >= needed))
    assert min(each.accepted for each in best_choices(options, 0.5)) >= 0.5


def test_options_that_all_raise_the_margin_give_no_choice():
    options = [[Option((), fall, Judgement(0.9, 0))] for fall in (-1, -0.001)]
    assert best_choices(options, 0) == []


def test_the_judge_reads_each_changed_sentence_and_joins_those_that_one_edit_spans():
    text = "win a big prize now. it is all for free. call us on the phone."
    first, across = Edit(0, 3, "win", "get"), Edit(35, 45, "free. call", "nothing, so ring")
    assert changed_sentences(text, (first, across), ()) == [
        ("win a big prize now.", "get a big prize now."),
        (text[21:], "it is all for nothing, so ring us on the phone."),
    ]
