"""Where the oracle is, how to read its answers and how hard to press it."""

from pathlib import Path
from typing import Any, Literal, Self

import httpx
from pydantic import ConfigDict, Field, field_serializer, field_validator, model_validator

from attacker.frozen import Frozen
from attacker.oracle.secrets import public_url

FormatName = Literal["native", "hf", "tei", "kserve-v1", "kserve-v2", "mlflow"]
Scale = Literal["probabilities", "logits"]


class OracleSettings(Frozen):
    """Tokens and headers are only named here: their values stay in the environment."""

    model_config = ConfigDict(hide_input_in_errors=True)

    url: str = Field(repr=False)
    """The full scoring address, such as http://127.0.0.1:8000/score."""
    format: FormatName | None = None
    """The server's wire format. By default the URL's path decides, and else it is native."""
    config: Path | None = None
    """A TOML or JSON file that describes any other format."""
    input_name: str | None = None
    """The input tensor (kserve-v2), or the column of a model that takes a table (mlflow)."""
    output_name: str = "predict_proba"
    """The output tensor (kserve-v2)."""

    classes: tuple[str, ...] = ()
    """Your names for the classes, in the oracle's order: ham,spam."""
    label_map: dict[str, str] = Field(default_factory=dict)
    """Your names for the oracle's labels: NEGATIVE=ham,POSITIVE=spam."""
    scores: Scale = "probabilities"
    """What the oracle's numbers are. Choose logits for any unbounded score."""
    threshold: float | None = None
    """The score from which the last of two classes wins."""

    token_env: str | None = None
    """The variable that holds a bearer token. By default DANCIN_ORACLE_API_KEY, if it is set."""
    header_env: dict[str, str] = Field(default_factory=dict)
    """Headers, each with the variable that holds its value: X-Api-Key=MY_KEY."""
    ca_file: Path | None = None
    """The certificate authorities to trust, as a PEM file."""

    timeout: float = Field(20.0, gt=0, le=86_400)
    """Seconds for one request, from connecting to the last byte."""
    rate: float | None = Field(None, ge=0.001)
    """The most queries (texts) a second."""
    concurrency: int = Field(4, ge=1, le=256)
    """The most requests in flight."""
    batch_size: int = Field(32, ge=1)
    """The most texts in a request."""
    retries: int = Field(3, ge=0)
    """How often a failed text is sent again. With 0, no text is."""
    backoff: float = Field(0.25, ge=0, le=3600)
    """Seconds to wait after a failure. It doubles with each further one, up to 16 times this."""
    patience: float = Field(30.0, ge=0)
    """Seconds of nothing but failures after which the oracle counts as dead."""
    max_wait: float = Field(60.0, ge=0, le=604_800)
    """The longest wait that the server may ask for. A longer one stops the command."""
    trust_oracle: bool = False
    """Go on even if the probe finds the oracle constant, unstable or wrongly labelled."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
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
    def _check_together(self) -> Self:
        if self.format and self.config:
            raise ValueError("give --oracle-format or --oracle-config, not both")
        for names in (self.classes, tuple(self.label_map.values())):
            if len(set(names)) < len(names) or not all(names):
                raise ValueError("each class needs a name of its own")
        if len(self.classes) == 1:
            raise ValueError("--classes needs every class, so at least two: ham,spam")
        if self.threshold is not None:
            if len(self.classes) > 2:
                raise ValueError("--threshold needs an oracle with two classes")
            if self.scores == "probabilities" and not 0 < self.threshold < 1:
                raise ValueError("--threshold must lie between 0 and 1, unless --scores is logits")
        return self

    @field_serializer("url", when_used="json")
    def _hide_secrets(self, url: str) -> str:
        return public_url(url)

    def public(self) -> dict[str, Any]:
        """Plain values that may be stored or shown: the URL has lost its password and query."""
        return self.model_dump(mode="json")
