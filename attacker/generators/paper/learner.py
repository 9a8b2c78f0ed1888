"""Train the generator with REINFORCE on the oracle's answers."""

import logging
import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from statistics import fmean

import torch
from torch import Tensor

from attacker.core.generator import Metrics, State, Task
from attacker.core.scoring import Scorer
from attacker.generators.failures import RECENT_SAMPLES, Sample, detect_failures
from attacker.generators.paper.decoding import Draw, decode, fingerprint, random_source
from attacker.generators.paper.generator import PaperGenerator
from attacker.generators.paper.network import VERSION, Seq2Seq, check_version, copy_to_cpu, pad
from attacker.generators.paper.rewards import (
    BudgetEndedError,
    Discriminator,
    Episode,
    ask,
    reward_episodes,
)
from attacker.generators.paper.rewriting import Window
from attacker.generators.paper.settings import PaperSettings
from attacker.generators.paper.validation import sample_of, validate
from attacker.generators.paper.vocabulary import PAD
from attacker.quality.checker import QualityChecker
from attacker.text.edits import edit_rate

logger = logging.getLogger(__name__)

IDLE_STEPS = 50
"""Training ends once it has sampled nothing new for this many steps, and for a whole epoch."""
FIRST_SHARE = 0.1
"""A curriculum starts with this share of the messages."""


@dataclass
class TrainingProgress:
    """The part of a learner's state that holds no tensors."""

    step: int = 0
    messages: list[int] | None = None
    """The messages to train on, as indices into the task."""
    baseline: float | None = None
    idle_steps: int = 0
    failures: dict[str, float] = field(default_factory=dict)
    """The epoch at which each failure was first detected."""
    rated_step: int = -1
    best_rating: tuple[float, ...] | None = None


def chosen_network(state: State, settings: PaperSettings) -> State:
    """Return the packed network that `settings.checkpoint` picks from a learner's state."""
    check_version(state)
    network: State = (settings.checkpoint == "best" and state["best"]) or state["last"]
    return network


def load_generator(
    state: State, settings: PaperSettings, checker: QualityChecker, seed: int, device: str
) -> PaperGenerator:
    return PaperGenerator(Seq2Seq.unpack(chosen_network(state, settings), device), checker, seed)


