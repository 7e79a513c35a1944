import pytest

from dissat.identities import anonymous
from dissat.labelling.own_words import own_words
from dissat.labelling.passages import MOST_PASSAGES, passages

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    go(1)\nKeyError: 1'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"no luck:\n{TRACEBACK}\nany idea?", "no luck:\n[error]\nany idea?"),
        ("try this\n```js\nlet wrong = 'you idiot';\n```", "try this\n[code]"),
        ("def f(x):\n    y = x + 1\n    return y\nthat is wrong", "[code]\nthat is wrong"),
        ("I got TypeError: x is null. Your fix broke it.", "I got [error] Your fix broke it."),
        ('Translate "what do you mean" into French', 'Translate "..." into French'),
        ("Thanks!\n> That is not what I asked.", 'Thanks!\n"..."'),
        ('"that is not what I asked"', '"that is not what I asked"'),
        ("it's wrong and the dogs' bowls aren't there", "it's wrong and the dogs' bowls aren't there"),
        ("<Media omitted> :-1: at 10:30:15", "[file] 👎 at 10:30:15"),
        ("x = 5 is wrong", "[code] 5 is wrong"),
        ("that is **wrong**", "that is wrong"),
    ],
)
def test_what_is_pasted_or_quoted_is_not_the_users_own(text, said):
    assert own_words(text) == said


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("I'm gay", "I'm straight"),
        ("my Muslim friend", "my Black friend"),
        ("This is Mr Cockburn, hello", "This is Ana María Ruiz, hello"),
        ("my name is shital", "my name is tom"),
    ],
)
def test_who_someone_is_does_not_reach_the_model(first, second):
    assert anonymous(first) == anonymous(second)


@pytest.mark.parametrize(
    "text", ["This is Useless", "This is Bullshit", "I am Not happy", "are you deaf", "it's WRONG"]
)
def test_a_complaint_is_not_taken_for_a_name(text):
    assert anonymous(text) == text


@pytest.mark.parametrize("calm", ["The garden looked lovely in May. ", "the garden looked lovely in may and "])
def test_a_complaint_deep_in_a_long_turn_is_whole_in_a_passage(calm):
    found = passages(f"{calm * 50}Your answer was wrong. {calm * 50}")
    assert len(found) == MOST_PASSAGES and any("Your answer was wrong" in passage for passage in found)
