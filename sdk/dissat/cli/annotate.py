"""`dissat annotate`"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dissat.cli.log_options import add_logs, given_logs
from dissat.cli.options import Commands, add_model
from dissat.cli.progress import progress
from dissat.cli.table import shown
from dissat.errors import InputError
from dissat.labelling.context import turns_before
from dissat.labelling.label_set import ANY
from dissat.labelling.labeller import THRESHOLD, DissatLabeller, Label
from dissat.labelling.offers import Offer, offers
from dissat.masking import masked
from dissat.reading.text_files import STANDARD_INPUT

_ANNOYED = "annoyed"
_KEYS = (
    f'Answer with numbers or names, or +name for a new type; add "{_ANNOYED}" to a stop that is not friendly.\n'
    "y: as guessed, n: none, s: skip, u: undo, q: quit."
)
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
    session = _Session(labeller, args.labels, waiting, list(labeller.types))
    try:
        while waiting and session.ask():
            pass
    except (EOFError, KeyboardInterrupt):
        print()
    saved = f", saved in {args.labels}" if session.answered else ""
    print(f"dissat: {len(session.answered)} labelled{saved}; {len(waiting):,} left", file=sys.stderr)
    return 0


@dataclass
class _Session:
    labeller: DissatLabeller
    path: Path
    # The next is last.
    waiting: list[Offer]
    # A new type joins at the end, so that a number keeps its meaning.
    menu: list[str]
    # Each with the context that its label was stored in.
    answered: list[tuple[Offer, list[str] | None]] = field(default_factory=list)

    def ask(self) -> bool:
        """One question. False to quit."""
        offer = self.waiting[-1]
        label = self.labeller.label(offer.text, offer.context)
        guess = _guess(label)
        print("\n" + "  ".join(f"{number} {name}" for number, name in enumerate(self.menu, 1)) + f"\n{_KEYS}\n")
        for turn in offer.context.turns[-2:]:
            print(f"  {'bot:  ' if turn.role == 'bot' else 'asked: '}{shown(turn.text, _SHOWN)}")
        print(f"  user: {shown(offer.text, _SHOWN)}\n\nseen: {offer.count}; guess: {', '.join(guess) or 'none'}")
        answer = input("> ").strip()
        match answer.lower():
            case "q" | "quit":
                return False
            case "s" | "skip" | "":
                self.waiting.pop()
            case "u" | "undo":
                self._undo()
            case word:
                try:
                    self._add(offer, label, guess if word in ("y", "yes") else _chosen(answer, self.menu))
                except InputError as error:
                    print(error)
                else:
                    self.labeller.save(self.path)
        return True

    def _add(self, offer: Offer, label: Label, answer: Sequence[str]) -> None:
        """A label holds wherever the words come, unless it was the context that gave them their meaning."""
        types, alone = [name for name in answer if name != _ANNOYED], self.labeller.label(offer.text)
        swayed = (alone.p_dissatisfied >= THRESHOLD) != (label.p_dissatisfied >= THRESHOLD)
        # A label set is shared, and goes into bundles, so it is kept free of secrets.
        before = [masked(text) for text in turns_before(offer.context.turns)]
        context = before if swayed or "asks_again" in types else None
        self.labeller.add(masked(offer.text), types, context, annoyed=_ANNOYED in answer)
        self.menu += [name for name in self.labeller.types if name not in self.menu]
        self.answered.append((self.waiting.pop(), context))

    def _undo(self) -> None:
        if self.answered:
            offer, context = self.answered.pop()
            self.waiting.append(offer)
            self.labeller.remove(masked(offer.text), context)
            self.labeller.save(self.path)


def _guess(label: Label) -> list[str]:
    """The answer that keeps the label's verdict, also where the votes for it are split among several types."""
    shares = {name: share for name, share in label.types.items() if name != ANY}
    guess = [name for name, share in shares.items() if share >= THRESHOLD]
    if label.p_dissatisfied < THRESHOLD:
        return guess
    guess = guess or [max(shares, key=shares.__getitem__)]
    return [*guess, _ANNOYED] if "stop" in guess else guess


def _chosen(answer: str, types: Sequence[str]) -> list[str]:
    if answer.lower() in ("n", "no", "none", "0"):
        return []
    known = {str(number): name for number, name in enumerate(types, 1)} | {name.lower(): name for name in types}
    known[_ANNOYED] = _ANNOYED
    words = answer.replace(",", " ").split()
    if unknown := [word for word in words if word.lower() not in known and not word.startswith("+")]:
        raise InputError(f'"{unknown[0]}" is not a type; write +{unknown[0]} to make it one')
    return [known.get(word.lower(), word[1:]) for word in words]
