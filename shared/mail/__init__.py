"""Mail as the text that a reader sees, with the place of each character in the raw message."""
