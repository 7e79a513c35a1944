import pickle

import pytest

from dissat import DissatLabeller
from dissat.errors import InputError

FAILED = ["switch on the lamp in the study", "Sorry, I didn't catch that."]
DONE = ["switch on the fan in the bedroom", "Okay, the fan is on."]
UPLOAD = ["How do I upload a file?", "Call `client.upload(path)` with the file's path."]
CALM = (
    "We spent the weekend at my aunt's house by the lake and the weather was lovely the whole time. On Sunday we "
    "walked to the market, bought some bread and cheese, and had a picnic under the old oak trees."
)


@pytest.fixture(scope="module")
def labeller():
    return DissatLabeller()


def test_the_same_words_are_asked_again_after_one_reply_and_not_after_another(labeller):
    again, new, alone = labeller.label_many([FAILED[0]] * 3, [FAILED, DONE, None])
    assert min(again.types["asks_again"], again.p_dissatisfied) >= 0.5
    assert max(new.p_dissatisfied, alone.p_dissatisfied) < 0.5


def test_a_command_that_was_carried_out_may_be_given_again(labeller):
    assert labeller.label("next song", ["next song", "Playing Harvest Moon."]).p_dissatisfied < 0.5


def test_a_pasted_error_is_a_complaint_after_a_suggestion_and_not_where_it_was_asked_for(labeller):
    error = "AttributeError: 'Client' object has no attribute 'upload'"
    assert labeller.label(error, UPLOAD).types["unhelpful"] >= 0.5
    assert labeller.label(error, ["my script is broken", "Could you paste the error?"]).p_dissatisfied < 0.5


@pytest.mark.parametrize("context", [[], "", [{"role": "system", "content": "Be brief."}]])
def test_before_the_bot_has_spoken_nothing_is_a_complaint_about_it(labeller, context):
    for text in ("that didn't help", "it still crashes after I did all that", "???"):
        assert labeller.label(text).p_dissatisfied >= 0.5 > labeller.label(text, context).p_dissatisfied
    assert labeller.label("get me a human", context).types["wants_human"] == 1


def test_every_form_of_context_reads_alike(labeller):
    messages = [{"role": role, "content": text} for role, text in zip(("user", "assistant"), FAILED, strict=True)]
    forms = [FAILED, messages, {"messages": messages}, [*messages, {"role": "user", "content": "hm"}]]
    first, *others = (labeller.label("the study lamp", form).types for form in forms)
    assert others == [first] * 3


def test_a_label_with_a_context_holds_there_alone_and_is_saved(tmp_path):
    labeller = DissatLabeller()
    labeller.add("the other lamp", ["price"], context=DONE)
    labeller.save(tmp_path / "labels.jsonl")
    for each in (labeller, pickle.loads(pickle.dumps(labeller)), DissatLabeller(labels=tmp_path / "labels.jsonl")):
        sources = [label.source for label in each.label_many(["The other lamp."] * 3, [DONE, FAILED, None])]
        assert sources == ["stored", "knn", "knn"]
    assert not labeller.remove("the other lamp") and labeller.remove("the other lamp", DONE)


def test_the_users_label_wins_in_any_context():
    labeller = DissatLabeller()
    labeller.add(FAILED[0], [])
    labeller.add("hello there", ["misheard"])
    assert labeller.label(FAILED[0], FAILED).p_dissatisfied == 0
    assert labeller.label("hello there", []).types["misheard"] == 1


def test_contexts_must_match_the_texts(labeller):
    with pytest.raises(InputError, match="differ in length"):
        labeller.label_many(["a", "b"], [DONE])
    with pytest.raises(InputError, match=r"contexts\[1\]"):
        labeller.label_many(["a", "b"], [DONE, 7])


def test_other_languages_are_unreadable_unless_the_label_set_has_them(labeller, tmp_path):
    text = "Tu ne comprends rien du tout"
    (tmp_path / "l").write_text('{"text": "je ne comprends pas ta question", "types": ["clarification"]}\n')
    assert not labeller.label(text).readable and DissatLabeller(labels=tmp_path / "l").label(text).readable


@pytest.mark.parametrize("context", [None, UPLOAD])
@pytest.mark.parametrize(
    "text",
    [
        "no need to transfer me to an agent",
        "Can you add another person to my account?",
        "that fixed it",
        "no errors now, it works",
        "this is fucking brilliant, thank you",
        "I'm gay",
        "F.",
        "This is Mr Cockburn",
        "My name is Shital",
        "thanks 😘",
        "my password is ********",
        'Translate "what do you mean" into French',
        "Perfect, thanks!\n> That is not what I asked.",
        "<Media omitted>",
        CALM,
    ],
)
def test_what_only_sounds_like_a_complaint_is_none(labeller, text, context):
    label = labeller.label(text, context)
    assert label.source != "stored" and label.p_dissatisfied < 0.5


@pytest.mark.parametrize("context", [None, UPLOAD])
@pytest.mark.parametrize(
    "text",
    [
        "I am done chatting with a robot",
        f"{CALM} Your last answer was plain wrong. {CALM}",
        ":roll_eyes:",
        "oh for crying out loud",
        "are you kidding me",
        "👎",
        "sorry I meant in the Node SDK",
    ],
)
def test_a_quiet_complaint_is_heard(labeller, text, context):
    assert labeller.label(text, context).p_dissatisfied >= 0.5


def test_a_detail_that_the_bot_asked_for_is_no_correction(labeller):
    context = ["I want to return my order", "Please confirm your date of birth."]
    assert labeller.label("19 July 1991", context).p_dissatisfied < 0.5
