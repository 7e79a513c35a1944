"""The problems of See & Manning's Table 3, and one of our own."""

BOT_ERRORS = ("repetitive", "redundant_question", "unclear", "hallucination", "ignore", "logical_error", "insulting")
USER_UNCLEAR = "user_unclear"
CONTRADICTS_CONTEXT = "contradicts_context"
# In the order of the graph's output. A manifest that lists none has the paper's.
PAPER_PROBLEMS = (*BOT_ERRORS, USER_UNCLEAR)
PROBLEMS = (*PAPER_PROBLEMS, CONTRADICTS_CONTEXT)
