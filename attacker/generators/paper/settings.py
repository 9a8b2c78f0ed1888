"""Settings of the paper preset."""

from typing import Literal

from pydantic import Field

from attacker.core.settings import Frozen


class PretrainSettings(Frozen):
    """The autoencoder's settings. The defaults suit a CPU, and the paper's values are noted."""

    window: int = Field(30, ge=1, le=512)
    """The generator reads and rewrites this many words from the start of a message."""
    vocabulary_size: int = Field(4628, ge=1)
    embedding_size: int = Field(128, ge=1)
    """The paper: 256."""
    hidden_size: int = Field(256, ge=2, multiple_of=2)
    """Split between the encoder's two directions. The paper: 1024."""
    tie_embeddings: bool = True
    """One table for input and output words, which learns to copy sooner. The paper: false."""
    pretrain_epochs: int = Field(50, ge=1)
    """The paper: 1000."""
    pretrain_max_steps: int = Field(500, ge=0)
    """Ends pretraining early, whatever the size of the corpus. 0 means no limit."""
    pretrain_batch_size: int = Field(50, ge=1)
    pretrain_learning_rate: float = Field(0.003, gt=0)
    """The paper: 0.0002."""
    pretrain_noise: float = Field(0.2, ge=0, le=1)
    """The share of words swapped for random ones, so that it copies, not recites. The paper: 0."""


class PaperSettings(PretrainSettings):
    """The settings of REINFORCE. The defaults are the paper's, with every remedy off."""

    adversarial_weight: float = Field(0.5, ge=0, le=1)
    """Lambda of equation 4. Similarity weighs 1 - lambda."""
    learning_rate: float = Field(0.0002, gt=0)
    batch_size: int = Field(10, ge=1)
    baseline_decay: float = Field(0.99, ge=0, lt=1)
    epochs: int = Field(20, ge=1)
    """Training ends after this many passes over the messages, even with budget left."""

    easiest_share: float = Field(1.0, gt=0, le=1)
    """Train only on this share of the messages, those nearest a flip. Section 4.3.2: 0.1."""
    curriculum_epochs: int = Field(0, ge=0)
    """Start on the easiest tenth, and widen to all messages over this many epochs."""
    repetition_weight: float = Field(0.0, ge=0)
    """Weight of the penalty for repeated words."""
    step_rewards: bool = False
    """A reward at every generation step (REGS). It costs a query for each changed word."""
    discriminator_weight: float = Field(0.0, ge=0)
    """Weight of the reward for looking real to a discriminator that is trained alongside."""

    validation_size: int = Field(100, ge=0)
    """Messages kept out of training to choose the checkpoint, and never more than a tenth."""
    validate_every: int = Field(25, ge=1)
    """Steps between two candidates for the best checkpoint."""
    keep_failed: bool = False
    """Let a checkpoint that a detector flags beat a sound one. It flips more, with word salad."""
    checkpoint: Literal["best", "last"] = "best"
    """The checkpoint that rewrites messages."""
