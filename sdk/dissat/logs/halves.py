"""Puts a response that has a line of its own beside its request."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dissat.errors import InputError
from dissat.limits import MAX_RECORD_BYTES
from dissat.logs.calls import REQUESTS, request_in, response_in

_LINES_WAITED = 200
# A line with none of these is no request, which spares most logs the search.
_MARKS = frozenset((*REQUESTS, "data", "model", "type", "direction", "event"))
_USERS_WORDS = ("prompt", "input", "question", "query", "user_message", "user_input")
_IDS = (
    "request_id", "requestId", "req_id", "correlation_id", "correlationId", "call_id", "trace_id", "traceId",
    "conversation_id", "conversationId", "session_id", "sessionId",
)  # fmt: skip


@dataclass
class _Line:
    number: int
    record: Any
    size: int
    # While it waits for a response.
    request: Any = None


def with_responses(lines: Iterable[tuple[int, Any, int]]) -> Iterator[tuple[int, Any]]:
    """From each line's number, record and length, the numbered records in their order."""
    held: deque[_Line] = deque()
    held_size, has_requests = 0, False
    for number, record, size in lines:
        request = response = None
        if isinstance(record, dict) and (has_requests or ("role" not in record and not _MARKS.isdisjoint(record))):
            with suppress(InputError):  # Reading the record reports it.
                request, response = request_in(record), response_in(record)
        if has_requests and request is None and response is not None and not _is_an_exchange(record, response):
            if not _answer(held, record, response):
                cure = "give each request and its response one request_id, or leave it out with --skip-bad"
                held.append(_Line(number, InputError(f"no line shows which request this response answers; {cure}"), 0))
        elif held or (request is not None and response is None):
            held.append(_Line(number, record, size, request if response is None else None))
            held_size, has_requests = held_size + size, True
        else:
            yield number, record
        while held and (held[0].request is None or len(held) > _LINES_WAITED or held_size > MAX_RECORD_BYTES):
            line = held.popleft()
            held_size -= line.size
            yield line.number, line.record
    yield from ((line.number, line.record) for line in held)


def _is_an_exchange(record: dict[str, Any], response: Any) -> bool:
    """Beside a model's whole response, a "message" is the logger's. Beside a plain answer, it is the user's."""
    names = (*_USERS_WORDS, "message", "text", "content", "user") if isinstance(response, str) else _USERS_WORDS
    return any(record.get(name) not in (None, response) for name in names)


def _answer(held: Iterable[_Line], record: dict[str, Any], response: Any) -> bool:
    """Of the requests that it may answer, the latest. The others have failed, or a response to one will be refused."""
    waiting = [line for line in held if line.request is not None]
    fitting = [
        line
        for line in waiting
        if all(line.record.get(key, record[key]) == record[key] for key in record.keys() & _IDS)
    ]
    fitting = [line for line in fitting if "id" in record and line.record.get("id") == record["id"]] or fitting
    if not fitting:
        return False
    last = fitting[-1]
    last.record = last.record | {"request": last.request, "response": response}
    for line in fitting:
        line.request = None
    return True
