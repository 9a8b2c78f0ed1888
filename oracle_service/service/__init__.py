"""The HTTP side of the oracle."""
