"""What the shipped monitor must notice, and what it must let pass. It has learned none of these conversations."""

import pytest

from dissat.conversation import ToolUse

CALM = {
    "seven commands": [
        ("set a timer for ten minutes", "Ten minutes, starting now."),
        ("turn off the kitchen lights", "Okay."),
        ("play some jazz", "Playing jazz."),
        ("next song", "Okay."),
        ("next song", "Okay."),
        ("volume up", "Okay."),
        ("stop", "Okay."),
    ],
    "one command many times": [("next photo", "Here it is.")] * 8,
    "like requests": [
        (f"what's the weather in {city}", f"It is sunny in {city}.") for city in ("Oslo", "Lima", "Pune", "Cork")
    ],
}
CIRCLES = {
    "a stock answer": [
        ("I need to change the name on my ticket", "You can manage bookings on our website."),
        ("how do I change the name on the ticket", "You can manage bookings on our website."),
        ("change the name on my ticket", "You can manage bookings on our website."),
    ],
    "a command that fails": [("start the dishwasher", "Sorry, the dishwasher is not responding.")] * 3,
}


def alarms(monitor, exchanges):
    state = monitor.start()
    return [
        state.update(**turn).needs_attention for said, reply in exchanges for turn in ({"user": said}, {"bot": reply})
    ]


@pytest.mark.parametrize("name", CALM)
def test_commands_that_are_carried_out_raise_no_alarm(models, name):
    assert not any(alarms(models["monitor"], CALM[name]))


@pytest.mark.parametrize("name", CIRCLES)
def test_a_user_who_goes_round_in_circles_raises_it(models, name):
    found = alarms(models["monitor"], CIRCLES[name])
    assert found[-2] and not any(found[:2])


def test_an_agent_that_repeats_a_failing_call_raises_it_before_it_speaks(models):
    state = models["monitor"].start()
    state.update("Please move my booking to Friday.")
    readings = [state.update(tools=ToolUse("move", '{"day": "Friday"}', "Error: invalid date")) for _ in range(4)]
    assert not readings[0].needs_attention and readings[-1].needs_attention and readings[-1].signals[0].name == "tools"
    assert state.update(bot="I'm working on it.").needs_attention
    state.update(tools=ToolUse("move", '{"day": "2026-03-06"}', "moved"))
    assert not state.update(bot="Your booking is now on Friday.").needs_attention


def test_an_agent_that_mends_its_failures_does_not(models):
    edit, failing = ToolUse("edit", "app.py", "saved"), ToolUse("run", "pytest", "Exit code 1")
    tools = [edit, failing, edit, failing, edit, ToolUse("run", "pytest", "12 passed")]
    state = models["monitor"].start()
    state.update("Add a health check to the server.")
    readings = [*(state.update(tools=use) for use in tools), state.update(bot="I added /health, and the tests pass.")]
    assert not any(reading.needs_attention for reading in readings)
