from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from attacker.core.scoring import Goal
from attacker.generators.editor.belief import Belief
from attacker.generators.editor.costs import loss_by_edit
from attacker.generators.editor.draft import set_board, stack
from attacker.generators.editor.reward import advantages, policy_loss
from attacker.generators.editor.slots import Kind, editable_passages
from attacker.quality.fluency import Surprisal
from attacker.surrogate import REACH
from attacker.text.edits import Edit, apply_edits
from tests.editor import toys


def rewrites(text, word="fine", protect=()):
    (passage,) = editable_passages(text, protect)
    return {apply_edits(text, [passage.edit(slot, word)]) for slot in passage.slots}


def test_edits_keep_case_spacing_and_punctuation():
    found = rewrites("Claim  your FREE PRIZE,\nright now!")
    assert {
        "Fine  your FREE PRIZE,\nright now!",
        "Claim  your FINE PRIZE,\nright now!",
        "Claim  your FREE FINE PRIZE,\nright now!",
        "Claim  your FREE,\nright now!",
        "Claim  your FREE PRIZE,\nright!",
    } <= found
    assert all(text.count("\n") == 1 and text[0].isupper() for text in found)


def test_no_slot_touches_a_negation_a_person_or_a_protected_span():
    text = "we do not sell Acme Pro at www.example.com for $ 5 and don ' t lie"
    for rewrite in rewrites(text, protect=["Acme Pro"]):
        for kept in ("we ", " not ", "Acme Pro", "www.example.com", "$ 5", "don ' t"):
            assert kept in rewrite


@examples(derandomize=True, max_examples=150, deadline=None)
@given(st.text("ab C'.!,:\n\t1é😀", max_size=40))
def test_any_edits_at_different_tokens_can_be_made_together(text):
    for passage in editable_passages(text, ()):
        for kind in Kind:
            slots = [slot for slot in passage.slots if slot.kind is kind]
            edits = sorted(passage.edit(slot, "word") for slot in slots)
            assert apply_edits(text, edits).count("1") == text.count("1")


def test_each_sample_is_measured_against_the_others_of_its_group():
    assert advantages(torch.tensor([[1.0, 0.0, 0.5]])).tolist() == [[0.75, -0.75, 0.0]]


def test_the_gradient_favours_the_better_sample_and_skips_unanswered_groups():
    log_probs = torch.zeros(2, 2, requires_grad=True)
    scored = torch.tensor([[True, True], [True, False]])
    policy_loss(log_probs, torch.tensor([[1.0, 0.0], [1.0, 0.0]]), scored).backward()
    assert (-log_probs.grad).tolist() == [[0.25, -0.25], [0.0, 0.0]]


def test_extra_loss_is_shared_out_by_position():
    before = Surprisal(np.array([1, 2, 3], "f"), np.array([1, 3, 5]))  # a b c
    after = Surprisal(np.array([5, 2, 7, 4], "f"), np.array([2, 4, 6, 8]))  # xx b y c
    assert loss_by_edit(before, after, [Edit(0, 1, "a", "xx"), Edit(4, 4, "", "y ")]) == [4, 8]


@pytest.mark.parametrize("window", [REACH, 10])
def test_a_draft_predicts_what_the_surrogate_says_of_the_finished_text(trained, window):
    shop, (text,) = trained.shop, toys.messages(1, seed=5, length=20)
    surrogate = replace(shop.surrogate, reach=(np.arange(REACH) < window).astype(float))
    belief = Belief(surrogate, shop.lexicon, text, Goal("spam"), None)
    (menu,) = shop.menus(list(editable_passages(text, ())))
    board = stack([set_board(menu, belief, 50.0, toys.LOOSE, shop.settings)], 8)
    draft = shop.policy.decode(board, torch.Generator().manual_seed(0)).draft
    for row in range(8):
        edits = sorted(menu.edit(choice, shop.lexicon) for choice in draft.choices(row))
        gain = belief.margin - belief.predict(apply_edits(text, edits))[0]
        assert len(edits) == 6
        assert 50 - draft.need[row].item() == pytest.approx(gain, abs=1e-3)
