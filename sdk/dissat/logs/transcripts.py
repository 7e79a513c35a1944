"""`User: …` and `Bot: …` lines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple

from dissat.errors import InputError, LimitError
from dissat.limits import MAX_MESSAGES, MAX_RECORD_BYTES
from dissat.logs.entries import LeftOut, check_length
from dissat.logs.holding import Held
from dissat.reading.roles import USUAL_ROLES, Roles

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp][Mm])?(?:Z|[+-]\d\d:?\d\d)?"
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
# Phones put marks of writing direction around names and times.
_UNSEEN = r"[\s\u200b-\u200f\u202a-\u202e\u2066-\u2069\ufeff]{0,8}"
_STAMP = rf"{_UNSEEN}(?:[\[(](?P<time>\d[^\])]{{3,39}})[\])] ?|(?P<bare>(?:{_DATE},?[ T])?{_CLOCK})\s(?:[-|] )?)?"
_LOG_LEVEL = r"(?:(?:[\w.]{1,40} - )?\[?(?:INFO|DEBUG)\]?:? +(?:[-|] )?)?"
_EMOJI = r"(?:[\U0001f300-\U0001faff]\ufe0f? ?)?"
_STAMPED = re.compile(_STAMP)
_SPOKEN = re.compile(
    rf"{_STAMP}{_LOG_LEVEL}{_UNSEEN}{_EMOJI}\*{{0,2}}(?P<bracket>\[)?(?P<role>[^\W\d][\w ]{{0,29}}?)(?(bracket)\])"
    r" ?(?:[\[(](?P<aside>[^\])]{1,40})[\])])? ?\*{0,2}[:\uff1a]\*{0,2}"
)
# "- User:", "### User:", "<User>" and the like. The marks are a part of the label that --role names.
_MARKED = re.compile(
    rf"{_STAMP}{_UNSEEN}(?P<role>(?:(?:[-*\u2022]|#{{1,6}}|\d\d?\.) |> ?|(?P<opens>[<\[]))\*{{0,2}}(?P<name>\w{{1,30}})"
    r"(?(opens)[>\]]))(?P<aside>)(?:\*{0,2}:\*{0,2}|(?(opens) |:))"
)
_FENCE = re.compile(r"(?<![^\s:])(`{3,20})[\w+#-]{0,20}\s*$")
_TITLE = r"(?:conversation|chat|dialog(?:ue)?|session|call|transcript)"
_RULE = re.compile(
    rf"(?:[-=*#_] ?){{3,}}|[-=]{{3,}}.*[-=]{{3}}|(?:[-=*#_]+ ?{_TITLE}|[-=*#_ ]*{_TITLE}[ #:]*[\w-]*\d.*?)[-=*#_: ]*",
    re.IGNORECASE,
)
# Names of roles that are also things which a user may list, as in "System: Windows 11".
_ALSO_LISTED = ("agent", "customer", "ai", "gpt")
_ALSO_LISTED_AND_UNSPOKEN = ("system", "developer", "function")
_MAY_BE_LISTED = frozenset((*_ALSO_LISTED, *_ALSO_LISTED_AND_UNSPOKEN, "model"))
_HELD_AT_ONCE = 1 << 14
_LONGEST_BLOCK = 1 << 16


class Speech(NamedTuple):
    line: int
    role: str
    time: str | None
    # What stands before the text, and the text's lines.
    label: str
    text: list[str]


@dataclass
class _Style:
    """What the whole file shows of how it parts conversations."""

    ruled: bool = False
    # The most blank lines in a row that part nothing.
    gap: int = 0


def speaker_names(head: Sequence[str]) -> Counter[str]:
    return Counter(found["role"] for line in head if (found := _SPOKEN.match(line) or _marked(line, USUAL_ROLES)))


def _marked(line: str, roles: Roles) -> re.Match[str] | None:
    found = _MARKED.match(line)
    return found if found and (found["name"] in roles or found["role"] in roles) else None


def check_speakers(head: Sequence[str], roles: Roles) -> None:
    """An unknown name would pass for more of the turn before it, so one side must not be missing."""
    names = speaker_names(head)
    sides = {roles.speaker(name) for name in names if name in roles}
    unknown = [name for name, _ in names.most_common() if name not in roles and not roles.is_text(name)]
    if unknown and ("user" not in sides or sides.isdisjoint(("bot", "system"))):
        roles.speaker(unknown[0])


def transcript_records(lines: Iterable[str], roles: Roles) -> Iterator[tuple[int, list[Speech] | InputError | LeftOut]]:
    """A rule such as `---` ends a conversation. With no rules, more blank lines than any turn holds do."""
    style = _Style()
    with Held() as held:
        # Pickling is several times faster for plain tuples, and for many at once.
        waiting: list[tuple[Any, ...]] = []
        size = 0
        for number, item in _speeches(lines, roles, style):
            if isinstance(item, LeftOut):
                yield number, item
                continue
            waiting.append((number, item[:]))
            if (size := size + sum(map(len, item.text), len(item.label))) > _HELD_AT_ONCE:
                held.add(waiting)
                waiting, size = [], 0
        yield from _conversations(chain(chain.from_iterable(held.release()), waiting), roles, style)


def messages_in_text(text: str, roles: Roles) -> list[dict[str, str | None]]:
    """Of a cell that holds a whole transcript, and none for any other text."""
    if "\n" not in text or not (found := _SPOKEN.match(text)) or found["role"] not in roles:
        return []
    speeches = [item for _, item in _speeches(text.splitlines(True), roles, _Style()) if isinstance(item, Speech)]
    if not {"user", "bot"} <= {roles.speaker(speech.role) for speech in speeches}:
        return []
    if isinstance(checked := _checked(speeches, roles)[1], InputError):
        raise checked
    return [{"role": each.role, "content": "".join(each.text).strip(), "time": each.time} for each in checked]


def _conversations(
    speeches: Iterable[tuple[Any, ...]], roles: Roles, style: _Style
) -> Iterator[tuple[int, list[Speech] | InputError]]:
    conversation: list[Speech] = []
    size = 0
    for gap, fields in speeches:
        if gap and conversation and (gap < 0 or (not style.ruled and gap > style.gap)):
            yield _checked(conversation, roles)
            conversation, size = [], 0
        conversation.append(speech := Speech._make(fields))
        if (size := size + sum(map(len, speech.text))) > 4 * MAX_RECORD_BYTES:
            raise LimitError(f"a conversation is over {4 * MAX_RECORD_BYTES:,} bytes (4 MAX_RECORD_BYTES)")
        check_length(len(conversation))
    if conversation:
        yield _checked(conversation, roles)


def _speeches(lines: Iterable[str], roles: Roles, style: _Style) -> Iterator[tuple[int, Speech | LeftOut]]:
    """Each labelled turn, after the number of blank lines before it: -1 for a rule. Or a line's number, if left out."""
    speech: Speech | None = None
    between: list[str] = []
    gap = size = count = unparted = 0
    for number, line in _with_blocks_whole(lines):
        found = _SPOKEN.match(line) or _marked(line, roles)
        if found and found["role"] in roles:
            if speech:
                yield gap, speech
                gap = -1 if "".join(between).strip() else len(between)
                style.ruled |= gap < 0
                if count == 1:  # What parts the first two turns parts all turns.
                    style.gap = max(style.gap, min(gap, 1))
                unparted = 0 if gap else unparted + 1
                check_length(unparted)
            time = found["time"] or found["bare"]
            if not time and found["aside"] and re.search(_CLOCK, found["aside"]):
                time = found["aside"]
            speech = Speech(number, found["role"], time, found[0], [line[found.end() :]])
            between, size, count = [], len(line), count + 1
        elif line.isspace() or (len(line) < 200 and _RULE.fullmatch(line.strip())):
            between.append(line)  # Only a speaker next shows that it was not part of a long reply.
        elif speech and (not found or roles.is_text(found["role"])) and _is_stamped_like(line, speech):
            yield number, LeftOut("lines with a time but no speaker")
        elif speech:
            if all(text.isspace() for text in between):
                style.gap = max(style.gap, len(between))
            speech.text.extend((*between, line))
            between, size = [], size + len(line)
        elif found and found.re is _MARKED and not roles.is_text(found["role"]):
            raise InputError(f"line {number}: {_unclear(found['role'])}")
        else:
            yield number, LeftOut("lines before the first speaker")
        if size > MAX_RECORD_BYTES or number - (speech.line if speech else 0) > MAX_MESSAGES:
            raise LimitError(
                f"line {speech.line if speech else 1}: the turn is over {MAX_RECORD_BYTES:,} bytes "
                f"(MAX_RECORD_BYTES) or {MAX_MESSAGES:,} lines (MAX_MESSAGES)"
            )
    if speech:
        yield gap, speech


