"""Pretrained transformers: each family described once."""
