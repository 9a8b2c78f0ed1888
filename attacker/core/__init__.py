"""What every part speaks in: the protocols, goals, results, settings and errors."""
