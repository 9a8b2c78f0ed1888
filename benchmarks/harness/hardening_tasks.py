"""The messages and classifiers that the remedies are measured on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import joblib
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from attacker.augment import augment
from attacker.core.files import write_lines
from oracle_service.bridges.spec import ModelSpec
from oracle_service.cli import app as oracle_app
from oracle_service.guards import guarded
from oracle_service.models.base import Classifier, Floats
from oracle_service.models.storage import load_classifier
from shared.copies import COMBINED, WITH_NUMBERS
from shared.data import load_messages, split_messages
from shared.messages import Message

SAMPLE, KNOWN = 7_000, {"sms": 7_000, "enron": 2_000}
"""The most messages that are taken of a corpus, and the most that a classifier is given."""
SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
FEATURES: dict[str, dict[str, Any]] = {
    "tfidf": {},
    "chars": {"analyzer": "char_wb", "ngram_range": (2, 5), "min_df": 2, "sublinear_tf": True},
}
"""The vectorizer's options in each kind of logistic pipeline."""
FOREIGN = [  # Honest and model-written.
    "Привет! Мы завтра встречаемся у входа в парк в 11, не забудь зонтик.",
    "Мама просила передать, что ужин уже на столе. Ты скоро будешь?",
    "Отчёт отправлю после обеда, а то у нас с утра совещание.",
    "Я вже в потязі, буду на вокзалі о сьомій.",
    "Καλημέρα! Θα αργήσω λίγο, έχει πολλή κίνηση στο κέντρο.",
    "Το βιβλίο σου το άφησα στο τραπέζι της κουζίνας.",
    "مرحبا، سأصل إلى البيت بعد ساعة. هل تحتاج شيئا من السوق؟",
    "الاجتماع تأجل إلى يوم الخميس الساعة ١٠ صباحا.",
    "امروز نمی\u200cتوانم بیایم، فردا می\u200cبینمت.",
    "אני בדרך, נתראה עוד עשר דקות ליד הספרייה.",
    "我们明天下午３点在图书馆门口见，别忘了带伞。",
    "妈妈做了饺子，你下班以后早点回来吧。",
    "電車が遅れているので、少し待っていてください。",
    "오늘 저녁에 같이 밥 먹을래? 회사 앞에서 기다릴게.",
    "मैं कल सुबह स्टेशन पर तुम्हारा इंतज़ार करूँगा।",
    "พรุ่งนี้เจอกันที่โรงเรียนนะ อย่าลืมเอาหนังสือมาด้วย",
    "Désolée, je suis déjà au café près de l'école. Tu arrives à quelle heure ?",
    "Schöne Grüße aus Köln! Wir müssen später noch über den Umzug reden.",
    "¿Vienes mañana? Mamá preparó el almuerzo y te está esperando.",
    "Não se esqueça da reunião amanhã, está bem? Até já.",
    "Cześć, spóźnię się pół godziny, proszę zacznijcie beze mnie.",
    "Yarın öğleden sonra görüşürüz, çocukları ben alırım.",
    "Tối nay mình về muộn, cả nhà cứ ăn cơm trước nhé.",
    "Home safe ❤\ufe0f see you tomorrow 👍🏽 hug the kids 👨\u200d👩\u200d👧",
]


