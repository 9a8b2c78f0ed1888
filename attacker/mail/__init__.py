"""Write edits of the text that a reader sees back into the mail that `shared.mail` reads."""

from attacker.mail.message import Mail

__all__ = ["Mail"]
