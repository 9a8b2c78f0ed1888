"""What the benchmark commands share: the tasks, their oracles, and the grades."""
