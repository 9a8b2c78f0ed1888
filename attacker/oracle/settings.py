"""Where the oracle is, how to read its answers and how hard to press it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    PrivateAttr,
    field_serializer,
    field_validator,
    model_validator,
)

from attacker.core.errors import OracleError
from attacker.core.settings import Frozen
from attacker.oracle.secrets import parse_url, public_name, public_url, without_credentials
from shared.bridging import ONE_TEXT_AT_A_TIME, ModelOrigin

Mail = Literal["text", "raw"]
Scale = Literal["probabilities", "logits", "logprobs", "independent", "independent-logits"]
FORMATS = {
    "native": None,
    "tei": None,
    "hf": None,
    "mlflow": r"/invocations$",
    "kserve-v1": r":predict$",
    "kserve-v2": r"/v2/models/.+/infer$",
    "triton": r"/v2/models/.+/infer$",
    "moderations": r"/moderations$",
    "chat": r"/chat/completions$",
    "llama-guard": None,
    "rspamd": r"/checkv2$",
}
"""The built-in wire formats, each with the URL paths that suggest it."""
USUAL_OUTPUT = "predict_proba"
USUAL_PATIENCE = 30.0
BRIDGE_SECONDS = 10.0
"""The extra time in which the server of a `model` can report that a text timed out."""
ONLY_IF_SET = {"model", "mail", "api_model", "prompt", "class_thresholds", "score_of"}
"""Older runs lack these settings, so they are stored and compared only if they are set."""
TAKEN_BY = {"prompt": ("chat", "llama-guard"), "api_model": ("chat", "llama-guard", "moderations")}
"""The settings that only some formats take."""


@dataclass
class ServedModel:
    """A `--model` that is being served, and what its server said about it."""

    address: str
    digest: str | None = None
    """A hash of the files that the model was loaded from. None if it has no such files."""
    version_mismatch: str | None = None
    """If another scikit-learn saved the model: a sentence with both versions and the remedy.
    It may be set at any time, since a function may load its model on first use."""
    origin: ModelOrigin | None = None
    death: str | None = None
    """How the server ended, if it did so by itself."""

    def raise_if_dead(self) -> None:
        if self.death:
            raise OracleError(self.death)


class OracleSettings(Frozen):
    """Tokens and headers are only named here: their values stay in the environment."""

    model_config = ConfigDict(hide_input_in_errors=True)

    url: str = Field("", repr=False)
    """The full scoring address, such as http://127.0.0.1:8000/score."""
    model: str | None = Field(None, min_length=1)
    """In place of a URL: a scikit-learn file, hf:NAME, py:MODULE:NAME, cmd:COMMAND or \
spamd://[USER@]HOST:PORT. It is served on loopback while the command runs."""
    mail: Mail = "text"
    """What the oracle gets of a mail: its text, or the whole raw message."""
    format: str | None = Field(
        None,
        description=f"The server's wire format: {', '.join(FORMATS)}. "
        "By default the URL's path decides, and else it is native.",
    )
    config: Path | None = None
    """A TOML or JSON file that describes any other format."""
    input_name: str | None = None
    """The input tensor (kserve-v2, triton), or the column of a model for tables (mlflow)."""
    output_name: str = USUAL_OUTPUT
    """The output tensor (kserve-v2, triton)."""
    api_model: str | None = None
    """The model to ask for (moderations, chat, llama-guard)."""
    prompt: Path | None = None
    """A file with the chat classifier's own prompt, with $text where the message goes. \
A .json file holds its whole request."""

    classes: tuple[str, ...] = ()
    """Your names for the classes, in the oracle's order: ham,spam."""
    label_map: dict[str, str] = Field(default_factory=dict)
    """Your names for the oracle's labels: NEGATIVE=ham,POSITIVE=spam. Several may share one."""
    scores: Scale = "probabilities"
    """What the oracle's numbers are. Choose logits for any unbounded score, and independent \
if each class is judged alone, as by a multi-label model."""
    threshold: float | None = None
    """The score from which the last of two classes wins, or an independent class applies."""
    class_thresholds: dict[str, float] = Field(default_factory=dict)
    """Thresholds of single independent classes: toxic=0.8,threat=0.3."""
    score_of: str | None = None
    """For a label beside one score: the class that is scored. The label is then the verdict."""

    token_env: str | None = None
    """The variable that holds a bearer token. By default DANCIN_ORACLE_API_KEY, if it is set."""
    header_env: dict[str, str] = Field(default_factory=dict)
    """Headers, each with the variable that holds its value: X-Api-Key=MY_KEY."""
    ca_file: Path | None = None
    """The certificate authorities to trust, as a PEM file."""

    timeout: float = Field(20.0, gt=0, le=86_400)
    """Seconds for one request, from connecting to the last byte. For cmd: and spamd, one text."""
    rate: float | None = Field(None, ge=0.001)
    """The most queries (texts) a second."""
    concurrency: int = Field(4, ge=1, le=256)
    """The most requests in flight. For cmd: and spamd, texts."""
    batch_size: int = Field(32, ge=1)
    """The most texts in a request."""
    retries: int = Field(3, ge=0)
    """How often a failed text is sent again. With 0, no text is."""
    backoff: float = Field(0.25, ge=0, le=3600)
    """Seconds to wait after a failure. It doubles with each further one, up to 16 times this."""
    patience: float = Field(USUAL_PATIENCE, ge=0)
    """Seconds of nothing but failures after which the oracle counts as dead. Raise it to wait \
for a cold start."""
    max_wait: float = Field(60.0, ge=0, le=604_800)
    """The longest wait that the server may ask for. A longer one stops the command."""
    trust_oracle: bool = False
    """Go on even if the probe finds the oracle constant, unstable or wrongly labelled."""

    _served: ServedModel | None = PrivateAttr(None)

    @property
    def served(self) -> ServedModel | None:
        """The running `model`. It is None for a URL, and before the model is served."""
        return self._served

    @property
    def address(self) -> str:
        """Where queries go. It is empty for a model that is not being served yet."""
        return self._served.address if self._served else self.url

    @property
    def name(self) -> str:
        """The URL or the model, without secrets."""
        return public_name(self.model or self.url)

    @property
    def location(self) -> str:
        """The oracle's identity. It may hold a secret, so only its hash is stored."""
        return self.model or without_credentials(self.url)

    @property
    def suggested_formats(self) -> list[str]:
        path = parse_url(self.url).path
        return [name for name, pattern in FORMATS.items() if pattern and re.search(pattern, path)]

    @property
    def format_name(self) -> str:
        return self.format or next(iter(self.suggested_formats), "native")

    @property
    def unbounded(self) -> bool:
        return self.scores in ("logits", "independent-logits")

    @property
    def independent(self) -> bool:
        return self.scores in ("independent", "independent-logits")

    @property
    def named_classes(self) -> tuple[str, ...]:
        return self.classes or tuple(dict.fromkeys(self.label_map.values()))

    @property
    def model_classes(self) -> list[str]:
        """The `classes` under the model's own names, as `label_map` is applied to its answers."""
        renamed = self.label_map.items()
        return [
            label
            for name in self.classes
            for label in [own for own, new in renamed if new == name] or [name]
        ]

    def served_as(self, model: ServedModel) -> Self:
        served = self.model_copy()
        served._served = model
        return served

    @property
    def one_text_at_a_time(self) -> bool:
        """Whether the model's server applies `timeout` and `concurrency`, to single texts."""
        return self.model is not None and self.model.startswith(ONE_TEXT_AT_A_TIME)

    def for_sending(self) -> Self:
        """For `cmd:` and spamd, send one request at a time, with the texts that run at once."""
        if not self.one_text_at_a_time:
            return self
        size, timeout = min(self.batch_size, self.concurrency), self.timeout + BRIDGE_SECONDS
        return self.model_copy(update={"batch_size": size, "concurrency": 1, "timeout": timeout})

    @field_validator("format")
    @classmethod
    def _check_format(cls, name: str | None) -> str | None:
        if name is not None and name not in FORMATS:
            raise ValueError(f"expected one of {', '.join(FORMATS)}")
        return name

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if not url:
            return url
        import httpx

        try:
            parsed = httpx.URL(url.strip())
            valid = parsed.scheme in ("http", "https") and parsed.host != ""
            valid = valid and 0 < (parsed.port or 80) < 2**16
        except (httpx.InvalidURL, ValueError):
            valid = False
        if not valid:
            raise ValueError("expected a full address, such as http://127.0.0.1:8000/score")
        return url.strip()

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if bool(self.url) == bool(self.model):
            raise ValueError("give --oracle URL or --model SPEC" + ", not both" * bool(self.url))
        if self.format and self.config:
            raise ValueError("give --oracle-format or --oracle-config, not both")
        if self.model and (self.config or self.format not in (None, "native")):
            raise ValueError("--model takes no --oracle-format or --oracle-config")
        if self.model and self.scores not in ("probabilities", "independent"):
            raise ValueError("--model turns any score into a probability: omit --scores")
        for name, formats in TAKEN_BY.items():
            if getattr(self, name) and (self.config or self.format_name not in formats):
                raise ValueError(
                    f"--{name.replace('_', '-')} is for the formats {', '.join(formats)}"
                )
        return self

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        names = (*self.classes, *self.label_map.values())
        if len(set(self.classes)) < len(self.classes) or not all(names):
            raise ValueError("each class needs a name of its own")
        if len(self.classes) == 1:
            raise ValueError("--classes needs every class, so at least two: ham,spam")
        two = self.named_classes if len(self.named_classes) == 2 and not self.independent else ()
        if self.score_of is not None and self.score_of not in two:
            raise ValueError("--score-of names one of two --classes")
        return self

    @model_validator(mode="after")
    def _check_thresholds(self) -> Self:
        if self.class_thresholds and not self.independent:
            raise ValueError("--class-thresholds needs --scores independent")
        if self.classes and (unknown := self.class_thresholds.keys() - set(self.classes)):
            raise ValueError(f"--class-thresholds names {min(unknown)!r}, which --classes lacks")
        if self.threshold is not None and len(self.named_classes) > 2 and not self.independent:
            raise ValueError(
                "--threshold needs an oracle with two classes, or --scores independent"
            )
        any_scale = self.unbounded or self.format_name == "rspamd" or self.model_decides
        given = [] if self.threshold is None else [self.threshold]
        if not any_scale and not all(0 < t < 1 for t in (*given, *self.class_thresholds.values())):
            raise ValueError("a threshold must lie between 0 and 1, unless --scores is logits")
        return self

    @property
    def model_decides(self) -> bool:
        """Whether the threshold is applied by the model's server, and so not to its answers."""
        return self.model is not None and not self.independent

    @property
    def model_threshold(self) -> float | None:
        """The threshold that the model's server is to apply, if any."""
        return self.threshold if self.model_decides else None

    @field_serializer("url", when_used="json")
    def _hide_secrets(self, url: str) -> str:
        return public_url(url)

    def public(self) -> dict[str, Any]:
        """Return plain values that may be stored or shown, with the oracle's `name` as `url`."""
        unset = ONLY_IF_SET - self.model_dump(exclude_defaults=True).keys()
        values = self.model_dump(mode="json", exclude=unset) | {"url": self.name}
        if self.model:
            values["model"] = self.name
        if self._served and self._served.digest:
            values["model_digest"] = self._served.digest
        return values
