"""A text classifier behind `POST /score`."""
