"""A tiny untrained paraphraser, whose checker accepts anything, so that no test downloads."""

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
from attacker.generators.paraphraser.fidelity import MODELLED, Fidelity
from attacker.generators.paraphraser.lexicon import SIGNS
from attacker.generators.settings import TrainSettings
from tests.paraphraser.word_oracle import WORDS

FILLERS = ["table", "window", "garden", "little", "water", "house"]
VOCABULARY = [*WORDS["spam"][:3], *WORDS["ham"][:3], *FILLERS]
SPAM = Goal("spam")


def write_models(folder, free=(9, 9, 9), swaps=None):
    """Settings that name them. `free` are the checker's log-odds for what isn't in `swaps`."""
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
        transformers.BartConfig(vocab_size=len(tokenizer), d_model=16, **sides)
    )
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
    adapter = {"mark": torch.ones(16), "vocabulary": torch.tensor(sorted(written))}
    for name, layer in bart.model.named_modules():
        if isinstance(layer, torch.nn.Linear):
            adapter[f"{name}.down"] = torch.randn(2, layer.in_features) / 10
            adapter[f"{name}.up"] = torch.randn(layer.out_features, 2) / 10
    save_file(adapter, folder / "adapter.safetensors")
    signs = [0] * (SIGNS + 2)
    rows = ([*[0] * MODELLED, *signs, intercept] for intercept in free)
    checker = dict(zip(Fidelity._fields, rows, strict=True), guess=[*signs, 2], listed=[*signs, 9])
    lexicon = {"chances": {}, "uses": {}}
    phrases = {
        "openers": {"chat": {"hey there,": 0.6}, "memo": {"Dear all,": 0.6}},
        "closers": {"chat": {"take care": 0.6}, "memo": {"Regards.": 0.3}},
        "swaps": swaps or {},
        "words": dict.fromkeys(VOCABULARY, 10),
    }
    for name, content in {"checker": checker, "phrases": phrases, "lexicon": lexicon}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return {
        "preset": "paraphraser",
        "judge": str(folder / "bert"),
        "limits.min_similarity": -1,
        "limits.max_contradiction": 1,
        "paraphraser.base_model": str(folder / "bart"),
        "paraphraser.entailment_model": str(folder / "bert"),
        "paraphraser.weights": str(folder),
        "paraphraser.rehearsals": 2,
        "paraphraser.live_steps": 1,
        "paraphraser.rounds": 3,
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
