"""Reads what users bring into `Conversation` and `Candidate`."""
