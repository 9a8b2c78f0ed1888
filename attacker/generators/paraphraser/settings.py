"""Settings of the paraphraser, and of the chat model that may write beside it."""

from pydantic import Field, ValidationError, field_validator

from attacker.core.settings import Frozen
from attacker.oracle.settings import OracleSettings

LIMITS = {"max_edit_rate": 1.0, "min_similarity": 0.3}
"""Its quality limits, where the user sets none. Its judge stands in for these."""
USUAL_TOKENS = 1024


class ParaphraserSettings(Frozen):
    base_model: str = "facebook/bart-base"
    """The encoder-decoder that the network's weights adapt."""
    entailment_model: str = "cross-encoder/nli-deberta-v3-base"
    """The cross-encoder that the judge's weights adapt."""
    weights: str = "2"
    """The weights of the network and the judge: a built-in version, or a folder."""
    min_fidelity: float = Field(0.8, gt=0, le=1)
    """A rewrite is graded `paraphrase` if the judge gives it this chance of being accepted."""
    rough: bool | None = None
    """Whether a rewrite that only keeps its class counts. None decides by the oracle."""
    rounds: int = Field(4, ge=1)
    """How often an attack samples each sentence, at most."""
    group_size: int = Field(4, ge=2)
    """The samples of one prompt. In training, their mean reward is their baseline."""
    temperature: float = Field(0.8, gt=0)
    tilt: float = Field(0.5, ge=0)
    """The logit bias against a word, for each standard deviation of its weight."""
    max_sentences: int = Field(48, ge=1)
    """Of a long message, only this many are rewritten: those that weigh most."""
    policy_gradient: bool = True
    """False leaves the network as it is shipped, and the whole budget to the survey."""
    updates: int | None = Field(None, ge=1)
    """The steps of policy gradient. None takes them from the device and the budget."""
    batch_size: int | None = Field(None, ge=1)
    """The sentences in one such step. None takes them from the device."""
    learning_rate: float = Field(1.5e-3, gt=0)
    kl_weight: float = Field(0.01, ge=0)
    """The reward that is lost for each nat of divergence from the shipped network."""


class WriterSettings(Frozen):
    """A chat model of the user's, which is sent their messages. No run stores this."""

    url: str
    """An OpenAI-compatible server's base or chat-completions address. It is sent your messages."""
    model: str = Field(min_length=1)
    """The chat model's name on that server."""
    max_calls: int = Field(1000, ge=0)
    """The most calls in one command, retries included. Then the built-in model writes alone."""
    key_env: str | None = None
    """The environment variable that holds its bearer key."""
    max_tokens: int | None = Field(
        None,
        ge=1,
        description="The most tokens in a reply, thoughts included. "
        f"Default: {USUAL_TOKENS:,}, or the server's own limit for a model that thinks.",
    )
    reasoning_effort: str | None = None
    """How hard a reasoning model thinks, such as none or low. It is sent as reasoning_effort."""
    timeout: float = Field(120, gt=0, le=86_400)
    """Seconds for one reply."""

    @field_validator("url")
    @classmethod
    def _require_http(cls, url: str) -> str:
        try:
            return OracleSettings(url=url).url
        except ValidationError:
            raise ValueError("expected an address such as http://127.0.0.1:8080/v1") from None
