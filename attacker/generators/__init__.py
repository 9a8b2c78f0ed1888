"""The rewriters that are trained against an oracle: one folder for each preset."""
