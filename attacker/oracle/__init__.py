"""The client of the oracle, which is the classifier under test.

A call goes from `client` (cache and budget) through `batches`, `retries` and `pacing` to
`transport`. Then `connection` splits the reply with one of the `formats`, reads it with `verdicts`,
and stores it in the `ledger`. `probe` and `detect` examine an oracle, and `process` serves a
`--model`.
"""
