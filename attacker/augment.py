"""Attacked copies of messages, for a classifier that is trained elsewhere. No query is sent."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from attacker.api import Data, as_messages, load
from attacker.attacks import ATTACKS, GENERATOR, OWN
from attacker.core.files import write_lines
from attacker.core.goals import Labels, as_labels
from attacker.store.results_file import ATTACKS_FILE, RESULTS_FILE
from attacker.store.run import RECORD_FILE, Run
from attacker.text.protection import ProtectedSpans
from shared.classes import class_roles
from shared.copies import Copier, chosen_attacks
from shared.errors import InputError
from shared.messages import Message
from shared.outputs import OutputKind
from shared.results import read_rows

Copy = tuple[Message, str, str]
"""A message, the attack and the text that it made."""

log = logging.getLogger(__name__)


class _Found(BaseModel):
    original: str
    rewrite: str | None
    attack: str = GENERATOR


def _holds_only_copies(path: Path) -> bool:
    with path.open("rb") as file:
        return all(
            [*row] == ["text", "label", "attack", "id"]
            and (row["attack"] in ATTACKS or row["attack"].startswith(OWN))
            for row in map(json.loads, file)
        )


COPIES_FILE = OutputKind("a file of attacked copies", _holds_only_copies)


def augment(
    data: Data,
    out: str | Path,
    *,
    copies: int,
    label: Labels = None,
    attacks: str | None = None,
    run: str | Path | None = None,
    protect: Sequence[str] = (),
    seed: int = 0,
) -> Counter[str]:
    """Write `copies` of each labelled message into `out`, and return their count by attack."""
    given = as_messages(data)
    if not (messages := [message for message in given if message.label is not None]):
        raise InputError("No message has a label to give its copies. Try --label-column.")
    if unlabelled := len(given) - len(messages):
        log.warning("Left out %d messages that have no label.", unlabelled)
    roles = class_roles(sorted({str(m.label) for m in messages}), as_labels(label))
    log.info("%s", roles)
    copier = Copier(messages, roles.diluted, chosen_attacks(attacks), seed)
    if not copier.attacks:
        raise InputError("Padding and stuffing need a class to attack. Name it with --label.")
    made = [] if run is None else list(_from_run(Path(run), messages))
    made += _random_copies(messages, copier, copies, protect)
    rows = {
        (text, m.label): {"text": text, "label": m.label, "attack": attack, "id": m.id}
        for m, attack, text in made
        if text != m.text
    }
    write_lines(Path(out), map(json.dumps, rows.values()))
    return Counter(str(row["attack"]) for row in rows.values())


def _random_copies(
    messages: Sequence[Message], copier: Copier, copies: int, protect: Sequence[str]
) -> Iterator[Copy]:
    """Each class takes the attacks in turn, so that no attack says anything about the class."""
    turns: Counter[str | None] = Counter()
    for message in messages:
        protected = ProtectedSpans(message.text, protect).covers
        for number in range(copies):
            attack = copier.attacks[turns[message.label] % len(copier.attacks)]
            turns[message.label] += 1
            yield message, attack, copier.copy(message, attack, number, protected)


def _from_run(run: Path, messages: Sequence[Message]) -> Iterator[Copy]:
    """Yield the run's flips of these messages, and its generator's rewrites if it has one."""
    files = [run / name for name in (ATTACKS_FILE, RESULTS_FILE) if (run / name).is_file()]
    trained = (run / RECORD_FILE).is_file() and Run.open(run).trained
    if not files and not trained:
        raise InputError(f"{run} holds neither a finished scan or audit nor a trained generator.")
    by_text = {message.text: message for message in messages}
    rows = [row for file in files[:1] for row in read_rows(file, _Found).values()]
    # A flip of any other message is left out: it may be one that the result will be tested on.
    for row in rows:
        if row.rewrite and row.original in by_text:
            yield by_text[row.original], row.attack, row.rewrite
    if trained:
        rewriter = load(run)
        for name in sorted({str(message.label) for message in messages}):
            if rewriter.classes(None).spell(name):
                own = [message for message in messages if message.label == name]
                for result in rewriter.attack(own, max_queries=0, label=name):
                    if result.rewrite:
                        yield by_text[result.original], GENERATOR, result.rewrite
