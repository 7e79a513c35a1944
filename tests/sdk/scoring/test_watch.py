import pytest

from dissat import DissatError

ASKED = "How much is delivery?"
REPLY = 'Dr. Lee says "it is $3.50." Orders over $40 ship free!\n1. Add items\n2. Pay'


@pytest.mark.parametrize("size", [1, 4, 7])
def test_a_result_comes_after_each_sentence_and_the_last_is_that_of_rank(scorer, size):
    watch = scorer.watch(ASKED)
    found = [watch.feed(REPLY[i : i + size]) for i in range(0, len(REPLY), size)]
    assert [reply.text.rstrip('"')[-5:] for reply in found if reply] == ["3.50.", "free!", "items"]
    assert watch.close() == scorer.rank(ASKED, [REPLY])[0]


def test_a_clients_chunks_are_read_and_thinking_gives_no_result(scorer):
    watch = scorer.watch(ASKED)
    pieces = ["<think>They ask. I know.", "</think>", None, "It is free. "]
    found = [watch.feed({"choices": [{"index": 0, "delta": {"content": piece}}]}) for piece in pieces]
    assert [bool(reply) for reply in found] == [False, False, False, True]


def test_a_closed_watch_takes_no_more(scorer):
    watch = scorer.watch(ASKED)
    assert watch.close().p_dissatisfied == 1
    with pytest.raises(DissatError, match="closed"):
        watch.feed("More.")
