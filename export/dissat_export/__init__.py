"""Turns checkpoints into verified bundles."""
