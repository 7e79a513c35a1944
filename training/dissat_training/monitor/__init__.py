"""Trains the satisfaction monitor, and runs the ConvSAT paper's experiments."""
