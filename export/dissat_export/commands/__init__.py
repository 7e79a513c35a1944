"""The commands that train, export, verify and evaluate."""
