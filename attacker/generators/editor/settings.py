"""Settings of the default preset."""

from pydantic import Field

from attacker.core.settings import Frozen


class EditorSettings(Frozen):
    proposer_model: str = "distilbert/distilroberta-base"
    """The masked language model that suggests words. Its vocabulary should be cased."""
    fluency_model: str = "openai-community/gpt2"
    """The left-to-right language model behind the perplexity limit."""
    word_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence encoder that finds synonyms and key words."""
    contradiction_model: str = "cross-encoder/nli-MiniLM2-L6-H768"
    """The entailment model behind the contradiction limit."""
    max_strain: float = Field(2.0, gt=0)
    """How jarring any one edit may be. Lower reads better and flips less."""
    keep_opinions: bool = True
    """Against an oracle that turns out to classify opinions, add and remove no praise or blame."""
    max_passages: int = Field(256, ge=1)
    """The policy practises on at most this many passages. It bounds training's time and memory."""
    survey_share: float = Field(0.8, gt=0, le=1)
    """The share of the budget that surveys words. The rest scores the policy's own rewrites."""
    policy_gradient: bool = True
    """False leaves the policy at its starting point, and the whole budget to the survey."""
    rehearsals: int = Field(120, ge=0)
    """Policy-gradient steps against the surrogate, which cost no queries, before the real ones."""
    group_size: int = Field(4, ge=2)
    """Rewrites sampled for each passage. Each one's baseline is the mean reward of the others."""
    batch_size: int = Field(24, ge=1)
    """Passages in a policy-gradient step."""
    learning_rate: float = Field(0.003, gt=0)
    kl_weight: float = Field(0.003, ge=0)
    """The pull towards the starting policy, whose choices follow the pretrained models."""
