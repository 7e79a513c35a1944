"""Trains the labeller's embedder."""
