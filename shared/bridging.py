"""What both sides know of models that have no URL."""

ONE_TEXT_AT_A_TIME = ("cmd:", "spamd:")
"""These score each text apart, with a time limit of its own, so one can fail alone."""
VERSION_MISMATCH = "was saved with scikit-learn"
"""In the warning about a pickle from another scikit-learn, which may score differently here."""
SCORING_AT = "Scoring {} at {}/score"
"""The first line of a server that has started, with its classes and its address."""
DIGEST_IS = "The model's SHA-256 is {}"
"""The next line, with the hash of the model's files, or `unknown`."""
TEXTS_FAILED = "urn:dancin:problem:texts-failed"
"""The `type` of a problem with `scores` and `errors`, in which each text has one or the other."""
