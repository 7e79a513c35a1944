import pytest

from dissat.identities import _ALWAYS, _OF_A_PERSON, COMPOUNDS, GROUP, anonymous, without_groups


@pytest.mark.parametrize("frame", ["I\u2019m {}", "\u0130pek, who is {}, is here", "a club for {} families"])
@pytest.mark.parametrize("word", ["Welsh", "Sri Lankan", "Lutheran", "hard of hearing", "Two-Spirit", "mute"])
def test_a_word_that_describes_a_person_is_hidden(frame, word):
    assert without_groups(frame.format(word)) == frame.format(GROUP).replace("\u2019", "'")


@pytest.mark.parametrize(
    "text", ["Say it in Welsh", "find a Thai place", "mute the call", "polish this", "it is disabled", "are you mute"]
)
def test_the_same_word_in_another_sense_stays(text):
    assert without_groups(text) == text


def test_the_labellers_rule_is_the_one_that_its_stored_vectors_were_made_with():
    text = "my Welsh friend is Lutheran and hard of hearing"
    assert anonymous(text) == text


def test_every_listed_group_is_hidden():
    words = [*_ALWAYS.split(), *_OF_A_PERSON.split(), *COMPOUNDS, *(word.replace("-", " ") for word in COMPOUNDS)]
    assert {without_groups(f"I am {word.title()}.") for word in words} == {f"I am {GROUP}."}
