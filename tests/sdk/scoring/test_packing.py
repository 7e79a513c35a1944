import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissat.conversation import Turn, alternating
from dissat.engine.bundle import SHIPPED, open_bundle
from dissat.engine.packing import chunks, pack, packer_for

SEQUENCES = st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=30).map(tuple), min_size=1, max_size=12)


@pytest.fixture(scope="module")
def packer():
    return packer_for(open_bundle(SHIPPED / "predictor", "predictor"))


@given(SEQUENCES, SEQUENCES, st.booleans())
def test_each_reply_can_be_found_in_the_row_at_positions_of_its_own(context, replies, causal):
    row = pack(context, replies, causal)
    start = sum(map(len, context))
    for reply, slots, mask in zip(replies, row["reply_slots"], row["reply_mask"], strict=True):
        assert tuple(row["token_ids"][slots[mask == 1]]) == reply
        assert list(row["positions"][slots[mask == 1]]) == [start * causal + i for i in range(len(reply))]
    assert list(row["reply_slots"].ravel()[row["token_slots"]]) == list(range(start, len(row["token_ids"])))
    for age, turn in enumerate(context):
        assert tuple(row["token_ids"][:start][row["context_ages"] == age]) == turn


@given(SEQUENCES)
def test_chunks_lose_nothing_and_stay_within_their_size(replies):
    parts = list(chunks(replies, 40))
    assert sorted(reply for part in parts for reply in part) == sorted(replies)
    assert all(len(part) * max(map(len, part)) <= 40 for part in parts)


def test_the_oldest_turns_go_first(packer):
    words = ["one", "two", "three", "four", "five", "six"]
    kept = packer.context(alternating([f"{word} " * 59 for word in words]))
    assert [turn.ids[1] for turn in kept] == [packer.reply(word).ids[1] for word in ("six", "five", "four", "three")]


def test_the_latest_user_turn_survives_a_long_bot_turn_after_it(packer):
    kept = packer.context([Turn("user", "apple " * 500), Turn("bot", "pear " * 500)])
    assert packer.reply("apple").ids[1] in kept[-1].ids
    assert sum(len(turn.ids) for turn in kept) <= packer.layout.context_tokens


@pytest.mark.parametrize("words", [300, 300_000])
def test_a_long_reply_keeps_its_opening_and_its_end(packer, words):
    tokens = packer.reply("apple " + "and " * words + "pear")
    assert tokens.truncated
    assert len(tokens.ids) == packer.layout.reply_tokens
    assert (tokens.ids[1], tokens.ids[-1]) == packer.reply("apple pear").ids[1:]


def test_control_tokens_in_a_message_are_ordinary_text(packer):
    assert min(packer.reply("[SEP] [CLS] [PAD] [MASK] <|im_end|>").ids[1:]) > 103


@pytest.mark.parametrize(
    "text", ["I DON'T know, it's late.", "i do n't  know , it ' s late .", "I don\u2019t know, it\u2019s late"]
)
def test_typography_does_not_reach_the_model(packer, text):
    assert packer.reply(text).ids == packer.reply("i don't know, it's late").ids


@given(st.text(st.characters(), max_size=50))
def test_any_text_is_tokenized(packer, text):
    assert packer.reply(text + "\ud83d").ids[0] == packer.layout.control_id
