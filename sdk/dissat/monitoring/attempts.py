"""What the monitor keeps of a tool call: enough to tell that it failed, and that it was made before."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

from dissat.conversation import ToolUse
from dissat.masking import masked
from dissat.normalising import clipped
from dissat.tool_results import has_failed

# Of one turn's calls, the latest are kept.
MOST_ATTEMPTS = 24
_REACH = 1000


class Attempt(NamedTuple):
    # Checksums of the name and of the masked arguments. Each is 0 where it is not known.
    tool: int
    arguments: int
    # None until the tool has answered.
    failed: bool | None


def attempt(use: ToolUse) -> Attempt:
    arguments = "".join(masked(clipped(use.arguments, _REACH)).split())
    failed = None if use.result is None and not use.failed else has_failed(use)
    return Attempt(_checksum(use.name), _checksum(arguments), failed)


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def with_attempts(earlier: Iterable[Attempt], later: Iterable[Attempt]) -> tuple[Attempt, ...]:
    """A result that comes apart from its call completes the oldest open call that it can be of."""
    found = list(earlier)
    for new in later:
        place = next((i for i, old in enumerate(found) if _answers(new, old)), None)
        if place is None:
            found = [*found, new][-MOST_ATTEMPTS:]
        else:
            found[place] = found[place]._replace(failed=new.failed)
    return tuple(found)


def _answers(result: Attempt, call: Attempt) -> bool:
    is_open = call.failed is None and result.failed is not None
    return is_open and result.tool in (0, call.tool) and result.arguments in (0, call.arguments)
