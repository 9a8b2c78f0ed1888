"""Whole mails: the text that a reader sees, and edits of it written back into the raw message.

A raw mail is a string in which each character stands for the byte of the same number.
"""

from attacker.mail.message import Mail

__all__ = ["Mail"]
