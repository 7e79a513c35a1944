"""One set of conversations, written in every form, reads back the same."""

import csv
import html
import io
import json
import zipfile
from itertools import count

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from dissat import Logs
from dissat.reading.messages import read_conversation

WORDS = st.lists(
    st.sampled_from(["yes", "no", "café", '"so"', "a,b", "<", "&", "🙄", "7", "{", "it's"]), min_size=1, max_size=3
)
TEXTS = st.lists(WORDS.map(" ".join), min_size=1, max_size=2).map("\n".join).map("Well ".__add__)
TOOLS = st.tuples(st.sampled_from(["find", "book"]), st.fixed_dictionaries({"q": TEXTS}), TEXTS)
# An exchange: what the user says, the tools that are then used, and the reply.
CHATS = st.lists(
    st.lists(st.tuples(TEXTS, st.lists(TOOLS, max_size=2), TEXTS), min_size=1, max_size=3), min_size=1, max_size=3
)


def steps(chat):
    ids = (f"c{n}" for n in count())
    for ask, tools, reply in chat:
        yield "user", ask
        for name, arguments, result in tools:
            yield "call", (call_id := next(ids)), name, arguments
            yield "result", call_id, name, result
        yield "bot", reply


def form(user, bot, call, result):
    writers = {"user": user, "bot": bot, "call": call, "result": result}
    return lambda chat: [writers[kind](*rest) for kind, *rest in steps(chat)]


def speaks(role, key="content", part=lambda text: text, **more):
    return lambda text: {"role": role, key: part(text), **more}


def typed(kind, key="text"):
    return lambda text: [{"type": kind, key: text}]


def untyped(text):
    return [{"text": text}]


def response_call(i, name, arguments):
    return {"type": "function_call", "call_id": i, "name": name, "arguments": json.dumps(arguments)}


def response_result(i, _, text):
    return {"type": "function_call_output", "call_id": i, "output": text}


def pydantic(kind, part_kind, **part):
    return {"kind": kind, "parts": [{"part_kind": part_kind, **part}]}


def langchain(save):
    return form(
        lambda text: save("human", content=text),
        lambda text: save("ai", content=text),
        lambda i, name, arguments: save("ai", content="", tool_calls=[{"id": i, "name": name, "args": arguments}]),
        lambda i, _, text: save("tool", content=text, tool_call_id=i),
    )


