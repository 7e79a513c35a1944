"""Merges the records of one conversation, each of which repeats some of those before, so that a turn counts once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile

from dissat.logs.details import NO_DETAILS, combined
from dissat.logs.entries import LoggedMessage, Snapshot, check_length
from dissat.reading.content import Message

REPLACED = "messages that were regenerated or edited"
REPEATED = "records that only repeat others"
# Under one id there may be other calls too, such as one that makes up a title.
_STRANDS_TRIED = 8
# How far back a changed history is searched for, in messages. The search is quadratic.
_SEARCHED = 64


def is_spoken(message: Message) -> bool:
    return message.kind in ("user", "bot") and bool(message.attached or message.text.strip())


def mark_of(message: Message) -> int:
    """Equal for a message and its copy in a later history, which may spell a call's arguments differently."""
    if message.kind in ("call", "tool"):
        return hash((message.kind, message.call_id or message.tool))
    return hash((message.kind, message.text.strip()))


class _Strand:
    def __init__(self, snapshot: Snapshot, inherited: Sequence[LoggedMessage] = ()) -> None:
        self.snapshot = snapshot
        self.messages: list[LoggedMessage] = []
        # The mark of each spoken message, and its index among all.
        self.marks: list[int] = []
        self.places: list[int] = []
        # A fork knows the messages before it, but they count in the strand that it left.
        self.own_from = len(inherited)
        # Where each of OpenAI's Responses ended.
        self.ends: dict[str, int] = {}
        self.replace_from(0, inherited)

    def replace_from(self, index: int, messages: Iterable[LoggedMessage]) -> None:
        del self.messages[index:]
        while self.places and self.places[-1] >= index:
            self.places.pop()
            self.marks.pop()
        for each in messages:
            if is_spoken(each.message):
                self.marks.append(mark_of(each.message))
                self.places.append(len(self.messages))
            self.messages.append(each)
        check_length(len(self.messages))


def merged_snapshots(
    snapshots: Iterable[Snapshot], stateless: bool, leave_out: Callable[[str, LoggedMessage], None]
) -> Iterator[Snapshot]:
    """`stateless` says that no record repeats any history, so that an equal one is the user saying it again."""
    strands: list[_Strand] = []
    recent: list[_Strand] = []
    for snapshot in map(_with_prompt_apart, snapshots):
        strand, kept, known = _find(recent, snapshot, stateless)
        new = snapshot.messages[known:]
        if strand is not None:
            old = strand.messages[kept:]
            pairs = zip(old, new, strict=False)
            same = sum(1 for _ in takewhile(lambda two: mark_of(two[0].message) == mark_of(two[1].message), pairs))
            kept, old, new = kept + same, old[same:], new[same:]
            if not new:
                leave_out(REPEATED, snapshot.messages[0])
                strand.snapshot = _with_details_of(strand.snapshot, snapshot)
                continue
            if kept < strand.own_from or not _may_replace(old, snapshot):
                shares_an_answer = any(each.message.kind == "bot" for each in strand.messages[:kept])
                strand = _Strand(snapshot, strand.messages[:kept]) if shares_an_answer else None
                strands += [strand] if strand else []
            else:
                for each in old:
                    if is_spoken(each.message):
                        leave_out(REPLACED, each)
        if strand is None:
            strands.append(strand := _Strand(snapshot))
            kept, new = 0, snapshot.messages
        strand.replace_from(kept, new)
        strand.ends[snapshot.response_id] = len(strand.messages)
        strand.snapshot = _with_details_of(strand.snapshot, snapshot)
        recent = [strand, *(other for other in recent if other is not strand)][:_STRANDS_TRIED]
    for strand in strands:
        yield strand.snapshot._replace(messages=strand.messages[strand.own_from :])


def _with_prompt_apart(snapshot: Snapshot) -> Snapshot:
    """A prompt may change from call to call, with the time of day for one."""
    head = list(takewhile(lambda each: each.message.kind in ("system", "developer"), snapshot.messages[:-1]))
    prompt = "\n".join(filter(None, (snapshot.prompt, *(each.message.text for each in head)))) or None
    messages = [each for each in snapshot.messages[len(head) :] if each.message.text or each.message.kind != "bot"
                or each.message.attached] or snapshot.messages  # fmt: skip
    dropped = len(snapshot.messages) - len(messages)
    return snapshot._replace(messages=messages, prompt=prompt, asked=max(snapshot.asked - dropped, 0))


def _with_details_of(earlier: Snapshot, later: Snapshot) -> Snapshot:
    """A conversation began when its first record did, and its latest rating stands."""
    details = combined((later.details, earlier.details))
    if details is not NO_DETAILS and earlier.details.time is not None:
        details = details._replace(time=earlier.details.time)
    return earlier._replace(messages=[], details=details, prompt=later.prompt or earlier.prompt)


def _may_replace(old: Sequence[LoggedMessage], snapshot: Snapshot) -> bool:
    """The last reply may be regenerated, and the last request edited. Anything further back is a fork."""
    kinds = [each.message.kind for each in old if is_spoken(each.message)]
    return "user" not in kinds or (snapshot.standing == "call" and "user" not in kinds[1:])


def _find(strands: Sequence[_Strand], snapshot: Snapshot, stateless: bool) -> tuple[_Strand | None, int, int]:
    """The strand that it goes on with, and how many messages of each lead up to the last that they share."""
    for strand in strands:
        if snapshot.previous_id and snapshot.previous_id in strand.ends:
            return strand, min(strand.ends[snapshot.previous_id], len(strand.messages)), 0
    places = [i for i, each in enumerate(snapshot.messages[: snapshot.asked]) if is_spoken(each.message)]
    marks = [mark_of(snapshot.messages[i].message) for i in places]
    if strands and (stateless or snapshot.only_new or (snapshot.asked and not places)):
        begins_with_the_last_reply = len(marks) > 1 and marks[:1] == strands[0].marks[-1:]
        return strands[0], len(strands[0].messages), places[0] + 1 if begins_with_the_last_reply else 0
    found = [(*_overlap(strand.marks, marks), strand) for strand in strands]
    ours, theirs, best = max(found, key=lambda each: each[1], default=(0, 0, None))
    if best is None or not theirs:
        return None, 0, 0
    return best, best.places[ours - 1] + 1, places[theirs - 1] + 1


def _overlap(known: list[int], history: list[int]) -> tuple[int, int]:
    """Where the last shared stretch ends in each, or two zeros."""
    shorter = min(len(known), len(history))
    if known[:shorter] == history[:shorter]:
        return shorter, shorter
    for size in range(min(shorter, len(history) - 1), 1, -1):  # The history has slid.
        if known[-size] == history[0] and known[-1] == history[size - 1] and known[-size:] == history[:size]:
            return len(known), size
    # A summary stands for its beginning, or a message was changed. Reversed, so that a tie goes to the latest.
    ours, theirs = known[: -_SEARCHED - 1 : -1], history[: -_SEARCHED - 1 : -1]
    from_our_end, from_their_end, size = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()[0]
    if size > 1 or (size == 1 and from_our_end <= 1 and len(history) > 1):
        return len(known) - from_our_end, len(history) - from_their_end
    same = sum(1 for _ in takewhile(lambda two: two[0] == two[1], zip(known, history, strict=False)))
    return same, same
