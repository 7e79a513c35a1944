"""The monitor in a LiveKit voice agent. Needs `pip install livekit-agents`.

In your entry point, before `session.start()`, and with one monitor for the process:

    following = follow(session, monitor, on_alarm=transfer_to_a_person)
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from livekit.agents import AgentSession, ConversationItemAddedEvent, FunctionToolsExecutedEvent

from dissat import Reading, SatisfactionMonitor


def follow(
    session: AgentSession[Any], monitor: SatisfactionMonitor, on_alarm: Callable[[Reading], Awaitable[None]]
) -> asyncio.Task[None]:
    """Awaits `on_alarm` each time the alarm goes on. Keep the task, which ends when the session closes."""
    # LiveKit's callbacks cannot wait, so the updates queue up in their order.
    updates: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()

    def spoke(event: ConversationItemAddedEvent) -> None:
        # LiveKit has already cut an interrupted reply down to what the caller heard.
        if (item := event.item).type == "message" and item.role == "user":
            updates.put_nowait({"user": item, "asr_confidence": item.transcript_confidence})
        elif item.type == "message" and item.role == "assistant":
            updates.put_nowait({"bot": item})

    def used_tools(event: FunctionToolsExecutedEvent) -> None:
        updates.put_nowait({"tools": [*event.function_calls, *event.function_call_outputs]})

    async def read() -> None:
        state, alarmed = monitor.start(), False
        while update := await updates.get():
            reading = await state.update_async(**update)
            if reading.needs_attention and not alarmed:
                await on_alarm(reading)
            alarmed = reading.needs_attention

    session.on("conversation_item_added", spoke)
    session.on("function_tools_executed", used_tools)
    session.on("close", lambda _: updates.put_nowait(None))
    return asyncio.create_task(read())
