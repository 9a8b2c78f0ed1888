"""What the benchmark commands share: the task, the grades, the baselines and the tables."""
