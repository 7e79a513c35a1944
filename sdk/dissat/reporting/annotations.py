"""The problems that a log's own annotations give each bot turn."""

import re

from dissat.errors import InputError
from dissat.logs.entries import LoggedConversation
from dissat.scoring.problems import PROBLEMS, USER_UNCLEAR

ALREADY_DISSATISFIED = "user_already_dissatisfied"
USER_PROBLEMS = (ALREADY_DISSATISFIED, USER_UNCLEAR)
ANNOTATED = (*PROBLEMS, ALREADY_DISSATISFIED)


def annotated(conversation: LoggedConversation) -> dict[int, frozenset[str]]:
    """By bot turn. The user's problems may also stand on the user's turn before it."""
    marks = [_names(conversation, i) for i in range(len(conversation.turns))]
    found = {}
    for i, turn in enumerate(conversation.turns):
        of_user = (marks[i - 1] or frozenset()).intersection(USER_PROBLEMS) if i else frozenset()
        if turn.role == "bot" and (marks[i] is not None or of_user):
            found[i] = (marks[i] or frozenset()) | of_user
    return found


def _names(conversation: LoggedConversation, turn: int) -> frozenset[str] | None:
    if (given := conversation.details[turn].problems) is None:
        return None
    names = [re.sub(r"[\s-]+", "_", name.casefold()).removeprefix("bot_") for name in given]
    if unknown := [text for text, name in zip(given, names, strict=True) if name not in ANNOTATED]:
        raise InputError(
            f'{conversation.file}, line {conversation.lines[turn]}: unknown problem "{unknown[0][:40]}"; choose from '
            f"{', '.join(ANNOTATED)} and none, or give --column problems= to leave them unread"
        )
    return frozenset(names)
