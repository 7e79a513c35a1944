import http.server
import json
import pickle
import socket
import threading
from email.utils import formatdate
from itertools import pairwise
from time import time
from types import SimpleNamespace

import pytest

from dissat import ChatServer, DissatError
from dissat.responding import endpoint


def numbered(request):
    return [f"That would be option {request['seed']}."]


def test_one_request_carries_the_settings(chat_server, responder_for):
    chat_server.answer = lambda request: [f"Option {i}." for i in range(request["n"])]
    server = ChatServer(chat_server.url, "small", api_key="secret", options={"top_k": 5})
    assert len(responder_for(server, seed=7).respond("Hi").candidates) == 20
    assert chat_server.requests == [
        {"model": "small", "messages": [{"role": "user", "content": "Hi"}], "n": 20, "temperature": 0.7, "top_p": 0.9}
        | {"max_tokens": 256, "seed": 7, "top_k": 5, "path": "/v1/chat/completions", "key": "Bearer secret"}
    ]


@pytest.mark.parametrize("answer", [numbered, lambda r: (400, {"error": "one only"}) if r["n"] > 1 else numbered(r)])
def test_a_server_that_ignores_or_refuses_n_is_asked_again_with_other_seeds(chat_server, responder_for, answer):
    chat_server.answer = answer
    reply = responder_for(ChatServer(f"{chat_server.url}/v1/"), samples=6, seed=0).respond("Hi")
    assert sorted(c.text for c in reply.candidates) == [f"That would be option {i}." for i in range(6)]


def test_a_cut_off_choice_loses_its_last_words_and_thoughts_are_not_said(chat_server, responder_for):
    choices = [
        {"message": {"content": "<think>Greet.</think>\nHello there. How are"}, "finish_reason": "length"},
        {"message": {"content": None}, "finish_reason": "content_filter"},
    ]
    chat_server.answer = lambda request: (200, {"choices": choices})
    reply = responder_for(ChatServer(chat_server.url), samples=2).respond("Hi")
    assert [(c.text, c.dropped) for c in reply.candidates] == [("Hello there.", None), ("", "empty")]


def test_no_choices_is_a_hand_over(chat_server, responder_for):
    chat_server.answer = lambda request: []
    reply = responder_for(ChatServer(chat_server.url)).respond("Hi")
    assert (reply.text, reply.hand_over, len(chat_server.requests)) == (None, "no_candidates", 1)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, {"error": {"message": "bad key secret"}}), r"answered 401.*bad key \*\*\*"),
        ((500, b"out of memory"), "answered 500: out of memory"),
        ((200, b"<html>"), 'no list of "choices": <html>'),
        ((200, {"choices": None}), 'no list of "choices"'),
    ],
)
def test_an_error_names_the_server_and_its_words(chat_server, responder_for, answer, message):
    chat_server.answer = lambda request: answer
    with pytest.raises(OSError, match=f"{chat_server.url}.*{message}") as caught:
        responder_for(ChatServer(chat_server.url, api_key="secret")).respond("Hi")
    assert isinstance(caught.value, DissatError)


def test_a_server_that_is_down(responder_for):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(DissatError, match="no answer from"):
            responder_for(ChatServer(f"http://127.0.0.1:{reserved.getsockname()[1]}")).respond("Hi")


def test_silence_is_an_error_at_the_time_out_and_a_hand_over_at_a_deadline(chat_server, responder_for):
    chat_server.answer = lambda request: [chat_server.over.wait()]
    with pytest.raises(TimeoutError, match=r"within 0\.05 s"):
        responder_for(ChatServer(chat_server.url, timeout=0.05)).respond("Hi")
    assert responder_for(ChatServer(chat_server.url)).respond("Hi", deadline=0.05).hand_over == "no_candidates"


def test_what_arrived_before_a_failure_is_used(chat_server, responder_for, caplog):
    chat_server.answer = lambda request: (502, b"down") if request["seed"] % 2 else numbered(request)
    assert len(responder_for(ChatServer(chat_server.url), samples=6, seed=0).respond("Hi").candidates) == 3
    assert "3 of 6 samples" in caplog.text


