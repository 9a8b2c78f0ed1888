"""Find an oracle's format by trying each, one query at a time."""

from collections.abc import Iterator
from pathlib import Path

import httpx

from attacker.errors import OracleError
from attacker.oracle.client import open_oracle
from attacker.oracle.faults import Kind
from attacker.oracle.formats import LOGITS_ADVICE, format_name
from attacker.oracle.probe import TEXTS
from attacker.oracle.settings import FormatName, OracleSettings

# TEI comes before a Hugging Face endpoint, because it reads the other's batches as single texts.
ORDER: tuple[FormatName, ...] = ("native", "tei", "hf", "mlflow", "kserve-v1", "kserve-v2")


def detect(settings: OracleSettings, ledger: Path, account: str, budget: int) -> OracleSettings:
    """`settings` with the format that works, and with logits if that is what the oracle gives."""
    if settings.config:
        return settings
    causes = []
    for candidate in _candidates(settings):
        cause = _try(candidate, ledger, account, budget)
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
    first = format_name(settings)
    if not settings.format and httpx.URL(settings.url).path.endswith("/predict"):
        first = "tei"
    for name in [first] if settings.format else dict.fromkeys([first, *ORDER]):
        candidate = settings.model_copy(update={"format": name})
        yield candidate
        if name == first == "kserve-v2" and settings.output_name == "predict_proba":
            yield candidate.model_copy(update={"output_name": "predict"})


def _try(settings: OracleSettings, ledger: Path, account: str, budget: int) -> str | None:
    """Why `settings` don't work, or None if they do."""
    # Some servers answer a body that they can't use with 500, so only a busy one is asked again.
    with open_oracle(settings.model_copy(update={"retries": 0}), ledger, account, budget) as oracle:
        for _ in range(settings.retries + 1):
            (answer,) = oracle.score(TEXTS[:1])
            if answer.missing == "budget":
                raise OracleError(f"No format was found: {answer.detail}.")
            if answer.verdict or oracle.connection.health.last_kind not in (Kind.BUSY, Kind.SLOW):
                return answer.detail
    raise OracleError(f"The oracle gave no usable answer: {answer.detail}")
