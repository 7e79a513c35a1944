"""What a generator gave, as what would be said and done, beside the message that it came in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dissat.limits import MAX_CANDIDATES
from dissat.reading.candidates import read_candidates, replies_in
from dissat.reading.objects import field, first, keyed, word
from dissat.speech import without_thinking

# The name and the arguments of each tool that is called.
Calls = tuple[tuple[str, str], ...]

_SENTENCE_END = re.compile(r"""[.!?\u2026]+["'\u201d\u2019)*]*(?=\s|$)|[\u3002\uff01\uff1f]+""")
_NO_END = re.compile(r"(?:(?:^|\n|: )\s*\d+|\b(?:Mr|Mrs|Ms|Dr|Prof|St|vs|[A-HJ-Z]|\w\.\w))\.$")
# Why a sample ended, in the words of OpenAI, Gemini, Anthropic and Ollama.
_ENDINGS = ("finish_reason", "finishReason", "stop_reason", "done_reason")
_CUT_OFF = ("length", "max_tokens")
_BLOCKED = ("content_filter", "safety", "recitation", "blocklist", "prohibited_content")


@dataclass(frozen=True)
class Sample:
    text: str
    calls: Calls = ()
    # None if the generator gave only text.
    message: Any = None


def read_samples(response: Any) -> list[Sample]:
    """From strings, messages or a client's whole response. Raises `InputError` for anything else."""
    replies = list(islice(replies_in(response), MAX_CANDIDATES + 1))
    samples = []
    for reply, read in zip(replies, read_candidates(replies), strict=True):
        ending = (word(first(keyed(reply), _ENDINGS)) or "").lower()
        text, calls, message = without_thinking(read.text).strip(), read.calls, _message_in(reply)
        if ending in _BLOCKED:
            text, calls = "", ()
        elif ending in _CUT_OFF:  # A call's arguments may be half written.
            text, calls = "" if calls else whole_sentences(text), ()
        samples.append(Sample(text, calls, _saying(message, read.text, text, calls)))
    return samples


def _message_in(reply: Any) -> Any:
    if isinstance(reply, str):
        return None
    # OpenAI's choice, LangChain's generation and Gemini's candidate each wrap what belongs in a history.
    content = field(reply, "content")
    return field(reply, "message") or (content if field(content, "parts") else reply)


def _saying(message: Any, given: str, text: str, calls: Calls) -> Any:
    """The history must hold what the user was told, without thinking or a sentence that was cut off."""
    content = field(message, "content")
    if isinstance(content, str) and content.strip() != text:
        if isinstance(message, Mapping):
            return {**message, "content": text}
        if hasattr(message, "model_copy"):
            return message.model_copy(update={"content": text})
    return message if calls or given.strip() == text else None


def whole_sentences(text: str) -> str:
    """What is left of a text that was cut off, without its unfinished sentence.

    >>> whole_sentences("That helps. Ask Dr. Roy about the")
    'That helps.'
    """
    for match in reversed(list(_SENTENCE_END.finditer(text))):
        end = match.end()
        # "It costs 3." may have been going on to "3.50".
        maybe_decimal = end == len(text) and text[-2:-1].isdigit() and text[-1] == "."
        if not maybe_decimal and not _NO_END.search(text, max(0, end - 20), end):
            return text[:end]
    return ""