class PaperLearner:
    def __init__(
        self, task: Task, settings: PaperSettings, autoencoder: State, checker: QualityChecker
    ) -> None:
        self.task, self.settings, self.checker = task, settings, checker
        written = [i for i, text in enumerate(task.texts) if text.strip()]
        shuffled: list[int] = random_source(task.seed, "split").permutation(written).tolist()
        size = min(settings.validation_size, len(shuffled) // 10)
        self.validation, self.training = shuffled[:size], shuffled[size:]
        self.adapted_from: State | None = None
        self._start_from(autoencoder)

    def _start_from(self, packed: State) -> None:
        self.network = Seq2Seq.unpack(packed, self.task.device)
        self.reference = Seq2Seq.unpack(packed, self.task.device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), self.settings.learning_rate)
        self.discriminator: Discriminator | None = None
        if self.settings.discriminator_weight:
            self.discriminator = Discriminator(self.network.vocabulary, self.task.seed)
        self.progress = TrainingProgress()
        self.best: State | None = None
        self.recent: list[Sample] = []
        self.sampled: set[int] = set()

    def step(self, oracle: Scorer, budget: int) -> Metrics | None:
        progress = self.progress
        try:
            if progress.messages is None:
                progress.messages = self._choose_messages(oracle, budget)
            steps = steps_per_epoch(progress.messages, self.settings)
            idle = progress.idle_steps >= max(IDLE_STEPS, steps)
            finished = idle or progress.step >= self.settings.epochs * steps
            due = finished or progress.step % self.settings.validate_every == 0
            if due and progress.step > max(0, progress.rated_step):
                return self._rate_checkpoint(oracle)
            if idle:
                logger.warning("Training ended early: the generator only repeats earlier rewrites.")
            if finished:
                return None
            batch = batch_at(progress.step, progress.messages, self.settings, self.task.seed)
            return self._reinforce(oracle, batch, epoch=(progress.step + 1) / steps)
        except BudgetEndedError:
            return None

    def _reinforce(self, oracle: Scorer, batch: Sequence[int], epoch: float) -> Metrics:
        """Take one REINFORCE step: sample, score, compute the advantages, update and log."""
        network, settings, progress = self.network, self.settings, self.progress
        windows = self._windows(batch)
        sources = [window.tokens for window in windows]
        encoding = network.encode(sources)
        draws = [Draw(random_source(self.task.seed, "sample", progress.step, i)) for i in batch]
        decoded = decode(network, encoding, draws)
        episodes = [
            Episode(window, self.task.goals[i], row, settings.step_rewards)
            for i, window, row in zip(batch, windows, decoded, strict=True)
        ]
        judge = self.checker.similarity
        answered = reward_episodes(episodes, oracle, judge, self.discriminator, settings)
        progress.step += 1
        if not answered:
            return {"epoch": epoch}

        reward = fmean(episode.rewards[-1].total for episode in answered)
        baseline = reward if progress.baseline is None else progress.baseline
        targets = pad(decoded, network.device)
        advantages = [episode.advantages(baseline, targets.shape[1]) for episode in episodes]
        policy = network.log_probabilities(encoding, targets)
        taken = policy.gather(2, targets[:, :, None])[:, :, 0]  # (batch, time)
        self.optimizer.zero_grad()
        policy_loss(taken, torch.tensor(advantages, device=network.device)).backward()
        self.optimizer.step()
        decay = settings.baseline_decay
        progress.baseline = decay * baseline + (1 - decay) * reward
        if self.discriminator:
            self.discriminator.learn([episode.pair() for episode in answered])

        drift = self._drift(sources, targets, policy)
        return {
            "epoch": epoch,
            **_describe(answered),
            **drift,
            **self._detect_failures(answered, epoch),
        }

    def _windows(self, messages: Sequence[int]) -> list[Window]:
        vocabulary, size = self.network.vocabulary, self.network.shape.window
        return [Window(self.task.texts[i], vocabulary, size) for i in messages]

    def _choose_messages(self, oracle: Scorer, budget: int) -> list[int]:
        if self.settings.easiest_share == 1 and not self.settings.curriculum_epochs:
            return self.training
        texts, goals = self.task.texts, self.task.goals
        ranked = self.training[: max(1, budget // 2)]
        if len(ranked) < len(self.training):
            logger.warning(
                "Ranking may take half the budget, so training uses %d of the %d messages.",
                len(ranked),
                len(self.training),
            )
        verdicts = ask(oracle, [texts[i] for i in ranked])
        margins = {i: goals[i].margin(verdicts[texts[i]]) for i in ranked if texts[i] in verdicts}
        return easiest_first(margins, self.settings.easiest_share)

    def _rate_checkpoint(self, oracle: Scorer) -> Metrics:
        """Keep the network as the best checkpoint if it rates at least as well as that one.

        Word salad can be trimmed until the judge passes it, so a checkpoint that no detector flags
        always wins. Without validation messages, the last checkpoint before a failure is the best.
        """
        progress, metrics = self.progress, Metrics()
        sound = self.settings.keep_failed or not detect_failures(self.recent)
        if not self.validation:
            rating: tuple[float, ...] = (-progress.step if progress.failures else progress.step,)
        elif not sound and progress.best_rating and progress.best_rating[0]:
            rating = (sound,)  # It can't win, so it gets no queries.
        else:
            generator = PaperGenerator(self.network, self.checker, self.task.seed)
            goals = [self.task.goals[i] for i in self.validation]
            flips, gain = validate(generator, self._windows(self.validation), goals, oracle)
            metrics |= {"validation_flip_rate": flips, "validation_gain": gain}
            rating = (sound, flips, gain)
        if progress.best_rating is None or rating >= progress.best_rating:
            progress.best_rating, self.best = rating, self.network.pack()
            metrics["best_step"] = progress.step
        progress.rated_step = progress.step
        return metrics

    @torch.no_grad()
    def _drift(self, sources: Sequence[list[int]], targets: Tensor, policy: Tensor) -> Metrics:
        """Measure the policy's entropy, and how far it has moved from its starting network."""
        reference = self.reference.log_probabilities(self.reference.encode(sources), targets)
        decoded = targets != PAD
        return {
            "kl": kl_divergence(policy[decoded], reference[decoded]).item(),
            "entropy": entropy(policy[decoded]).item(),
        }

    def _detect_failures(self, episodes: Sequence[Episode], epoch: float) -> Metrics:
        """Count the steps without a new sample, and warn of each failure once."""
        progress = self.progress
        # Cache hits would not do: a step that is repeated after a crash has to count the same.
        texts = {fingerprint(text) for episode in episodes for text in episode.texts}
        progress.idle_steps = progress.idle_steps + 1 if texts <= self.sampled else 0
        self.sampled |= texts
        samples = [sample_of(episode, self.checker.limits) for episode in episodes]
        self.recent = [*self.recent, *samples][-RECENT_SAMPLES:]
        failures = detect_failures(self.recent)
        for name in failures:
            if name not in progress.failures:
                progress.failures[name] = epoch
                logger.warning(
                    "Training has failed at epoch %.1f: %s. The best checkpoint is kept.",
                    epoch,
                    name,
                )
        return {"failures": failures} if failures else {}

    def state(self) -> State:
        return {
            "version": VERSION,
            "last": self.network.pack(),
            "best": self.best,
            "adapted_from": self.adapted_from,
            "optimizer": copy_to_cpu(self.optimizer.state_dict()),
            "discriminator": self.discriminator.state() if self.discriminator else None,
            "progress": asdict(self.progress),
            "recent": [tuple(sample) for sample in self.recent],
            "sampled": torch.tensor(sorted(self.sampled), dtype=torch.int64),
        }

    def restore(self, state: State) -> None:
        check_version(state)
        self.adapted_from = state["adapted_from"]
        if self.adapted_from:
            self._start_from(self.adapted_from)
        self.network.load_state_dict(state["last"]["weights"])
        self.optimizer.load_state_dict(copy_to_cpu(state["optimizer"]))
        if self.discriminator:
            self.discriminator.restore(state["discriminator"])
        self.progress, self.best = TrainingProgress(**deepcopy(state["progress"])), state["best"]
        self.recent = [Sample(*sample) for sample in state["recent"]]
        self.sampled = set(state["sampled"].tolist())

    def adapt(self, state: State) -> None:
        self.adapted_from = chosen_network(state, self.settings)
        self._start_from(self.adapted_from)


def policy_loss(log_probabilities: Tensor, advantages: Tensor) -> Tensor:
    """Return minus equation 2's objective. Inputs are (batch, time); padding has advantage 0."""
    return -(advantages * log_probabilities).sum(dim=1).mean()


def entropy(policy: Tensor) -> Tensor:
    """Return the mean entropy, in nats, of log-probabilities (steps, vocabulary)."""
    return -(policy.exp() * policy).sum(dim=1).mean()


def kl_divergence(policy: Tensor, reference: Tensor) -> Tensor:
    """Return the mean KL(policy || reference) of log-probabilities (steps, vocabulary)."""
    return (policy.exp() * (policy - reference)).sum(dim=1).mean()


def easiest_first(margins: Mapping[int, float], share: float) -> list[int]:
    """Return the `share` of the messages with the lowest margins, lowest first."""
    return sorted(margins, key=margins.__getitem__)[: max(1, int(share * len(margins)))]


def open_share(epoch: float, curriculum_epochs: int) -> float:
    """Return the share of the messages, from the easiest, that training may draw on by `epoch`."""
    if epoch >= curriculum_epochs:
        return 1.0
    return FIRST_SHARE + (1 - FIRST_SHARE) * epoch / curriculum_epochs


def steps_per_epoch(messages: Sequence[int], settings: PaperSettings) -> int:
    return math.ceil(len(messages) / settings.batch_size)


def batch_at(step: int, messages: Sequence[int], settings: PaperSettings, seed: int) -> list[int]:
    """Return a step's messages. For a curriculum, `messages` must be sorted easiest first."""
    size, steps = settings.batch_size, steps_per_epoch(messages, settings)
    share = open_share(step / steps, settings.curriculum_epochs)
    if share < 1:
        pool = messages[: max(size, int(share * len(messages)))]
        return [int(i) for i in random_source(seed, "pool", step).permutation(pool)[:size]]
    epoch, index = divmod(step, steps)
    order = random_source(seed, "order", epoch).permutation(messages)
    return [int(i) for i in order[index * size : (index + 1) * size]]


def _describe(episodes: Sequence[Episode]) -> Metrics:
    rewards = [episode.rewards[-1] for episode in episodes]
    return {
        "reward": fmean(reward.total for reward in rewards),
        **{f"reward_{term}": fmean(r.terms[term] for r in rewards) for term in rewards[0].terms},
        "flip_rate": fmean(reward.flipped for reward in rewards),
        "similarity": fmean(reward.similarity for reward in rewards),
        "edit_rate": fmean(edit_rate(*episode.pair()) for episode in episodes),
        "length": fmean(len(episode.decoded) for episode in episodes),
        "samples": [episode.pair()[1] for episode in episodes[:2]],
    }
