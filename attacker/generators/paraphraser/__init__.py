"""A pretrained encoder-decoder that says the same thing in words that the oracle misses."""
