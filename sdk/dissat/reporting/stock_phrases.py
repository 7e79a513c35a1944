"""What a reply's own words plainly show, with no model."""

import re

from dissat.normalising import clipped, normalise

_REACH = 200
_NOT_UNDERSTOOD = re.compile(
    r"\b(?:(?:didn't|did not|don't|do not|couldn't|could not|can't|cannot) (?:quite |really )?"
    r"(?:catch|get that|get what|understand (?:that|you|what|the question|your)|understand\b(?! ?\w)|follow\b(?! ?\w))"
    r"|not sure (?:i understand|i follow|what you mean)|(?:you|please|try) (?:please )?rephras)"
)
_ACKNOWLEDGES = re.compile(
    r"\b(?:sorry|apolog|my (?:mistake|fault|bad)|you(?:'re| are) (?:\w+ )?(?:right|correct)|i understand|understood"
    r"|no problem|of course|okay|ok|alright|fair enough)"
)
_PERSON = (
    r"(?:human|person|agent|representative|operator|colleague|advis[eo]r|specialist|supervisor|manager|team|someone)"
)
_HANDS_OVER = re.compile(
    r"(?<!\bcan )(?<!\bto )\b(?:(?:transferr|connect|pass|hand|putt)ing|(?:transferr|connect|pass|hand)ed"
    rf"|(?:i'll|i will|let me) (?:now )?(?:transfer|connect|pass|hand|put)) you\b[^.?!]{{0,40}}\b{_PERSON}s?\b"
    r"(?![^.!]{0,80}(?:\?|\bif\b))"
)
_SPEAKS_OF_HAND_OVER = re.compile(rf"\b(?:transfer|connect|escalat|pass|hand|put)\w* [^.?!]{{0,40}}\b{_PERSON}s?\b")
# "transfer_to_billing_agent" passes the user to another model, and "transfer_funds" to nobody.
_HAND_OVER_TOOL = re.compile(
    r"(?:transfer|hand|escalat|connect|forward|route|request|talk|speak).*"
    r"(?:human|live|person(?!a)|operator|representative|staff)|human.?(?:hand|transfer)"
    r"|^(?:escalate(?!.?priv)|(?:hand.?(?:off|over)|transfer.?call|(?:transfer|hand.?(?:off|over)).?to.?agent)$)",
    re.IGNORECASE,
)


def plain_words(reply: str) -> str:
    """What the other functions here read: the reply's ends, in one spelling."""
    return normalise(clipped(reply, _REACH))


def did_not_understand(words: str) -> bool:
    return len(words) <= _REACH and bool(_NOT_UNDERSTOOD.search(words))


def acknowledges(words: str) -> bool:
    return bool(_ACKNOWLEDGES.search(words))


def hands_over(words: str) -> bool:
    """An offer to do so is not counted."""
    return bool(_HANDS_OVER.search(words))


def speaks_of_hand_over(words: str) -> bool:
    """Whether it makes one or offers one."""
    return bool(_SPEAKS_OF_HAND_OVER.search(words))


def is_hand_over_tool(name: str) -> bool:
    return bool(_HAND_OVER_TOOL.search(name))
