import json

import pytest

ASKED = [{"role": "user", "content": "Where is order 48213?"}]
INVENTED = "It will arrive on Friday."


def call(arguments='{"id": 48213}', content=None, call_id="call_1"):
    made = {"id": call_id, "type": "function", "function": {"name": "get_order", "arguments": arguments}}
    return {"role": "assistant", "content": content, "tool_calls": [made]}


@pytest.fixture
def sent(responder_for):
    def messages_for(conversation):
        seen = []
        responder_for(lambda messages, n: seen.extend(messages) or ["It has shipped."]).respond(conversation)
        return seen

    return messages_for


def test_the_commonest_call_wins_and_comes_back_as_it_was_given(responder_for):
    samples = [INVENTED, call('{"id": 1}'), *(call(call_id=f"call_{i}") for i in range(6))]
    reply = responder_for(samples, max_risk=0).respond(ASKED)
    assert reply.message is samples[2] and (reply.text, reply.hand_over) == ("", None)
    assert reply.to_dict()["candidates"][0]["calls"] == [["get_order", '{"id": 48213}']]


def test_equal_answers_outvote_a_few_calls(responder_for):
    reply = responder_for([call(), call(), *[INVENTED] * 3]).respond(ASKED)
    assert reply.message == {"role": "assistant", "content": INVENTED}


def test_a_call_is_accepted_at_once_and_its_words_may_repeat(responder_for):
    assert responder_for([call()], accept=0).respond(ASKED).samples == 1
    words = "Let me look that up for you."
    history = [*ASKED, {"role": "assistant", "content": words}, {"role": "user", "content": "Well?"}]
    assert responder_for([call(content=words)]).respond(history).text == words


def test_a_call_that_was_cut_off_is_no_candidate(responder_for):
    response = {"choices": [{"message": call('{"id": 48'), "finish_reason": "length"}]}
    assert responder_for(lambda messages, n: response).respond(ASKED).hand_over == "no_candidates"


def test_openais_messages_reach_the_generator_with_their_ids_and_without_nulls(sent):
    result = {"role": "tool", "tool_call_id": "call_1", "content": "shipped"}
    given = [{"role": "developer", "content": "Be brief."}, *ASKED, call() | {"refusal": None, "seen": 1}, result]
    assert sent(given) == [{"role": "system", "content": "Be brief."}, *ASKED, call(content=""), result]


def test_an_image_reaches_the_generator(sent):
    shown = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]}]
    assert sent(shown) == shown


def test_another_clients_tools_are_written_as_openais(sent):
    use = {"type": "tool_use", "id": "t1", "name": "get_order", "input": {"id": 48213}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "no such order", "is_error": True}
    history = [*ASKED, {"role": "assistant", "content": [{"type": "text", "text": "One moment."}, use]}]
    history.append({"role": "user", "content": [result]})
    _, _, made, answer = sent(history)
    [function] = made["tool_calls"]
    assert json.loads(function["function"]["arguments"]) == {"id": 48213}
    assert answer == {"role": "tool", "tool_call_id": function["id"], "content": "Failed: no such order"}
    history += [{"role": "assistant", "content": "I cannot find it."}, {"role": "user", "content": "Oh."}]
    assert [m["role"] for m in sent(history)] == ["user", "assistant", "tool", "assistant", "user"]


@pytest.mark.parametrize("history", [["Hi"], [{"role": "user", "content": "Hi"}]])
def test_the_message_can_be_appended_to_the_history(responder_for, history):
    message = responder_for(["Hello there."]).respond(history).message
    assert message == ("Hello there." if history == ["Hi"] else {"role": "assistant", "content": "Hello there."})


def test_the_openai_clients_own_message_comes_back(responder_for, sent):
    chat = pytest.importorskip("openai.types.chat")
    choices = [{"index": 0, "finish_reason": "tool_calls", "message": call()}]
    response = chat.ChatCompletion(id="1", created=0, model="m", object="chat.completion", choices=choices)
    reply = responder_for(lambda messages, n: response).respond(ASKED)
    assert reply.message is response.choices[0].message
    assert json.loads(json.dumps(reply.to_dict()))["message"]["tool_calls"] == call()["tool_calls"]
    assert sent([*ASKED, reply.message, {"role": "tool", "tool_call_id": "call_1", "content": "ok"}])[1] == call(
        content=""
    )
