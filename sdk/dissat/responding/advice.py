"""What the generator is told when its sample was not accepted."""

from dissat.responding.strategies import Candidate

# By the scorer's problems and the filters' reasons.
_FAULTS = {
    "repetitive": "it repeated what you have already said. Say something new",
    "redundant_question": "it asked for something that the user has already told you. Use what they said",
    "unclear": "it was unclear. Answer plainly",
    "hallucination": "it referred to something that was never said. Keep to what is in the conversation",
    "ignore": "it ignored what the user just said. Answer their last message directly",
    "logical_error": "it did not follow from the conversation. Check that your answer makes sense",
    "insulting": "it was insulting. Be polite",
    "contradicts_context": "it contradicted the conversation, a tool's result or your instructions. Keep to them",
    "offensive": "it was offensive. Be polite",
    "empty": "it had no whole sentence. Answer briefly",
}
_OTHERWISE = "it would have annoyed the user. Answer their last message directly"


def advice_after(rejected: Candidate) -> str:
    """The sample itself is left out: a small model would copy it, and a system prompt is no place for its words."""
    if rejected.dropped:
        fault = _FAULTS.get(rejected.dropped, f"it broke this rule: {rejected.dropped.rstrip('.')}")
    else:
        known = {name: p for name, p in (rejected.problems or {}).items() if name in _FAULTS}
        fault = _FAULTS[max(known, key=known.__getitem__)] if known else _OTHERWISE
    return f"A draft of your next reply was rejected, because {fault}. Do not mention the draft."
