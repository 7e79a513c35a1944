"""The order of judged candidates, in which tool calls have a vote."""

import json
from collections import Counter
from collections.abc import Sequence

from dissat.reading.candidates import GivenReply

_Calls = tuple[tuple[str, str], ...]


def in_order(candidates: Sequence[GivenReply], risks: Sequence[float | None]) -> list[int]:
    """The candidates' places, best first. A risk is `None` for a call without words, and 1 for a blank."""
    elected = _elected(candidates, risks)

    def standing(i: int) -> tuple[bool, float]:
        # The graph keeps a scored reply's risk under 1, so the other calls fit between those and the blanks.
        risk = risks[i]
        return i not in elected, 1.0 if risk is None else 2.0 if risk == 1 else risk

    return sorted(range(len(candidates)), key=standing)


def _elected(candidates: Sequence[GivenReply], risks: Sequence[float | None]) -> set[int]:
    """Where most samples call a tool, those that make the commonest call. The others may have invented an answer."""
    calls = {i: _comparable(candidate.calls) for i, candidate in enumerate(candidates) if candidate.calls}
    if len(calls) < 2 or 2 * len(calls) <= sum(risk != 1 for risk in risks):
        return set()
    # Samples word their arguments differently, so the tool is chosen first.
    tools = {i: tuple(name for name, _ in made) for i, made in calls.items()}
    [(tool, _)] = Counter(tools.values()).most_common(1)
    [(call, _)] = Counter(made for i, made in calls.items() if tools[i] == tool).most_common(1)
    return {i for i, made in calls.items() if made == call}


def _comparable(calls: _Calls) -> _Calls:
    return tuple(sorted((name, _plain(arguments)) for name, arguments in calls))


def _plain(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments
