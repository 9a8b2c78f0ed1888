"""What the demo's oracle learns from, and what its attacker is given."""

import hashlib
import logging
import random
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from attacker.audit.pipeline import run_audit
from attacker.audit.settings import AuditSettings
from attacker.audit.summary import Summary
from attacker.demo.oracle_process import serving_oracle, train_oracle
from attacker.engine.training import Hooks, Progress
from attacker.oracle.settings import OracleSettings
from attacker.settings import TrainSettings
from attacker.store.run import fingerprint
from shared.data import CorpusUnavailableError, load_messages, split_messages
from shared.messages import Message

logger = logging.getLogger(__name__)

PAPER_WINDOW = 30
CORPUS_SIZE = 2000


@dataclass(frozen=True)
class Scenario:
    """No message, nor a near-duplicate of one, is in two of the parts."""

    name: str
    oracle_preset: str
    oracle: list[Message]
    training: list[Message]
    corpus: list[str]
    test: list[Message]

    def serve_oracle(self, folder: Path) -> AbstractContextManager[str]:
        """Train the oracle into `folder`, and give its scoring URL."""
        model = folder / "oracle.joblib"
        train_oracle(self.oracle, model, "train", "--preset", self.oracle_preset)
        return serving_oracle(model)


def make_scenario(source: str, training_size: int, seed: int) -> Scenario:
    """Enron is set up as in the paper: its filter, and the 30 words that the filter reads."""
    try:
        messages = load_messages(source)
    except CorpusUnavailableError as error:
        logger.warning("Using the built-in sample corpus instead. %s", error)
        source, messages = "sample", load_messages("sample")
    if source == "enron":
        messages = [Message(" ".join(m.text.split()[:PAPER_WINDOW]), m.label) for m in messages]
    shares = [0.8, 0.1, 0.1] if source == "enron" else [0.5, 0.3, 0.2]
    oracle, rest, test = split_messages(messages, shares, seed)
    training, spare = _take_per_class(rest, training_size, seed)
    return Scenario(
        name=Path(source).stem,
        oracle_preset="paper" if source == "enron" else "default",
        oracle=oracle,
        training=training,
        corpus=[message.text for message in spare[:CORPUS_SIZE]],
        test=test,
    )


def _take_per_class(
    messages: Sequence[Message], count: int, seed: int
) -> tuple[list[Message], list[Message]]:
    taken: defaultdict[str | None, list[Message]] = defaultdict(list)
    spare: list[Message] = []
    for message in random.Random(seed).sample(messages, len(messages)):
        (taken[message.label] if len(taken[message.label]) < count else spare).append(message)
    return [message for group in taken.values() for message in group], spare


def play(
    scenario: Scenario,
    folder: Path,
    audit: AuditSettings,
    training: TrainSettings,
    device: str,
    progress: Progress,
) -> tuple[Summary, Path]:
    """The audit's figures and its run. The same settings resume; others get their own folder."""
    messages = fingerprint([*scenario.oracle, *scenario.training, *scenario.test])
    identity = f"{messages}{audit.model_dump_json()}{training.model_dump_json()}"
    home = folder / f"{scenario.name}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"
    home.mkdir(parents=True, exist_ok=True)
    progress(f"Training the oracle on {len(scenario.oracle):,} messages", 0, 0)
    with scenario.serve_oracle(home) as url:
        logger.info("The oracle is serving at %s", url)
        summary = run_audit(
            OracleSettings(url=url),
            scenario.training,
            home / "run",
            audit,
            training,
            test_messages=scenario.test,
            corpus=scenario.corpus,
            device=device,
            hooks=Hooks(progress),
        )
    return summary, home / "run"
