"""How far a conversation has come, and its saved form."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from dissat.errors import InputError
from dissat.monitoring.events import Event, event
from dissat.monitoring.features import Tally
from dissat.monitoring.network import Memory, Network
from dissat.monitoring.readings import Reading, reading

FORMAT_VERSION = 1

# The alarm goes on at the first level, and stays on down to the second.
Alarm = tuple[float, float]


@dataclass(frozen=True)
class Progress:
    memory: Memory
    tally: Tally = field(default_factory=Tally)
    # The turns whose vectors `memory` holds, oldest first.
    recent: tuple[Event, ...] = ()
    alarmed: bool = False

    def after(self, turn: Event, network: Network, alarm: Alarm) -> tuple["Progress", Reading]:
        tally = self.tally.after(turn)
        memory, outputs = network.step(self.memory, turn, tally)
        alarmed = outputs.dissatisfied >= alarm[self.alarmed]
        progress = Progress(memory, tally, (*self.recent, turn)[-network.encoder.depth :], alarmed)
        return progress, reading(outputs, "bot_turns" in tally.sums, alarmed)


def saved(settled: Progress, latest: Event | None, known: Mapping[str, bool], network: Network) -> dict[str, Any]:
    def plain(turn: Event) -> dict[str, Any]:
        return {name: [*v] if isinstance(v, tuple) else v for name, v in asdict(turn).items() if v is not None}

    return {
        "format_version": FORMAT_VERSION,
        "model": network.identity,
        "known": dict(known),
        "tally": asdict(settled.tally),
        "memory": settled.memory.recurrent.tolist(),
        "alarmed": settled.alarmed,
        "recent": list(map(plain, settled.recent)),
        "latest": plain(latest) if latest else None,
    }


def restored(state: Any, network: Network) -> tuple[Progress, Event | None, dict[str, bool]]:
    """Under another model, the network's memory is rebuilt from the recent turns. The tally holds for any."""
    if not isinstance(state, Mapping) or not isinstance(version := state.get("format_version"), int):
        raise InputError('this is not a saved state: it has no "format_version"; give what to_json() returned')
    if version > FORMAT_VERSION:
        raise InputError(f"the state is of format {version}, and this dissat reads up to {FORMAT_VERSION}; upgrade")
    try:
        recent = tuple(event(**turn) for turn in state["recent"])[-network.encoder.depth :]
        latest = None if state["latest"] is None else event(**state["latest"])
        known = {name: bool(state["known"][name]) for name in {*state["known"]} & {"name_given", "returning_user"}}
        progress = Progress(network.blank, _tally(**state["tally"]), recent, bool(state["alarmed"]))
        if state["model"] == network.identity:
            recurrent = _finite(state["memory"]).astype(np.float32).reshape(network.blank.recurrent.shape)
            vectors = tuple(network.encoder([turn.text])[0] for turn in reversed(recent))
            return replace(progress, memory=Memory(recurrent, vectors)), latest, known
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"the saved state is damaged: {error!r}") from None
    replayed = Progress(network.blank)
    for turn in recent:
        replayed, _ = replayed.after(turn, network, (1, 1))
    return replace(progress, memory=replayed.memory), latest, known


def _finite(values: Any) -> Any:
    array = np.array(values, np.float64)
    if not (np.abs(array) < 1e30).all():
        raise ValueError("a number is not finite")
    return array


def _tally(sums: Any, latest: Any, words: Any, topics: Any, topic: Any, depth: Any) -> Tally:
    if (_finite([*sums.values(), *latest.values(), *topics.values(), depth]) < 0).any():
        raise ValueError("a count is below 0")
    tally = Tally(
        {name: float(value) for name, value in sums.items()},
        {name: float(value) for name, value in latest.items()},
        {role: list(map(str, words[role])) for role in {*words} & {"user", "bot"}},
        {name: int(count) for name, count in topics.items()},
        None if topic is None else str(topic),
        int(depth),
    )
    if 0 in (tally.sums.get(f"{role}_{count}") for role in ("user", "bot") for count in ("turns", "timed")):
        raise ValueError("a count of turns is 0")
    tally.features()
    return tally
