"""ConvSAT's own models and experiments. They are measured, and never exported."""
