"""The classifiers that the oracle can train, store and serve."""
