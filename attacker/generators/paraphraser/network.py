"""The pretrained encoder-decoder, and the adapter that taught it to paraphrase."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, get_args

import regex
import torch
from torch import Tensor, nn

from attacker.models.devices import has_bfloat16
from attacker.models.pretrained import load_model, well_formed

Style = Literal["chat", "memo", "plain"]
STYLES: tuple[Style, ...] = get_args(Style)
WORD = regex.compile(r"\p{L}+(?:'\p{L}+)?")
MOST_TOKENS = 256


@dataclass(frozen=True)
class Prompt:
    text: str
    style: Style | Literal["back"]
    """`back` asks for the message that `text` was a rewrite of."""
    avoid: frozenset[str] = frozenset()
    """Lower-case words of `text` to do without. Their tokens are marked for the encoder."""


@dataclass(frozen=True)
class Encoded:
    states: Tensor
    """(rows, time, width)"""
    real: Tensor
    """(rows, time): 0 for padding."""
    tokens: Tensor
    """(rows, time)"""

    def __getitem__(self, rows: Tensor) -> "Encoded":
        return Encoded(self.states[rows], self.real[rows], self.tokens[rows])


class Network:
    """A model of the BART family. It writes only `vocabulary` and the tokens of its input, which
    keeps out rare words, and saves a third of the decoder's work."""

    def __init__(self, name: str, device: str) -> None:
        self.model, self.tokenizer = load_model(name, "AutoModelForSeq2SeqLM")
        self.model.to(device)
        self.device, self.mixed = device, has_bfloat16(device)
        self.embeddings: Tensor = self.model.get_input_embeddings().weight
        self.mark = torch.zeros(self.embeddings.shape[1], device=device)
        """Added to the embedding of each token to avoid."""
        self.vocabulary = torch.arange(len(self.tokenizer), device=device)
        self.opening = [self.model.config.decoder_start_token_id, self.tokenizer.bos_token_id]
        self.end: int = self.tokenizer.eos_token_id

    def layers(self) -> Iterator[tuple[str, nn.Linear]]:
        """Those that an adapter changes."""
        for name, layer in self.model.model.named_modules():
            if isinstance(layer, nn.Linear):
                yield name, layer

    def merge(self, adapter: Mapping[str, Tensor]) -> None:
        """Add a low-rank change to each layer (Hu and others, 2021), so that it costs no time."""
        for name, layer in self.layers():
            up, down = (adapter[f"{name}.{half}"].to(layer.weight) for half in ("up", "down"))
            layer.weight.addmm_(up, down)
        self.narrow()
        self.mark = adapter["mark"].to(self.mark)
        self.vocabulary = adapter["vocabulary"].to(self.vocabulary)

    def narrow(self) -> None:
        """Keep the layers in the precision that they run in, or each call would convert them."""
        for _, layer in self.layers():
            layer.to(torch.bfloat16 if self.mixed else torch.float32)

    def precision(self) -> AbstractContextManager[Any]:
        kind = "cuda" if self.device.startswith("cuda") else "cpu"
        return torch.autocast(kind, torch.bfloat16, enabled=self.mixed)

    def tokenize(self, texts: Sequence[str], **options: Any) -> Any:
        """After a space, so that a word has the same token at the start as anywhere else."""
        return self.tokenizer(
            [f" {well_formed(text)}" for text in texts],
            truncation=True,
            max_length=MOST_TOKENS,
            split_special_tokens=True,
            **options,
        )

    def encode(self, prompts: Sequence[Prompt]) -> Encoded:
        texts = [f"{prompt.style}: {prompt.text}" for prompt in prompts]
        found = self.tokenize(texts, padding=True, return_offsets_mapping=True, return_tensors="pt")
        marked = torch.zeros(found["input_ids"].shape)
        for row, text, prompt, ends in zip(
            marked, texts, prompts, found["offset_mapping"][..., 1] - 1, strict=True
        ):
            for word in WORD.finditer(text, len(prompt.style)):
                if word[0].lower() in prompt.avoid:
                    row[(ends > word.start()) & (ends <= word.end())] = 1
        tokens, real = (found[name].to(self.device) for name in ("input_ids", "attention_mask"))
        inputs = self.model.get_input_embeddings()(tokens)
        inputs = inputs + marked.to(self.device)[..., None] * self.mark
        with self.precision():
            states = self.model.get_encoder()(inputs_embeds=inputs, attention_mask=real)
        return Encoded(states.last_hidden_state, real, tokens)

    def decode(self, encoded: Encoded, tokens: Tensor, cache: Any = None) -> Tensor:
        """The decoder's states (rows, time, width) after `tokens`, which follow the cached ones."""
        with self.precision():
            # By position, since the cache's name differs between releases of transformers.
            inputs = tokens, None, encoded.states, encoded.real, cache
            outputs = self.model.get_decoder()(*inputs, use_cache=cache is not None)
        states: Tensor = outputs.last_hidden_state.float()
        return states

    def choices(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The ids (choices,) that any row may write, and (rows, choices): 0 where this row may,
        else minus infinity. So what one row writes doesn't depend on the others."""
        ids = torch.cat([self.vocabulary, tokens.flatten()]).unique()
        barred = torch.full((len(tokens), len(ids)), -torch.inf, device=self.device)
        barred[:, torch.isin(ids, self.vocabulary)] = 0
        barred.scatter_(1, torch.searchsorted(ids, tokens), 0.0)
        unwritten = [each for each in self.tokenizer.all_special_ids if each != self.end]
        barred[:, torch.isin(ids, torch.tensor(unwritten, device=self.device))] = -torch.inf
        return ids, barred

    def forced(self, prompts: Sequence[Prompt], targets: Sequence[str]) -> tuple[Tensor, ...]:
        """The states (rows, time, width) from which each token of `targets` would be chosen, those
        tokens with the end, true where they are no padding, and the prompts' tokens."""
        encoded = self.encode(prompts)
        found = self.tokenize(targets, padding=True, return_tensors="pt").to(self.device)
        wanted, real = found["input_ids"][:, 1:], found["attention_mask"][:, 1:].bool()
        opening = torch.tensor(self.opening, device=self.device).expand(len(wanted), -1)
        states = self.decode(encoded, torch.cat([opening, wanted[:, :-1]], 1))[:, 1:]
        return states, wanted, real, encoded.tokens

    def losses(self, prompts: Sequence[Prompt], targets: Sequence[str]) -> list[Tensor]:
        """For each target, the loss (tokens,) of each token and of the end, given its prompt."""
        states, wanted, real, sources = self.forced(prompts, targets)
        ids, barred = self.choices(torch.cat([sources, wanted], 1))
        logits = states[real] @ self.embeddings[ids].T + barred[real.nonzero()[:, 0]]
        columns = torch.searchsorted(ids, wanted[real])
        losses = nn.functional.cross_entropy(logits, columns, reduction="none")
        return list(losses.split(real.sum(1).tolist()))
