"""Starter questions for See & Manning's seven discussion areas (their appendix D)."""

import random
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, get_args

from dissat.errors import InputError, InputTypeError
from dissat.labelling.label_set import key_of
from dissat.reading.messages import read_conversation

Area = Literal[
    "current_activities", "future_activities", "general_activities", "emotions", "family", "living_situation", "food"
]
AREAS: tuple[Area, ...] = get_args(Area)

# Not strftime's, which follow the locale.
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# Until then, it is still the night before.
_DAY_BEGINS = 4

_CURRENT = {
    "morning": ("Good morning! What does your {day} have in store?", "How has {day} morning treated you so far?"),
    "afternoon": ("How is your {day} afternoon going?", "What has kept you busy this {day}?"),
    "evening": ("Good evening! What was the best part of your {day}?", "How are you spending your {day} evening?"),
    "night": ("{day} is winding down. How did it go for you?", "What's keeping you up this {day} night?"),
}
_FOOD = {
    "morning": ("What makes a good breakfast for you?", "Are you a tea or a coffee person in the morning?"),
    "afternoon": ("What's for lunch today, or have you eaten already?", "What's your go-to afternoon snack?"),
    "evening": ("What's on the menu for dinner tonight?", "If someone cooked you dinner, what would you ask for?"),
    "night": ("What's your favourite late-night snack?", "What was the tastiest thing you ate today?"),
}
_WEEKEND_AHEAD = ("The weekend is close. How would you like to spend it?", "Anything fun lined up this weekend?")
_WEEK_AHEAD = ("What would make the coming week a good one?", "Is anything nice coming up for you next week?")
_LATER = ("What's the next thing you're looking forward to?", "What would you like to get done this week?")
_TOMORROW = ("What's the first thing you'll do tomorrow?", "What would make tomorrow a good day?")
_ANY_TIME = {
    "general_activities": (
        "When you get a free hour, how do you like to use it?",
        "What's something you enjoy so much that you lose track of time?",
        "Is there a skill you've always wanted to pick up?",
    ),
    "emotions": (
        "If you feel like sharing, what kind of mood are you in?",
        "Has anything made you smile lately?",
        "How have things been for you recently?",
    ),
    "family": (
        "Who in your life is best at making you laugh?",
        "Do you have a pet, or is there one you'd love to have?",
        "Is there a tradition you enjoy with family or friends?",
    ),
    "living_situation": (
        "What's your favourite spot at home?",
        "What do you like most about the area where you live?",
        "What makes a place feel like home to you?",
    ),
}
_PETS = "dogs?|cats?|puppy|kitten|rabbit|hamster|parrot|horse"
_MENTION = re.compile(
    rf"\bmy (?:(?:little|big|older|younger|best) )?(?:(?P<pet>{_PETS})|mum|mom|mother|dad|father|parents|sisters?"
    r"|brothers?|sons?|daughters?|kids|children|cousins?|grand(?:ma|pa|mother|father|parents)|wife|husband|partner"
    r"|friends?)\b"
)
_ABOUT_A_PET = ("What's the funniest habit of your {who}?", "How did you come to have your {who}?")
_ABOUT_A_PERSON = ("What do you like doing with your {who}?", "Do you have a favourite story about your {who}?")


def opener(
    conversation: Any = (), *, area: Area | None = None, now: datetime | None = None, seed: int | None = None
) -> str:
    """A question to start a chat with, or to change its subject. It avoids those that `conversation` has had.

    `now` is the user's local time, by default this machine's. `"family"` follows up on someone whom the user
    has mentioned.

    >>> "Friday" in opener(area="current_activities", now=datetime(2027, 1, 1, 9))
    True
    """
    if area not in (None, *AREAS):
        raise InputError(f"area is one of {', '.join(AREAS)}, not {area!r}")
    if not isinstance(now, datetime | None):
        raise InputTypeError(f"now is a datetime, not {type(now).__name__}")
    turns = read_conversation(conversation).turns
    heard = [key_of(turn.text) for turn in turns if turn.role == "user"]
    # Unasked, it brings up nobody: the user may just have said that they died, or asked to leave the subject.
    groups = [_questions(name, now or datetime.now(), heard if area else ()) for name in ([area] if area else AREAS)]
    questions = [question for group in groups for question in group]
    said = "\n".join(turn.text for turn in turns if turn.role == "bot")
    return random.Random(seed).choice([question for question in questions if question not in said] or questions)


def _questions(area: Area, now: datetime, heard: Sequence[str]) -> Sequence[str]:
    day = (now - timedelta(hours=_DAY_BEGINS)).weekday()
    ends = ((_DAY_BEGINS, "night"), (12, "morning"), (17, "afternoon"), (22, "evening"), (24, "night"))
    part = next(name for end, name in ends if now.hour < end)
    if area == "current_activities":
        return [question.format(day=_DAYS[day]) for question in _CURRENT[part]]
    if area == "food":
        return _FOOD[part]
    if area == "future_activities":
        by_day = _LATER if day < 3 else _WEEKEND_AHEAD if day < 5 else _WEEK_AHEAD
        return _TOMORROW if part == "night" else by_day
    if area == "family" and (mention := next(filter(None, map(_MENTION.search, reversed(heard))), None)):
        about = _ABOUT_A_PET if mention["pet"] else _ABOUT_A_PERSON
        return [question.format(who=mention[0].removeprefix("my ")) for question in about]
    return _ANY_TIME[area]
