"""Records of calls to a model. Each adapter knows its source by its marks, and finds the request and the response."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from dissat.logs.cells import decoded
from dissat.reading.containers import holds_messages
from dissat.reading.objects import field, first, listed

REQUESTS = ("request", "request_body", "requestBody", "body", "payload", "inputs", "input", "prompt")
_RESPONSES = (
    "response", "response_body", "outputs", "output", "completion", "reply", "answer", "bot_response",
    "assistant_response", "bot_reply", "bot_message", "assistant_message", "response_text", "output_text",
    "responseBody", "ai_response", "llm_response", "model_response", "llm_output", "model_output",
)  # fmt: skip
# A log of HTTP, a line of OpenAI's Batch and Bedrock's invocation log put a body beside its status and its sizes.
_BODIES = ("body", "inputBodyJson", "outputBodyJson")
_LANGFUSE_TYPES = (
    "GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL",
)  # fmt: skip
PHOENIX_INPUTS = ("attributes.llm.input_messages", "attributes.input.value")
_THREADS = ("thread_id", "session_id", "conversation_id")
# Older instrumentation spreads each message over numbered attributes.
_NUMBERED = re.compile(
    r"(?:gen_ai|llm)\.(prompt|completion|input_messages|output_messages)\.(\d+)\.(?:message\.)?(\w+)"
)


class Call(NamedTuple):
    source: str
    # Either is None in a record that is only a step of a trace.
    request: Any
    response: Any
    # Keys as in any log, for the conversation's id, the time and the other optional fields.
    fields: Mapping[str, Any]
    trace: str = ""
    is_root: bool = False
    ended: Any = None


def calls_in(record: Mapping[str, Any]) -> list[Call] | None:
    """None for a record of another kind."""
    if "resourceSpans" in record or "resourceLogs" in record:
        return [_span(span) for span in _otlp_spans(record)]
    if "attributes" in record and not record.keys().isdisjoint(("context", "spanId", "span_id", "traceId")):
        return [_span(record)]
    if not record.keys().isdisjoint(PHOENIX_INPUTS):
        return [_phoenix({name.removeprefix("attributes."): value for name, value in record.items() if value})]
    if "run_type" in record and ("inputs" in record or "outputs" in record):
        return list(_langsmith(record))
    if "input" in record or "output" in record:
        if record.get("type") in _LANGFUSE_TYPES:
            return [_langfuse_observation(record)]
        if not record.keys().isdisjoint(("htmlPath", "bookmarked", "observations")):
            inner = (each for each in listed(record.get("observations")) if isinstance(each, Mapping))
            return [_langfuse_trace(record), *map(_langfuse_observation, inner)]
    return _request_and_response(record)


def _request_and_response(record: Mapping[str, Any]) -> list[Call] | None:
    if "role" in record:
        return None
    response = _response(record)
    sent = next((value for name in REQUESTS if _is_request(value := _body(record.get(name)))), None)
    if isinstance(sent, Mapping):
        return [Call("a call a record", sent, response, {**sent, **record})]
    is_answered = response is not None or any(name in record for name in _RESPONSES)
    follows = "previous_response_id" in record or field(response, "object") == "response" or is_held(record)
    if (holds_messages(record) and is_answered) or (follows and "input" in record):
        return [Call("a call a record", record, response, record)]
    return [Call("a call a record", sent, response, record)] if sent is not None and is_answered else None


def request_in(record: Mapping[str, Any]) -> Any:
    """The body of a request to a model, which may be the record itself, or None."""
    sent = next((value for name in (*REQUESTS, "data") if _is_request(value := _body(record.get(name)))), None)
    return record if sent is None and _is_request(record) else sent


def response_in(record: Mapping[str, Any]) -> Any:
    """A model's response, which may be the record itself, or None."""
    bodies = (record, *(_body(decoded(record.get(name))) for name in ("body", "payload", "data")))
    marked = (body for body in bodies if isinstance(body, Mapping) and ("choices" in body or _is_response(body)))
    is_named = any(str(record.get(name)).endswith("response") for name in ("type", "event", "direction"))
    return next(marked, None) or _response(record) or (first(record, ("content", "text")) if is_named else None)


def _body(value: Any) -> Any:
    inner = decoded(first(value, _BODIES)) if isinstance(value, Mapping) else None
    return inner if isinstance(inner, Mapping | list) else value


def _response(record: Mapping[str, Any]) -> Any:
    """Under a usual name, or else known by its own marks."""
    if "choices" in record:
        return {"id": record.get("id"), "choices": record["choices"]}
    if (named := first(record, _RESPONSES)) is not None:
        return _body(decoded(named))
    return next((value for value in record.values() if isinstance(value, dict) and _is_response(value)), None)


def _is_response(value: Mapping[str, Any]) -> bool:
    return value.get("object") in ("chat.completion", "response") or {"stop_reason", "content"} <= value.keys()


def is_held(request: Any) -> bool:
    """Whether OpenAI holds the history, as it does for a request that names a conversation."""
    return isinstance(request, Mapping) and {"model", "input"} <= request.keys() and bool(request.get("conversation"))


def _is_request(value: Any) -> bool:
    if isinstance(value, Mapping):
        return holds_messages(value) or ("model" in value and ("input" in value or "contents" in value))
    return isinstance(value, list) and bool(value) and all(isinstance(item, Mapping) for item in value)


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value := decoded(value), Mapping) else {}


def _optional_fields(metadata: Any, conversation: Any, time: Any) -> dict[str, Any]:
    """An application's own metadata may hold anything under our other names."""
    own = {name: value for name, value in _mapping(metadata).items() if name in ("topic", "rating", "thumbs")}
    return own | {"conversation_id": conversation, "time": time}


