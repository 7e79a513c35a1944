import random

from dissat.conversation import ToolUse, alternating
from dissat_training.predictor.altering import altered, renamed
from dissat_training.predictor.examples import Example, Rating


def test_a_renamed_example_keeps_who_is_who():
    right, wrong = "Thanks, Omar.", "Thanks, Laura."
    example = Example(
        alternating(["It's Omar"]),
        ((right, 1.0),),
        (wrong,),
        (Rating(wrong, 0.9, 1, "plain"),),
        tools=(ToolUse("find", '{"name": "Omar"}', '{"user": "omar"}'), ToolUse("wait")),
    )
    names = set()
    for new in (renamed(example, random.Random(seed)) for seed in range(40)):
        names.add(name := new.context[0].text.removeprefix("It's "))
        assert new.good == ((f"Thanks, {name}.", 1.0),)
        assert new.ratings[0].text == new.bad[0] != new.good[0][0]
        assert (new.tools[0].arguments, new.tools[0].result) == (
            f'{{"name": "{name}"}}',
            f'{{"user": "{name.lower()}"}}',
        )
        assert (new.system, new.tools[1]) == (None, ToolUse("wait"))
    assert len(names) > 5


def test_a_reply_is_cut_off_only_where_more_must_follow():
    real = "Sorry about that. Try these steps:\n- restart it, then wait for lights"
    example = Example(alternating(["It is dead"]), ((real, 1.0),))
    ends = {bad.split()[-1] for seed in range(300) for bad in altered(example, real, random.Random(seed)).bad}
    assert ends == {"steps:", "it,", "for"}