MESSAGES = {
    "openai": form(
        speaks("user"),
        speaks("assistant"),
        lambda i, n, a: {
            "role": "assistant",
            "tool_calls": [{"id": i, "function": {"name": n, "arguments": json.dumps(a)}}],
        },
        lambda i, _, text: {"role": "tool", "tool_call_id": i, "content": text},
    ),
    "responses": form(
        speaks("user", part=typed("input_text")),
        speaks("assistant", part=typed("output_text"), type="message"),
        response_call,
        response_result,
    ),
    "realtime": form(
        speaks("user", part=typed("input_audio", "transcript")),
        speaks("assistant", part=typed("output_audio", "transcript")),
        response_call,
        response_result,
    ),
    "livekit": form(
        speaks("user", part=lambda t: [t], type="message"),
        speaks("assistant", part=lambda t: [t], type="message"),
        response_call,
        response_result,
    ),
    "anthropic": form(
        speaks("user"),
        speaks("assistant", part=typed("text")),
        lambda i, n, a: {"role": "assistant", "content": [{"type": "tool_use", "id": i, "name": n, "input": a}]},
        lambda i, _, t: {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": i, "content": typed("text")(t)}],
        },
    ),
    "gemini": form(
        speaks("user", "parts", untyped),
        speaks("model", "parts", untyped),
        lambda _, n, a: {"role": "model", "parts": [{"functionCall": {"name": n, "args": a}}]},
        lambda _, n, text: {"role": "user", "parts": [{"functionResponse": {"name": n, "response": text}}]},
    ),
    "interactions": form(
        lambda t: {"type": "user_input", "content": typed("text")(t)},
        lambda t: {"type": "model_output", "content": typed("text")(t)},
        lambda i, n, a: {"type": "function_call", "id": i, "name": n, "arguments": a},
        lambda i, _, text: {"type": "function_result", "call_id": i, "result": text},
    ),
    "bedrock": form(
        speaks("user", part=untyped),
        speaks("assistant", part=untyped),
        lambda i, n, a: {"role": "assistant", "content": [{"toolUse": {"toolUseId": i, "name": n, "input": a}}]},
        lambda i, _, t: {"role": "user", "content": [{"toolResult": {"toolUseId": i, "content": untyped(t)}}]},
    ),
    "pydantic ai": form(
        lambda t: pydantic("request", "user-prompt", content=t),
        lambda t: pydantic("response", "text", content=t),
        lambda i, n, a: pydantic("response", "tool-call", tool_call_id=i, tool_name=n, args=a),
        lambda i, n, t: pydantic("request", "tool-return", tool_call_id=i, tool_name=n, content=t),
    ),
    "llamaindex": form(
        speaks("user", "blocks", lambda t: [{"block_type": "text", "text": t}]),
        speaks("assistant", "blocks", lambda t: [{"block_type": "text", "text": t}]),
        lambda i, n, a: {
            "role": "assistant",
            "blocks": [{"block_type": "tool_call", "tool_call_id": i, "tool_name": n, "tool_kwargs": a}],
        },
        lambda i, _, t: {
            "role": "tool",
            "blocks": [{"block_type": "text", "text": t}],
            "additional_kwargs": {"tool_call_id": i},
        },
    ),
    "langchain": langchain(lambda kind, **data: {"type": kind, "data": data}),
    "langchain.js": langchain(
        lambda kind, **data: {"lc": 1, "id": ["messages", f"{kind.title()}Message"], "kwargs": data}
    ),
    "sharegpt": form(
        lambda t: {"from": "human", "value": t},
        lambda t: {"from": "gpt", "value": t},
        lambda _, n, a: {"from": "function_call", "value": json.dumps({"name": n, "arguments": a})},
        lambda _, __, text: {"from": "observation", "value": text},
    ),
    "opentelemetry": form(
        speaks("user", "parts", typed("text", "content")),
        speaks("assistant", "parts", typed("text", "content")),
        lambda i, n, a: {"role": "assistant", "parts": [{"type": "tool_call", "id": i, "name": n, "arguments": a}]},
        lambda i, _, t: {"role": "tool", "parts": [{"type": "tool_call_response", "id": i, "response": t}]},
    ),
}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(rows, delimiter=","):
    writer = csv.DictWriter(file := io.StringIO(), list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows({k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()} for row in rows)
    return file.getvalue()


def calls(chats, write, messages="openai"):
    """A record for each message of the model's, with all before it."""
    return [
        write(f"s{n}", history[:i], message)
        for n, history in enumerate(map(MESSAGES[messages], chats))
        for i, message in enumerate(history)
        if message["role"] == "assistant"
    ]


def span(name, history, reply):
    sides = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([reply])}
    return {"context": {}, "attributes": sides | {"gen_ai.conversation.id": name}}


def otlp(*call):
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in span(*call)["attributes"].items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [{"attributes": attributes}]}]}]}


def langfuse(name, history, reply):
    return {"type": "GENERATION", "sessionId": name, "input": history, "output": reply}


def langsmith(name, history, reply):
    run = {"run_type": "llm", "session_id": "project", "extra": {"metadata": {"thread_id": name}}}
    return run | {"inputs": {"messages": history}, "outputs": {"choices": [{"message": reply}]}}