@pytest.mark.parametrize("url", ["localhost:8080", "ftp://localhost", "http://localhost:port", None])
def test_a_bad_address(url):
    with pytest.raises(ValueError, match="url is an address"):
        ChatServer(url)


def choices(*messages, ending="stop"):
    return 200, {"choices": [{"message": {"role": "assistant", **m}, "finish_reason": ending} for m in messages]}


def as_openais_reasoning_models(request):
    if "max_tokens" in request:
        said = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
        return 400, {"error": {"message": said, "param": "max_tokens"}}
    for name, value in request.items():
        if name in ("temperature", "top_p") or (value is None and name != "key"):
            return 400, {"error": {"message": f"Unsupported value: '{name}' does not support {value}", "param": name}}
    return ["At seven."] * request["n"]


def test_a_reasoning_models_refusals_are_learned_once(chat_server, responder_for):
    chat_server.answer = as_openais_reasoning_models
    responder = responder_for(ChatServer(chat_server.url), samples=2)
    assert responder.respond("When do you open?").text == "At seven."
    chat_server.requests.clear()
    pickle.loads(pickle.dumps(responder)).respond("When do you open?")
    assert [request["max_completion_tokens"] for request in chat_server.requests] == [4096]


def test_options_of_none_take_fields_out(chat_server, responder_for):
    chat_server.answer = as_openais_reasoning_models
    options = {"max_completion_tokens": 900, "temperature": None, "top_p": None}
    responder_for(ChatServer(chat_server.url, options=options)).respond("When do you open?")
    assert [request["max_completion_tokens"] for request in chat_server.requests] == [900]


@pytest.mark.parametrize(
    "thought",
    [{"content": "<think>They ask. So"}, {"content": "", "reasoning_content": "They ask."}, {"content": None}],
)
def test_a_budget_spent_on_thinking_is_raised_or_is_an_error(chat_server, responder_for, thought):
    chat_server.answer = lambda r: choices(thought, ending="length") if r["max_tokens"] < 1000 else ["At seven."]
    assert responder_for(ChatServer(chat_server.url), samples=1).respond("When?").text == "At seven."
    with pytest.raises(DissatError, match=r"budget of tokens on thinking.*raise max_tokens"):
        responder_for(ChatServer(chat_server.url), max_tokens=100).respond("When?")


def test_where_the_template_opens_the_thought_a_sample_that_never_closes_it_is_no_reply(chat_server, responder_for):
    whole, cut = choices({"content": "They ask.</think>At seven."}), choices({"content": "Hm. So"}, ending="length")
    chat_server.answer = lambda request: (200, {"choices": whole[1]["choices"] + cut[1]["choices"]})
    reply = responder_for(ChatServer(chat_server.url), samples=2).respond([{"role": "user", "content": "When?"}])
    assert [c.text for c in reply.candidates] == ["At seven.", ""] and reply.message["content"] == "At seven."


def test_a_filtered_fragment_is_no_reply(chat_server, responder_for):
    chat_server.answer = lambda request: choices({"content": "Sure. First, take"}, ending="content_filter")
    assert responder_for(ChatServer(chat_server.url), samples=1).respond("How?").hand_over == "no_candidates"


def as_gemma_2(request):
    roles = [message["role"] for message in request["messages"]]
    if "system" in roles:
        return 400, {"message": "System role not supported"}
    if not roles[0] == roles[-1] == "user" or any(a == b for a, b in pairwise(roles)):
        return 400, {"message": "Conversation roles must alternate user/assistant/user/assistant/..."}
    return ["Fine, thanks."]


@pytest.mark.parametrize("turns", [[], ["Hello!", "How are you?"], [{"role": "assistant", "content": "Hello!"}]])
def test_templates_that_need_strict_alternation(chat_server, responder_for, turns):
    chat_server.answer = as_gemma_2
    reply = responder_for(ChatServer(chat_server.url), samples=1).respond({"system": "Be brief.", "messages": turns})
    assert reply.text == "Fine, thanks." and chat_server.requests[-1]["messages"][0]["content"].startswith("Be brief.")


