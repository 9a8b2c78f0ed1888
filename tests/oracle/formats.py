"""Mocks of each server's wire format. Each refuses the bodies that the real server refuses."""

from tests.oracle.fakes import FakeOracle


def strings(values):
    if not all(isinstance(value, str) for value in values):
        raise TypeError
    return values


def ranked(scores):
    best_first = sorted(scores, key=scores.get, reverse=True)
    return [{"label": label, "score": scores[label]} for label in best_first]


def read_tei(body):
    """Two bare strings are one sentence pair."""
    inputs = body["inputs"]
    if isinstance(inputs[0], dict):
        raise TypeError
    return [" ".join(inputs)] if isinstance(inputs[0], str) else [text for (text,) in inputs]


def read_hf(body):
    return strings(body["inputs"]) if body["parameters"]["top_k"] >= 2 else []


def read_tensor(body):
    (tensor,) = body["inputs"]
    described = (tensor["datatype"], tensor["shape"], tensor["parameters"]["content_type"])
    if described != ("BYTES", [len(tensor["data"])], "str"):
        raise ValueError
    return tensor["data"]


def write_tensor(results):
    data = [score for result in results for score in result.values()]
    return {"outputs": [{"name": "predict_proba", "shape": [len(results), 2], "data": data}]}


def write_rows(results):
    return {"predictions": [list(result.values()) for result in results]}


def write_ranked(results):
    return [ranked(result) for result in results]


SERVERS = {
    "native": ("/score", None, None),
    "tei": ("/predict", read_tei, write_ranked),
    "hf": ("/", read_hf, write_ranked),
    "kserve-v1": ("/v1/models/m:predict", lambda body: body["instances"], write_rows),
    "kserve-v2": ("/v2/models/m/infer", read_tensor, write_tensor),
    "mlflow": ("/invocations", lambda body: strings(body["inputs"]), write_rows),
}


def mock_server(name, **options):
    """The mock and its usual path."""
    path, read, write = SERVERS[name]
    return FakeOracle(**{"read": read, "write": write, **options}), path
