"""`Report`: why a bot's users are unhappy, as figures and as a page."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from dissat.errors import InputError, needs_extra
from dissat.labelling.labeller import DissatLabeller
from dissat.logs.entries import LoggedConversation
from dissat.logs.files import as_logs
from dissat.masking import masked
from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.reporting.plain import Mask, places, plain
from dissat.reporting.study import study
from dissat.scoring.scorer import DissatScorer
from dissat.storage import staged_file

_Source = str | os.PathLike[str] | Iterable[Any]


class Report:
    """Runs the models over some logs. It needs the `report` extra.

    Args:
        logs: Files or folders, `Logs`, or a list of conversations, each a list of turns or a record of a log.
        compare: The same, for an earlier release.
        redact: Mask cards, e-mail addresses, keys, passwords and phone numbers.
        labeller: Your own, or one that you have loaded already; so are `scorer` and `monitor`.
    """

    def __init__(
        self,
        logs: _Source,
        *,
        compare: _Source | None = None,
        redact: bool = True,
        labeller: DissatLabeller | None = None,
        scorer: DissatScorer | None = None,
        monitor: SatisfactionMonitor | None = None,
    ) -> None:
        with needs_extra("report"):
            from dissat.reporting import findings, page  # noqa: F401  Fail now, not after the models have run.
        sources = _conversations(logs, "logs"), None if compare is None else _conversations(compare, "compare")
        labeller, scorer = labeller or DissatLabeller(), scorer or DissatScorer()
        self._mask: Mask = masked if redact else str
        ours = study(sources[0], labeller, scorer)
        self._ours = ours, findings.findings(ours, monitor or SatisfactionMonitor(labeller=labeller))
        other = sources[1] and study(sources[1], labeller, None)
        self._other = (other, findings.comparison(self._ours[1], other)) if other else None

    @property
    def worse(self) -> bool | None:
        """Whether more user turns are dissatisfied than in `compare`, beyond chance. `None` if it cannot tell."""
        return self._other[1].worse if self._other else None

    def to_dict(self) -> dict[str, Any]:
        """Every figure on the page, each with the places of a few `examples`."""
        ours, other = (
            part and plain(part[1], self._mask, partial(places, part[0], self._mask))
            for part in (self._ours, self._other)
        )
        return {**(ours or {}), "comparison": other}

    def to_html(self) -> str:
        from dissat.reporting.page import page

        return page(self._ours, self._other, self._mask)

    def save(self, path: str | os.PathLike[str]) -> None:
        with staged_file(Path(path).expanduser()) as staging:
            staging.write_bytes(self.to_html().encode(errors="replace"))


def _conversations(source: _Source, name: str) -> Iterator[LoggedConversation]:
    return _some(as_logs(source, name), name)


def _some(logs: Iterable[LoggedConversation], name: str) -> Iterator[LoggedConversation]:
    found = False
    for conversation in logs:
        found = True
        yield conversation
    if not found:
        raise InputError(f"found no conversations in {name}")
