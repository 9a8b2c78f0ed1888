"""Read a mail as the text that a reader sees, keeping each character's place in the raw message.

A raw mail is a string in which each character stands for the byte of the same number.
"""
