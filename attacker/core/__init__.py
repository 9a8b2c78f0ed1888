"""The types that all parts of the attacker share: attacks, goals, verdicts, results and errors."""
