"""Which column or key holds what."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from dissat.errors import InputError

# For each field, its usual names without case or separators. An earlier group wins over a later one.
_NAMES = {
    "conversation": (
        "conversationid conversation convid convoid dialogueid dialogid dialogue dialog chatid",
        "sessionid session threadid thread ticketid callid chat",
        "senderid userid customerid",
        "id uuid",
    ),
    "role": ("role speaker authorrole senderrole sendertype", "from sender author who actor participant", "type"),
    "text": ("text message content utterance body messagetext msg transcript", "value parts"),
    "user": (
        "user usertext usermessage userutterance userinput usersaid human customer customermessage",
        "prompt question query input request",
    ),
    "bot": (
        "bot bottext botmessage botutterance botresponse botreply assistant assistantmessage assistantresponse",
        "response reply answer completion output",
        "agent ai chatbot",
    ),
    "time": ("timestamp datetime createdat createtime created sentat ts", "time", "date"),
    "topic": ("topic",),
    "rating": ("rating userrating conversationrating", "csat stars satisfaction"),
    "thumbs": ("thumbs thumb thumbsup", "vote", "feedback"),
    "asr_confidence": ("asrconfidence asrconf asr", "confidence"),
    "latency": ("latency latencys latencysec latencyseconds latencyms responsetimems",),
    "returning_user": ("returninguser returning isreturning isreturninguser",),
    "name_given": ("namegiven nameprovided",),
    "topic_accepted": ("topicaccepted acceptedtopic",),
    "problems": ("problems",),
}
FIELDS = tuple(_NAMES)
# These may just as well number the messages, or be absent from the bot's.
WEAK_IDS = tuple(" ".join(_NAMES["conversation"][2:]).split())
_SEPARATORS = re.compile(r"[\W_]+")


@lru_cache(1024)
def plain(name: str) -> str:
    return _SEPARATORS.sub("", name.casefold())


class Fields:
    """`own` gives a field's column, such as `{"text": "body"}`. An empty name leaves the field unread."""

    def __init__(self, own: Mapping[str, str] | None = None) -> None:
        self.own = dict(own or {})
        if unknown := sorted(self.own.keys() - _NAMES):
            raise InputError(f'unknown field "{unknown[0]}" in --column; choose from {", ".join(FIELDS)}')
        self.match = lru_cache(256)(self._match)

    def candidates(self, names: Sequence[str]) -> dict[str, list[str]]:
        claimed = {plain(name) for name in self.own.values()}
        free = [name for name in names if plain(name) not in claimed]
        found = {}
        for field, groups in _NAMES.items():
            if field in self.own:
                found[field] = [name for name in names if plain(name) == plain(self.own[field]) != ""]
            else:
                fitting = ([name for name in free if plain(name) in group.split()] for group in groups)
                found[field] = next(filter(None, fitting), [])
        return {field: columns for field, columns in found.items() if columns}

    def _match(self, names: tuple[str, ...]) -> dict[str, str]:
        """Each field's name among `names`."""
        found = self.candidates(names)
        # A row is either one message or an exchange.
        exchange = {"user", "bot"} <= found.keys() or not self.own.keys().isdisjoint({"user", "bot"} & found.keys())
        message = "text" in found and ("role" in found or not exchange) and self.own.keys().isdisjoint(("user", "bot"))
        for field in ("user", "bot") if message else ("text", "role") if exchange else ():
            found.pop(field, None)
        for field, columns in found.items():
            if len(columns) > 1 and field in ("text", "role", "user", "bot", "conversation"):
                first, second = columns[:2]
                raise InputError(
                    f'both "{first}" and "{second}" could be the {field}; choose with --column {field}={first}'
                )
        return {field: columns[0] for field, columns in found.items()}
