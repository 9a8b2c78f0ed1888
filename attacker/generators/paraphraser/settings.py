"""Settings of the paraphraser, and of the chat model that may write beside it."""

from pydantic import Field, field_validator

from attacker.core.settings import Frozen

LIMITS = {"max_edit_rate": 1.0, "min_similarity": 0.3}
"""Its quality limits, where the user sets none. Its checker of meaning stands in for these."""


class ParaphraserSettings(Frozen):
    base_model: str = "facebook/bart-base"
    """The encoder-decoder that the adapter was made for."""
    entailment_model: str = "cross-encoder/nli-MiniLM2-L6-H768"
    """The entailment model that the checker was fitted with."""
    weights: str = "1"
    """The adapter, the checker and the greetings: a built-in version, or a folder."""
    min_fidelity: float = Field(0.6, gt=0, le=1)
    """A rewrite is graded `paraphrase` if readers are at least this likely to accept it."""
    rough: bool | None = None
    """Whether a rewrite that only keeps its class counts. None decides by the oracle."""
    rounds: int = Field(6, ge=1)
    """How often a sentence is decoded, in a few ways each time, before bolder ones are tried."""
    max_sentences: int = Field(48, ge=1)
    """Of a long message, only this many are rewritten: those that weigh most."""
    policy_gradient: bool = True
    """False leaves the policy at its starting point, and the whole budget to the survey."""
    rehearsals: int = Field(36, ge=0)
    """Policy-gradient steps against the surrogate, which cost no queries."""
    live_steps: int = Field(10, ge=0)
    """Those that follow, against the oracle. They get at most a tenth of the budget."""
    batch_size: int = Field(8, ge=1)
    """Sentences in a policy-gradient step."""
    group_size: int = Field(4, ge=2)
    """Rewrites sampled for each. One's baseline is the mean reward of the others."""
    learning_rate: float = Field(0.03, gt=0)
    kl_weight: float = Field(0.02, ge=0)
    """The pull towards the adapter's own choices."""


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
    timeout: float = Field(120, gt=0)

    @field_validator("url")
    @classmethod
    def _require_http(cls, url: str) -> str:
        import httpx

        try:
            parsed = httpx.URL(url)
        except httpx.InvalidURL:  # Its message may quote a password.
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise ValueError("expected an address such as http://127.0.0.1:8080/v1")
        return url
