"""Ask a masked language model what could stand in every slot, in a few passes a passage."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from attacker.generators.editor.slots import Kind, Passage
from attacker.models.pretrained import MAX_TOKENS, Pretrained

STRIDE = 4
"""One pass masks every fourth word and opens every fourth gap, two words further on."""


def _passes(model: Pretrained, passage: Passage) -> Iterator[tuple[list[int], dict[int, int]]]:
    """The token ids of each pass, and for each slot that it covers, the place of its mask."""
    encoded = model.tokenize([passage.text], return_offsets_mapping=True)
    ids, offsets = encoded["input_ids"][0], encoded["offset_mapping"][0]
    plans: list[dict[int, tuple[int, int]]] = [{} for _ in range(STRIDE)]
    for index, slot in enumerate(passage.slots):
        token = passage.tokens[slot.token]
        pieces = [i for i, (a, b) in enumerate(offsets) if a < token.end and token.start < b]
        if pieces and slot.kind is Kind.REPLACE:
            plans[slot.token % STRIDE][pieces[0]] = (index, len(pieces))
        elif pieces and slot.kind is Kind.INSERT:
            plans[(slot.token + STRIDE // 2 - 1) % STRIDE][pieces[0]] = (index, 0)

    for plan in filter(None, plans):
        row: list[int] = []
        places, hidden = {}, 0
        for i, piece in enumerate(ids):
            if i in plan and len(row) < MAX_TOKENS:
                index, hidden = plan[i]
                places[index] = len(row)
                row.append(model.tokenizer.mask_token_id)
            if hidden:
                hidden -= 1
            else:
                row.append(piece)
        yield row[:MAX_TOKENS], places


def fill_masks(
    model: Pretrained, passages: Sequence[Passage]
) -> Iterator[tuple[list[tuple[int, int]], Tensor]]:
    """Batches of (passage, slot) indices, with log-probabilities (masks, vocabulary)."""
    passes = [(i, *each) for i, passage in enumerate(passages) for each in _passes(model, passage)]
    for chosen, ids, real in model.batches([row for _, row, _ in passes]):
        slots = [(passes[i][0], slot) for i in chosen for slot in passes[i][2]]
        # The output layer is half of the model's work, so only the masks are let through to it.
        wanted = torch.zeros_like(ids, dtype=torch.bool)
        for row, i in enumerate(chosen):
            wanted[row, list(passes[i][2].values())] = True
        hook = model.model.get_output_embeddings().register_forward_pre_hook(
            lambda _, inputs, wanted=wanted: inputs[0][wanted]
        )
        with hook, model.running():
            logits = model.model(ids, attention_mask=real).logits
        yield slots, logits.log_softmax(-1)
