"""Reads what users bring into `Conversation` and `GivenReply`."""
