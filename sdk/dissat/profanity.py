"""Words that are obscene or slurs in nearly every use. Milder rudeness is left to the labeller."""

import re

_PROFANITY = re.compile(
    r"\b(?:(?:mother|cluster|dumb)?f[u*]{1,3}[c*]k\w{0,6}|(?:bull|dip|horse)?sh[i*]t(?:s|ty|ting|head|hole)?"
    r"|b[i*]tch(?:es|y|ing)?|cunts?|(?:ass|arse)holes?|(?:dumb|jack)ass|bastards?|dickheads?|cocksuckers?|twats?"
    r"|wankers?|sluts?|whores?|blowjobs?|goddamn\w{0,3}|nigg(?:er|a)s?|faggots?|retard(?:s|ed)|stfu|wtf)\b"
)


def is_profane(normalised: str) -> bool:
    return _PROFANITY.search(normalised) is not None
