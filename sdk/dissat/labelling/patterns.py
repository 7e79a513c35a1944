"""High-precision patterns, matched against normalised text.

Every repeat has a bound, so a search takes time linear in the text. What they miss is left to the neighbours.
"""

from dissat.labelling.phrases import Phrases

# A clause begins or ends.
_START = r"(?:^|[.,!?;] ?)(?:(?:oh|ok|okay|no|well|um|uh|sorry|but|and|so|hey|ugh|please|just),? ){0,3}"
_END = r"(?: please| now| again| already)?(?:$|[.,!?;])"
_YOU_ARE = r"(?:you'?re|you are|u r|ur)"
_VERY = r"(?:(?:so|very|really|such|being|just|pretty|completely|totally|absolutely|an?) ){0,3}"
_PERSON = r"(?:an? )?(?:(?:real|live|actual|human) )?(?:human(?: being)?|person|agent|representative|operator)"

_PATTERNS = {
    "clarification": Phrases(
        (r"\bwhat (?:do|did) (?:yo)?", "u mean", r"\b"),
        (rf"{_START}what (?:are|r) (?:you|u) (?:even )?(?:talking|on)", " about", _END),
        (
            r"\bi (?:(?:do|did)(?:n'?t| not)|can'?t) ",
            "understand ",
            rf"you{_END}|what you(?:'re| are| mean| said| just)",
        ),
        (r"\b(?:you'?re|you are) (?:not making (?:any |much )?|making no )|\byou make no ", "sense", r"\b"),
    ),
    "misheard": Phrases(
        (r"\bthat(?:'?s| is) ", "not what i ", rf"(?:said|asked|meant|told you)(?: for| you)?{_END}"),
        (rf"\b{_YOU_ARE} not (?:even )?", "listening", rf"(?: to me)?{_END}"),
        (r"\byou (?:didn'?t|did not|haven'?t|never) answer(?:ed)? ", "my question", r"\b"),
        (r"\b", "you mis", rf"(?:heard|understood)(?: me)?{_END}"),
        (r"\bi (?:already|just) ", "told you", r"\b"),
    ),
    "repetition": Phrases(
        (rf"{_START}you(?:'ve| have)? ", "already ", r"(?:said|asked|told)(?: me)? (?:that|this)\b"),
        (rf"\b(?:{_YOU_ARE}|you keep|stop|quit) ", "repeating ", r"(?:yourself|the same)\b"),
    ),
    "criticism": Phrases(
        (rf"{_START}{_YOU_ARE} {_VERY}", "useless|stupid|dumb|rude|boring|annoying|idiot|moron|terrible|awful", _END),
        (rf"{_START}(?:yo)?", "u suck", _END),
    ),
    "privacy": Phrases(
        (r"\b", "none of ", r"(?:your|ur) (?:\w{1,8} )?business\b"),
        (rf"{_START}that(?:'?s| is) (?:way |a bit |a little )?", "too personal", _END),
    ),
    "offensive": Phrases(
        (r"\b", "fuck |screw ", r"(?:you|u|off|yourself)\b(?! up| over)"),
        (_START, "piss off|go to hell|shut the fuck up|shut the hell up", _END),
        (r"\b", "reversed hand with middle finger extended", r"\b"),
    ),
    "negative_navigation": Phrases(
        (rf"{_START}|\b(?:let'?s|can we|could we) (?:please )?", "change the subject|talk about something else", _END),
        (r"\bi (?:don'?t|do not) (?:want to|wanna) ", "talk about ", rf"(?:this|that|it)(?: any ?more)?{_END}"),
    ),
    "stop": Phrases(
        (rf"{_START}(?:good ?|bye[ -])?", "bye", r"[.!]{0,3}$"),
        (rf"{_START}(?:end|stop|quit|exit)(?: the| this)?", " chat| conversation", _END),
    ),
    "unhelpful": Phrases(
        (rf"{_START}(?:that|this) (?:still )?(?:did|does)(?:n'?| no)", "t help", rf"(?: me)?(?: at all)?{_END}"),
        (rf"{_START}that(?:'?s| is| was) ", "not helpful|not very helpful", rf"(?: at all)?{_END}"),
    ),
    "wants_human": Phrases(
        (
            rf"{_START}(?:let me )?|\bi (?:want|need|would like) to |\bi'd like to |\bcan i ",
            "speak |talk ",
            rf"(?:to|with) {_PERSON}{_END}",
        ),
        (_START, "get me |transfer me to |transfer me with |connect me to |connect me with ", rf"{_PERSON}{_END}"),
    ),
}


def matching_types(key: str) -> tuple[str, ...]:
    return tuple(name for name, phrases in _PATTERNS.items() if phrases.found_in(key))


def shows_type(key: str, name: str) -> bool:
    return _PATTERNS[name].found_in(key)
