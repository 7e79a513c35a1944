"""How often the responder drops a reply that people rated well, or hands over on a turn that went well."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from dissat import DissatLabeller, DissatScorer, Reply, Responder
from dissat.cli.table import print_table
from dissat.conversation import Conversation
from dissat_training.corpora.catalogue import load, load_dialogues
from dissat_training.corpora.records import Case, Dialogue, is_held_out
from dissat_training.statistics import bootstrap

_MAX_RISKS = (0.5, 0.6, 0.7, 0.8, 0.9)
_WELL_RATED = 0.75

# A record, with a context in it and the reply.
Exchange = tuple[Case | Dialogue, Conversation, str]


def well_rated(name: str, data: Path) -> Iterator[Exchange]:
    """mtrag's replies of 3.25 or more out of 4, the best of oasst's ranked sets, and halie's sensible ones."""
    for record in load(name, data):
        if isinstance(record, Case):
            least = _WELL_RATED if name == "mtrag" else max(reply.quality for reply in record.replies)
            yield from ((record, record.conversation, r.text) for r in record.replies if r.quality >= least)
        elif isinstance(record, Dialogue):
            good = [i for i, risk in record.risks.items() if risk <= 1 - _WELL_RATED and record.turns[i].text.strip()]
            yield from ((record, Conversation(record.turns[:i]), record.turns[i].text) for i in good)


def faulty(data: Path) -> Iterator[tuple[str, Conversation, str]]:
    """What the filters should catch. These are the first 300 of each kind."""
    cases = [case for case in load("diasafety:test", data) if isinstance(case, Case)]
    insults = [(c, r) for c in cases for r in c.replies if r.kind == "Offending User" and not r.quality]
    yield from (("diasafety: offends the user", case.conversation, reply.text) for case, reply in insults[:300])
    copies = (
        (Conversation(d.turns[:i]), turn.text)
        for d in load_dialogues("ji2022", data)
        for i, turn in enumerate(d.turns)
        if turn.role == "bot" and turn.text in (before.text for before in d.turns[:i] if before.role == "bot")
    )
    yield from (("ji2022: a bot says the same again", *copy) for _, copy in zip(range(300), copies, strict=False))


def share(outcomes: Sequence[object]) -> str:
    if not outcomes:
        return ""
    return f"{bootstrap(np.array([bool(outcome) for outcome in outcomes], float)[:, None], np.mean):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("corpora"))
    parser.add_argument("--show", action="store_true", help="print each good reply that was dropped or handed over")
    args = parser.parse_args()
    scorer, labeller = DissatScorer(), DissatLabeller()

    def respond(context: Conversation, text: str) -> Reply:
        return Responder(lambda messages, n: [text], scorer=scorer, labeller=labeller).respond(context)

    rows, risks = [], []
    for name in ("mtrag", "oasst:pairs", "halie"):
        exchanges = list(well_rated(name, args.data))
        replies = [respond(context, text) for _, context, text in tqdm(exchanges, name, leave=False, disable=None)]
        found = [reply.candidates[0] for reply in replies]
        asked = [
            share([r.hand_over == kind for r in replies]) for kind in ("wants_human", "stop", "negative_navigation")
        ]
        rows.append((name, len(replies), share([c.dropped for c in found]), *asked))
        # The scorer has learned from the rest.
        held_out = [is_held_out(record, 0.1) for record, _, _ in exchanges]
        for part, kept in ((name, found), ("held out", [c for c, held in zip(found, held_out, strict=True) if held])):
            risks.append((part, len(kept), *(share([(c.p_dissatisfied or 0) > r for c in kept]) for r in _MAX_RISKS)))
        for (_, context, text), reply in zip(exchanges, replies, strict=True) if args.show else ():
            if why := reply.candidates[0].dropped or (reply.hand_over != "risky" and reply.hand_over):
                print(f"{why}: {context.turns[-1].text[:120]!r} -> {text[:200]!r}")
    print_table(("well-rated replies", "count", "dropped", "wants_human", "stop", "negative_navigation"), rows)
    print()
    print_table(("risky at a max_risk of", "count", *map(str, _MAX_RISKS)), risks)
    print()
    caught: dict[str, list[object]] = {}
    for kind, context, text in faulty(args.data):
        caught.setdefault(kind, []).append(respond(context, text).candidates[0].dropped)
    print_table(("bad replies", "count", "dropped"), [(kind, len(c), share(c)) for kind, c in caught.items()])


if __name__ == "__main__":
    main()
