import pytest

from dissat.speech import spoken, without_thinking


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("<think>Six, I believe.</think>\nAt six.", "At six."),
        ("Six, I believe.</think>At six.", "At six."),
        ("<think>They ask about closing.</think>", ""),
        ("<think>The budget ran out in", ""),
        ("One. <thinking>Go on?</thinking>Two.", "One. Two."),
        ("The <think> tag opens a thought.", "The <think> tag opens a thought."),
        ("Strip `<think>` and `</think>` first.", "Strip `<think>` and `</think>` first."),
    ],
)
def test_thinking_is_no_part_of_a_reply(text, reply):
    assert without_thinking(text) == reply


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('<speak><p>At <say-as interpret-as="time">six</say-as> <break time="1s"/></p></speak>', "At six"),
        (
            "## Steps\n- **Open** the _app_\n- See [the guide](https://example.com/a)",
            "Steps Open the app See the guide",
        ),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "a , b 1 , 2"),
        ("Wrap it in <p> and set max_len_x to 2 * 3 * 4.", "Wrap it in <p> and set max_len_x to 2 * 3 * 4."),
    ],
)
def test_markup_is_not_speech(text, words):
    assert spoken(text).split() == words.split()
