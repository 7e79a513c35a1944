"""`DissatScorer`: the risk that each candidate reply annoys the user."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any

from dissat.bundle import MANIFEST, TOKENIZER, Bundle, open_bundle
from dissat.errors import BundleError, InputError
from dissat.hub import locate
from dissat.reading.messages import read_candidates, read_conversation
from dissat.reading.roles import Roles
from dissat.runtime import Device, Session, open_session
from dissat.scoring.packing import Ids, Layout, Packer, chunks, pack

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RankedReply:
    """One candidate with its risk.

    `index` is its place among the candidates as given. `p_dissatisfied` is `None` if it only calls a tool,
    and 1.0 if it is blank. `truncated` says that it was judged on its opening and its end alone.
    """

    text: str
    index: int
    p_dissatisfied: float | None
    truncated: bool

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def packer_for(bundle: Bundle) -> Packer:
    definition = bundle.file(TOKENIZER).read_text(encoding="utf-8")
    try:
        return Packer(definition, Layout(**bundle.manifest["layout"]))
    except (KeyError, TypeError, ValueError) as error:
        raise BundleError(f'{bundle.folder / MANIFEST} has no usable "layout": {error}') from None


def run_packed(session: Session, context: Sequence[Ids], replies: Iterable[Ids], causal: bool) -> dict[Ids, float]:
    """The risk of each distinct reply."""
    risks: dict[Ids, float] = {}
    for chunk in chunks(list(set(replies))):
        risks.update(zip(chunk, session.run(pack(context, chunk, causal))[0].tolist(), strict=True))
    return risks


class DissatScorer:
    """Ranks an assistant's candidate replies.

    >>> scorer = DissatScorer()
    >>> scorer.rank("My dog died this morning.", ["Cool! Do you have any pets?", "I'm so sorry."])[0].text
    "I'm so sorry."

    Args:
        model: A bundle's folder or a hub id; by default the model in the wheel.
        device: `"auto"` uses CUDA where it works. `"cuda"` raises where it does not.
        threads: CPU threads for one call; by default the available cores, up to four.
        revision: A hub model's branch, tag or commit. It is fetched once, then read from the cache.
        roles: Your own role names, such as `{"Kunde": "user"}`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: Device = "auto",
        threads: int | None = None,
        *,
        revision: str | None = None,
        roles: Mapping[str, str] | None = None,
    ) -> None:
        self._roles = Roles(roles)
        bundle = open_bundle(locate(model, revision, "predictor"), "predictor")
        self._session = open_session(bundle, device, threads)
        self._packer = packer_for(bundle)
        self._warned = False
        folder = None if model is None else bundle.folder
        self._settings = {"model": folder, "device": device, "threads": threads, "roles": dict(roles or {})}

    @property
    def device(self) -> str:
        """Where the model really runs: `"cpu"` or `"cuda"`."""
        return self._session.device

    def rank(self, conversation: Any, candidates: Iterable[Any], top_k: int | None = None) -> list[RankedReply]:
        """The candidates, lowest risk first; then those that only call a tool; then blank ones.

        Ties keep their order. `conversation` is a string, a list of strings that ends with the user's
        turn, or messages in any client's form. A candidate is a string or a message.

        >>> ranked = DissatScorer().rank(["Where is my order?"], ["", "It ships tomorrow."])
        >>> [reply.index for reply in ranked]
        [1, 0]
        """
        if top_k is not None and (not isinstance(top_k, Integral) or top_k < 0):
            raise InputError(f"top_k is a whole number from 0, or None, not {top_k!r}")
        return sorted(self._judge(conversation, candidates), key=_standing)[:top_k]

    def score(self, conversation: Any, candidates: Iterable[Any]) -> list[float | None]:
        """Each candidate's `p_dissatisfied`, in the order given.

        >>> apt, odd = DissatScorer().score("What time is it?", ["It's ten past four.", "I like turtles."])
        >>> apt < odd
        True
        """
        return [reply.p_dissatisfied for reply in self._judge(conversation, candidates)]

    def _judge(self, conversation: Any, candidates: Iterable[Any]) -> list[RankedReply]:
        layout = self._packer.layout
        turns = read_conversation(conversation, self._roles, latest=layout.turns).turns
        given = read_candidates(candidates)
        context = self._packer.context(turns)
        replies = {text: self._packer.reply(text) for text in {candidate.text for candidate in given}}
        # A reply of nothing but its control token is blank, whatever invisible characters it had.
        spoken = {text: tokens for text, tokens in replies.items() if len(tokens.ids) > 1}
        if not self._warned and not all(tokens.readable for tokens in (context[0], *spoken.values())):
            self._warned = True
            _log.warning(
                "the model cannot read some of this text, so its risks mean little (the shipped model reads "
                "English only); this is logged once"
            )
        risks = run_packed(self._session, [t.ids for t in context], (t.ids for t in spoken.values()), layout.causal)
        return [
            RankedReply(c.text, i, risks[spoken[c.text].ids], spoken[c.text].truncated)
            if c.text in spoken
            else RankedReply(c.text, i, None if c.only_calls_tool else 1.0, False)
            for i, c in enumerate(given)
        ]

    def __getstate__(self) -> dict[str, Any]:
        return self._settings

    def __setstate__(self, settings: dict[str, Any]) -> None:
        DissatScorer.__init__(self, **settings)


def _standing(reply: RankedReply) -> float:
    """The graph keeps a scored reply's risk under 1, so tool calls fit between those and blanks."""
    if reply.p_dissatisfied is None:
        return 1.0
    return 2.0 if reply.p_dissatisfied == 1 else reply.p_dissatisfied
