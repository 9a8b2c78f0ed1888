"""The options that several commands share. `shared.options` explains `Flags`."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from attacker.core.settings import flatten
from attacker.generators.settings import TrainSettings
from attacker.models.devices import Device
from attacker.oracle.settings import OracleSettings
from shared.errors import InputError
from shared.options import Flags, Reading, as_arguments


def data_option(help: str) -> Any:
    return Option(metavar="DATA", help=help, rich_help_panel="Data")


DataOption = Annotated[str, data_option("A file, a folder, or enron, sms or sample.")]
RunOption = Annotated[Path, Option(metavar="DIR", help="The run's folder.")]
DeviceOption = Annotated[Device, Option(help="Where the models run.")]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Replace a file that is not an earlier output of this kind.")
]

_SOURCE = Flags("mail", url="--oracle URL", model="--model SPEC")
_ORACLE = Flags(
    ...,
    panel="Oracle",
    format="--oracle-format",
    config="--oracle-config",
    classes="--classes A,B,...",
    label_map="--label-map THEIRS=YOURS,...",
    class_thresholds="--class-thresholds CLASS=SCORE,...",
    header_env="--header-env NAME=VARIABLE,...",
)
Oracle = Annotated[OracleSettings, _SOURCE, _ORACLE]
OptionalOracle = Annotated[OracleSettings | None, _SOURCE, _ORACLE]


def served(oracle: OracleSettings) -> AbstractContextManager[OracleSettings]:
    """Start a `--model` once for the whole command, and before a run records its digest."""
    from attacker.oracle.process import serving_model

    return serving_model(oracle)


def oracle_arguments(oracle: OracleSettings, source: str) -> list[str]:
    """Return the flags that give `oracle`, with `source` in place of its URL or model."""
    shown = oracle.model_copy(update={"model" if oracle.model else "url": source})
    return [*as_arguments(Oracle, shown)]


class TrainOptions(TrainSettings):
    """What the user gave of a run's settings. A stored run keeps its own values for the rest."""

    assignments: tuple[str, ...] = ()
    """Change any setting, as in paper.hidden_size=256. Repeatable."""
    corpus: str | None = None
    """Unlabelled text from the same domain."""
    parent: Path | None = None
    """Adapt this run's generator."""

    def changes(self) -> dict[str, Any]:
        """Return the given settings by dotted name. A flag wins over `--set`."""
        given = self.model_dump(include=set(TrainSettings.model_fields), exclude_unset=True)
        writer = {"writer": self.writer} if self.writer else {}
        return dict(map(_parse_assignment, self.assignments)) | flatten(given) | writer

    def for_training(self, reading: Reading) -> dict[str, Any]:
        """Return these options as arguments of `attacker.train` or `attacker.run_audit`."""
        settings, corpus = self.changes(), reading.read_corpus(self.corpus)
        return {"settings": settings, "corpus": corpus, "parent": self.parent}

    def for_loading(self) -> dict[str, Any]:
        """Return the arguments of `attacker.load` that apply to a trained run."""
        return {"limits": self.limits.model_dump(exclude_unset=True), "writer": self.writer}


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    """Numbers and booleans stay text, which validation converts where the setting wants it."""
    name, equals, value = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, as in seed=1, and got {assignment!r}.")
    try:
        return name, json.loads(value) if value.startswith("[") or value == "null" else value
    except ValueError as error:
        raise InputError(f"--set {name}: {value!r} is not a JSON list: {error}") from None


LABELS = Flags(panel="Data", label="--label CLASS", target_label="--target-label CLASS")
CORPUS = Flags(panel="Data", corpus="--corpus DATA")
PROTECT = Flags(within="limits", protect="--protect REGEX")
# These defaults aren't shown, since they depend on the preset and on the stored run.
LIMITS = Flags(
    ...,
    within="limits",
    panel="Quality limits",
    show_defaults=False,
    enabled="--quality-limits",
    protect="--protect REGEX",
)
GENERATOR = Flags(
    "seed",
    "judge",
    panel="Training",
    show_defaults=False,
    preset="--preset NAME",
    assignments="--set NAME=VALUE",
)
WRITER = Flags(
    within="writer",
    panel="Chat model as a writer",
    url="--writer URL",
    model="--writer-model NAME",
    max_calls="--writer-calls",
    key_env="--writer-key-env NAME",
    max_tokens="--writer-tokens",
    reasoning_effort="--writer-effort LEVEL",
    timeout="--writer-timeout",
)
_PARENT = Flags(panel="Training", parent="--from RUN")
Training = Annotated[TrainOptions, LABELS, CORPUS, GENERATOR, _PARENT, LIMITS, WRITER]
GeneratorOptions = Annotated[TrainOptions, GENERATOR, LIMITS, WRITER]
