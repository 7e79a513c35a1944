"""The chunks of a reply, as a client streams them."""

from typing import Any

from dissat.errors import InputTypeError
from dissat.reading.content import read_body, spoken_text, words_of
from dissat.reading.objects import Keyed, field, first, has_body, keyed, word

# The events of OpenAI's Responses and Realtime whose `delta` is speech. Others carry thoughts, arguments or sound.
_SPOKEN_EVENTS = (
    "response.output_text.delta", "response.refusal.delta", "response.text.delta",
    "response.output_audio_transcript.delta", "response.audio_transcript.delta",
)  # fmt: skip
_BEDROCK_EVENTS = ("messageStart", "contentBlockStart", "contentBlockStop", "messageStop", "metadata")
_LANGCHAIN_TYPES = ("AIMessageChunk", "ai")


def read_delta(chunk: Any) -> str:
    """The spoken text that a chunk adds to a reply.

    Args:
        chunk: A string, or what a stream of OpenAI's chat or Responses, Anthropic, Gemini, Bedrock, LangChain,
            LlamaIndex, LiveKit, Pydantic AI or the Agents SDK yields, as an object or a dict. Of several choices
            in one stream, the one with index 0 is followed.

    Returns:
        The new text, with its spaces. It is empty for thoughts, tool calls and bookkeeping, and for the events
        that repeat text which has come already.

    Raises:
        InputTypeError: It is none of these.
    """
    if chunk is None or isinstance(chunk, str):
        return chunk or ""
    item = keyed(chunk)
    if "choices" in item or "candidates" in item:
        choices = first(item, ("choices", "candidates")) or ()
        ours = next((keyed(choice) for choice in choices if not field(choice, "index")), None)
        return "" if ours is None else _text(keyed(ours.get("delta")) if "delta" in ours else ours)
    kind = word(first(item, ("type", "event_type", "event_kind")))
    if kind is not None and kind not in _LANGCHAIN_TYPES:
        return _event_text(item, kind)
    if "contentBlockDelta" in item:
        return word(field(chunk, "contentBlockDelta", "delta", "text")) or ""
    if "delta" in item:  # LlamaIndex and LiveKit. The first has all the text so far beside it.
        delta = item.get("delta")
        return delta if isinstance(delta, str) else _text(keyed(delta))
    if "message" in item:  # Ollama, and LangChain's ChatGenerationChunk.
        return _text(keyed(item.get("message")))
    if has_body(item):
        return _text(item)
    if any(name in item for name in (*_BEDROCK_EVENTS, "role", "tool_calls", "usageMetadata", "usage_metadata")):
        return ""
    raise InputTypeError(f"a chunk is a string or what a client's stream yields, not {type(chunk).__name__}")


def _event_text(event: Keyed, kind: str) -> str:
    if kind in _SPOKEN_EVENTS:
        return word(event.get("delta")) or ""
    if kind == "raw_response_event":  # The Agents SDK.
        data = keyed(event.get("data"))
        return _event_text(data, inner) if (inner := word(data.get("type"))) in _SPOKEN_EVENTS else ""
    if kind == "chunk":  # OpenAI's stream() helper, whose other events repeat this one.
        return read_delta({"choices": field(event.get("chunk"), "choices")})
    if kind in ("content_block_start", "part_start"):  # Anthropic and Pydantic AI.
        return spoken_text(first(event, ("content_block", "part")))
    delta = keyed(event.get("delta"))
    if kind.endswith("delta") and word(first(delta, ("type", "part_delta_kind"))) in ("text", "text_delta"):
        return word(first(delta, ("text", "content_delta"))) or ""
    return ""


def _text(item: Keyed) -> str:
    """Unlike a whole message's parts, a chunk's are pieces of one text."""
    pieces = (words_of([piece]) for piece in read_body(item, "bot"))
    return "".join(pieces) or word(field(item.get("audio"), "transcript")) or ""
