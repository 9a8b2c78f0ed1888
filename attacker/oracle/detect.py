"""Find an oracle's format by trying each, one query at a time."""

from collections.abc import Iterator
from pathlib import Path

from attacker.core.errors import OracleError
from attacker.oracle.client import open_oracle
from attacker.oracle.faults import Kind
from attacker.oracle.probe import own_texts
from attacker.oracle.secrets import parse_url
from attacker.oracle.settings import USUAL_OUTPUT, USUAL_PATIENCE, OracleSettings
from attacker.oracle.verdicts import LOGITS_ADVICE, LOGPROBS_ADVICE

GUESSED = ("native", "tei", "hf", "mlflow", "kserve-v1", "kserve-v2")
"""The formats to try at any path. TEI comes before `hf`, whose batches it reads as one text."""
TEXTS_FOR_LOGPROBS = 4
"""Log-odds are negative too, but seldom for all of several unlike texts."""


def detect(settings: OracleSettings, ledger: Path, account: str, budget: int) -> OracleSettings:
    """Return `settings` with the format that works, and the kind of score that the oracle gives."""
    if settings.config or settings.model:
        return settings
    causes = []
    for candidate in _candidates(settings):
        cause = _try(candidate, ledger, account, budget)
        if cause and LOGPROBS_ADVICE in cause:
            logs = candidate.model_copy(update={"scores": "logprobs"})
            if _try(logs, ledger, account, budget, TEXTS_FOR_LOGPROBS) is None:
                return logs
        if cause and LOGITS_ADVICE in cause:
            candidate = candidate.model_copy(update={"scores": "logits"})
            cause = _try(candidate, ledger, account, budget)
        if cause is None:
            return candidate
        causes.append(f"  {candidate.format}: {cause}")
    raise OracleError(
        "\n".join(["No format gave a usable answer. For any other, use --oracle-config.", *causes])
    )


def _candidates(settings: OracleSettings) -> Iterator[OracleSettings]:
    first = settings.format_name
    if not settings.format and parse_url(settings.url).path.endswith("/predict"):
        first = "tei"
    # A path such as /moderations leaves no doubt, and other bodies would only waste queries.
    others = GUESSED if first in GUESSED else ()
    names = dict.fromkeys([first, *settings.suggested_formats, *others])
    for name in [first] if settings.format else names:
        candidate = settings.model_copy(update={"format": name})
        yield candidate
        if name == first == "kserve-v2" and settings.output_name == USUAL_OUTPUT:
            yield candidate.model_copy(update={"output_name": "predict"})


def _try(
    settings: OracleSettings, ledger: Path, account: str, budget: int, count: int = 1
) -> str | None:
    """Return why `settings` don't work, or None if they do."""
    with open_oracle(settings, ledger, account, budget) as oracle:
        # Some servers answer a body that they can't use with 500, so that is not tried again.
        oracle.sender.retried = (Kind.BUSY, Kind.SLOW)
        answers = oracle.score(own_texts(settings)[:count])
    failure = next((answer for answer in answers if not answer.verdict), None)
    if failure is None:
        return None
    if failure.missing == "budget":
        raise OracleError(f"No format was found: {failure.detail}.")
    breaker, example = oracle.sender.breaker, oracle.connection.example
    if breaker.failures and breaker.last_kind in oracle.sender.retried:
        usual = settings.patience == USUAL_PATIENCE
        advice = ". To wait for a cold start, raise --patience." if usual else ""
        raise OracleError(f"The oracle gave no usable answer: {failure.detail}{advice}")
    return f"{failure.detail}" + (f". It sent: {example.answer}" if example else "")
