from types import SimpleNamespace as Object

import pytest

from dissat.reading.deltas import read_delta

PIECES = ("At", " ", "seven.")
STREAMS = {
    "strings": [*PIECES, None],
    "openai chat": [
        {"choices": [{"index": 0, "delta": {"role": "assistant", "reasoning_content": "hmm"}}]},
        {"choices": [{"index": 1, "delta": {"content": "Another choice."}}]},
        *(Object(choices=[Object(index=0, delta=Object(content=piece))]) for piece in PIECES),
        {"choices": [{"index": 0, "delta": {"tool_calls": [{"function": {"arguments": "{"}}]}}]},
        {"choices": [], "usage": {}},
    ],
    "openai responses": [
        {"type": "response.reasoning_summary_text.delta", "delta": "hmm"},
        *({"type": "response.output_text.delta", "delta": piece} for piece in PIECES),
        {"type": "response.output_text.done", "text": "At seven."},
        {"type": "response.function_call_arguments.delta", "delta": "{"},
    ],
    "anthropic": [
        {"type": "message_start", "message": {"role": "assistant", "content": []}},
        {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "hmm"}},
        {"type": "content_block_start", "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "delta": {"type": "text_delta", "text": piece}} for piece in PIECES),
        {"type": "text", "text": "seven.", "snapshot": "At seven."},
        {"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": "{"}},
    ],
    "gemini": [
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "hmm", "thought": True}]}}]},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": piece} for piece in PIECES]}}]},
        {"candidates": [{"finishReason": "STOP"}]},
        Object(candidates=None),
    ],
    "bedrock": [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockDelta": {"delta": {"reasoningContent": {"text": "hmm"}}}},
        *({"contentBlockDelta": {"delta": {"text": piece}}} for piece in PIECES),
    ],
    "langchain": [
        Object(type="AIMessageChunk", content=[{"type": "reasoning", "reasoning": "hmm"}]),
        *(Object(type="AIMessageChunk", content=piece) for piece in PIECES),
        Object(type="tool", content="7:00"),
    ],
    "llamaindex": [Object(delta=piece, message=Object(content="all so far")) for piece in PIECES],
}


@pytest.mark.parametrize("client", STREAMS)
def test_a_streams_chunks_add_up_to_what_was_said(client):
    assert "".join(map(read_delta, STREAMS[client])) == "At seven."


@pytest.mark.parametrize("chunk", [7, b"At", {"words": "At"}])
def test_what_is_no_chunk_is_refused(chunk):
    with pytest.raises(TypeError, match="a chunk is"):
        read_delta(chunk)
