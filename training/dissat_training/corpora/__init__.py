"""Loaders for the public corpora, in their publishers' formats."""
