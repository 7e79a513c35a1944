"""Reads the request and the response of a call into the conversation so far."""

from collections.abc import Mapping
from typing import Any

from dissat.errors import InputError, InputTypeError
from dissat.logs.calls import Call, is_held
from dissat.logs.cells import chunks_in, decoded
from dissat.logs.details import NO_DETAILS, Details, shared_out
from dissat.logs.entries import Entry, LeftOut, LoggedMessage, Snapshot, count_asked
from dissat.logs.items import ItemReader, id_in, traced_argument
from dissat.logs.tally import NO_TURN, STEPS
from dissat.reading.containers import holds_messages, messages_in
from dissat.reading.content import Message
from dissat.reading.deltas import read_delta
from dissat.reading.objects import field, listed
from dissat.reading.parser import is_pair


def snapshot_of(call: Call, items: ItemReader) -> Entry:
    flat, layout = items.layout(call.fields, scalars=True)
    details = items.details(flat, layout.names)
    items.note(call.source, None if call.trace else layout)
    name, kind = id_in(flat, layout), layout.id_kind
    if isinstance(held := field(call.request, "conversation", "id"), str):
        name, kind = held, "conversation"
    if (name is None or kind == "record") and isinstance(person := flat.get("user"), str):
        name, kind = name or person, kind if name else "person"
    step = Snapshot(
        name,
        items.logged([Message("ignored", STEPS)]),
        None,
        NO_DETAILS,
        "call",
        kind,
        trace=call.trace,
        is_root=call.is_root,
    )
    request = _request(decoded(call.request), items)
    if request is None or not request[0]:
        if request is None and call.request and not call.is_root:
            raise InputError("found no messages in the call's input; name the users' words with --column user=KEY")
        # It may be the only step of its trace that names the conversation.
        return step if call.trace and name else LeftOut(STEPS if call.trace else NO_TURN)
    history, prompt, only_new = request
    response = decoded(call.response)
    reply = _reply(response, items)
    if any(each.message.kind == "user" for each in reply):  # A graph's state, which repeats the history.
        history, reply, only_new = reply[: count_asked(reply)], reply[count_asked(reply) :], False
    if reply and [each.message for each in history[-len(reply) :]] == [each.message for each in reply]:
        history = history[: -len(reply)]  # It was logged after the reply had been added.
    ended = items.details({"time": call.ended}, {"time": "time"}).time
    of_user, of_bot = shared_out(details)
    previous = str(field(call.request, "previous_response_id") or "")
    return step._replace(
        messages=[
            *_detailed(history, -1, of_user),
            *_detailed(reply, 0, of_bot._replace(time=ended or of_bot.time)),
        ],
        prompt=prompt,
        details=Details(details.time, details.topic),
        asked=len(history),
        only_new=only_new or bool(previous) or is_held(call.request),
        response_id=str(field(response, "id") or ""),
        previous_id=previous,
    )


def _request(request: Any, items: ItemReader) -> tuple[list[LoggedMessage], str | None, bool] | None:
    """Its messages, its system prompt, and whether it is one new message with no history."""
    if not (request := traced_argument(request)):
        return None
    if isinstance(request, list) or (isinstance(request, Mapping) and holds_messages(request)):
        sent, prompt, _ = messages_in(request, items.roles)
        if len(sent) == 1 and isinstance(sent[0], list) and not is_pair(sent[0]):  # LangChain's batch of one.
            sent = sent[0]
        return items.history(sent), prompt, False
    if isinstance(request, Mapping) and "role" in request:
        return items.read(request), None, True
    try:
        said = items.words_in(request, "user")
    except InputTypeError:
        return None
    prompt = field(request, "instructions")
    return (said, prompt if isinstance(prompt, str) else None, True) if said else None


def _reply(response: Any, items: ItemReader) -> list[LoggedMessage]:
    if messages := listed(field(response, "messages")):
        return items.history(messages)
    if field(response, "error") and not field(response, "output"):
        return items.logged([Message("ignored", "responses that are errors")])
    if chunks := chunks_in(response):
        response = "".join(map(read_delta, chunks))
    return items.logged(items.cell(response, "bot"))


def _detailed(messages: list[LoggedMessage], index: int, details: Details) -> list[LoggedMessage]:
    if messages and messages[index].details is NO_DETAILS:
        messages[index] = messages[index]._replace(details=details)
    return messages
