"""`hf:` models, tiny and with random weights."""

import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit, softmax
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from oracle_service.bridges.spec import ModelSpec

WORDS = ["<s>", "<pad>", "</s>", "<unk>", "win", "cash", "you", "now"]
SIZE = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
ENCODER = SIZE | {"intermediate_size": 8, "max_position_embeddings": 18, "pad_token_id": 1}
GPT2 = SIZE | {"n_positions": 18, "bos_token_id": 0, "eos_token_id": 2}
BART = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "max_position_embeddings": 18}
TEXTS = ["win cash", "", "you", "cash now", " ", "you </s>", "win you now cash now", "you <pad>"]


def save(folder, kind="bert", config=ENCODER, dtype=torch.float32, **tokenizer):
    """Returns the model. Its tokenizer states no limit, and for GPT-2 adds no tokens."""
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if kind != "gpt2":
        ends = [("<s>", 0), ("</s>", 2)]
        words.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=ends)
    options = {"unk_token": "<unk>", "eos_token": "</s>", "pad_token": "<pad>"} | tokenizer
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **options).save_pretrained(folder)
    torch.manual_seed(0)
    settings = transformers.AutoConfig.for_model(kind, vocab_size=len(WORDS), **config)
    model = transformers.AutoModelForSequenceClassification.from_config(settings)
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    model.to(dtype).save_pretrained(folder)
    return model.float().eval()


def logits_of(model, tokens):
    with torch.inference_mode():
        return model(torch.tensor([tokens])).logits[0].double().numpy()


@pytest.mark.parametrize(
    ("kind", "config", "options", "window"),
    [
        ("bert", ENCODER, {"padding_side": "left"}, 18),
        ("bert", ENCODER, {"model_max_length": 9, "dtype": torch.bfloat16}, 9),
        ("bert", ENCODER, {"dtype": torch.float16}, 18),
        ("roberta", ENCODER, {}, 16),
        ("roberta", ENCODER | {"pad_token_id": 3}, {"model_max_length": 18}, 14),
        ("mpnet", ENCODER, {}, 16),
        ("xlnet", {"d_model": 8, "n_layer": 1, "n_head": 2, "d_inner": 8}, {}, 512),
        ("bart", BART | {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8}, {}, 18),
        ("mpt", SIZE | {"max_seq_len": 18}, {}, 18),
        ("gpt2", GPT2, {}, 18),
        ("gpt2", GPT2, {"pad_token": None}, 18),
        ("gpt2", GPT2 | {"pad_token_id": 1}, {"padding_side": "left"}, 18),
    ],
)
def test_any_text_has_one_score_in_any_batch(tmp_path, kind, config, options, window):
    model = save(tmp_path, kind, config, **options)
    served = ModelSpec(f"hf:{tmp_path}").open()
    texts = [*TEXTS, " " * 9_000 + "win cash " * 300, "win cash " * 50_000]
    together = served.probabilities(texts)
    alone = np.vstack([served.probabilities([text]) for text in texts])
    np.testing.assert_allclose(together, alone, rtol=1e-4)
    tokens = [4, 5] * window
    tokens = tokens[:window] if kind == "gpt2" else [0, *tokens[: window - 2], 2]
    np.testing.assert_allclose(together[-2:], [softmax(logits_of(model, tokens))] * 2, rtol=1e-4)


def test_a_tokenizer_that_keeps_the_end_of_a_text_still_does(tmp_path):
    save(tmp_path, truncation_side="left")
    long, end = (
        ModelSpec(f"hf:{tmp_path}")
        .open()
        .probabilities(["win " * 9_000 + "you " * 16, "you " * 16])
    )
    assert long == pytest.approx(end)


@pytest.mark.parametrize(
    "head",
    [
        {"num_labels": 3},
        {"num_labels": 2, "problem_type": "multi_label_classification"},
        {"num_labels": 1},
    ],
)
def test_independent_logits_go_through_a_sigmoid(served, tmp_path, head):
    model = save(tmp_path, config=ENCODER | head)
    [scores] = served(f"hf:{tmp_path}", "--scores=independent").scores("win cash")
    assert [*scores.values()] == pytest.approx(expit(logits_of(model, [0, 4, 5, 2])))


@pytest.mark.parametrize(
    ("head", "options", "remedy"),
    [
        ({"problem_type": "multi_label_classification"}, [], "add --scores independent"),
        ({"num_labels": 1}, [], "add --scores independent"),
        ({"problem_type": "regression"}, ["--scores=independent"], "py: function"),
        ({"problem_type": "single_label_classification"}, ["--scores=independent"], "leave out"),
    ],
)
def test_a_head_is_never_read_as_another_kind(served, tmp_path, head, options, remedy):
    save(tmp_path, config=ENCODER | head)
    assert remedy in served(f"hf:{tmp_path}", *options).splitlines()[-1]


def test_a_folder_needs_its_tokenizer(served, tmp_path):
    save(tmp_path)
    for path in tmp_path.glob("tokenizer*"):
        path.unlink()
    assert "Save its tokenizer" in served(f"hf:{tmp_path}")
