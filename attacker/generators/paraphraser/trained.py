"""The paraphraser as it stands against one oracle: all that a run stores of it."""

from dataclasses import dataclass, replace

from attacker.core.generator import State
from attacker.generators.paraphraser.grading import Grader
from attacker.generators.paraphraser.network import STYLES, Style
from attacker.generators.paraphraser.policy import Policy
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.generators.paraphraser.taught import Taught
from attacker.generators.paraphraser.writer import Writer
from attacker.models.tensors import with_tensors
from attacker.quality.checker import QualityChecker
from attacker.surrogate import Surrogate
from attacker.surrogate.opinions import may_classify_opinions
from attacker.text import english


@dataclass
class TrainedParaphraser:
    settings: ParaphraserSettings
    taught: Taught
    rules: QualityChecker
    """The limits, without the grader."""
    seed: int
    writer: Writer | None
    policy: Policy
    surrogate: Surrogate

    @property
    def allows_rough(self) -> bool:
        """A clumsy advert is still an advert, but a clumsy opinion or request may be another."""
        if self.settings.rough is not None:
            return self.settings.rough
        return len(self.surrogate.classes) <= 2 and not self.faces_opinions

    @property
    def faces_opinions(self) -> bool:
        """Then a kind greeting is a change of tone, and out of place on a review."""
        classes = {name.lower() for name in self.surrogate.classes}
        if len(classes) > 2 or classes & english.BULK_CLASSES:
            return False
        return may_classify_opinions(self.surrogate)

    @property
    def checker(self) -> QualityChecker:
        protect, least = self.rules.limits.protect, self.settings.min_fidelity
        return replace(self.rules, grader=Grader(self.taught, least, protect, self.allows_rough))

    @property
    def styles(self) -> list[Style]:
        """The policy's favourite first."""
        return [STYLES[i] for i in self.policy.styles.argsort(descending=True, stable=True)]

    def state(self) -> State:
        policy = {name: value.cpu().clone() for name, value in self.policy.state_dict().items()}
        return {"policy": policy, "surrogate": with_tensors(self.surrogate.state())}

    def restore(self, state: State) -> None:
        if "policy" in state:  # A refitted run has none.
            self.policy.load_state_dict(state["policy"])
        self.surrogate = Surrogate.from_state(state["surrogate"])
