"""What both presets run on: the trainer, and the search that checks every candidate."""
