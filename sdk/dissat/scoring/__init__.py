"""Ranks candidate replies."""
