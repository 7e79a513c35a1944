"""Follows satisfaction and breakdown turn by turn (ConvSAT: Choi, Ahmadvand and Agichtein 2019)."""
