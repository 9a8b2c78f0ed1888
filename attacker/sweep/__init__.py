"""Train and test a grid of settings and seeds under one budget."""
