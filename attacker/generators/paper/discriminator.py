"""A classifier between real and generated text, trained alongside the generator."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from attacker.core.generator import State
from attacker.generators.paper.network import copy_to_cpu, pad, seeded
from attacker.generators.paper.vocabulary import END, PAD, START, Vocabulary
from attacker.quality.checker import Pair

SIZE = 64
LEARNING_RATE = 0.002


class Discriminator(nn.Module):
    """A convolution over three words at a time, max-pooled. It is small, and stays on the CPU."""

    def __init__(self, vocabulary: Vocabulary, seed: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        with seeded(seed):
            self.embedding = nn.Embedding(len(vocabulary), SIZE, padding_idx=PAD)
            self.convolution = nn.Conv1d(SIZE, SIZE, 3, padding=1)
            self.output = nn.Linear(SIZE, 1)
        self.optimizer = torch.optim.Adam(self.parameters(), LEARNING_RATE)

    def forward(self, texts: Sequence[str]) -> Tensor:
        """(texts,): the log-odds of being real."""
        rows = [[START, *self.vocabulary.encode(text.split()), END] for text in texts]
        tokens = pad(rows, torch.device("cpu"))
        features = self.convolution(self.embedding(tokens).transpose(1, 2)).relu()
        logits: Tensor = self.output((features * (tokens != PAD)[:, None]).amax(dim=2))
        return logits[:, 0]

    @torch.no_grad()
    def realness(self, texts: Sequence[str]) -> list[float]:
        return self.forward(texts).sigmoid().tolist()

    def learn(self, pairs: Sequence[Pair]) -> None:
        """One step of cross-entropy on `(real, generated)`. An exact copy teaches nothing."""
        texts = [
            text for real, generated in pairs if real != generated for text in (real, generated)
        ]
        if not texts:
            return
        labels = torch.tensor([1.0, 0.0]).repeat(len(texts) // 2)
        self.optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(self.forward(texts), labels).backward()
        self.optimizer.step()

    def state(self) -> State:
        state: State = copy_to_cpu(
            {"weights": self.state_dict(), "optimizer": self.optimizer.state_dict()}
        )
        return state

    def restore(self, state: State) -> None:
        self.load_state_dict(state["weights"])
        self.optimizer.load_state_dict(copy_to_cpu(state["optimizer"]))
