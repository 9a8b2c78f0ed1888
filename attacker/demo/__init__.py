"""The whole system on one machine: an oracle in its own process, and an audit of it."""
