"""Measure how easily a text classifier is fooled."""
