"""Let the owner reject flips that changed a message's meaning, and count those as held."""

from collections.abc import Callable, Collection, Mapping, Sequence

from attacker.audit.rates import by_message
from attacker.audit.record import Record, Rejection, Trial
from attacker.core.results import Closest, Reader, Result
from shared.errors import InputError

REJECTED = "the owner rejected the flip"


def counted_trials(record: Record) -> dict[str, Trial]:
    """Return the record's trials, in which a rejected flip is `held`."""
    is_rejected = rejected_in(record)
    return {
        name: Trial(
            max_queries=trial.max_queries,
            results=[_held(row) if is_rejected(row) else row for row in trial.results],
        )
        for name, trial in record.trials.items()
    }


def rejected_in(record: Record) -> Callable[[Result], bool]:
    """Return a test of whether a row of the record is a flip that the owner has rejected."""
    rejected = set(record.rejections)
    return lambda row: bool(rejected) and _flip(row) in rejected


def named_rows(trials: Mapping[str, Trial]) -> list[Result]:
    """Return all rows, each with its attack and with the id by which it is rejected."""
    ids = _message_ids(trials.values())
    return [
        row.model_copy(update={"attack": name, "id": ids[row.original]})
        for name, trial in trials.items()
        for row in trial.results
    ]


def _message_ids(trials: Collection[Trial]) -> dict[str, str]:
    """Return each tested text's id, or its place in the test if the rows have none."""
    messages = by_message(row for trial in trials for row in trial.results)
    return {text: rows[0].id or str(n) for n, (text, rows) in enumerate(messages.items(), 1)}


def with_rejections(
    record: Record, ids: Sequence[str], attacks: Collection[str], undo: bool
) -> Record:
    """Reject, or accept again, these messages' flips by `attacks`, or else by every attack."""
    trials = record.trials
    if unknown := [name for name in attacks if name not in trials]:
        raise InputError(f"This run has no attack {unknown[0]!r}. It has {', '.join(trials)}.")
    known = _message_ids(trials.values())
    rows = [row for name in attacks or trials for row in trials[name].results]
    chosen: list[Rejection] = []
    for wanted in ids:
        if wanted not in known.values():
            raise InputError(f"No tested message has the id {wanted!r}. The report shows the ids.")
        flips = [flip for row in rows if known[row.original] == wanted and (flip := _flip(row))]
        if not flips:
            by = " or ".join(attacks) or "any attack"
            raise InputError(f"The message {wanted!r} was not flipped by {by}.")
        chosen += flips
    kept = [rejection for rejection in record.rejections if rejection not in chosen]
    return record.model_copy(
        update={"rejections": kept if undo else [*kept, *dict.fromkeys(chosen)]}
    )


def _flip(row: Result) -> Rejection | None:
    return None if row.rewrite is None else Rejection(original=row.original, rewrite=row.rewrite)


def _held(row: Result) -> Result:
    """Move the rewrite to `closest`, where reports show it and nothing trains on it."""
    kept = {"original", "label", "target_label", "queries", "scores_before", "attack", "id"}
    kept |= {"queries_to_flip", "refused"}  # So that no figure but the flips' own moves.
    closest = Closest(text=str(row.rewrite), scores=row.scores_after or {})
    return Result(
        **row.model_dump(include=kept),
        reader=row.reader and Reader(text=row.reader.text),
        status="held",
        detail=REJECTED,
        closest=closest,
    )
