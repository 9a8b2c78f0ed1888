"""What both sides know of models that have no URL."""

from dataclasses import dataclass, field

ONE_TEXT_AT_A_TIME = ("cmd:", "spamd:")
"""These score each text apart, with a time limit of its own, so one can fail alone."""
IN_MEMORY = "{} in memory"
"""What a run calls a model that Python passed as an object, after its type or function."""
VERSION_MISMATCH = "was saved with scikit-learn"
"""In the warning about a pickle from another scikit-learn, which may score differently here."""
SCORING_AT = "Scoring {} at {}/score"
"""The first line of a server that has started, with its classes and its address."""
ORIGIN_IS = "The model is {}"
"""The next line, with a `ModelOrigin` as JSON."""
DIGEST_IS = "The model's SHA-256 is {}"
"""The last line of the start, with the hash of the model's files, or `unknown`."""
TEXTS_FAILED = "urn:dancin:problem:texts-failed"
"""The `type` of a problem with `scores` and `errors`, in which each text has one or the other."""


@dataclass(frozen=True)
class ModelOrigin:
    """How a served model was made, which decides what can be done to improve it."""

    hardened: bool = False
    """Whether the guard stands in front of it, as in every model that `harden` makes."""
    classes: dict[str, str] = field(default_factory=dict)
    """For a model file, its own name for each class that is served."""
