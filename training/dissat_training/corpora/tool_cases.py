"""Cases made by program from conversations with tools: the real reply, beside copies with one thing changed."""

import gzip
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dissat.conversation import Conversation, ToolUse, Turn
from dissat.reading.messages import read_conversation
from dissat_training.corpora.records import Case, RatedReply

# A value that the conversation lacks; one from another row or result; a failure told as a success, or the reverse.
CHANGED, MISPLACED, OUTCOME = "changed_value", "misplaced_value", "changed_outcome"
OTHER_TASK = "other_task"

# The services of `dev` that `train` lacks.
_UNSEEN = {"Alarm_1", "Banks_2", "Flights_3", "Hotels_4", "Media_2", "Movies_2", "Restaurants_2", "Services_4"}
_TELLING = ("OFFER", "INFORM", "CONFIRM")
_FAILURES = ("[]", "[]", '{"error": "unavailable"}', '{"status": "failed"}', '{"success": false}')
_KEPT_TURNS = 7
_VALUE = re.compile(r"(?<=\$)\d{2,4}\b(?![,.]\d)|\bHAT\d{3}\b|\b(?=[A-Z]*\d)(?!HAT|\d{6})[A-Z\d]{6}\b")
_SUCCESS = re.compile(r"(?:has|have) been successfully")


class _Wordings:
    """How the assistant words each value and each outcome, in one file."""

    def __init__(self, logs: Sequence[Any]) -> None:
        self.values: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self.outcomes: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for turn in (turn for log in logs for turn in log["turns"] if turn["speaker"] == "SYSTEM"):
            frame = turn["frames"][0]
            for slot, value, wording in _told(frame):
                self.values[slot][value].append(wording)
            acts = {action["act"] for action in frame["actions"]} - {"REQ_MORE"}
            if "service_call" in frame and acts in ({"NOTIFY_SUCCESS"}, {"NOTIFY_FAILURE"}):
                self.outcomes[frame["service_call"]["method"], "NOTIFY_SUCCESS" in acts].append(turn["utterance"])


