"""`dissat ab`"""

import argparse
import json
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from dissat.cli.log_options import add_logs, given_logs
from dissat.cli.options import Commands, add_json, add_labels, add_model
from dissat.cli.progress import progress
from dissat.cli.responder_options import SETTINGS, add_responder, given_responder
from dissat.cli.table import print_table, shown
from dissat.errors import InputError
from dissat.labelling.labeller import DissatLabeller
from dissat.reading.records import STANDARD_INPUT
from dissat.responding.achievable import draw_contexts
from dissat.responding.experiment import LEFT_OUT, TIE, Experiment, Trial
from dissat.responding.responder import Responder
from dissat.responding.strategies import STRATEGIES

_RULE = """Prefer the reply without an error: repeating, asking what was answered, unclear, making things up,
ignoring the user, illogical, insulting. If both or neither have one, prefer the one that better answers and goes on."""
_KEYS = "1 or 2: the better reply, t: tie, x: the user is unclear or already dissatisfied, u: undo, q: quit"


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "ab", help="judge two strategies blind", description="Each answer is saved at once. Run it again to resume."
    )
    add_logs(parser, "*")
    parser.add_argument("--out", type=Path, default=Path("ab.jsonl"), metavar="FILE", help="(default: ab.jsonl)")
    parser.add_argument("--strategies", nargs=2, choices=STRATEGIES, default=["rerank", "random"])
    parser.add_argument("--contexts", type=int, default=200, metavar="N")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--prepare", action="store_true", help="generate all replies now, and judge later")
    only.add_argument("--report", action="store_true", help="only print the results so far")
    add_responder(parser)
    add_model(parser)
    add_labels(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    labeller = cache(lambda: DissatLabeller(None, args.device, args.threads, labels=args.labels))
    responder = cache(lambda: given_responder(args, labeller()))
    if args.out.exists() or args.report:
        experiment = Experiment.load(args.out)
        if not args.report:
            _check_resumable(args, experiment)
    else:
        experiment = _start(args, labeller, responder)
    if args.prepare:
        for trial in progress([t for t in experiment.trials if not t.replies and not t.verdict], "contexts"):
            experiment.prepare(trial, responder())
            experiment.save(args.out)
    elif not args.report:
        try:
            _judge(experiment, responder, args.out)
        except (EOFError, KeyboardInterrupt):
            print(file=sys.stderr)
    _report(experiment, args.json)
    return 0


def _start(
    args: argparse.Namespace, labeller: Callable[[], DissatLabeller], responder: Callable[[], Responder]
) -> Experiment:
    if not args.logs:
        raise InputError(f"there is no {args.out} to resume; name the LOGS to draw contexts from")
    if args.strategies[0] == args.strategies[1] or args.contexts < 1:
        raise InputError("--strategies takes two different ones, and --contexts a number from 1")
    logs = given_logs(args)
    if STANDARD_INPUT in logs.files and not args.prepare:
        raise InputError("standard input is for your answers; give the logs as a file, or add --prepare")
    contexts = draw_contexts(progress(logs, "conversations"), labeller(), args.contexts, args.seed or 0)
    if not contexts:
        raise InputError("the logs have no user turn that is both clear and not dissatisfied")
    responder()  # A mistyped option should fail before it is saved.
    settings = {name: getattr(args, name) for name in SETTINGS}
    experiment = Experiment.start(args.strategies, settings, contexts, args.seed or 0)
    experiment.save(args.out)
    return experiment


def _check_resumable(args: argparse.Namespace, experiment: Experiment) -> None:
    """Without LOGS, the file's own settings apply. With them, the command must be the one that began it."""
    saved = {**experiment.settings, "strategies": experiment.strategies}
    for name in (*SETTINGS, "strategies"):
        if args.logs and getattr(args, name) != saved.get(name):
            flag = name.replace("_", "-")
            raise InputError(f"{args.out} began with --{flag} {saved.get(name)}; give that, or another --out")
        setattr(args, name, saved.get(name))


def _judge(experiment: Experiment, responder: Callable[[], Responder], path: Path) -> None:
    answered: list[Trial] = []
    if any(not trial.verdict for trial in experiment.trials):
        print(_RULE, file=sys.stderr)
    while waiting := [trial for trial in experiment.trials if not trial.verdict]:
        trial = waiting[0]
        if trial.replies is None:
            experiment.prepare(trial, responder())
        else:
            first, second = trial.replies
            verdicts = {"1": first, "2": second, "t": TIE, "x": LEFT_OUT}
            answer = _ask(trial, list(trial.replies.values()), len(waiting))
            if answer == "q":
                return
            if answer == "u" and answered:
                answered.pop().verdict = None
            elif answer in verdicts:
                trial.verdict = verdicts[answer]
                answered.append(trial)
        experiment.save(path)


def _ask(trial: Trial, replies: list[str], left: int) -> str:
    lines = [f"{message['role']:>11}: {shown(message['content'], 600)}" for message in trial.conversation]
    lines += ["", *(f"{number:>11}: {shown(reply)}" for number, reply in enumerate(replies, 1))]
    print("", *lines, "", f"{left} to go. {_KEYS}", "> ", sep="\n", end="", file=sys.stderr, flush=True)
    return input().strip().lower()


def _report(experiment: Experiment, as_json: bool) -> None:
    found = experiment.results()
    if as_json:
        print(json.dumps(found))
        return
    if found["judged"]:
        rows = [
            (name, o["count"], f"{o['share']:.1%} ({o['low']:.1%} to {o['high']:.1%})")
            for name, o in found["outcomes"].items()
        ]
        print_table(("preferred", "contexts", "share (95% interval)"), rows)
        print(
            f"\nBinomial test without the ties: p = {found['p_one_sided']:.2g} that {experiment.strategies[0]} "
            f"would win as often by chance; two-sided, p = {found['p_two_sided']:.2g}."
        )
    print(f"Ties with one reply on both sides: {found['same_reply']}. Left out: {found['left_out']}.", end=" ")
    print(f"To go: {found['to_go']}.")
