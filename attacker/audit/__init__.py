"""The audit: split, train, test on held-out messages, and record what was found."""
