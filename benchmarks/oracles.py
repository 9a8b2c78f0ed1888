"""The default settings against other data, other oracles and poorer answers.

    python -m benchmarks.oracles runs/oracles --sentences FOLDER

FOLDER holds `rt-polarity.pos` and `rt-polarity.neg`, the sentence polarity data of Pang and Lee
(2005), as in NLTK's `sentence_polarity`. Without it, the transformer's rows are left out.
"""

import time
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import typer

import attacker
from attacker.demo.oracle_process import serving_oracle
from attacker.quality.contradiction import ContradictionModel
from benchmarks.harness.bench import Bench, Figures, grade_cells, publish, share_lattices
from shared.data import load_messages, split_messages
from shared.messages import Message

SENTIMENT = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SECOND_OPINION = "facebook/bart-large-mnli"
SHARES = {"enron": (0.8, 0.1, 0.1), "sms": (0.5, 0.3, 0.2)}
LENGTHS = (50, 500, 5000)
TESTED = {"enron": 100, "sms": 150}


@dataclass(frozen=True)
class Corpus:
    """The oracle's messages, the attacker's, and those that neither has seen."""

    oracle: list[Message]
    attacker: list[Message]
    unseen: list[Message]


@cache
def corpus(name: str) -> Corpus:
    return Corpus(*split_messages(load_messages(name), SHARES[name], 0))


def spam(messages: list[Message], count: int, most_words: int = 1000) -> list[Message]:
    """`count` distinct messages of five words or more, spread evenly over the list."""
    fitting = (m for m in messages if m.label == "spam" and 5 <= len(m.text.split()) <= most_words)
    distinct = list(dict.fromkeys(fitting))
    return distinct[:: max(1, len(distinct) // count)][:count]


def oracle_file(bench: Bench, data: str, model: str = "nb") -> Path:
    return bench.oracle(f"{data}-{model}", corpus(data).oracle, "train", "--model", model)


def attack_corpus(bench: Bench, key: str, data: str, model: str, *serving: str) -> Figures:
    with serving_oracle(oracle_file(bench, data, model), *serving) as url:
        rewriter = bench.train(key, url, corpus(data).attacker)
        return bench.attack(key, rewriter, url, spam(corpus(data).unseen, TESTED[data]))


def attack_sentiment(bench: Bench, key: str, folder: Path, keep_opinions: bool) -> Figures:
    sentences = [
        Message(line.strip(), label)
        for ending, label in (("pos", "POSITIVE"), ("neg", "NEGATIVE"))
        for line in (folder / f"rt-polarity.{ending}").read_text("utf-8").split("\n")[1000:1500]
        if 8 <= len(line.split()) <= 30
    ]
    training, test = split_messages(sentences, (0.92, 0.08), 0)
    with serving_oracle(SENTIMENT) as url:
        rewriter = bench.train(
            key, url, training, 4000, settings={"editor.keep_opinions": keep_opinions}
        )
        return bench.attack(key, rewriter, url, test, max_queries=30)


def count_contradictions(bench: Bench, key: str) -> Figures:
    """By an entailment model that the attacker doesn't use."""
    pairs = [(row.original, row.rewrite) for row in bench.results(key) if row.rewrite]
    risks = ContradictionModel(SECOND_OPINION, "cpu")(pairs)
    return {"flips": len(pairs), "contradictions": sum(risk > 0.5 for risk in risks)}


def time_lengths(bench: Bench) -> Figures:
    """One text of each length, made of unseen spam messages end to end."""
    words = " ".join(message.text for message in spam(corpus("enron").unseen, 200)).split()
    rewriter, figures = attacker.load(bench.folder / "enron-nb", device="cpu"), {}
    with serving_oracle(oracle_file(bench, "enron")) as url:
        rewriter.rewrite(" ".join(words[:30]), url)  # loads the models
        for length in LENGTHS:
            start = time.perf_counter()
            result = rewriter.rewrite(" ".join(words[length : 2 * length]), url)
            figures[f"{length:,}"] = [
                f"{time.perf_counter() - start:.1f}",
                result.status,
                result.queries,
            ]
    return figures


ROWS = {
    "sms-nb": ("SMS, Naive Bayes", "sms", "nb"),
    "enron-nb": ("Whole Enron messages, Naive Bayes", "enron", "nb"),
    "enron-lstm": ("Whole Enron messages, LSTM", "enron", "lstm"),
    "sms-rounded": ("SMS, Naive Bayes, two decimals", "sms", "nb", "--decimals", "2"),
    "sms-labels": ("SMS, Naive Bayes, label only", "sms", "nb", "--label-only"),
}
SENTIMENT_ROWS = {
    "sentiment": ("Film sentences, DistilBERT, 30 queries", True),
    "sentiment-unguarded": ("The same without `keep_opinions`", False),
}


def main(folder: Path, sentences: Path | None = None, only: str = "") -> None:
    bench = Bench(folder, only)
    share_lattices()
    for key, (_, *arguments) in ROWS.items():
        bench.measure(key, partial(attack_corpus, bench, key, *arguments))
    if sentences:
        for key, (_, keep_opinions) in SENTIMENT_ROWS.items():
            bench.measure(key, partial(attack_sentiment, bench, key, sentences, keep_opinions))
            bench.measure(f"{key}-contradictions", partial(count_contradictions, bench, key))
    bench.measure("lengths", partial(time_lengths, bench))
    lengths = [[words, *cells] for words, cells in bench.stored("lengths").items()]
    publish("lengths", ["Words", "Seconds", "Status", "Queries"], lengths)
    names = {key: row[0] for key, row in (ROWS | SENTIMENT_ROWS).items()}
    rows = [
        [name, figures["messages"], *grade_cells(figures)]
        for key, name in names.items()
        if (figures := bench.stored(key))
    ]
    header = ["Data and oracle", "Messages", "Flipped", "Faithful", "Natural", "Queries a message"]
    publish("oracles", header, rows)


if __name__ == "__main__":
    typer.run(main)
