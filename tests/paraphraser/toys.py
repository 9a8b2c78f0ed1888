"""A tiny untrained paraphraser, whose judge accepts anything, so that no test downloads."""

import json
import random

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from attacker.core.generator import Task
from attacker.core.scoring import Goal
from attacker.core.settings import override
from attacker.generators.paraphraser import preset
from attacker.generators.settings import TrainSettings
from attacker.models.adapter import blank_adapter
from tests.paraphraser.word_oracle import WORDS

FILLERS = ["table", "window", "garden", "little", "water", "house"]
VOCABULARY = [*WORDS["spam"][:3], *WORDS["ham"][:3], *FILLERS]
SPAM = Goal("spam")


def write_models(folder, slip=-15.0, fatal=-15.0):
    """Return settings that name them. `slip` and `fatal` are the judge's log-odds for any token."""
    marks = ["<s>", "<pad>", "</s>", "<unk>"]
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=marks, initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator([f" {word}" for word in VOCABULARY], trainer)
    core.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    names = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), marks, strict=True))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names)
    torch.manual_seed(0)
    sides = {
        f"{side}_{name}": value
        for side in ("encoder", "decoder")
        for name, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 16}.items()
    }
    bart = transformers.BartForConditionalGeneration(
        transformers.BartConfig(vocab_size=len(tokenizer), d_model=16, init_std=0.2, **sides)
    )
    # A random decoder repeats itself until it runs away, so this one leans towards the end token.
    last = bart.model.decoder.layers[-1].final_layer_norm
    last.weight.data *= 0.5
    last.bias.data = 2 * bart.lm_head.weight.data[tokenizer.eos_token_id]
    bert = transformers.BertForSequenceClassification(
        transformers.BertConfig(
            vocab_size=len(tokenizer),
            hidden_size=16,
            num_attention_heads=2,
            num_hidden_layers=1,
            intermediate_size=16,
            id2label={0: "contradiction", 1: "entailment", 2: "neutral"},
        )
    )
    for name, model in {"bart": bart, "bert": bert}.items():
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    written = tokenizer(" " + " ".join(VOCABULARY))["input_ids"][1:]
    taught = {name: torch.randn_like(m) / 10 for name, m in blank_adapter(bart.model, 2).items()}
    head = {"head.weight": torch.zeros(2, 16), "head.bias": torch.tensor([slip, fatal])}
    taught["vocabulary"] = torch.tensor(sorted(written))
    for name, weights in {"taught": taught, "practised": {}, "judge": head}.items():
        save_file(weights, folder / f"{name}.safetensors")
    (folder / "words.json").write_text(json.dumps(dict.fromkeys(VOCABULARY, 10)))
    return {
        "preset": "paraphraser",
        "judge": str(folder / "bert"),
        "limits.min_similarity": -1,
        "limits.max_contradiction": 1,
        "paraphraser.base_model": str(folder / "bart"),
        "paraphraser.entailment_model": str(folder / "bert"),
        "paraphraser.weights": str(folder),
        "paraphraser.updates": 3,
        "paraphraser.batch_size": 8,
    }


def messages(count, seed, label="spam"):
    rng = random.Random(seed)
    picks = (rng.sample(WORDS[label][:3], 2) + rng.choices(FILLERS, k=4) for _ in range(count))
    return [" ".join(rng.sample(words, len(words))) for words in picks]


def alike(pairs):
    return [1.0] * len(pairs)


def new_learner(changes, device="cpu"):
    texts, settings = messages(30, 0), override(TrainSettings(), changes).resolved()
    return preset.new_learner(Task(texts, [SPAM] * 30, [], 0, device), settings, alike)
