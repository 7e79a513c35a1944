"""Learns a predictor from what users said next (See & Manning, section 6)."""
