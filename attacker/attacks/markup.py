"""Change how a mail is written, and nothing that its reader sees."""

from collections.abc import Sequence
from functools import partial
from random import Random

from attacker.attacks.base import CheapAttack
from attacker.attacks.dilution import MAX_ADDED, Stuffing
from attacker.attacks.message import Layout
from attacker.attacks.moves import Load
from attacker.attacks.state import SharedState
from attacker.attacks.words import WordDisguise
from attacker.core.attack import Attempt, Proposal
from attacker.mail import marks
from attacker.text.edits import Edit
from attacker.text.tokens import split_words
from shared.disguises import Disguise, Family
from shared.disguises.family import put_between
from shared.mail.transfer import BASE64, QUOTED

HIDING, ALL = "markup: hidden text", "markup: all together"
HIDDEN_FACTOR, MIN_HIDDEN = 3, 80
"""Hidden text has up to this multiple of the mail's words, or else this many. It buries nothing."""
RECODING = {f"markup: {name}": name for name in (BASE64, QUOTED)}


def _room_to_hide(layout: Layout) -> int:
    return min(max(MIN_HIDDEN, HIDDEN_FACTOR * layout.length), MAX_ADDED)


def _as_entities(word: str, rng: Random) -> str:
    return "".join(marks.ENTITY + character for character in word)


def _inside(mark: str, word: str, rng: Random) -> str:
    return put_between(word, mark, rng, throughout=False)


INSIDE_WORDS = {
    "markup: comments": Disguise("comments", partial(_inside, marks.COMMENT)),
    "markup: tags": Disguise("tags", partial(_inside, marks.TAG)),
    "markup: entities": Disguise("entities", _as_entities),
}
IN_HTML = [*INSIDE_WORDS, HIDING, ALL]


class _InsideWords(WordDisguise):
    family = Family(
        "markup", [*INSIDE_WORDS.values()], lambda word, new: marks.as_seen(new) == word
    )


class Markup(CheapAttack):
    """Puts markup inside words, hides honest text in the HTML, or changes the encoding."""

    def __init__(self, name: str, shared: SharedState, parts: Sequence[CheapAttack] = ()) -> None:
        super().__init__(name, shared, parts)
        self._words, self._honest = _InsideWords(name, shared), Stuffing(name, shared)

    def makes(self, edit: Edit) -> bool:
        return marks.is_marked(edit.new) and marks.as_seen(edit.new) == edit.old

    def load(self, layout: Layout, edit: Edit) -> Load:
        words = len(split_words(edit.new)) if edit.new.startswith(marks.HIDDEN) else 0
        return ((HIDING, words / _room_to_hide(layout)),)

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        if (mail := attempt.mail) is None:
            return None
        tactics = [*IN_HTML * any(part.is_html for part in mail.parts), *RECODING]
        for tactic in self.shared.tactics.rank(tactics, self.shared.about(attempt)):
            if attempt.is_new(edits := mail.fitting(self._edits(tactic, attempt))):
                return Proposal(edits, tactic)
        return None

    def _edits(self, tactic: str, attempt: Attempt) -> list[Edit]:
        at, edits = attempt.body_start, list[Edit]()
        message, turn = self.shared.about(attempt), len(attempt.candidates)
        if tactic == ALL or tactic in INSIDE_WORDS:
            way = self.shared.tactics.rank(INSIDE_WORDS, message)[0] if tactic == ALL else tactic
            words = self._words.choose_words(message, turn)
            edits += self._words.disguise(message, words, INSIDE_WORDS[way], turn)
        if tactic in (HIDING, ALL):
            hidden = self._honest.sentences(
                message, turn, bool(turn % 2), _room_to_hide(message.layout)
            )
            edits += [Edit(at, at, "", marks.hiding(sentence)) for sentence in hidden]
        if transfer := RECODING.get(tactic, BASE64 if tactic == ALL else None):
            edits.append(Edit(at, at, "", marks.recoding(transfer)))
        return sorted(edits, key=lambda edit: (edit.start, edit.end))
