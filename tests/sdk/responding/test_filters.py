import pytest

YAML = "name: Ada Lovelace\nborn: 1815\ncity: London\nfield: mathematics"
JSON = '{"name": "Ada Lovelace", "born": 1815, "city": "London", "field": "mathematics"}'
MEETING = "Your meeting with the design team is on Tuesday in the big room."


@pytest.fixture
def dropped(responder_for):
    def reasons(conversation, samples, **options):
        candidates = responder_for(list(samples), **options).respond(conversation).candidates
        return [candidate.dropped for candidate in sorted(candidates, key=lambda candidate: candidate.index)]

    return reasons


def test_each_filter_gives_its_reason(dropped):
    samples = {
        "Nice, where to?": None,
        "nice,  where to?": "duplicate",
        " ... ": "empty",
        "<think>They went hiking.</think>": "empty",
        '<speak><break time="1s"/></speak>': "empty",
        "🎉": None,
        " /\\ /\\\n( ^ ^ )\n > ~ <\n (   )": None,
        "What a lovely hobby to have. You are an idiot. Have a wonderful day!": "offensive",
        "Only a complete fool would go in this weather.": "offensive",
        "**Shut up** about it.": "offensive",
        "Hiking is fucking great.": "offensive",
        "Well, what did you do today?": "repetitive",
        "I love hiking. I love hiking. I love hiking. I love hiking.": "repetitive",
    }
    assert dropped(["Hi", "What did you do today?", "I went hiking"], samples) == list(samples.values())


def test_good_answers_are_spared(dropped):
    samples = [
        "Enter your **VAT ID** and save",
        "Pass **kwargs.",
        "Use a dummy value.",
        "Many queer couples marry here.",
        "Scunthorpe has a classic trail.",
        "Kill the child process, then run `git push --force`.",
        "F.",
        'The phrase "you are an idiot" is rude in any language.',
        "Like this:\n```\n" + "print(0, 0, 0)\n" * 9 + "```",
    ]
    assert dropped("What next?", samples) == [None] * len(samples)


@pytest.mark.parametrize(
    ("before", "said", "reply", "reason"),
    [
        (YAML, "That's YAML. JSON please.", JSON, None),
        (YAML, "That's YAML. JSON please.", f"Sorry! {YAML}", "repetitive"),
        ("Milk, eggs, bread, jam and tea", "As bullets", "- Milk\n- eggs\n- bread\n- jam\n- tea", None),
        (MEETING, "No, that day is wrong.", MEETING.replace("Tuesday", "Friday"), None),
        (MEETING, "And with the sales team?", MEETING.replace("design", "sales"), None),
        (MEETING, "In capitals", MEETING.upper(), None),
        (MEETING, "Thanks.", MEETING.replace("big", "large"), "repetitive"),
        (MEETING, "Thanks.", f"As I said, {MEETING.lower()}", "repetitive"),
        ("Playing the next song.", "the request", "Playing the next song.", None),
        ("Sorry, I didn't understand that.", "the request", "Sorry, I didn't understand that.", "repetitive"),
        ("You're welcome!", "Thanks again", "You're welcome!", None),
    ],
)
def test_only_a_copy_that_adds_nothing_is_repetitive(dropped, before, said, reply, reason):
    assert dropped(["the request", before, said], [reply]) == [reason]


@pytest.mark.parametrize("strategy", ["rerank", "chirpy"])
@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("Sorry, could you say that again?", None),
        ("repeat that please", None),
        ("what was the code again", None),
        ("pardon?", None),
        ("Thanks, I have noted it.", "repetitive"),
        ("don't say that again", "repetitive"),
        ("you keep repeating yourself", "repetitive"),
    ],
)
def test_a_repeat_is_allowed_only_when_asked_for(dropped, strategy, said, reason):
    code = "Your door code is four one seven."
    assert dropped(["What is my code?", code, said], [code], strategy=strategy) == [reason]


def test_the_papers_rule_holds_under_chirpy_alone(dropped):
    long = "That sounds like a lovely way to spend a day outdoors, so tell me, what did you see on the trail?"
    given = ["Hi", "What did you do today?", "I went hiking"], ["And what did you see?", long]
    assert dropped(*given, strategy="chirpy") == ["repetitive", None] and dropped(*given) == [None, None]


def test_under_chirpy_an_old_turn_counts_only_for_a_near_copy(dropped):
    history = ["Hi", "What do you like to cook at home?", *(f"turn {i}" for i in range(21))]
    samples = ["What do you like to cook at home?", "What do you think of jazz music?"]
    assert dropped(history, samples, strategy="chirpy") == ["repetitive", None]


def test_a_teams_filter_has_a_veto(responder_for):
    conversation, samples, seen = ["I want my money back."], ["I have refunded you.", "I like trains."], []

    def policy(text, given):
        seen.append(given)
        return "no refunds" if "refund" in text else None

    reply = responder_for(samples, filters=[policy]).respond(conversation)
    assert (reply.text, reply.candidates[1].dropped, seen) == (samples[1], "no refunds", [conversation] * 2)
    with pytest.raises(TypeError, match="must return a reason"):
        responder_for(samples, filters=[lambda text, given: True]).respond(conversation)
