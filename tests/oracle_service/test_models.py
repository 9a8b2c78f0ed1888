import math
from functools import partial

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from oracle_service.models.base import Examples, softmax
from oracle_service.models.linear import NaiveBayes
from oracle_service.models.storage import load_classifier, save_model
from oracle_service.models.tokens import split_words
from oracle_service.training import evaluate, fit, split_examples

ODD_TEXTS = ["", " \n", "\0", "\ud800", "🎉" * 50, "x" * 5000, "soup " * 700]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("WIN £5, now!", ["win", "£", "5", ",", "now", "!"]),
        ("ＦＲＥＥ Straße", ["free", "strasse"]),
        ("मुफ्त इनाम", ["मुफ्त", "इनाम"]),
        ("免费ok🎉", ["免", "费", "ok", "🎉"]),
    ],
)
def test_default_preset_reads_real_text(text, words):
    assert split_words(text) == words


def test_paper_preset_cuts_and_pads_to_thirty_tokens():
    split = partial(split_words, preset="paper")
    assert split("Hi,  <PAD>") == ["<SOS>", "hi,", "<pad>", *["<PAD>"] * 28, "<EOS>"]
    assert split("a " * 30 + "b") == ["<SOS>", *["a"] * 30, "<EOS>"]


def test_naive_bayes_agrees_with_scikit_learn(splits, naive_bayes):
    counter = CountVectorizer(analyzer=split_words)
    reference = MultinomialNB(alpha=1)
    reference.fit(counter.fit_transform(splits.training.texts), splits.training.labels)
    texts = splits.held_out.texts
    expected = reference.predict_proba(counter.transform(texts))
    np.testing.assert_allclose(naive_bayes.probabilities(texts), expected, rtol=1e-9)


def test_pairs_stay_within_a_text_and_count_once():
    model = NaiveBayes(
        classes=["x", "y"],
        preset="default",
        vocabulary=["a", "b", "c"],
        count_once=True,
        pairs=np.array([0 * 3 + 1]),
    )
    features = model.features(model.split(["a b a b", "a", "b", "a new b"]))
    assert features.toarray().tolist() == [[1, 1, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0]]


def test_the_small_probability_keeps_its_digits():
    [[small, large]] = softmax(np.array([[-9600.0, -9000.0]]))
    assert large == 1.0
    assert small == pytest.approx(math.exp(-600), rel=1e-12, abs=0)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("kind", ["nb", "logistic", "lstm"])
def test_each_kind_learns_three_classes_and_survives_its_file(kind, preset, topics, tmp_path):
    splits = split_examples(topics, seed=0)
    model = fit(kind, splits.training, preset, seed=0)
    figures = evaluate(model, splits.held_out)
    assert (figures.accuracy, figures.auc) == (1, 1)

    save_model(model, tmp_path / "model")
    texts = splits.held_out.texts + ODD_TEXTS
    scores = load_classifier(str(tmp_path / "model")).probabilities(texts)
    np.testing.assert_array_equal(scores, model.probabilities(texts))
    np.testing.assert_allclose(scores.sum(axis=1), 1)
    alone = np.vstack([model.probabilities([text]) for text in texts])
    np.testing.assert_allclose(alone, scores, rtol=1e-9)


@pytest.mark.parametrize("kind", ["nb", "logistic", "lstm"])
def test_default_preset_reads_to_the_end_and_the_seed_fixes_the_model(kind, topics):
    training = split_examples(topics, seed=0).training
    texts = ["the " * 5000 + ending for ending in ("soup bread", "гол мяч")]
    first, second = (fit(kind, training, "default", seed=3).evidence(texts) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    food_lead = first[:, 0] - first[:, 1]
    assert food_lead[0] > food_lead[1]


def test_logistic_knows_a_misspelt_word_by_its_ngrams(topics):
    model = fit("logistic", split_examples(topics, seed=0).training, "default", seed=0)
    assert model.evidence(["breadd", "командаа"]).argmax(axis=1).tolist() == [0, 1]


def test_figures_on_a_case_worked_by_hand():
    class Fixed:
        classes = ("ham", "spam")

        def evidence(self, texts):
            return np.array([[0.0, float(text)] for text in texts])

    examples = Examples(["-3", "-2", "-1", "2", "1", "3"], np.array([0, 0, 0, 0, 1, 1]), ["h", "s"])
    figures = evaluate(Fixed(), examples)
    assert figures.accuracy == pytest.approx(5 / 6)
    assert figures.auc == pytest.approx(7 / 8)
    assert figures.confusion.tolist() == [[3, 1], [0, 2]]
