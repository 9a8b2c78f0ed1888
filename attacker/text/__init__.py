"""Words, edits and passages: text handling that needs no model."""
