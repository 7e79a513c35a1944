"""How far a conversation has come, and how a turn takes it further."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from dissat.common_words import ENGLISH
from dissat.monitoring.events import Event
from dissat.monitoring.features import Tally
from dissat.monitoring.inputs import TurnInputs, windows
from dissat.monitoring.network import Network, NetworkState
from dissat.monitoring.readings import Reading, reading
from dissat.monitoring.setbacks import WINDOW

_WORD = re.compile(r"[\w']+")


@dataclass(frozen=True)
class Progress:
    memory: NetworkState
    tally: Tally = field(default_factory=Tally)
    # The latest turns, oldest first.
    recent: tuple[Event, ...] = ()
    alarmed: bool = False
    # Whether the user's latest turn was in a language that the models read.
    readable: bool = True


@dataclass(frozen=True)
class Follower:
    """The alarm goes on at the level `on`, and stays on down to `off`."""

    network: Network
    on: float
    off: float

    @property
    def turns_kept(self) -> int:
        return max(self.network.depth, WINDOW - 1)

    def after(self, progress: Progress, turn: Event, read: TurnInputs | None = None) -> tuple[Progress, Reading]:
        """`read` is what the network's reader gave for the turn, if that is known already."""
        window, tally = (*progress.recent, turn), progress.tally.after(turn)
        read = read or next(self.network.reader.read([window]))
        memory, outputs = self.network.step(progress.memory, window, read, tally)
        # A reply to what cannot be read cannot be judged. And a "oui" is too short to show its language.
        readable = read.readable and (progress.readable or (turn.role == "user" and _has_english(turn.text)))
        if readable:
            alarmed = outputs.dissatisfied >= (self.off if progress.alarmed else self.on)
        else:
            # What the network made of it must not raise the alarm at a later turn either.
            alarmed, memory = progress.alarmed, replace(memory, recurrent=progress.memory.recurrent)
        of_user = readable if turn.role == "user" else progress.readable
        after = Progress(memory, tally, window[-self.turns_kept :], alarmed, of_user)
        return after, reading(outputs, "bot_turns" in tally.sums, alarmed, readable)

    def followed(self, conversations: Sequence[Sequence[Event]]) -> Iterator[list[Reading]]:
        """Each conversation's readings. The encoder and the labeller take the turns of all in batches."""
        inputs = self.network.reader.read(window for events in conversations for window in windows(events))
        for events in conversations:
            progress, readings = Progress(self.network.blank), []
            for turn in events:
                progress, found = self.after(progress, turn, next(inputs))
                readings.append(found)
            yield readings


def _has_english(text: str) -> bool:
    return not ENGLISH.isdisjoint(_WORD.findall(text.lower()))
