"""Scans and audits: test a classifier, record what was found, and gate a release on it."""
