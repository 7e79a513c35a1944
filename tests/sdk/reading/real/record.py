"""Holds one conversation with each real library, checks how its objects are read, and saves what it writes.

Usage: record.py FOLDER [LIBRARY...]. `.ci/frameworks` runs it with the newest versions. Every model is scripted, and
nothing touches the network.
"""

import asyncio
import json
import os
import sys
from importlib.metadata import version
from pathlib import Path

from dissat import Logs
from dissat.reading.candidates import read_candidates
from dissat.reading.deltas import read_delta
from dissat.reading.messages import read_conversation

PROMPT, ASK, ANSWER, AGAIN = "Be brief.", "When does the pool open?", "At seven.", "That is wrong, it was shut."
SORRY, TOOL, ARGUMENTS, RESULT = "Sorry, at nine.", "hours", {"place": "pool"}, "07:00"
TURNS = [("user", ASK), ("bot", ANSWER), ("user", AGAIN)]
PIECES = ("At", " seven.")


def check_conversation(conversation, turns=TURNS):
    assert [(turn.role, turn.text) for turn in conversation.turns] == turns, conversation
    [use] = conversation.tools
    assert (use.name, json.loads(use.arguments), use.after) == (TOOL, ARGUMENTS, 1), use
    assert RESULT in use.result and not use.failed, use


def check(kind, given):
    """`kind` says what `given` is, and so what it must be read as."""
    if kind == "history":
        check_conversation(read_conversation(given))
        [conversation] = Logs([given])
        check_conversation(conversation)
    elif kind == "run":
        check_conversation(read_conversation(given), [*TURNS, ("bot", SORRY)])
    elif kind == "log":
        [conversation] = Logs(given)
        check_conversation(conversation, [*TURNS, ("bot", SORRY)])
    elif kind == "stream":
        assert "".join(map(read_delta, given)) == ANSWER
    else:
        [candidate] = read_candidates(given)
        assert read_candidates([given]) == [candidate]
        calls = [(name, json.loads(arguments)) for name, arguments in candidate.calls]
        assert (candidate.text, calls) == ((ANSWER, []) if kind == "reply" else ("", [(TOOL, ARGUMENTS)])), candidate


def hours(place: str) -> str:
    """When a place opens."""
    return RESULT


def with_dumps(**objects):
    """Each object, and then as pydantic saves it."""

    def dumped(value):
        if isinstance(value, list):
            return list(map(dumped, value))
        return value.model_dump(mode="json", exclude_none=True) if hasattr(value, "model_dump") else value

    for kind, given in objects.items():
        yield kind, given, dumped(given)


