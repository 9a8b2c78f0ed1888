"""Tiny untrained transformers and a word-counting oracle, so that tests need no download."""

import random
from collections import Counter

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from attacker.core.generator import Task
from attacker.core.goals import Job
from attacker.core.limits import Limits
from attacker.core.scoring import Answer, Verdict
from attacker.generators.editor import preset
from attacker.generators.editor.settings import EditorSettings
from attacker.quality.judge import SentenceJudge
from tests.engine.toys import attack_jobs

WORDS = {
    "spam": ["prize", "winner", "bonus", "jackpot", "bargain", "lottery"],
    "ham": ["agenda", "minutes", "meeting", "budget", "report", "schedule"],
    "news": ["senate", "election", "weather", "verdict", "treaty", "council"],
}
FILLERS = [
    f"{start}{end}"
    for start in ("bal", "cor", "dun", "fel", "gam", "hob", "lin", "mor")
    for end in ("ata", "ery", "ock", "ume", "ish")
]
LOOSE = Limits(min_similarity=-1, max_perplexity_ratio=1000, max_contradiction=1)


def write_models(folder):
    """Settings that name four random models, which share a vocabulary of whole words."""
    marks = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = [*marks, *".,;:-!?", *FILLERS, *(word for each in WORDS.values() for word in each)]
    core = Tokenizer(models.WordPiece({w: i for i, w in enumerate(words)}, unk_token="[UNK]"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    core.normalizer = normalizers.Lowercase()
    core.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = ("pad_token", "unk_token", "bos_token", "sep_token", "mask_token")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, **dict(zip(names, marks, strict=True))
    )
    size = {"vocab_size": len(words), "hidden_size": 32, "num_attention_heads": 2}
    bert = transformers.BertConfig(
        **size, num_hidden_layers=1, intermediate_size=32, id2label={0: "contradiction", 1: "other"}
    )
    torch.manual_seed(0)
    built = {
        "proposer_model": transformers.BertForMaskedLM(bert),
        "word_model": transformers.BertModel(bert),
        "contradiction_model": transformers.BertForSequenceClassification(bert),
        "fluency_model": transformers.GPT2LMHeadModel(
            transformers.GPT2Config(**size, n_layer=1, bos_token_id=2, eos_token_id=3)
        ),
    }
    for name, model in built.items():
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    paths = {name: str(folder / name) for name in built}
    return EditorSettings(**paths, max_passages=16, rehearsals=2, batch_size=6)


def messages(count, seed, label="spam", length=14):
    rng = random.Random(seed)
    texts = []
    for _ in range(count):
        words = rng.sample(WORDS[label], 2) + rng.choices(FILLERS, k=length - 2)
        texts.append(" ".join(rng.sample(words, length)))
    return texts


class WordOracle:
    """Each of a class's words adds `pull` to its evidence. It reads the first `window` words."""

    def __init__(
        self, budget=10**6, classes=("spam", "ham"), labels_only=False, window=None, pull=2.0
    ):
        self.remaining, self.classes = budget, classes
        self.labels_only, self.window, self.pull = labels_only, window, pull
        self.sent, self.booked = [], Counter()

    def verdict(self, text):
        words = text.lower().split()[: self.window]
        evidence = {c: self.pull * sum(word in WORDS[c] for word in words) for c in self.classes}
        evidence["spam"] += 0.5
        label = max(evidence, key=evidence.get)
        if self.labels_only:
            return Verdict(label, {label: 1.0}, {label: 0.0}, -5.0, exact=False)
        return Verdict(label, evidence, evidence)

    def score(self, texts, *, fresh=False, owners=None, cap=None):
        paid = texts[: self.remaining]
        self.remaining -= len(paid)
        self.sent += paid
        self.booked.update((owners or [])[: len(paid)])
        unpaid = [Answer(missing="budget")] * (len(texts) - len(paid))
        return [Answer(self.verdict(text)) for text in paid] + unpaid

    def spent_by(self, owner):
        return self.booked[owner]


def new_learner(settings, goal, device="cpu", limits=LOOSE, length=14):
    judge = SentenceJudge(settings.word_model, device)
    checker = preset.make_checker(settings, limits, judge, device)
    texts = messages(40, 0, length=length)
    return preset.new_learner(Task(texts, [goal] * len(texts), [], 0, device), settings, checker)


def train(learner, oracle, budget, steps=1000):
    rows = []
    while oracle.remaining and len(rows) < steps and (row := learner.step(oracle, budget)):
        rows.append(row)
    return rows


def attack(learner, texts, goal, oracle, max_queries=10, device="cpu"):
    settings = learner.settings
    checker = preset.make_checker(
        settings, learner.checker.limits, SentenceJudge(settings.word_model, device), device
    )
    generator = preset.load_generator(learner.state(), settings, checker, 0, device)
    jobs = [Job(text, goal, str(i)) for i, text in enumerate(texts)]
    return attack_jobs(jobs, generator, checker, oracle, max_queries)
