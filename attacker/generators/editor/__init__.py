"""The default preset: a generator that decodes a sequence of edits."""