def completion(text=None):
    call = {"id": "c1", "type": "function", "function": {"name": TOOL, "arguments": json.dumps(ARGUMENTS)}}
    message = {"role": "assistant", "content": text, "tool_calls": None if text else [call]}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    return {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def response_items():
    from openai.types import responses

    def said(text):
        part = responses.ResponseOutputText(type="output_text", text=text, annotations=[])
        return responses.ResponseOutputMessage(
            id=f"msg_{len(text)}", type="message", role="assistant", status="completed", content=[part]
        )

    call = responses.ResponseFunctionToolCall(
        type="function_call", call_id="c1", name=TOOL, arguments=json.dumps(ARGUMENTS)
    )
    return responses.ResponseReasoningItem(id="rs_1", type="reasoning", summary=[]), call, said(ANSWER), said(SORRY)


def openai():
    from openai.types import realtime, responses
    from openai.types.chat import ChatCompletion, ChatCompletionChunk
    from pydantic import TypeAdapter

    call, reply = ChatCompletion(**completion()), ChatCompletion(**completion(ANSWER))
    result = {"role": "tool", "tool_call_id": "c1", "content": RESULT}
    ask, again = ({"role": "user", "content": text} for text in (ASK, AGAIN))
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    yield from with_dumps(
        history=[ask, call.choices[0].message, result, reply.choices[0].message, again],
        reply=reply,
        call=call,
        stream=[ChatCompletionChunk(**head, choices=[{"index": 0, "delta": {"content": p}}]) for p in PIECES],
    )
    thought, call, answer, _ = response_items()
    rest = {"id": "resp_1", "created_at": 1, "model": "m", "object": "response", "tools": [], "tool_choice": "auto"}
    result = {"type": "function_call_output", "call_id": "c1", "output": RESULT}
    where = {"content_index": 0, "item_id": "1", "output_index": 0, "sequence_number": 0, "logprobs": []}
    yield from with_dumps(
        history=[ask, thought, call, result, answer, again],
        reply=responses.Response(**rest, parallel_tool_calls=True, output=[thought, answer]),
        call=responses.Response(**rest, parallel_tool_calls=True, output=[thought, call]),
        stream=[responses.ResponseTextDeltaEvent(type="response.output_text.delta", delta=p, **where) for p in PIECES],
    )

    def heard(role, kind, text):
        return {"type": "message", "role": role, "content": [{"type": kind, "transcript": text}]}

    items = [heard("user", "input_audio", ASK), call.model_dump(exclude_none=True), result]
    items += [heard("assistant", "output_audio", ANSWER), heard("user", "input_audio", AGAIN)]
    yield from with_dumps(history=TypeAdapter(list[realtime.ConversationItem]).validate_python(items))


def openai_agents():
    import agents
    from agents.realtime import items

    agents.set_tracing_disabled(True)
    thought, call, answer, sorry = response_items()

    class Scripted(agents.Model):
        outputs = iter(([thought, call], [answer], [sorry], [answer]))

        async def get_response(self, *_, **__):
            return agents.ModelResponse(next(self.outputs), agents.Usage(), None)

        def stream_response(self, *_, **__):
            raise NotImplementedError

    agent = agents.Agent("desk", instructions=PROMPT, model=Scripted(), tools=[agents.function_tool(hours)])
    first = agents.Runner.run_sync(agent, ASK)
    history = [*first.to_input_list(), {"role": "user", "content": AGAIN}]
    yield "history", history, history
    yield "history", [history[0], *first.new_items, history[-1]], None
    yield "run", agents.Runner.run_sync(agent, history), None
    yield "reply", agents.Runner.run_sync(agent, ASK), None
    yield "call", first.raw_responses[0], None
    used = {"call_id": "c1", "status": "completed", "arguments": call.arguments, "name": TOOL, "output": RESULT}
    yield from with_dumps(
        history=[
            items.UserMessageItem(item_id="1", content=[items.InputAudio(transcript=ASK)]),
            items.RealtimeToolCallItem(item_id="2", **used),
            items.AssistantMessageItem(item_id="3", content=[items.AssistantAudio(transcript=ANSWER)]),
            items.UserMessageItem(item_id="4", content=[items.InputText(text=AGAIN)]),
        ]
    )


def anthropic():
    from anthropic import types

    def message(block):
        thought = {"type": "thinking", "thinking": "hmm", "signature": "s"}
        rest = {"id": "1", "model": "m", "type": "message", "usage": {"input_tokens": 1, "output_tokens": 1}}
        return types.Message(role="assistant", content=[thought, block], stop_reason="end_turn", **rest)

    call = message({"type": "tool_use", "id": "c1", "name": TOOL, "input": ARGUMENTS})
    reply = message({"type": "text", "text": ANSWER})
    result = types.ToolResultBlockParam(type="tool_result", tool_use_id="c1", content=RESULT)
    ask, answered, again = ({"role": "user", "content": content} for content in (ASK, [result], AGAIN))
    deltas = (types.TextDelta(type="text_delta", text=piece) for piece in PIECES)
    yield from with_dumps(
        history=[ask, call, answered, reply, again],
        reply=reply,
        call=call,
        stream=[types.RawContentBlockDeltaEvent(type="content_block_delta", index=0, delta=d) for d in deltas],
    )


def google_genai():
    from google.genai import interactions, types

    def response(*parts):
        return types.GenerateContentResponse(candidates=[types.Candidate(content=types.ModelContent(list(parts)))])

    call, thought = types.Part.from_function_call(name=TOOL, args=ARGUMENTS), types.Part(text="hmm", thought=True)
    result = types.Part.from_function_response(name=TOOL, response={"output": RESULT})
    history = [types.UserContent(ASK), types.ModelContent([thought, call]), types.UserContent([result])]
    yield from with_dumps(
        history=[*history, types.ModelContent(ANSWER), types.UserContent(AGAIN)],
        reply=response(thought, types.Part(text=ANSWER)),
        call=response(call),
        stream=[response(thought), *(response(types.Part(text=piece)) for piece in PIECES)],
    )

    def interaction(*steps):
        return interactions.Interaction.model_validate({"id": "1", "status": "completed", "steps": list(steps)})

    ask, answer, again = (
        {"type": "model_output" if role == "bot" else "user_input", "content": [{"type": "text", "text": text}]}
        for role, text in TURNS
    )
    call = {"type": "function_call", "id": "c1", "name": TOOL, "arguments": ARGUMENTS}
    result = {"type": "function_result", "call_id": "c1", "name": TOOL, "result": RESULT}
    yield from with_dumps(
        history=interaction(ask, {"type": "thought"}, call, result, answer, again),
        reply=interaction(ask, answer),
        call=interaction(call),
        stream=[interactions.StepDelta(index=0, delta={"type": "text", "text": piece}) for piece in PIECES],
    )


def botocore():
    """Bedrock has no objects. Its service model checks the request, and its parser gives the response."""
    from botocore import parsers, session, validate

    operation = session.get_session().get_service_model("bedrock-runtime").operation_model("Converse")

    def response(block):
        body = json.dumps({"output": {"message": {"role": "assistant", "content": [block]}}, "stopReason": "end_turn"})
        given = {"body": body.encode(), "headers": {}, "status_code": 200}
        return parsers.create_parser("rest-json").parse(given, operation.output_shape)

    call, reply = (
        response({"toolUse": {"toolUseId": "c1", "name": TOOL, "input": ARGUMENTS}}),
        response({"text": ANSWER}),
    )
    result = {"toolResult": {"toolUseId": "c1", "content": [{"json": {"opens": RESULT}}], "status": "success"}}
    ask, answered, again = ({"role": "user", "content": [block]} for block in ({"text": ASK}, result, {"text": AGAIN}))
    messages = [ask, call["output"]["message"], answered, reply["output"]["message"], again]
    request = {"modelId": "m", "system": [{"text": PROMPT}], "messages": messages}
    validate.validate_parameters(request, operation.input_shape)
    yield from with_dumps(history=request, reply=reply, call=call)


def pydantic_ai_slim():
    from pydantic_ai import Agent, messages
    from pydantic_ai.models.function import FunctionModel

    parts = iter((messages.ToolCallPart(TOOL, ARGUMENTS), *map(messages.TextPart, (ANSWER, SORRY, ANSWER))))
    model = FunctionModel(lambda *_: messages.ModelResponse([messages.ThinkingPart("hmm"), next(parts)]))
    agent = Agent(model, instructions=PROMPT, tools=[hours])
    second = agent.run_sync(AGAIN, message_history=agent.run_sync(ASK).all_messages())
    history, saved = second.all_messages(), json.loads(second.all_messages_json())
    yield "run", second, None
    yield "history", history[:-1], saved[:-1]
    yield "call", history[1], saved[1]
    yield "reply", history[3], saved[3]
    yield "reply", agent.run_sync(ASK), None
    start = messages.PartStartEvent(index=0, part=messages.TextPart(PIECES[0]))
    yield "stream", [start, messages.PartDeltaEvent(index=0, delta=messages.TextPartDelta(PIECES[1]))], None


def livekit_agents():
    from livekit.agents import llm

    context = llm.ChatContext()
    context.add_message(role="system", content=PROMPT)
    context.insert(llm.AgentHandoff(new_agent_id="desk"))
    context.add_message(role="user", content=ASK)
    context.insert(llm.FunctionCall(call_id="c1", name=TOOL, arguments=json.dumps(ARGUMENTS)))
    context.insert(llm.FunctionCallOutput(call_id="c1", name=TOOL, output=RESULT, is_error=False))
    context.add_message(role="assistant", content=ANSWER)
    context.add_message(role="user", content=AGAIN)
    yield "history", context, context.to_dict()
    yield from with_dumps(stream=[llm.ChatChunk(id="1", delta=llm.ChoiceDelta(content=piece)) for piece in PIECES])


def pipecat_ai():
    from pipecat.frames.frames import LLMTextFrame
    from pipecat.processors.aggregators.llm_context import LLMContext, LLMSpecificMessage

    context = LLMContext([{"role": "system", "content": PROMPT}, {"role": "user", "content": ASK}])
    context.add_message(LLMSpecificMessage("google", {"type": "thought_signature", "signature": "s"}))
    context.add_message(LLMSpecificMessage("anthropic", {"type": "thought", "text": "hmm", "signature": "s"}))
    context.add_message(completion()["choices"][0]["message"])
    context.add_message({"role": "tool", "tool_call_id": "c1", "content": RESULT})
    context.add_messages([{"role": "assistant", "content": ANSWER}, {"role": "user", "content": AGAIN}])
    yield "history", context, [message for message in context.get_messages() if isinstance(message, dict)]
    yield "stream", list(map(LLMTextFrame, PIECES)), None


def llama_index_core():
    from llama_index.core.base.llms.types import ChatMessage, ChatResponse, TextBlock, ThinkingBlock, ToolCallBlock
    from llama_index.core.memory import ChatMemoryBuffer

    call = ChatMessage(
        role="assistant", blocks=[ToolCallBlock(tool_call_id="c1", tool_name=TOOL, tool_kwargs=ARGUMENTS)]
    )
    result = ChatMessage(RESULT, role="tool", additional_kwargs={"tool_call_id": "c1"})
    answer = ChatMessage(role="assistant", blocks=[ThinkingBlock(content="hmm"), TextBlock(text=ANSWER)])
    history = [ChatMessage(PROMPT, role="system"), ChatMessage(ASK), call, result, answer, ChatMessage(AGAIN)]
    yield from with_dumps(
        history=history,
        reply=ChatResponse(message=answer),
        call=ChatResponse(message=call),
        stream=[ChatResponse(message=answer, delta=piece) for piece in PIECES],
    )
    yield "history", ChatMemoryBuffer.from_defaults(history, tokenizer_fn=str.split), None


def langchain_messages():
    from langchain_core import messages

    call = messages.AIMessage("", tool_calls=[{"id": "c1", "name": TOOL, "args": ARGUMENTS}])
    opening = [messages.SystemMessage(PROMPT), messages.HumanMessage(ASK)]
    result = messages.ToolMessage(RESULT, tool_call_id="c1")
    return [*opening, call, result, messages.AIMessage(ANSWER), messages.HumanMessage(AGAIN)]


def langchain_core():
    from langchain_core import load, messages, outputs

    history = [*langchain_messages(), messages.RemoveMessage("1")]
    yield "history", history, messages.messages_to_dict(history)
    yield "history", history, load.dumpd(history)
    yield from with_dumps(
        history=history,
        reply=outputs.LLMResult(generations=[[outputs.ChatGeneration(message=history[4])]]),
        stream=list(map(messages.AIMessageChunk, PIECES)),
    )
    yield "call", outputs.ChatResult(generations=[outputs.ChatGeneration(message=history[2])]), None


def langsmith():
    """The runs of a traced chain, as LangChain hands them to LangSmith."""
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableLambda
    from langchain_core.tracers import BaseTracer
    from langsmith._internal._serde import dumps_json

    roots = []

    class Collector(BaseTracer):
        def _persist_run(self, run):
            roots.append(run)

    history, collector = langchain_messages(), Collector(_schema_format="original+chat")  # As LangChainTracer has it.
    model = GenericFakeChatModel(messages=iter((history[2], history[4], AIMessage(SORRY))))

    def desk(asked):
        reply = [model.invoke(history[:end]) for end in ((2, 4) if asked["question"] == ASK else (6,))][-1]
        return {"answer": reply.content}

    for question in (ASK, AGAIN):
        config = {"callbacks": [collector], "metadata": {"thread_id": "t1"}}
        RunnableLambda(desk).invoke({"question": question}, config)

    keys = (
        "id",
        "name",
        "run_type",
        "inputs",
        "outputs",
        "extra",
        "start_time",
        "end_time",
        "parent_run_id",
        "trace_id",
    )
    runs = [run for root in roots for run in (root, *root.child_runs)]
    saved = [json.loads(dumps_json({key: getattr(run, key) for key in keys})) for run in runs]
    for run in saved:
        run["extra"].pop("runtime", None)
    yield "log", saved, saved
    yield "log", [run for run in saved if run["run_type"] != "chain"], None


def langfuse():
    """What the API gives, through the client's own models. No Langfuse server wrote it."""
    from langfuse.api import ObservationV2

    result = {"role": "tool", "tool_call_id": "c1", "content": RESULT}
    call, answer, sorry = (completion(text)["choices"][0]["message"] for text in (None, ANSWER, SORRY))
    history = [{"role": "user", "content": ASK}, call, result, answer, {"role": "user", "content": AGAIN}, sorry]
    steps = [("1", "SPAN", ASK, ANSWER), *(("1", "GENERATION", history[:n], history[n]) for n in (1, 3))]
    steps += [("2", "SPAN", AGAIN, SORRY), ("2", "GENERATION", history[:5], sorry)]
    observations = [
        ObservationV2(
            id=f"o{n}",
            trace_id=trace,
            project_id="p",
            session_id="s1",
            type=kind,
            input=json.dumps(sent) if kind != "SPAN" else sent,
            output=json.dumps(got) if kind != "SPAN" else got,
            start_time=f"2026-01-02T10:00:0{n}Z",
            parent_observation_id=None if kind == "SPAN" else "root",
        )
        for n, (trace, kind, sent, got) in enumerate(steps)
    ]
    saved = [json.loads(each.model_dump_json(by_alias=True, exclude_none=True)) for each in reversed(observations)]
    yield "log", saved, saved


def opentelemetry_sdk():
    """The spans of Pydantic AI's own instrumentation, as the SDK and as OTLP write them."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic_ai import Agent, InstrumentationSettings, messages
    from pydantic_ai.models.function import FunctionModel

    provider = TracerProvider(resource=Resource({"service.name": "desk"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    parts = iter((messages.ToolCallPart(TOOL, ARGUMENTS), *map(messages.TextPart, (ANSWER, SORRY))))
    agent = Agent(FunctionModel(lambda *_: messages.ModelResponse([next(parts)])), instructions=PROMPT, tools=[hours])
    agent.run_sync(AGAIN, message_history=agent.run_sync(ASK).all_messages())
    spans = exporter.get_finished_spans()
    for saved in ([json.loads(span.to_json()) for span in spans], [MessageToDict(encode_spans(spans))]):
        yield "log", saved, saved


def datasets():
    import datasets

    history = completion()["choices"][0]["message"], {"role": "tool", "tool_call_id": "c1", "content": RESULT}
    said = [{"role": role.replace("bot", "assistant"), "content": text} for role, text in [*TURNS, ("bot", SORRY)]]
    table = datasets.Dataset.from_list([{"id": "a", "messages": [said[0], *history, *said[1:]]}])
    for given in (table, table.with_format("pandas"), table.to_iterable_dataset(), table.to_pandas()):
        yield "log", given, None


LIBRARIES = (
    openai, openai_agents, anthropic, google_genai, botocore, pydantic_ai_slim, livekit_agents, pipecat_ai,
    llama_index_core, langchain_core, langsmith, langfuse, opentelemetry_sdk, datasets,
)  # fmt: skip


def main(folder, *chosen):
    os.environ |= {"LANGSMITH_TRACING": "false", "HF_HUB_OFFLINE": "1", "PYDANTIC_AI_NO_BANNER": "1"}
    asyncio.set_event_loop(asyncio.new_event_loop())
    for library in LIBRARIES:
        if chosen and library.__name__ not in chosen:
            continue
        name, saved = library.__name__.replace("_", "-"), []
        for kind, objects, written in library():
            check(kind, objects)
            if written is not None:
                check(kind, written)
                saved.append(json.dumps({"version": version(name), "kind": kind, "written": written}) + "\n")
        if saved:
            Path(folder, f"{name}.jsonl").write_text("".join(saved))
        print(name, version(name), "is read rightly")


if __name__ == "__main__":
    main(*sys.argv[1:])
