"""The editor with its real models, which are downloaded on first use."""

import pytest

from attacker.core.limits import Limits
from attacker.generators.editor import preset
from attacker.generators.editor.models import load_models
from attacker.generators.editor.settings import EditorSettings
from attacker.generators.editor.slots import Kind, editable_passages
from attacker.models.pretrained import Pretrained
from attacker.text.edits import Edit
from shared.errors import InputError

SETTINGS = EditorSettings()


@pytest.fixture(scope="module")
def models():
    return load_models(SETTINGS, "cpu")


def offered(models, text):
    """For each word of `text`, the words that may replace it, and "" if it may go."""
    (passage,) = editable_passages(text, ())
    (lattice,) = models.builder(models.lexicon.words, models.lexicon.embeddings).build([passage])
    found = {token.text: set() for token in passage.tokens}
    for slot, words, strain in zip(passage.slots, lattice.words, lattice.strain, strict=True):
        usable = {models.lexicon.words[i] for i in words[strain <= SETTINGS.max_strain]}
        if usable and slot.kind is not Kind.INSERT:
            found[passage.tokens[slot.token].text] |= usable if slot.kind else {""}
    return found


def test_the_real_models_offer_synonyms_and_catch_reversals(models):
    words = set(models.lexicon.words)
    assert {"meeting", "forwarded", "cheap"} <= words
    assert not {"tim", "corp", "ing", "not", "seven", "monday", "she"} & words

    found = offered(models, "You can buy cheap watches from our shop today and save money")
    assert "purchase" in found["buy"]
    assert not {"", "meeting", "food"} & found["watches"]
    spanish = offered(models, "Puedes comprar relojes baratos en nuestra tienda y ahorrar dinero")
    assert not any(spanish.values())

    text = "the food at this place was good and the staff were kind to us"
    checker = preset.make_checker(SETTINGS, Limits(), models.encoder, "cpu")
    swaps = [(text, (Edit(27, 31, "good", new),)) for new in ("great", "bad")]
    assert [quality.breach for quality in checker.check(swaps)] == [None, "contradiction"]
    assert (
        models.fluency([(text, "the at food place this was good and staff the were kind us to")])[0]
        > 2
    )


def test_a_model_that_is_not_there_is_named(tmp_path):
    with pytest.raises(InputError, match="can't load the model"):
        Pretrained(str(tmp_path), "AutoModel", "cpu")