def _with_blocks_whole(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines. A block of code comes as one, unless it is never closed, as in a reply that was cut short."""
    block: list[str] = []
    fence, start, size, begun = "", 0, 0, False
    for number, line in enumerate(lines, 1):
        begun = begun or bool(_SPOKEN.match(line))  # A fence before any speaker is around the transcript itself.
        if fence and fence in line and not line.strip().strip("`"):
            yield start, "".join((*block, line))
            block, fence = [], ""
            continue
        if fence and (size > _LONGEST_BLOCK or (fence in line and _FENCE.search(line))):
            yield from enumerate(block, start)
            block, fence = [], ""
        if "```" in line and not fence and begun and line.count("```") == 1 and (found := _FENCE.search(line)):
            fence, start, size = found[1], number, 0
        if fence:
            block.append(line)
            size += len(line)
        else:
            yield number, line
    yield from enumerate(block, start)


def _is_stamped_like(line: str, speech: Speech) -> bool:
    """Such a line is the log's own, as "Sarah joined the chat" is. A bare 10:30 may begin a line of a timetable."""
    if not speech.time or not (found := _STAMPED.match(line)):
        return False
    stamp = found["time"] or (found["bare"] if (found["bare"] or "").count(":") > 1 else "")
    return bool(stamp) and re.sub(r"\w+", "0", stamp) == re.sub(r"\w+", "0", speech.time)


def _checked(speeches: list[Speech], roles: Roles) -> tuple[int, list[Speech] | InputError]:
    """A label may be a speaker or a part of what was said. Where the conversation does not show which, we ask."""
    names = {speech.role.casefold() for speech in speeches}
    if names.isdisjoint(_MAY_BE_LISTED) and all(len(speech.text) == 1 for speech in speeches):
        return speeches[0].line, speeches
    if "model" in names and not roles.is_own("model"):
        speeches = _with_lists_put_back(speeches, roles)
    sides = [roles.speaker(speech.role) for speech in speeches]
    has_bot = "bot" in sides
    for i, speech in enumerate(speeches):
        before, after = sides[i - 1] if i else None, speeches[i + 1] if i + 1 < len(speeches) else None
        name, again = speech.role.casefold(), after is not None and sides[i + 1] == sides[i]
        # As in "Agent: Smith" at the end of the user's words, before the bot answers under its usual name.
        is_odd = after is not None and again and before not in (None, sides[i]) and after.role.casefold() != name
        if is_odd and name in _ALSO_LISTED and not roles.is_own(name):
            return speech.line, _unclear(speech.role)
        if name in _ALSO_LISTED_AND_UNSPOKEN and before == "user" and has_bot and not roles.is_own(name):
            return speech.line, _unclear(speech.role)
        is_unanswered = sides[i] == "user" and (again or after is None)
        if len(speech.text) > 1 and (doubt := _doubt_within(speech, is_unanswered, names, roles)):
            return doubt
    return speeches[0].line, speeches


def _doubt_within(speech: Speech, is_unanswered: bool, names: set[str], roles: Roles) -> tuple[int, InputError] | None:
    """A line of the turn that may begin another. `names` are the conversation's speakers."""
    number = speech.line
    for before, line in pairwise(speech.text):
        number += before.count("\n")
        if found := _SPOKEN.match(line):
            is_name = len(found["role"].split()) <= 3 and line[found.end() :].startswith(" ")
            may_speak = is_name and (is_unanswered or bool(speech.time and (found["time"] or found["bare"])))
        elif found := _marked(line, roles):
            may_speak = (name := found["name"].casefold()) in names or name not in _MAY_BE_LISTED
        if found and may_speak and not roles.is_text(found["role"]) and found["role"] not in roles:
            return number, _unclear(found["role"])
    if sum(text.count("```") for text in speech.text) % 2:
        fenced = [line for text in speech.text for line in text.split("\n")[1:]]
        if any(name in roles for name in speaker_names(fenced)):
            return speech.line, InputError("a block of code may run over the next turns; close it with ```")
    return None


def _with_lists_put_back(speeches: list[Speech], roles: Roles) -> list[Speech]:
    """Where the bot goes by another name, "Model:" is a line of the turn before."""
    if len({speech.role.casefold() for speech in speeches if roles.speaker(speech.role) == "bot"}) == 1:
        return speeches
    kept = speeches[:1]
    for speech in speeches[1:]:
        if speech.role.casefold() == "model":
            kept[-1].text.extend((speech.label + speech.text[0], *speech.text[1:]))
        else:
            kept.append(speech)
    return kept


def _unclear(name: str) -> InputError:
    return InputError(
        f'"{name}:" may begin a turn or be a part of one; give --role "{name}=bot" (or user, system, tool) '
        f'for a speaker, or --role "{name}=text"'
    )