def _langfuse_trace(trace: Mapping[str, Any]) -> Call:
    fields = _optional_fields(trace.get("metadata"), first(trace, ("sessionId", "session_id")), trace.get("timestamp"))
    return Call("Langfuse", trace.get("input"), trace.get("output"), fields, str(trace.get("id") or ""), True)


def _langfuse_observation(step: Mapping[str, Any]) -> Call:
    session, start = first(step, ("sessionId", "session_id")), first(step, ("startTime", "start_time"))
    is_model = step.get("type") == "GENERATION"
    has_parent = first(step, ("parentObservationId", "parent_observation_id"))
    is_root = step.get("type") in ("SPAN", "AGENT", "CHAIN") and not has_parent
    request, response = (step.get("input"), step.get("output")) if is_model or is_root else (None, None)
    trace, ended = str(first(step, ("traceId", "trace_id")) or ""), first(step, ("endTime", "end_time"))
    fields = _optional_fields(step.get("metadata"), session, start)
    return Call("Langfuse", request, response, fields, trace, is_root, ended)


def _langsmith(root: Mapping[str, Any]) -> Iterator[Call]:
    """A run's own `session_id` is its project."""
    runs = [(root, not root.get("parent_run_id"))]
    for run, is_outermost in runs:
        metadata = _mapping(_mapping(run.get("extra")).get("metadata") or run.get("metadata"))
        fields = _optional_fields(metadata, first(metadata, _THREADS) or run.get("thread_id"), run.get("start_time"))
        is_root = is_outermost and run.get("run_type") == "chain"
        spoken = is_root or run.get("run_type") in ("llm", "chat_model")
        request, response = (run.get("inputs"), run.get("outputs")) if spoken else (None, None)
        trace = str(run.get("trace_id") or root.get("parent_run_id") or root.get("id") or "")
        yield Call("LangSmith", request, response, fields, trace, is_root, run.get("end_time"))
        runs += [(child, False) for child in listed(run.get("child_runs")) if isinstance(child, Mapping)]


def _phoenix(span: Mapping[str, Any]) -> Call:
    """A row of its table of spans, without the empty cells."""
    sent, answers = (_undotted(decoded(span.get(f"llm.{side}_messages"))) for side in ("input", "output"))
    is_root = span.get("span_kind") in ("CHAIN", "AGENT") and "parent_id" not in span
    spoken = span if is_root or span.get("span_kind", "LLM") == "LLM" else {}
    request, response = sent or spoken.get("input.value"), listed(answers)[:1] or spoken.get("output.value")
    fields = _optional_fields(span.get("metadata"), span.get("session.id"), span.get("start_time"))
    trace = str(span.get("context.trace_id") or "")
    return Call("Phoenix", request, response, fields, trace, is_root, span.get("end_time"))


def _undotted(value: Any) -> Any:
    """OpenInference writes {"message.role": …} or {"message": {"role": …}}, and likewise its parts and its calls."""
    if not isinstance(value, Mapping):
        return [_undotted(item) for item in value] if isinstance(value, list) else value
    inner = _mapping(first(value, ("message", "message_content", "tool_call"))) or value
    named = {str(key).rpartition(".")[2]: _undotted(item) for key, item in inner.items() if item is not None}
    return {"content": named.pop("contents", None)} | named if "role" in named else named


def _otlp_spans(record: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    for resource in listed(first(record, ("resourceSpans", "resourceLogs"))):
        for scope in listed(first(_mapping(resource), ("scopeSpans", "scopeLogs"))):
            yield from map(_mapping, listed(first(_mapping(scope), ("spans", "logRecords"))))


def _attributes(given: Any) -> Mapping[str, Any]:
    """OTLP has a list of keys and typed values, where the SDK has an object."""
    if not isinstance(given := decoded(given), list):
        return _mapping(given)
    return {str(field(pair, "key")): _untyped(field(pair, "value")) for pair in given}


def _untyped(typed: Any) -> Any:
    kind, value = next(iter(_mapping(typed).items()), (None, None))
    if kind == "arrayValue":
        return [_untyped(item) for item in listed(field(value, "values"))]
    return _attributes(field(value, "values")) if kind == "kvlistValue" else value


def _span(span: Mapping[str, Any]) -> Call:
    attributes = dict(_attributes(span.get("attributes")))
    for event in listed(span.get("events")):
        attributes = {**_attributes(field(event, "attributes")), **attributes}
    numbered: dict[bool, dict[int, dict[str, Any]]] = {True: {}, False: {}}
    for name, value in attributes.items():
        if found := _NUMBERED.fullmatch(str(name)):
            sent = found[1] in ("prompt", "input_messages")
            numbered[sent].setdefault(int(found[2][:9]), {"content": None})[found[3]] = value
    history, answers = (
        decoded(attributes.get(f"gen_ai.{side}.messages")) or [message for _, message in sorted(numbered[sent].items())]
        for side, sent in (("input", True), ("output", False))
    )
    is_root = attributes.get("gen_ai.operation.name") in ("invoke_agent", "invoke_workflow")
    request = {"messages": history, "system": decoded(attributes.get("gen_ai.system_instructions"))}
    conversation = first(attributes, ("gen_ai.conversation.id", "session.id"))
    return Call(
        "OpenTelemetry",
        request if history else None,
        answers if is_root else listed(answers)[:1],  # A model's several messages are choices.
        {"conversation_id": conversation, "time": first(span, ("start_time", "startTimeUnixNano", "timeUnixNano"))},
        str(field(span, "context", "trace_id") or first(span, ("traceId", "trace_id")) or ""),
        is_root,
        first(span, ("end_time", "endTimeUnixNano")),
    )
