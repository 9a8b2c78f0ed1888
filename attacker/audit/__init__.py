"""The audit: split, train, test on held-out messages, and record what was found."""

from typing import TYPE_CHECKING

__all__ = ["run_audit"]

if TYPE_CHECKING:
    from attacker.audit.pipeline import run_audit
else:

    def __getattr__(name: str) -> object:
        """Imported late: the pipeline needs `attacker.report`, which reads this package."""
        if name != "run_audit":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from attacker.audit.pipeline import run_audit

        return run_audit
