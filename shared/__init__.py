"""What the attacker and the oracle service both need: wire schemas, errors and data files."""
