"""The examples that plug the monitor into other libraries, against those libraries."""

import asyncio
import runpy
from pathlib import Path

import pytest

from dissat.conversation import ToolUse

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_opentelemetry_gets_scores_and_no_text():
    logs = pytest.importorskip("opentelemetry.sdk.logs")
    from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor

    provider, exporter = logs.LoggerProvider(), InMemoryLogRecordExporter()
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    runpy.run_path(str(EXAMPLES / "opentelemetry_events.py"))["main"](provider.get_logger("test"))
    records = [found.log_record for found in exporter.get_finished_logs()]
    assert {record.event_name for record in records} == {"gen_ai.evaluation.result"}
    verdicts = [record.attributes["gen_ai.evaluation.score.label"] for record in records]
    assert verdicts == ["content", "calm", "dissatisfied", "needs_attention"]
    sent = str([(record.body, dict(record.attributes)) for record in records])
    assert not any(word in sent for word in ("parcel", "jazz", "listening"))


def test_a_livekit_session_raises_the_alarm(models):
    agents = pytest.importorskip("livekit.agents", reason=".ci/frameworks runs it, as it pins other libraries")
    llm = agents.llm
    call = llm.FunctionToolCall(name="track", arguments="{}", call_id="1")
    script = [{"tool_calls": [call]}, {"content": "Do you like jazz?"}, {"content": "Sorry."}]

    class Stream(llm.LLMStream):
        async def _run(self):
            self._event_ch.send_nowait(llm.ChatChunk(id="1", delta=llm.ChoiceDelta(role="assistant", **script.pop(0))))

    class Scripted(llm.LLM):
        def chat(self, *, chat_ctx, tools, conn_options, **_):
            return Stream(self, chat_ctx=chat_ctx, tools=tools, conn_options=conn_options)

    @agents.function_tool
    async def track():
        """Tracks the parcel."""
        raise agents.ToolError("the carrier is down")

    async def converse():
        # Text alone, with no room and no model of LiveKit's: nothing leaves the process.
        session = agents.AgentSession(llm=Scripted(), vad=None, turn_handling={"turn_detection": "manual"})
        alarms = asyncio.Queue()
        following = runpy.run_path(str(EXAMPLES / "livekit_monitor.py"))["follow"](
            session, models["monitor"], alarms.put
        )
        await session.start(agents.Agent(instructions="Help.", tools=[track]), record=False)
        for said in ("Where is my parcel?", "You are not listening to me!"):
            await session.run(user_input=said)
        await session.aclose()
        await asyncio.wait_for(following, 60)
        return [alarms.get_nowait() for _ in range(alarms.qsize())]

    state = models["monitor"].start()
    readings = [
        state.update("Where is my parcel?"),
        state.update(tools=ToolUse("track", "{}", "", failed=True)),
        state.update(bot="Do you like jazz?"),
        state.update("You are not listening to me!"),
    ]
    assert asyncio.run(converse()) == [next(reading for reading in readings if reading.needs_attention)]
