"""Tool calls, their errors, the complaints after them, and hand-overs to a person."""

from dataclasses import dataclass

import numpy as np

from dissat.reporting.rates import Rate, complaints, rate
from dissat.reporting.study import Rows, Study, rows_by

_MOST_NAMED = 30


@dataclass(frozen=True)
class Tool:
    """`dissatisfied` is among the user's turns that came next after a call."""

    name: str
    failed: Rate
    dissatisfied: Rate


@dataclass(frozen=True)
class ToolError:
    """`failed` counts the tool's calls that gave this `error`, whose values are left out."""

    name: str
    error: str
    failed: Rate
    dissatisfied: Rate


@dataclass(frozen=True)
class Tools:
    failed: Rate
    after_no_call: Rate
    after_a_result: Rate
    after_an_error: Rate
    by_tool: list[Tool]
    by_error: list[ToolError]
    # Tools and errors too rare to be listed.
    left_out: int


def tools(study: Study) -> Tools | None:
    calls = study.calls
    if not len(every := np.arange(len(calls.row))):
        return None
    failed = calls.failed
    named = rows_by(calls.tool, every.tolist())
    errors = rows_by(zip(calls.tool[failed], calls.error[failed], strict=True), every[failed].tolist())
    by_tool = [
        Tool(name, rate(study, own, failed[own], "call"), complaints(study, _next_turns(study, own)))
        for name, own in sorted(named.items(), key=lambda item: -len(item[1]))[:_MOST_NAMED]
    ]
    by_error = [
        ToolError(
            name,
            error,
            rate(study, named[name], np.isin(named[name], own), "call"),
            complaints(study, _next_turns(study, own)),
        )
        for (name, error), own in sorted(errors.items(), key=lambda item: -len(item[1]))[:_MOST_NAMED]
    ]
    after_any, after_error = _next_turns(study, every), _next_turns(study, every[failed])
    return Tools(
        rate(study, every, failed, "call"),
        complaints(study, np.setdiff1d(study.answered + 1, after_any)),
        complaints(study, np.setdiff1d(after_any, after_error)),
        complaints(study, after_error),
        sorted(by_tool, key=lambda tool: -(tool.dissatisfied.rate or 0)),
        by_error,
        len(named) + len(errors) - len(by_tool) - len(by_error),
    )


def _next_turns(study: Study, calls: Rows) -> Rows:
    rows = study.calls.next_row[calls]
    return np.unique(rows[rows >= 0])


def hand_overs(study: Study) -> Rate:
    """The share of conversations. Where the bot has a tool for it, its saying so is not enough."""
    rows = np.arange(len(study.turn))
    by_tool = np.isin(rows, study.calls.row[study.calls.hands_over])
    return rate(study, rows, by_tool if by_tool.any() else study.says_hand_over, "conversation")