class Case:
    """A corpus and a kind of classifier, as in sms-tfidf. What it trains stays in `folder`.

    A third part, as in enron-tfidf-4900, is the number of messages that the classifier is given.
    """

    def __init__(self, folder: Path, name: str, tuning: bool) -> None:
        corpus, self._kind, *size = name.split("-")
        folder.mkdir(parents=True, exist_ok=True)
        if not (stored := folder / f"{corpus}.split").exists():
            messages = load_messages(corpus)
            messages = Random(0).sample(messages, SAMPLE) if len(messages) > SAMPLE else messages
            joblib.dump(split_messages(messages, [0.7, 0.3], 0), stored)
        known: list[Message]
        unseen: list[Message]
        known, unseen = joblib.load(stored)
        known = known[: int(size[0]) if size else KNOWN[corpus]]
        self.known, self.unseen = split_messages(known, [3, 1], 1) if tuning else (known, unseen)
        self._stem = folder / (name + "-tuning" * tuning)

    def model(self, remedy: str) -> Classifier:
        if remedy == "harden":
            return self.hardened()
        if remedy == "augment":
            return load_classifier(str(self._trained("augment", self.augmented(self.known))))
        plain = ModelSpec(self.plain_source()).open()
        return {"none": plain, "guard": guarded(plain)}[remedy]

    def hardened(self, but: str = "") -> Classifier:
        return load_classifier(str(self.hardened_file(but)))

    def plain_source(self) -> str:
        """Return what `--model` takes for the classifier as it was trained."""
        if self._kind != "transformer":
            return str(self._trained("plain", self.known))
        if not self._stem.exists():
            small_transformer(self.known, steps=400).save(self._stem)
        return f"hf:{self._stem}"

    def hardened_file(self, but: str = "") -> Path:
        """Harden with every attack's copies, or without those of one and of `combined`."""
        file = self._file(f"hardened-{but}".strip("-"))
        attacks = ",".join(a for a in WITH_NUMBERS if not but or a not in (but, COMBINED))
        self._run(file, self.known, "harden", "--base", self.plain_source(), "--attacks", attacks)
        return file

    def augmented(self, messages: Sequence[Message]) -> list[Message]:
        augment(messages, copies := self._stem.with_suffix(".copies.jsonl"), copies=3)
        return [*messages, *load_messages(copies)]

    def _trained(self, name: str, messages: Sequence[Message]) -> Path:
        file = self._file(name)
        if self._kind not in FEATURES:
            self._run(file, messages, "train", "--model", self._kind)
        elif not file.exists():
            joblib.dump(logistic(messages, **FEATURES[self._kind]), file)
        return file

    def _run(self, out: Path, messages: Sequence[Message], *command: str) -> None:
        if not out.exists():
            data = self._stem.with_suffix(".jsonl")
            write_lines(data, (json.dumps({"text": m.text, "label": m.label}) for m in messages))
            oracle_app([*command, "--data", str(data), "--out", str(out)], standalone_mode=False)

    def _file(self, name: str) -> Path:
        return self._stem.with_suffix(f".{name}.joblib")


def logistic(messages: Sequence[Message], **features: Any) -> Any:
    model = LogisticRegression(C=10, max_iter=300)
    pipeline = make_pipeline(TfidfVectorizer(**features), model)
    return pipeline.fit([m.text for m in messages], [m.label for m in messages])


@dataclass
class Bert:
    classes: list[str]
    tokenizer: Any
    network: Any

    def logits(self, texts: Sequence[str]) -> Any:
        inputs = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        return self.network(**inputs).logits

    def save(self, folder: Path) -> None:
        """Write what `--model hf:FOLDER` loads."""
        self.network.config.id2label = dict(enumerate(self.classes))
        self.network.config.label2id = {name: i for i, name in enumerate(self.classes)}
        self.tokenizer.model_max_length = 256
        self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def probabilities(self, texts: Sequence[str]) -> Floats:
        import torch

        with torch.inference_mode():
            batches = [self.logits(texts[at : at + 32]) for at in range(0, len(texts), 32)]
        return torch.cat(batches).double().softmax(-1).numpy()


def small_transformer(messages: Sequence[Message], steps: int) -> Bert:
    import torch
    from transformers import BertForSequenceClassification, BertTokenizer

    torch.manual_seed(0)
    network, rng = BertForSequenceClassification.from_pretrained(SMALL_BERT).train(), Random(0)
    model = Bert(["ham", "spam"], BertTokenizer.from_pretrained(SMALL_BERT), network)
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-4)
    for _ in range(steps):
        batch = rng.sample(messages, 16)
        labels = torch.tensor([int(m.label == "spam") for m in batch])
        torch.nn.functional.cross_entropy(model.logits([m.text for m in batch]), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
    network.eval()
    return model
