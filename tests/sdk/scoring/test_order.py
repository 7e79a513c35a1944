import pytest


def call(name, arguments='{"id": 48213}', text=None):
    made = {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": text, "tool_calls": [made]}


INVENTED = "Order 48213 will be delivered on Tuesday."


@pytest.mark.parametrize(
    ("candidates", "order"),
    [
        ([INVENTED, call("get_order"), call("get_order", '{"id":48213}')], [1, 2, 0]),
        (
            [call("cancel"), call("get_order", '{"id": 4}'), INVENTED, call("get_order"), call("get_order")],
            [3, 4, 2, 0, 1],
        ),
        ([call("cancel"), INVENTED, call("find", '{"q": "a"}'), call("find", '{"q": "b"}')], [2, 1, 0, 3]),
        ([call("get_order"), INVENTED, "", ""], [1, 0, 2, 3]),
        ([call("get_order"), call("get_order"), INVENTED, INVENTED], [2, 3, 0, 1]),
        ([INVENTED, call("get_order"), call("get_order", text="Let me look.")], [2, 1, 0]),
    ],
    ids=[
        "most call",
        "the commonest call",
        "the tool before its arguments",
        "a lone call",
        "half",
        "a call with words",
    ],
)
def test_tool_calls_have_a_vote(scorer, candidates, order):
    assert [reply.index for reply in scorer.rank("Where is order 48213?", candidates)] == order
