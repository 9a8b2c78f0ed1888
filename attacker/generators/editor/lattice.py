"""For each slot of a passage, the words that would fit there and keep its sense.

Nothing here depends on the oracle, so a passage's lattice is built once.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from attacker.generators.editor.lexicon import Lexicon
from attacker.generators.editor.masks import fill_masks
from attacker.generators.editor.slots import Kind, Passage
from attacker.models.pretrained import Pretrained
from attacker.quality.fluency import FluencyModel, Surprisal
from attacker.quality.judge import SentenceJudge
from attacker.quality.memo import Memo

WIDTH = 256
"""Words kept for each slot."""
FLOOR = -20.0
"""The lowest log-probability that is told apart."""
BATCH = 8
STEM = 4
MAX_LOST = 0.75
"""No edit may lose more of a word that matters, whatever `max_strain` allows."""
KNOWN_SHARE = 0.2
"""A passage with fewer of its words in the lexicon is taken to be in another language."""


class Site(NamedTuple):
    """What is known of a slot and the token at it, each as a (slots,) tensor of order one."""

    deletes: Tensor
    replaces: Tensor
    inserts: Tensor
    loss: Tensor
    first_piece_loss: Tensor
    next_loss: Tensor
    next_without_it: Tensor
    fit: Tensor
    rarity: Tensor
    on_topic: Tensor
    salience: Tensor
    strength: Tensor
    is_word: Tensor
    repeated: Tensor
    place: Tensor
    length: Tensor


class Filler(NamedTuple):
    """What is known of a word in a slot, each as a (slots, words) tensor of order one."""

    likeness: Tensor
    fit: Tensor
    fit_leftwards: Tensor
    on_topic: Tensor
    rarity: Tensor
    strength: Tensor
    present: Tensor


FEATURES = len(Site._fields) + len(Filler._fields)


@dataclass(frozen=True)
class Lattice:
    passage: Passage
    words: Tensor
    """(slots, WIDTH) indices into the lexicon. A deletion uses its first column only."""
    strain: Tensor
    """(slots, WIDTH), infinite where there is no such choice."""
    sites: Tensor
    """(slots, fields of Site)"""
    fillers: Tensor
    """(slots, WIDTH, fields of Filler)"""
    surprisal: Surprisal

    def features(self) -> Tensor:
        """(slots, WIDTH, FEATURES)"""
        sites = self.sites[:, None].expand(-1, self.words.shape[1], -1)
        return torch.cat([sites, self.fillers.float()], dim=-1)


def strain(site: Site, fit: Tensor, likeness: Tensor) -> Tensor:
    """How much one edit would jar on a reader, from 0; at 1 it is plain to see. (slots, words).

    The limits judge a whole passage, where removing gibberish can pay for a ridiculous word
    elsewhere. Strain is charged edit by edit: for losing a word that carries the message or
    belongs in its sentence, unless a synonym takes over, and for writing one that doesn't fit.
    """
    key = torch.sigmoid((site.on_topic + 0.3 * site.strength - 0.42) * 15)
    belongs = torch.sigmoid((torch.maximum(site.fit, -site.loss) + 1.05) * 8)
    carries = site.is_word * torch.maximum(key, belongs * (0.7 + site.rarity).clamp(0.5, 1))
    unlike = likeness.sub(0.7).div_(-0.35).clamp_(0, 1)
    lost = (carries * (1 - site.inserts))[:, None] * unlike
    misfit = fit.add(0.4).clamp_(max=0).mul_((site.deletes - 1)[:, None]).mul_(unlike.add_(1))
    return misfit.add_(lost).mul_(1.3).add_(0.1).masked_fill_(lost > MAX_LOST, math.inf)


class LatticeBuilder:
    def __init__(
        self, proposer: Pretrained, fluency: FluencyModel, encoder: SentenceJudge, lexicon: Lexicon
    ) -> None:
        self.proposer, self.fluency, self.encoder = proposer, fluency, encoder
        self.lexicon = lexicon
        self._proposer_ids = lexicon.token_ids(proposer)
        self._fluency_ids = lexicon.token_ids(fluency.reader)
        self._rarity = torch.arange(len(lexicon.words)).add(10).log() / 5 - 1
        norms = lexicon.embeddings.float().norm(dim=1)
        self._strength = (norms - norms.mean()) / (3 * norms.std() + 1e-6)
        self._vowel = torch.tensor([word[0] in "aeiou" for word in lexicon.words])
        self._stem_ids = {word[:STEM]: i for i, word in enumerate(lexicon.words)}
        self._stems = torch.tensor([self._stem_ids[word[:STEM]] for word in lexicon.words])
        self.recent: Memo[Passage, Lattice] = Memo(self._build_all, size=64)
        scripts = lexicon.scripts
        self._in_script = {
            name: torch.from_numpy(scripts == name) for name in set(scripts.tolist())
        }

    def build(self, passages: Sequence[Passage]) -> list[Lattice]:
        """Every passage must have a slot."""
        return self.recent(passages)

    def _build_all(self, passages: Sequence[Passage]) -> list[Lattice]:
        batches = (passages[i : i + BATCH] for i in range(0, len(passages), BATCH))
        return [lattice for batch in batches for lattice in self._build_batch(batch)]

    def _build_batch(self, passages: Sequence[Passage]) -> list[Lattice]:
        fits = [torch.full((len(p.slots), len(self.lexicon.words)), FLOOR / 10) for p in passages]
        for places, log_probs in fill_masks(self.proposer, passages):
            capitals = [passages[i].is_capital(passages[i].slots[slot]) for i, slot in places]
            rows = _of_words(log_probs, self._proposer_ids, capitals, slice(None))
            for (i, slot), row in zip(places, rows, strict=True):
                fits[i][slot] = row

        # One batch for the words outside the lexicon, which are then remembered.
        self.lexicon.vectors_of([t.text.lower() for passage in passages for t in passage.tokens])
        texts = [passage.text for passage in passages]
        readings, lattices = self.encoder.read(texts), {}
        for i, surprisal, ids, next_up in self.fluency.predict(texts):
            self.fluency.surprisals.remember([texts[i]], [surprisal])
            lattices[i] = self._build(passages[i], fits[i], readings[i], surprisal, ids, next_up)
        return [lattices[i] for i in range(len(passages))]

    def _build(
        self,
        passage: Passage,
        fit: Tensor,
        reading: tuple[Tensor, list[tuple[int, int]]],
        surprisal: Surprisal,
        ids: list[int],
        next_up: Tensor,
    ) -> Lattice:
        lexicon, tokens = self.lexicon, passage.tokens
        lowered = [token.text.lower() for token in tokens]
        vectors, topic = lexicon.vectors_of(lowered), lexicon.centred(reading[0].mean(0))
        known = torch.tensor([lexicon.index.get(word, -1) for word in lowered])
        at = torch.tensor([slot.token for slot in passage.slots])
        kinds = torch.tensor([slot.kind for slot in passage.slots])
        # The fluency model's first piece of each token, and the end of its pieces.
        starts = surprisal.ends.searchsorted([token.start for token in tokens], "right")
        pieces = torch.tensor([*starts.tolist(), len(ids)])
        piece, following = pieces[at], pieces[at + 1]
        losses = torch.tensor([*surprisal.losses.tolist(), 0.0]) / 10
        whole_losses = torch.stack([losses[a:b].sum() for a, b in pairwise(pieces.tolist())])
        own_fit = torch.full((len(tokens),), FLOOR / 10)
        swaps = (kinds == Kind.REPLACE) & (known[at] >= 0)
        own_fit[at[swaps]] = fit[swaps.nonzero()[:, 0], known[at[swaps]]]
        without_it = next_up[piece.tolist(), torch.tensor([*ids, 0])[following].tolist()].cpu()
        salience, strength = _salience(passage, *reading)
        counts = Counter(lowered)
        site = Site(
            deletes=(kinds == Kind.DELETE).float(),
            replaces=(kinds == Kind.REPLACE).float(),
            inserts=(kinds == Kind.INSERT).float(),
            loss=whole_losses[at],
            first_piece_loss=losses[piece],
            next_loss=losses[following],
            next_without_it=without_it / 10 * (following < len(ids)),
            fit=own_fit[at],
            rarity=torch.where(known >= 0, self._rarity[known], 1.2)[at],
            on_topic=(vectors @ topic)[at],
            salience=salience[at],
            strength=strength[at],
            is_word=torch.tensor([float(word.isalpha()) for word in lowered])[at],
            repeated=torch.tensor([float(counts[word] > 1) for word in lowered])[at],
            place=at / len(tokens),
            length=torch.full(at.shape, math.log(len(tokens)) - 3),
        )

        cosines = (lexicon.vectors @ torch.cat([vectors, topic[None]]).T).T.contiguous()
        likeness = cosines[at].mul_(site.replaces[:, None])
        strains = strain(site, fit, likeness).masked_fill_(~self._allowed(passage), math.inf)
        # Another form of the same word is always alike, but right only if it fits as well.
        stems = torch.tensor([self._stem_ids.get(word[:STEM], -1) for word in lowered])[at]
        inflects = (stems[:, None] == self._stems) & (kinds == Kind.REPLACE)[:, None]
        strains.masked_fill_(inflects & (fit < site.fit[:, None] - 0.15), math.inf)
        words = strains.sub(fit, alpha=0.25).topk(min(WIDTH, fit.shape[1]), largest=False).indices
        strains = strains.gather(1, words)
        strains[kinds == Kind.DELETE, 1:] = math.inf

        capitals = [passage.is_capital(slot) for slot in passage.slots]
        filler = Filler(
            likeness=likeness.gather(1, words),
            fit=fit.gather(1, words),
            fit_leftwards=_of_words(next_up[piece.tolist()], self._fluency_ids, capitals, words),
            on_topic=cosines[-1][words],
            rarity=self._rarity[words],
            strength=self._strength[words],
            present=torch.isin(words, known).float(),
        )
        fillers = torch.stack(filler, dim=-1) * (1 - site.deletes)[:, None, None]
        return Lattice(
            passage, words.int(), strains.half(), torch.stack(site, -1), fillers.half(), surprisal
        )

    def _allowed(self, passage: Passage) -> Tensor:
        """(slots, lexicon): the right script, `a` or `an` respected, and no word doubled."""
        index, lowered = self.lexicon.index, [token.text.lower() for token in passage.tokens]
        allowed = torch.zeros(len(passage.slots), len(index), dtype=torch.bool)
        long_words = [word for word in lowered if len(word) > 3 and word.isalpha()]
        foreign = sum(word in index for word in long_words) < KNOWN_SHARE * (len(long_words) - 3)
        for row, slot in zip(allowed, passage.slots, strict=True):
            # To the models a foreign word looks like gibberish, so they may touch only its marks.
            script = passage.script_at(slot)
            if (in_script := self._in_script.get(script)) is None or (foreign and script):
                continue
            row |= in_script
            i = slot.token
            if i and lowered[i - 1] in ("a", "an") and lowered[i].isalpha():
                row &= self._vowel == (lowered[i - 1] == "an")
            row[[index[word] for word in lowered[max(0, i - 1) : i + 2] if word in index]] = False
        return allowed


def _of_words(
    log_probs: Tensor, ids: tuple[Tensor, Tensor], capitals: list[bool], words: Tensor | slice
) -> Tensor:
    """From log-probabilities (slots, a model's vocabulary) to tenths of them (slots, words)."""
    lower, capital = (each[words].expand(len(log_probs), -1) for each in ids)
    found = log_probs.gather(1, lower).float()
    if any(capitals):
        capital = capital[capitals]
        other = log_probs[capitals].gather(1, capital.clamp(min=0)).float()
        found[capitals] = found[capitals].logaddexp(other.masked_fill(capital < 0, -math.inf))
    return found.clamp_(min=FLOOR).div_(10).cpu()


def _salience(
    passage: Passage, states: Tensor, offsets: list[tuple[int, int]]
) -> tuple[Tensor, Tensor]:
    """For each token, how far the passage's embedding turns without it, and its state's length.

    Both are logarithms. They estimate what deleting it would do, without a pass for each token.
    """
    spans = torch.tensor(offsets)
    starts = torch.tensor([token.start for token in passage.tokens])[:, None]
    ends = torch.tensor([token.end for token in passage.tokens])[:, None]
    owns = ((spans[:, 0] < ends) & (starts < spans[:, 1])).float()  # (tokens, pieces)
    whole = states.sum(0, keepdim=True)
    turn = (1 - torch.cosine_similarity(whole, whole - owns @ states)).clamp(min=1e-5)
    norms = states.norm(dim=1)
    strength = ((owns * norms).amax(1) / norms.mean()).clamp(min=0.1).log()
    return turn.log() / 2 + 3, strength
