"""The problems of See & Manning's Table 3."""

BOT_ERRORS = ("repetitive", "redundant_question", "unclear", "hallucination", "ignore", "logical_error", "insulting")
USER_UNCLEAR = "user_unclear"
# In the order of the graph's output.
PROBLEMS = (*BOT_ERRORS, USER_UNCLEAR)
