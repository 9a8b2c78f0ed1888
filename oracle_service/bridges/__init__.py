"""Models that have no URL, each made to look like a classifier of the service."""
