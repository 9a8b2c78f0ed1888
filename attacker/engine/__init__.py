"""The runner that every attack goes through, its schedules, and the trainer of generators."""
