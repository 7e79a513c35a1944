"""Conversations with today's assistants, real and written, with a model's label on each of the user's turns."""

import json
from collections.abc import Iterator
from pathlib import Path

from dissat.conversation import Conversation, ToolUse, Turn
from dissat.monitoring.events import events_of
from dissat_training.corpora import follow_ups
from dissat_training.corpora.catalogue import load_dialogues
from dissat_training.corpora.records import is_held_out
from dissat_training.monitor.labelled import CONTENTED, RECIPES, Labelled, Part, part_of

_DISSATISFIED = 0.95
# It lies within the share that the labeller does not learn from.
_VALIDATION = 0.08
# Twins are neighbouring lines, and stay on one side of the split.
_BLOCK = 10
# The labeller has not learned these either, so they alone show how far to trust it.
_UNSEEN_WEIGHT = 3.0
# Half of their follow-ups are dissatisfied, against a tenth of real ones.
_WRITTEN_WEIGHT = 0.5


def real_chats(data: Path) -> Iterator[Labelled]:
    """Each as far as its last labelled turn."""
    chats = [chat for name in follow_ups.present(data) for chat in load_dialogues(name, data)]
    labels = {(turn.context.turns, turn.text): turn.types for turn in follow_ups.labelled(chats)}
    for chat in chats:
        found = ((i, labels.pop((chat.turns[:i], turn.text), None)) for i, turn in enumerate(chat.turns))
        if chances := {i: _DISSATISFIED if types else CONTENTED for i, types in found if types is not None}:
            events, unseen = events_of(Conversation(chat.turns[: max(chances) + 1])), follow_ups.is_for_measuring(chat)
            part: Part = "validation" if is_held_out(chat, _VALIDATION) else "train"
            opening = {0: CONTENTED} if events[0].role == "user" else {}
            weight = _UNSEEN_WEIGHT if unseen else 1.0
            yield Labelled("chats", events, part, dissatisfied=opening | chances, weight=weight, memorised=not unseen)


def written_chats() -> Iterator[Labelled]:
    for path in sorted((RECIPES / "follow_ups").glob("*.jsonl")):
        for number, line in enumerate(path.read_bytes().splitlines()):
            conversation, chances = _written(json.loads(line))
            part = part_of(f"{path.name} {number // _BLOCK}", False)
            yield Labelled(
                "written chats",
                events_of(conversation),
                part,
                dissatisfied=chances,
                weight=_WRITTEN_WEIGHT,
                memorised=True,
            )


def _written(rows: list[list[str]]) -> tuple[Conversation, dict[int, float]]:
    turns: list[Turn] = []
    tools, chances = [], {}
    for role, mark, text in rows:
        if role == "tool":
            call, _, result = text.partition(" => ")
            name, _, arguments = call.partition(" ")
            tools.append(ToolUse(name, arguments, result, len(turns), failed=mark == "failed"))
            continue
        before = [turns.pop().text] if turns and turns[-1].role == role else []
        turns.append(Turn("user" if role == "user" else "bot", "\n".join([*before, text])))
        if role == "user":
            chances[len(turns) - 1] = _DISSATISFIED if mark else CONTENTED
    return Conversation(tuple(turns), tools=tuple(tools)), chances
