"""Retraining a classifier so that rewrites fool it less often."""
