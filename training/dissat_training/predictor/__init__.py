"""The next-turn predictor that `DissatScorer` runs."""