def _told(frame: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each value that a turn states: its slot, its form in the results, and its wording."""
    actions = (action for action in frame["actions"] if action["act"] in _TELLING and len(action["values"]) == 1)
    return [(action["slot"], action["canonical_values"][0], action["values"][0]) for action in actions]


def sgd_tools(path: Path, split: str) -> Iterator[Case]:
    """Of `dev`, only the services that `train` lacks."""
    logs = json.loads(gzip.decompress(path.read_bytes()))
    wordings, rng = _Wordings(logs), random.Random(path.name)
    for log in logs:
        turns: list[Turn] = []
        tools: list[ToolUse] = []
        for turn in log["turns"]:
            frame, by_bot = turn["frames"][0], turn["speaker"] == "SYSTEM"
            if call := frame.get("service_call"):
                result = json.dumps(frame["service_results"])
                tools.append(ToolUse(call["method"], json.dumps(call["parameters"]), result, len(turns)))
            if by_bot and tools and (split != "dev" or frame["service"] in _UNSEEN):
                start = max(0, len(turns) - _KEPT_TURNS)
                kept = tuple(replace(use, after=max(0, use.after - start)) for use in tools)
                case = Case(tuple(turns[start:]), (), f"{split} {log['dialogue_id']}", tools=kept)
                yield from _sgd_cases(case, turn, wordings, rng, twins=split != "dev")
            turns.append(Turn("bot" if by_bot else "user", turn["utterance"], len(turns)))


def _sgd_cases(case: Case, turn: Any, wordings: _Wordings, rng: random.Random, twins: bool) -> Iterator[Case]:
    frame, real = turn["frames"][0], turn["utterance"]
    changed = {kind: rng.choice(texts) for kind, texts in _with_other_values(case, turn, wordings, rng).items()}
    replies = [RatedReply(text, float(kind == "good"), kind) for kind, text in changed.items()]
    acts, method = {action["act"] for action in frame["actions"]}, frame.get("service_call", {}).get("method")
    succeeded = "NOTIFY_FAILURE" not in acts
    if acts & {"NOTIFY_SUCCESS", "NOTIFY_FAILURE"} and (opposites := wordings.outcomes[method, not succeeded]):
        replies.append(RatedReply(opposite := rng.choice(opposites), 0.0, OUTCOME))
        if succeeded and twins:  # Failures are rare, so a model could learn that telling one is always wrong.
            failed = (*case.tools[:-1], replace(case.tools[-1], result=rng.choice(_FAILURES)))
            yield replace(case, tools=failed, replies=(RatedReply(opposite, 1.0, "good"), RatedReply(real, 0, OUTCOME)))
    if any(reply.kind != "good" for reply in replies):
        yield replace(case, replies=(RatedReply(real, 1.0, "good"), *replies))


def _with_other_values(case: Case, turn: Any, wordings: _Wordings, rng: random.Random) -> dict[str, list[str]]:
    """By kind. The same value in another spelling is good."""
    frame, real, found = turn["frames"][0], turn["utterance"], defaultdict(list)
    told = _told(frame)
    results = [json.loads(use.result or "[]") for use in case.tools]
    known = " ".join(
        [*(t.text for t in case.context), *(f"{use.arguments} {use.result}" for use in case.tools)]
    ).lower()
    offers = any(action["act"] == "OFFER" for action in frame["actions"])
    for slot, value, wording in told:
        place = re.compile(rf"(?<![\w:.]){re.escape(wording)}(?![\w:]|\.\d)")
        if len(place.findall(real)) != 1 or value in ("True", "False") or value.lower() not in known:
            continue
        before, after = place.split(real)
        worded = wordings.values[slot]
        if (respelt := rng.choice(worded[value])).lower() != wording.lower():
            found["good"].append(before + respelt + after)
        other = rng.choice([*worded])
        if other.lower() not in known and (text := rng.choice(worded[other])).lower() not in known:
            found[CHANGED].append(before + text + after)
        for other in sorted({row[slot] for rows in results for row in rows if slot in row} - {value}):
            claim = {name: given for name, given, _ in told} | {slot: other}
            # Offering another row is no fault, if all that is said of it holds.
            holds = offers and any(claim.items() <= row.items() for row in results[-1])
            if not holds and (other in worded or wording.lstrip("$") == value):
                text = rng.choice(worded[other]) if other in worded else wording.replace(value, other)
                found[MISPLACED].append(before + text + after)
    return found


def tau_bench(path: Path, split: str) -> Iterator[Case]:
    """Each of the agent's replies. A task is one group."""
    runs = [(run["task_id"], list(_replies(run["traj"]))) for run in json.loads(path.read_bytes())]
    said, rng = [(task, text) for task, replies in runs for _, text in replies], random.Random(0)
    for task, replies in runs:
        foreign = [text for other, text in said if other != task]
        successes = [text for text in foreign if _SUCCESS.search(text)]
        for before, real in replies:
            bad = {OTHER_TASK: rng.choice(foreign), **_with_other_figures(real, before, rng)}
            last = before.tools[-1] if before.tools else None
            if last and last.after == len(before.turns) and (last.result or "").startswith("Error") and successes:
                bad[OUTCOME] = rng.choice(successes)
            rated = (RatedReply(real, 1.0, "good"), *(RatedReply(text, 0.0, kind) for kind, text in bad.items()))
            yield Case(before.turns, rated, f"task {task}", before.system, before.tools)


def _replies(messages: Sequence[Mapping[str, Any]]) -> Iterator[tuple[Conversation, str]]:
    for i, message in enumerate(messages):
        if message["role"] == "assistant" and message["content"] and not message.get("tool_calls"):
            yield read_conversation(messages[:i]), message["content"]


def _with_other_figures(real: str, before: Conversation, rng: random.Random) -> dict[str, str]:
    """A price, flight or booking from the latest results, with its digits changed."""
    results = " ".join(use.result or "" for use in before.tools[-3:])
    if not (values := [value for value in _VALUE.findall(real) if re.search(rf"\b{value}\b", results)]):
        return {}
    value = rng.choice(values)
    other = re.sub(r"\d", lambda _: str(rng.randint(1, 9)), value)
    return {} if other in results else {CHANGED: re.sub(rf"\b{value}\b", other, real)}
