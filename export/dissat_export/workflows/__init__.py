"""Trains, and then exports."""
