"""The quality limits that a rewrite has to meet before a query is spent on it."""
