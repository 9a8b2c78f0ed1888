"""What is kept on disk: runs and results files, written atomically and with a version."""
