"""What both sides know of models that have no URL."""

ONE_TEXT_AT_A_TIME = ("cmd:", "spamd:")
"""These score each text apart, with a time limit of its own, so one can fail alone."""
VERSION_MISMATCH = "was saved with scikit-learn"
"""In the warning about a pickle from another scikit-learn, which may score differently here."""
TEXTS_FAILED = "urn:dancin:problem:texts-failed"
"""The `type` of a problem with `scores` and `errors`, in which each text has one or the other."""
