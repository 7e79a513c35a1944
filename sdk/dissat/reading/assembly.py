"""From messages, in order, to turns with the system prompt and the tools beside them."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise

from dissat.conversation import Conversation, Role, ToolUse, Turn
from dissat.reading.citations import without_citations
from dissat.reading.content import Message

# A message, after the index in the source of the item that held it.
Placed = tuple[int, Message]


def assemble(messages: Sequence[Placed], prompt: str | None = None) -> Conversation:
    """Blank messages are dropped, and neighbours of one role are joined."""
    if any(message.interim for _, message in messages):
        messages = _without_superseded(messages)
    bot = "system" if system_is_the_bot(messages) else "bot"
    turns: list[tuple[Role, list[str], int]] = []
    prompts = [prompt]
    tools = _Tools()
    for place, message in messages:
        kind, text = message.kind, message.text
        if kind == "user" or kind == bot:
            text = text if kind == "user" else without_citations(text)
            blank = not text or text.isspace()
            if blank and not message.attached:
                continue
            role: Role = "user" if kind == "user" else "bot"
            if not turns or turns[-1][0] != role:
                turns.append((role, [], place))
            if not blank:
                turns[-1][1].append(text)
        elif kind == "call":
            tools.call(message, len(turns), place)
        elif kind == "tool":
            tools.answer(message, len(turns), place)
        elif kind in ("system", "developer"):
            prompts.append(text)
    return Conversation(
        tuple([Turn(role, "\n".join(texts), place) for role, texts, place in turns]),
        "\n".join(filter(None, dict.fromkeys(prompts))) or None,
        tools=tools.uses(),
    )


def _without_superseded(messages: Sequence[Placed]) -> list[Placed]:
    """An interim result stands only if no later one is of its segment, or, with no segments, follows it at once."""
    kept: list[Placed] = []
    later: set[tuple[str, str]] = set()
    for place, message in reversed(messages):
        is_followed = bool(kept) and kept[-1][1].kind == message.kind
        if not message.interim or not ((message.kind, message.segment) in later if message.segment else is_followed):
            kept.append((place, message))
        later.add((message.kind, message.segment))
    return kept[::-1]


def system_is_the_bot(messages: Sequence[Placed]) -> bool:
    """Research corpora call the bot `system`; there it answers the user, and no other bot speaks."""
    if any(message.kind in ("bot", "call") for _, message in messages):
        return False
    steps = set(pairwise(message.kind for _, message in messages if message.kind in ("user", "system", "developer")))
    return ("user", "system") in steps and ("system", "system") not in steps


class _Tools:
    """Gives each result to its call: by id, or else to the oldest open call of that name, or of any name."""

    def __init__(self) -> None:
        self._calls: list[tuple[Message, int, int]] = []
        self._results: dict[int, Message] = {}
        self._waiting: dict[tuple[str, str], deque[int]] = {}
        self._answered = False

    def call(self, message: Message, after: int, place: int) -> None:
        if self._answered or (self._calls and self._calls[-1][1] != after):
            # Only an id can still reach a call of an earlier round.
            self._waiting.pop(("any", ""), None)
            self._waiting.pop(("name", message.tool), None)
            self._answered = False
        for key in (("id", message.call_id), ("name", message.tool), ("any", "")):
            self._waiting.setdefault(key, deque()).append(len(self._calls))
        self._calls.append((message, after, place))

    def answer(self, message: Message, after: int, place: int) -> None:
        self._answered = True
        index = self._take(("id", message.call_id)) if message.call_id else None
        if index is None:
            index = self._take(("name", message.tool) if message.tool else ("any", ""), bool(message.call_id))
        if index is None:
            index = len(self._calls)
            self._calls.append((Message("call", tool=message.tool), after, place))
        self._results[index] = message

    def _take(self, key: tuple[str, str], only_without_id: bool = False) -> int | None:
        waiting = self._waiting.get(key)
        while waiting and waiting[0] in self._results:
            waiting.popleft()
        if not waiting or (only_without_id and self._calls[waiting[0]][0].call_id):
            return None
        return waiting.popleft()

    def uses(self) -> tuple[ToolUse, ...]:
        uses = []
        for index, (call, after, place) in enumerate(self._calls):
            result = self._results.get(index)
            text, failed = (None, False) if result is None else (result.text, result.failed)
            uses.append(ToolUse(call.tool, call.text, text, after, place, failed))
        return tuple(uses)
