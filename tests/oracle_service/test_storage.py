import pickle
import sys

import joblib
import numpy as np
import pytest
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from oracle_service.bridges.spec import ModelSpec
from oracle_service.hardening.validation import Row
from oracle_service.models.storage import load_classifier, save_model, save_pickle
from oracle_service.training import fit, split_examples
from shared.errors import InputError
from tests.oracle_service.conftest import harden

TEXTS, LABELS = ["win cash", "see you", "cash prize", "you there"], [1, 0, 1, 0]


def is_plain(value):
    if type(value) is dict:
        return all(map(is_plain, value.values()))
    if type(value) is list:
        return all(map(is_plain, value))
    return type(value) in (str, int, float, bool, type(None)) or (
        type(value) is np.ndarray and value.dtype != object
    )


@pytest.mark.parametrize("kind", ["nb", "logistic", "lstm"])
def test_a_hardened_model_holds_the_bundled_one_as_plain_arrays(kind, topics, tmp_path, one_fold):
    rows = [Row(original="soup", label="food", rewrite="soup гол")]
    hardened = harden(kind, topics, rows).hardened
    save_pickle(hardened, tmp_path / "model", "harden")
    assert is_plain(hardened.estimator.__getstate__())
    assert hardened.__getstate__()["_format"] == 3 and b"sklearn" not in pickle.dumps(hardened)
    loaded = load_classifier(str(tmp_path / "model"))
    np.testing.assert_array_equal(loaded.probabilities(TEXTS), hardened.predict_proba(TEXTS))


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.9, 0.999])
def test_a_file_cut_short_is_refused(share, model_file, tmp_path):
    data = model_file.read_bytes()
    (tmp_path / "cut").write_bytes(data[: int(share * len(data))])
    with pytest.raises(InputError, match="cut short"):
        load_classifier(str(tmp_path / "cut"))


def test_a_changed_byte_is_refused(model_file, tmp_path):
    data = model_file.read_bytes()
    for place in range(100, len(data), len(data) // 20):
        (tmp_path / "bad").write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        with pytest.raises(InputError, match="damaged"):
            load_classifier(str(tmp_path / "bad"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda stored: stored | {"version": 4}, "version 4.*Upgrade"),
        (lambda stored: stored | {"model": stored["model"] | {"bias": np.zeros(5)}}, "damaged"),
        (lambda stored: stored | {"model": {"kind": "forest"}}, "damaged"),
        (lambda _: [1, 2], "holds a list"),
        (lambda _: LogisticRegression().fit([[0], [1]], [0, 1]), "starts with its vectorizer"),
        (lambda _: make_pipeline(TfidfVectorizer(), LogisticRegression()), "fitted Pipeline"),
    ],
)
def test_wrong_contents_are_named(change, cause, model_file, tmp_path):
    joblib.dump(change(joblib.load(model_file)), tmp_path / "wrong")
    with pytest.raises(InputError, match=cause):
        load_classifier(str(tmp_path / "wrong"))


def test_a_failed_write_keeps_the_earlier_model(naive_bayes, tmp_path, monkeypatch):
    def fill_the_disk(_, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("earlier")
    monkeypatch.setattr("cloudpickle.dump", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save_model(naive_bayes, tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_users_pipeline_is_served_with_a_warning(tmp_path, caplog):
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(TEXTS, LABELS)
    (tmp_path / "own.pkl").write_bytes(pickle.dumps(pipeline))
    served = load_classifier(str(tmp_path / "own.pkl"))
    assert served.classes == ["0", "1"]
    np.testing.assert_array_equal(served.probabilities(TEXTS), pipeline.predict_proba(TEXTS))
    assert "a pickle is code" in caplog.text


def test_a_pipeline_without_scores_gives_labels(tmp_path):
    votes = VotingClassifier([("svm", LinearSVC())])
    joblib.dump(make_pipeline(TfidfVectorizer(), votes).fit(TEXTS, LABELS), tmp_path / "votes")
    scores = load_classifier(str(tmp_path / "votes")).probabilities(TEXTS[:2])
    assert scores.tolist() == [[0, 1], [1, 0]]


def test_a_hugging_face_folder_is_served_as_its_pipeline_would(tmp_path):
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "win", "cash", "you"]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=12,
        num_hidden_layers=1,
        intermediate_size=8,
        max_position_embeddings=16,
        initializer_range=1.0,
        id2label={0: "ham", 1: "spam"},
    )
    transformers.set_seed(0)
    for name, build in [
        ("whole", transformers.BertForSequenceClassification),
        ("headless", transformers.BertModel),
    ]:
        build(config).save_pretrained(tmp_path / name)
        tokenizer.save_pretrained(tmp_path / name)

    texts = ["win " * 100, "", "cash you"]
    served = ModelSpec(f"hf:{tmp_path / 'whole'}").open()
    reference = transformers.pipeline("text-classification", str(tmp_path / "whole"), device="cpu")
    answers = reference(texts, top_k=None, truncation=True, max_length=16)
    for scores, answer in zip(served.probabilities(texts), answers, strict=True):
        expected = {entry["label"]: entry["score"] for entry in answer}
        assert dict(zip(served.classes, scores, strict=True)) == pytest.approx(expected, rel=1e-4)
    with pytest.raises(InputError, match="no trained classifier"):
        ModelSpec(f"hf:{tmp_path / 'headless'}").open()
    with pytest.raises(InputError, match="Can't load hf:"):
        ModelSpec(f"hf:{tmp_path}").open()


def test_an_lstm_without_torch_names_the_missing_module(topics, tmp_path, monkeypatch):
    training = split_examples(topics, 0).training
    save_model(fit("lstm", training, "default", 0), tmp_path / "model")
    monkeypatch.delitem(sys.modules, "oracle_service.models.lstm")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModuleNotFoundError, match="torch"):
        fit("lstm", training, "default", 0)
    with pytest.raises(ModuleNotFoundError, match="torch"):
        load_classifier(str(tmp_path / "model"))
    with pytest.raises((InputError, ModuleNotFoundError), match="torch"):
        ModelSpec("hf:any").open()
