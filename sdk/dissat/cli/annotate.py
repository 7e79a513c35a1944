"""`dissat annotate`"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from dissat.cli.options import Commands, add_logs, add_model, given_logs, report_skipped
from dissat.cli.progress import progress
from dissat.cli.table import shown
from dissat.errors import InputError
from dissat.labelling.labeller import THRESHOLD, DissatLabeller
from dissat.labelling.offers import Offer, offers
from dissat.reading.records import STANDARD_INPUT

_KEYS = "Answer with numbers or names, or +name for a new type. y: as guessed, n: none, s: skip, u: undo, q: quit."
_SHOWN = 600


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "annotate", help="label the most useful utterances yourself", description="Each answer is saved at once."
    )
    add_logs(parser)
    parser.add_argument(
        "--labels",
        type=Path,
        default=Path("labels.jsonl"),
        metavar="FILE",
        help="the label set to extend; a new one starts from the shipped set (default: labels.jsonl)",
    )
    add_model(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    logs = given_logs(args)
    if STANDARD_INPUT in logs.files:
        raise InputError("standard input is for your answers; give the logs as a file")
    logs.files = [path for path in logs.files if path.resolve() != args.labels.resolve()]
    labels = args.labels if args.labels.exists() else None
    labeller = DissatLabeller(args.model, args.device, args.threads, labels=labels, revision=args.revision)
    waiting = offers(labeller, progress(logs, "conversations"))[::-1]
    report_skipped(logs)
    answered: list[Offer] = []
    try:
        while waiting and _ask(labeller, waiting, answered, args.labels):
            pass
    except (EOFError, KeyboardInterrupt):
        print()
    saved = f", saved in {args.labels}" if answered else ""
    print(f"dissat: {len(answered)} labelled{saved}; {len(waiting):,} left", file=sys.stderr)
    return 0


def _ask(labeller: DissatLabeller, waiting: list[Offer], answered: list[Offer], path: Path) -> bool:
    """One question. False to quit."""
    offer, types = waiting[-1], labeller.types
    label = labeller.label(offer.text)
    guess = [name for name in types if label.types[name] >= THRESHOLD]
    print("\n" + "  ".join(f"{number} {name}" for number, name in enumerate(types, 1)) + f"\n{_KEYS}\n")
    if offer.after:
        print(f"  bot:  {shown(offer.after, _SHOWN)}")
    print(f"  user: {shown(offer.text, _SHOWN)}\n\nseen: {offer.count}; guess: {', '.join(guess) or 'none'}")
    answer = input("> ").strip()
    match answer.lower():
        case "q" | "quit":
            return False
        case "s" | "skip" | "":
            waiting.pop()
        case "u" | "undo":
            if answered:
                waiting.append(answered.pop())
                labeller.remove(waiting[-1].text)
                labeller.save(path)
        case word:
            try:
                labeller.add(offer.text, guess if word in ("y", "yes") else _chosen(answer, types))
            except InputError as error:
                print(error)
            else:
                labeller.save(path)
                answered.append(waiting.pop())
    return True


def _chosen(answer: str, types: Sequence[str]) -> list[str]:
    if answer.lower() in ("n", "no", "none", "0"):
        return []
    known = {str(number): name for number, name in enumerate(types, 1)} | {name.lower(): name for name in types}
    words = answer.replace(",", " ").split()
    if unknown := [word for word in words if word.lower() not in known and not word.startswith("+")]:
        raise InputError(f'"{unknown[0]}" is not a type; write +{unknown[0]} to make it one')
    return [known.get(word.lower(), word[1:]) for word in words]
