"""Run by a server's own Python: saves small spam filters in the working folder."""

import json
import sys
from pathlib import Path

import joblib
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

TRAINING = {
    "claim your free cash prize now": "spam",
    "cheap pills online, order today": "spam",
    "thanks for the meeting notes": "ham",
    "see you at home later for lunch": "ham",
}
ASKED = ["free prize", "lunch at noon?", 'café 😀 "cheap"\npills', "12345", "cash " * 200]


def save_for_mlflow(pipeline):
    import mlflow.sklearn
    import pandas

    options = {"pip_requirements": [], "serialization_format": "cloudpickle"}
    mlflow.sklearn.save_model(pipeline, "labels", **options)
    options["pyfunc_predict_fn"] = "predict_proba"
    mlflow.sklearn.save_model(pipeline, "probabilities", **options)
    table = make_pipeline(make_column_transformer((CountVectorizer(), "body")), MultinomialNB())
    table.fit(pandas.DataFrame({"body": list(TRAINING)}), list(TRAINING.values()))
    mlflow.sklearn.save_model(table, "table", **options)


def save_for_mlserver(pipeline):
    joblib.dump(pipeline, "model.joblib")
    settings = {
        "name": "spam",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "./model.joblib"},
    }
    Path("model-settings.json").write_text(json.dumps(settings))


if __name__ == "__main__":
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    model.fit(list(TRAINING), list(TRAINING.values()))
    {"mlflow": save_for_mlflow, "mlserver": save_for_mlserver}[sys.argv[1]](model)
    expected = dict(zip(ASKED, model.predict_proba(ASKED).tolist(), strict=True))
    Path("expected.json").write_text(json.dumps(expected))
