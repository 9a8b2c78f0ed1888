"""The attentional seq2seq network that is the autoencoder, the judge and the generator."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from attacker.core.generator import State
from attacker.generators.paper.vocabulary import END, PAD, START, Vocabulary
from attacker.models.devices import has_bfloat16
from shared.errors import InputError

VERSION = 1
Hidden = tuple[Tensor, Tensor]
_SEEDING = threading.Lock()


@dataclass(frozen=True)
class Shape:
    window: int
    embedding_size: int
    hidden_size: int
    tie_embeddings: bool


class Encoding(NamedTuple):
    states: Tensor
    """(batch, source time, hidden), zero at padding."""
    padding: Tensor
    """(batch, source time), true at padding."""
    hidden: Hidden
    """The decoder's first state."""


class Seq2Seq(nn.Module):
    """A 2-layer bidirectional LSTM encoder, and a 1-layer LSTM decoder with Luong attention."""

    def __init__(self, vocabulary: Vocabulary, shape: Shape, seed: int = 0) -> None:
        super().__init__()
        self.vocabulary, self.shape = vocabulary, shape
        embedding, hidden = shape.embedding_size, shape.hidden_size
        features = embedding if shape.tie_embeddings else hidden
        with seeded(seed):
            self.source_embedding = nn.Embedding(len(vocabulary), embedding)
            self.target_embedding = nn.Embedding(len(vocabulary), embedding)
            self.encoder = nn.LSTM(embedding, hidden // 2, 2, batch_first=True, bidirectional=True)
            self.decoder = nn.LSTM(embedding, hidden, batch_first=True)
            self.attention = nn.Linear(hidden, hidden, bias=False)
            self.combine = nn.Linear(2 * hidden, features)
            self.output = nn.Linear(features, len(vocabulary))
        if shape.tie_embeddings:
            self.output.weight = self.target_embedding.weight = self.source_embedding.weight
        self.scale = 4 / embedding**0.5 if shape.tie_embeddings else 1.0
        logit_bias = torch.zeros(len(vocabulary))
        logit_bias[[PAD, START]] = -1e4  # These two are never written.
        self.logit_bias = nn.Buffer(logit_bias, persistent=False)

    @property
    def device(self) -> torch.device:
        return self.logit_bias.device

    def encode(self, sources: Sequence[Sequence[int]]) -> Encoding:
        tokens = pad([[START, *source, END] for source in sources], self.device)
        lengths = torch.tensor([len(source) + 2 for source in sources])
        packed = pack_padded_sequence(
            self.source_embedding(tokens), lengths, batch_first=True, enforce_sorted=False
        )
        states, last = self.encoder(packed)
        # (layers * directions, batch, hidden / 2) -> the top layer's, (1, batch, hidden)
        hidden, cell = (torch.cat([part[-2], part[-1]], dim=1)[None] for part in last)
        states, _ = pad_packed_sequence(states, batch_first=True)
        return Encoding(states, tokens == PAD, (hidden, cell))

    def predict(self, encoding: Encoding, inputs: Tensor, hidden: Hidden) -> tuple[Tensor, Hidden]:
        """Return logits (batch, time, vocabulary) for the tokens after `inputs` (batch, time)."""
        outputs, hidden = self.decoder(self.target_embedding(inputs), hidden)
        # The LSTMs stay outside: autocast runs cuDNN's in float16, which needs loss scaling.
        mixed = inputs.is_cuda and has_bfloat16("cuda")
        with torch.autocast("cuda", torch.bfloat16) if mixed else nullcontext():
            scores = self.attention(outputs) @ encoding.states.transpose(1, 2)
            weights = scores.masked_fill(encoding.padding[:, None], -torch.inf).softmax(dim=2)
            features = self.combine(torch.cat([weights @ encoding.states, outputs], dim=2)).tanh()
            logits = self.output(features * self.scale)
        return logits.float() + self.logit_bias, hidden

    def log_probabilities(self, encoding: Encoding, targets: Tensor) -> Tensor:
        """Return the policy (batch, time, vocabulary) at each step, given earlier `targets`."""
        inputs = torch.cat([torch.full_like(targets[:, :1], START), targets[:, :-1]], dim=1)
        return self.predict(encoding, inputs, encoding.hidden)[0].log_softmax(dim=2)

    def pack(self) -> State:
        return {
            "version": VERSION,
            "words": self.vocabulary.words,
            "shape": asdict(self.shape),
            "weights": copy_to_cpu(self.state_dict()),
        }

    @classmethod
    def unpack(cls, packed: State, device: str) -> "Seq2Seq":
        check_version(packed)
        network = cls(Vocabulary(packed["words"]), Shape(**packed["shape"]))
        network.load_state_dict(packed["weights"])
        return network.to(device)


def check_version(state: State) -> None:
    if state["version"] > VERSION:
        raise InputError(
            f"this checkpoint has format {state['version']}, and this dancin reads up to "
            f"{VERSION}: upgrade dancin"
        )


def pad(rows: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    """Return the rows as one tensor (batch, time), padded on the right."""
    width = max(map(len, rows))
    return torch.tensor([[*row, *[PAD] * (width - len(row))] for row in rows], device=device)


def copy_to_cpu(value: Any) -> Any:
    """Copy nested dictionaries of tensors, so that later training leaves the copy alone."""
    if isinstance(value, dict):
        return {key: copy_to_cpu(item) for key, item in value.items()}
    return value.detach().to("cpu", copy=True) if isinstance(value, Tensor) else value


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Initialise weights from `seed`, and leave the caller's random state as it was."""
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
