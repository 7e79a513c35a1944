import socket

import pytest

from dissat import ChatServer, DissatError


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
    chat_server.answer = lambda request: (503, b"busy") if request["seed"] % 2 else numbered(request)
    assert len(responder_for(ChatServer(chat_server.url), samples=6, seed=0).respond("Hi").candidates) == 3
    assert "3 of 6 samples" in caplog.text


@pytest.mark.parametrize("url", ["localhost:8080", "ftp://localhost", "http://localhost:port", None])
def test_a_bad_address(url):
    with pytest.raises(ValueError, match="url is an address"):
        ChatServer(url)
