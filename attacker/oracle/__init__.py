"""The client of the oracle: wire formats, the query ledger, retries and the probe."""
