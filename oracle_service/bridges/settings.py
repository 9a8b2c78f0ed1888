"""How the user's model is read, when it is served and when it is hardened."""

from pydantic import field_validator

from shared.options import Options


class ScoreSettings(Options):
    classes: tuple[str, ...] = ()
    """Your names for the classes, in the model's order. A lone score is the last's. Default: the
    model's own, or ham,spam."""
    threshold: float | None = None
    """The model's own score from which the last of two classes wins. Default: the model's own
    verdict, or 0.5."""

    @field_validator("classes")
    @classmethod
    def _check_classes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if names and (len(set(names)) < max(len(names), 2) or not all(names)):
            raise ValueError("it needs a name for each class, so at least two: ham,spam")
        return names
