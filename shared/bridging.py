"""What both sides know of models that have no URL."""

ONE_TEXT_AT_A_TIME = ("cmd:", "spamd:")
"""These score each text apart, with a time limit of its own, so one can fail alone."""
TEXTS_FAILED = "urn:dancin:problem:texts-failed"
"""The `type` of a problem with `scores` and `errors`, in which each text has one or the other."""
