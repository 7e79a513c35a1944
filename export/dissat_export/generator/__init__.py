"""A causal language model to a verified bundle with a key-value cache."""