def chatgpt(chat):
    def message(role, text, **more):
        return {"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}} | more

    written = form(
        lambda text: message("user", text),
        lambda text: message("assistant", text),
        lambda _, name, arguments: message("assistant", json.dumps(arguments), recipient=name),
        lambda _, name, text: message("tool", text, author={"role": "tool", "name": name}),
    )(chat)
    return {"mapping": {str(i): {"parent": str(i - 1) if i else None, "message": m} for i, m in enumerate(written)}}


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


def rows(chats):
    blank = dict.fromkeys(("chat", "role", "content", "tool_calls", "tool_call_id"))
    return [blank | message | {"chat": n} for n, chat in enumerate(chats) for message in MESSAGES["openai"](chat)]


def whole(chats):
    return [{"id": n, "messages": MESSAGES["openai"](chat)} for n, chat in enumerate(chats)]


def parquet(records):
    pyarrow, file = pytest.importorskip("pyarrow"), io.BytesIO()
    pytest.importorskip("pyarrow.parquet").write_table(pyarrow.Table.from_pylist(records), file)
    return file.getvalue()


def spoken(chat):
    return [step for step in steps(chat) if step[0] in ("user", "bot")]


def open_webui(chat):
    nodes = {
        str(i): {"parentId": str(i - 1) if i else None, "role": r, "content": t}
        for i, (r, t) in enumerate(spoken(chat))
    }
    return {"chat": {"history": {"messages": nodes, "currentId": str(len(nodes) - 1)}}}


def intercom(chat):
    markup = ((role, html.escape(text).replace("\n", "<br>")) for role, text in spoken(chat))
    source, *parts = ({"author": {"type": role}, "body": f"<p>{text}</p>"} for role, text in markup)
    return {"source": source, "conversation_parts": {"conversation_parts": parts}}


def zendesk(chat):
    return {"requester_id": "user", "comments": [{"author_id": role, "body": text} for role, text in spoken(chat)]}


WITH_TOOLS = {
    **{
        f"{name}, a conversation a line": lambda c, w=w: lines({"messages": w(x)} for x in c)
        for name, w in MESSAGES.items()
    },
    **{
        f"{name}, a message a line": lambda c, w=w: lines(m | {"chat": n} for n, x in enumerate(c) for m in w(x))
        for name, w in MESSAGES.items()
    },
    "a list": lambda c: json.dumps(whole(c), indent=1),
    "calls": lambda c: lines(
        calls(c, lambda s, h, r: {"id": s, "messages": h, "response": {"choices": [{"message": r}]}})
    ),
    "calls with no id": lambda c: lines(
        calls(c, lambda s, h, r: {"request": {"user": s, "messages": h}, "response": r}, "anthropic")
    ),
    "spans": lambda c: "".join(json.dumps(s, indent=1) for s in calls(c, span, "opentelemetry")),
    "otlp": lambda c: lines(calls(c, otlp, "opentelemetry")),
    "langfuse": lambda c: json.dumps({"data": calls(c, langfuse)}),
    "langfuse csv": lambda c: table(calls(c, langfuse)),
    "langsmith": lambda c: lines(calls(c, langsmith)),
    "chatgpt": lambda c: zipped("conversations.json", json.dumps(list(map(chatgpt, c)))),
    "claude": lambda c: json.dumps([{"chat_messages": MESSAGES["anthropic"](x)} for x in c]),
    "csv": lambda c: table(rows(c)),
    "tsv": lambda c: table(rows(c), "\t"),
    "csv of conversations": lambda c: table(whole(c)),
    "parquet": lambda c: parquet(rows(c)),
    "parquet of conversations": lambda c: parquet(whole(c)),
    "row dicts": rows,
    "pandas": lambda c: pytest.importorskip("pandas").DataFrame(rows(c)),
    "pandas rows": lambda c: pytest.importorskip("pandas").DataFrame(rows(c)).to_dict("records"),
    "polars": lambda c: pytest.importorskip("polars").DataFrame(rows(c)),
    "arrow": lambda c: pytest.importorskip("pyarrow").Table.from_pylist(whole(c)),
}
WORDS_ALONE = {
    "open webui": lambda c: json.dumps(list(map(open_webui, c))),
    "intercom": lambda c: lines(map(intercom, c)),
    "zendesk": lambda c: lines(map(zendesk, c)),
    "rasa": lambda c: lines({"events": [{"event": r, "text": t} for r, t in spoken(x)]} for x in c),
    "pairs": lambda c: lines(map(spoken, c)),
    "exchanges": lambda c: table([{"chat": n, "user": a, "bot": b} for n, x in enumerate(c) for a, _, b in x]),
    "transcript": lambda c: "---\n".join("".join(f"{r}: {t}\n" for r, t in spoken(x)) for x in c),
}


def as_read(conversation):
    uses = [(use.after, use.name, json.loads(use.arguments), use.result) for use in conversation.tools]
    return [(turn.role, turn.text) for turn in conversation.turns], uses


def expected(chat, with_tools=True):
    return spoken(chat), [(2 * n + 1, *use) for n, (_, tools, _) in enumerate(chat) for use in tools if with_tools]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("forms") / "log"


@settings(max_examples=15, deadline=None, derandomize=True, phases=[Phase.generate])
@given(chats=CHATS)
def test_every_form_gives_the_same_turns_calls_and_results(path, chats):
    for name, write in MESSAGES.items():
        assert as_read(read_conversation(write(chats[0]))) == expected(chats[0]), name
    for name, write in (WITH_TOOLS | WORDS_ALONE).items():
        if isinstance(source := write(chats), str | bytes):
            path.write_bytes(source.encode() if isinstance(source, str) else source)
            source = path
        assert list(map(as_read, Logs(source))) == [expected(chat, name in WITH_TOOLS) for chat in chats], name
