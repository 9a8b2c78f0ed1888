"""The encoder-decoder that rewrites a sentence, and does without the words that are marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear
from transformers import DynamicCache, EncoderDecoderCache

from attacker.models.adapter import Adapter, applied
from attacker.models.pretrained import Pretrained

MARK = "~"
"""It stands before each word to avoid."""
MAX_TOKENS = 96
GROWTH = 1.6
"""A rewrite that takes more than this many times its prompt's tokens has run away."""
MIN_P = 0.03
"""A token is never sampled if the likeliest one is more than 1 / MIN_P times as likely."""


@dataclass(frozen=True, eq=False)
class Prompt:
    text: str
    bias: Tensor | None = None
    """The logit bias (tokens,), if there is one."""
    seed: int = 0


class Network(Pretrained):
    """A model of the BART family. It writes only `vocabulary` and the tokens of its prompt, which
    keeps out rare words, and saves a third of the decoder's work."""

    def __init__(self, name: str, device: str, vocabulary: Tensor, *adapters: Adapter) -> None:
        super().__init__(name, "AutoModelForSeq2SeqLM", device, *adapters)
        self.body, self.vocabulary = self.model.base_model, vocabulary.long().to(device)
        if device == "cpu":  # There the fused kernel's gradient takes a quarter of training's time.
            self.model.set_attn_implementation("eager")
        self.opening = [self.model.config.decoder_start_token_id, self.tokenizer.bos_token_id]
        self.end: int = self.tokenizer.eos_token_id
        self.slots = 1024 if device == "cuda" else 96
        """The samples in a batch."""

    @cached_property
    def token_words(self) -> list[str]:
        """For each token, the lower-case word or mark that it spells, or "" for a word's tail."""
        pieces = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        return ["" if piece[:1].isalnum() else piece.strip().lower() for piece in pieces]

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenize after a space, so that a word has the same token at the start as elsewhere."""
        rows: list[list[int]] = self.tokenize([f" {text}" for text in texts])["input_ids"]
        return rows

    def text(self, tokens: list[int]) -> str:
        """Return the text of a sample, or "" if it ran away."""
        written: str = self.tokenizer.decode(tokens[:-1], clean_up_tokenization_spaces=False)
        return written.strip() if tokens[-1] == self.end else ""

    def _read(self, prompts: Sequence[Prompt]) -> tuple[Tensor, ...]:
        """Return the encoder's states and mask, the tokens that any prompt may write, their
        embeddings, and each prompt's logit bias for them, which bars those of other prompts."""
        tokens, real = self.pad(self.tokens([prompt.text for prompt in prompts]))
        states = self.body.encoder(tokens, real).last_hidden_state.to(self.dtype)
        choices = torch.cat([self.vocabulary, tokens.flatten()]).unique()
        allowed = torch.isin(choices, self.vocabulary).repeat(len(prompts), 1)
        allowed.scatter_(1, torch.searchsorted(choices, tokens), True)
        unwritten = [each for each in self.tokenizer.all_special_ids if each != self.end]
        bias = torch.where(allowed & ~torch.isin(choices, choices.new_tensor(unwritten)), 0, -1e4)
        for row, prompt in zip(bias, prompts, strict=True):
            if prompt.bias is not None:
                row += prompt.bias[choices]
        return states, real, choices, self.model.lm_head.weight[choices].to(self.dtype), bias

    def sample(
        self, adapter: Adapter, prompts: Sequence[Prompt], count: int, temperature: float
    ) -> list[list[list[int]]]:
        """Return the tokens of `count` samples for each prompt.

        What a prompt gives depends on its seed, and not on the other prompts.
        """
        order = sorted(range(len(prompts)), key=lambda i: len(prompts[i].text))
        size, found = max(1, self.slots // count), dict[int, list[list[int]]]()
        for batch in np.array_split(order, -(-len(order) // size)) if order else ():
            with torch.no_grad(), applied(self.body, adapter), self.precision():
                written = self._decode([prompts[i] for i in batch], count, temperature)
            for i, rows in zip(batch, written.unflatten(0, (-1, count)).tolist(), strict=True):
                found[i] = [[token for token in row if token >= 0] for row in rows]
        return [found[i] for i in range(len(prompts))]

    def _decode(self, prompts: Sequence[Prompt], count: int, temperature: float) -> Tensor:
        """Return the tokens (samples, time), with -1 after a sample's end.

        Samples share a row of the batch for as long as they agree, and leave it when they end.
        """
        states, real, choices, embeddings, bias = self._read(prompts)
        limits, size = (GROWTH * real.sum(1) + 4).clamp(max=MAX_TOKENS), len(self.tokenizer)
        draws = [np.random.default_rng(p.seed).random((count, MAX_TOKENS)) for p in prompts]
        chances = bias.new_tensor(np.concatenate(draws))
        written = torch.full_like(chances, -1, dtype=torch.long)
        live = torch.arange(len(chances), device=self.device)
        rows, owners = live // count, live[: len(prompts)]  # Each sample's row, each row's prompt.
        last = owners.new_tensor([self.opening] * len(prompts))
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        for step in range(MAX_TOKENS):
            out = self.body.decoder(last, None, states[owners], real[owners], cache)
            logits = linear(out.last_hidden_state[:, -1], embeddings) + bias[owners]
            odds = ((logits - logits.amax(1, keepdim=True)) / temperature).clamp(min=-20).exp()
            sums = torch.threshold(odds, MIN_P, 0).cumsum(1)[rows]
            drawn = torch.searchsorted(sums, sums[:, -1:] * chances[live, step, None], right=True)
            tokens = written[live, step] = choices[drawn[:, 0].clamp(max=len(choices) - 1)]
            going = (tokens != self.end) & (step + 1 < limits[owners[rows]])
            if not going.any():
                break
            branches, rows = (rows * size + tokens)[going].unique(return_inverse=True)
            live, owners, last = live[going], owners[branches // size], branches[:, None] % size
            cache.reorder_cache(branches // size)
        return written

    def log_probabilities(
        self,
        adapter: Adapter,
        prompts: Sequence[Prompt],
        targets: Sequence[tuple[int, list[int]]],
        temperature: float = 1,
    ) -> Tensor:
        """Return the log-probability of each `(index of its prompt, tokens)`."""
        inputs, real = self.pad([self.opening + tokens[:-1] for _, tokens in targets])
        owners = inputs.new_tensor([index for index, _ in targets])
        rows, times = real[:, 1:].nonzero().T
        with applied(self.body, adapter), self.precision():
            states, mask, choices, embeddings, bias = self._read(prompts)
            out = self.body.decoder(inputs, None, states[owners], mask[owners], use_cache=False)
            logits = linear(out.last_hidden_state[rows, times + 1], embeddings) + bias[owners[rows]]
        wanted = inputs.new_tensor([*chain.from_iterable(tokens for _, tokens in targets)])
        losses = cross_entropy(
            logits / temperature, torch.searchsorted(choices, wanted), reduction="none"
        )
        return -losses.new_zeros(len(targets)).index_add(0, rows, losses)
