"""Why users are unhappy: the analysis of See & Manning, sections 4 and 5, on a team's own logs."""