def test_tools_are_passed_on_and_a_call_comes_back_whole(chat_server, responder_for):
    tools = [{"type": "function", "function": {"name": "get_order"}}]
    call = {"content": None, "tool_calls": [{"id": "x1", "function": {"name": "get_order", "arguments": "{}"}}]}
    chat_server.answer = lambda request: choices(call, ending="tool_calls")
    reply = responder_for(ChatServer(chat_server.url, tools=tools), samples=1).respond("Where is it?")
    assert reply.message == {"role": "assistant", **call}
    responder_for(ChatServer(chat_server.url), samples=1).respond({"messages": ["Where is it?"], "tools": tools})
    assert [request["tools"] for request in chat_server.requests] == [tools] * 2


def test_accept_keeps_what_it_has_when_a_later_request_fails(chat_server, responder_for):
    chat_server.answer = lambda request: (502, b"down") if request["seed"] else numbered(request)
    reply = responder_for(ChatServer(chat_server.url), accept=0, seed=0).respond("Hi")
    assert (reply.text, reply.samples) == ("That would be option 0.", 1)


def test_a_key_in_the_address_is_never_shown(chat_server, responder_for):
    chat_server.answer = lambda request: (401, {"error": "no route /v1?code=hunter2222; hunter2222 is revoked"})
    with pytest.raises(DissatError, match="answered 401") as caught:
        responder_for(ChatServer(f"{chat_server.url}/v1?code=hunter2222")).respond("Hi")
    assert "hunter" not in str(caught.value) and "hunter" in chat_server.requests[0]["path"]


@pytest.fixture
def scripted():
    """Answers POSTs with each status and headers in `script`, and then with a reply. It refuses any other method."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            site.seen.append((self.path, dict(self.headers), body))
            status, headers = site.script.pop(0) if site.script else (200, {})
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(choices({"content": "Hello there."})[1]).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.seen, site.url = [], f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


def test_a_busy_server_is_asked_again_when_it_says(scripted, responder_for, monkeypatch):
    pauses = []
    monkeypatch.setattr(endpoint, "time", SimpleNamespace(monotonic=endpoint.time.monotonic, sleep=pauses.append))
    later = formatdate(time() + 200, usegmt=True)
    scripted.script = [(503, {}), (429, {"Retry-After": "1.5"}), (429, {"Retry-After": later})]
    responder = responder_for(ChatServer(scripted.url, timeout=300), samples=1)
    assert responder.respond("Hi").text == "Hello there." and pauses == [0.25, 1.5, pytest.approx(200, abs=30)]
    scripted.script = [(429, {"Retry-After": "100"})]
    with pytest.raises(DissatError, match="429, and there is no time to wait 100 s"):
        responder.respond("Hi", deadline=50)
    scripted.script = [(503, {})] * 9
    with pytest.raises(DissatError, match="answered 503"):
        responder.respond("Hi")


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_keeps_the_post(scripted, responder_for, status):
    scripted.script = [(status, {"Location": "/moved"})]
    assert responder_for(ChatServer(scripted.url, api_key="k1"), samples=1).respond("Hi").text == "Hello there."
    first, (path, headers, body) = scripted.seen
    assert (path, body, headers["Authorization"]) == ("/moved", first[2], "Bearer k1")
    assert headers["User-Agent"].startswith("dissat")


def test_a_redirect_takes_no_key_to_another_port_and_nothing_to_another_host(scripted, chat_server, responder_for):
    chat_server.answer = lambda request: ["Hello there."]
    responder = responder_for(ChatServer(scripted.url, api_key="k1"), samples=1)
    scripted.script = [
        (307, {"Location": url}) for url in (chat_server.url, chat_server.url.replace("127.0.0.1", "localhost"))
    ]
    responder.respond("Hi")
    with pytest.raises(DissatError, match="redirects to http://localhost"):
        responder.respond("Hi")
    assert [request["key"] for request in chat_server.requests] == [None]


def test_the_environments_proxy_is_used(scripted, chat_server, responder_for, monkeypatch):
    scripted.script = []
    monkeypatch.setenv("http_proxy", scripted.url)
    monkeypatch.setenv("no_proxy", "")
    responder_for(ChatServer(chat_server.url), samples=1).respond("Hi")
    assert scripted.seen[0][0] == f"{chat_server.url}/v1/chat/completions" and not chat_server.requests
