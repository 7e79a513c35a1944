"""Masks e-mail addresses, and phone and card numbers."""

import re

# Every repeat is bounded, so the time is linear in the text.
_EMAIL = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}(?:[@\uff20]|%40| @ )[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
_NUMBER = re.compile(
    r"(?P<date>(?<!\d)(?<!\d[.-])(?:(?:19|20)\d\d-[01]\d-[0-3]\d|[0-3]?\d([./-])[0-3]?\d\2(?:19|20)\d\d)(?![.-]?\d))"
    r"|\d{4}(?:(?:, ?|_)\d{4}){3}"
    r"|\+?\(?\d(?:[\s()./\u2010-\u2015-]{0,3}\d){6,40}"
)
_FEWEST_CARD_DIGITS = 13


def redacted(text: str) -> str:
    """Any other run of seven digits or more goes too, as it may be a phone number.

    >>> redacted("I'm ann@example.com, (555) 010-0199, card 4111 1111 1111 1111, since 2026-03-01")
    "I'm [email], [phone], card [card], since 2026-03-01"
    """
    return _NUMBER.sub(_mask, _EMAIL.sub("[email]", text) if re.search("[@\uff20]|%40", text) else text)


def _mask(match: re.Match[str]) -> str:
    if match["date"]:
        return match[0]
    is_card = sum(map(str.isdigit, match[0])) >= _FEWEST_CARD_DIGITS and not match[0].startswith("+")
    return "[card]" if is_card else "[phone]"
