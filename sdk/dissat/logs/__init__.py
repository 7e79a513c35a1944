"""Reads log files into conversations."""
