"""`dissat ab`"""

import argparse
import hashlib
import json
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from dissat.cli.log_options import add_logs, given_logs
from dissat.cli.options import Commands, add_json, add_labels, add_model
from dissat.cli.progress import progress
from dissat.cli.responder_options import SAMPLING, add_responder, given_responder
from dissat.cli.table import print_table, shown
from dissat.errors import InputError
from dissat.labelling.labeller import DissatLabeller
from dissat.logs.entries import LoggedConversation
from dissat.masking import masked
from dissat.reading.text_files import STANDARD_INPUT
from dissat.responding.achievable import draw_contexts
from dissat.responding.endpoint import HIDDEN, shown_address
from dissat.responding.experiment import LEFT_OUT, TIE, Experiment, Trial
from dissat.responding.request import ChatMessage
from dissat.responding.responder import Responder
from dissat.responding.strategies import STRATEGIES
from dissat.storage import check_writable

# The flags that change the contexts or the replies, with what a new experiment takes for each that is not given.
_SETTINGS = {
    **dict.fromkeys(("generator", "server", "model", "revision", "labels")),
    **SAMPLING,
    "contexts": 200,
    "strategies": ["rerank", "random"],
}
_RULE = """Prefer the reply without an error: repeating, asking what was answered, unclear, making things up,
ignoring the user, illogical, insulting. If both or neither have one, prefer the one that better answers and goes on."""
_KEYS = "1 or 2: the better reply, t: tie, x: the user is unclear or already dissatisfied, u: undo, q: quit"


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "ab", help="judge two strategies blind", description="Each answer is saved at once. Run it again to resume."
    )
    add_logs(parser, "*")
    parser.add_argument("--out", type=Path, default=Path("ab.jsonl"), metavar="FILE", help="(default: ab.jsonl)")
    parser.add_argument("--strategies", nargs=2, choices=STRATEGIES, help="(default: rerank random)")
    parser.add_argument("--contexts", type=int, metavar="N", help="(default: 200)")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--prepare", action="store_true", help="generate all replies now, and judge later")
    only.add_argument("--report", action="store_true", help="only print the results so far")
    add_responder(parser)
    add_model(parser)
    add_labels(parser)
    add_json(parser)
    parser.set_defaults(run=run, **dict.fromkeys(_SETTINGS))


def run(args: argparse.Namespace) -> int:
    labeller = cache(lambda: DissatLabeller(None, args.device, args.threads, labels=args.labels))
    responder = cache(lambda: _responder(args, labeller()))
    args.labels = args.labels and str(args.labels)
    if args.logs and STANDARD_INPUT in args.logs and not (args.prepare or args.report):
        raise InputError("standard input is for your answers; give the logs as a file, or add --prepare")
    if args.out.exists() or args.report:
        experiment = Experiment.load(args.out)
        _resume(args, experiment)
    else:
        experiment = _start(args, labeller, responder)
    if args.prepare:
        for i in progress([i for i, t in enumerate(experiment.trials) if not t.replies and not t.verdict], "contexts"):
            experiment.prepare(args.out, i, responder())
    elif not args.report:
        try:
            _judge(experiment, responder, args.out)
        except (EOFError, KeyboardInterrupt):
            print(file=sys.stderr)
    _report(experiment, args.json)
    return 0


def _responder(args: argparse.Namespace, labeller: DissatLabeller) -> Responder:
    if args.server and HIDDEN in args.server:
        raise InputError(f"{args.out} does not keep the key in {args.server}; give --server again, whole")
    return given_responder(args, labeller)


def _start(
    args: argparse.Namespace, labeller: Callable[[], DissatLabeller], responder: Callable[[], Responder]
) -> Experiment:
    if not args.logs:
        raise InputError(f"there is no {args.out} to resume; name the LOGS to draw contexts from")
    vars(args).update({name: usual for name, usual in _SETTINGS.items() if getattr(args, name) is None})
    if args.strategies[0] == args.strategies[1] or args.contexts < 1:
        raise InputError("--strategies takes two different ones, and --contexts a number from 1")
    check_writable(args.out, args.logs)
    digest = hashlib.sha256()
    logs = _digested(progress(given_logs(args), "conversations"), digest)
    contexts = draw_contexts(logs, labeller(), args.contexts, args.seed or 0)
    if not contexts:
        raise InputError("the logs have no user turn that is both clear and not dissatisfied")
    responder()  # A mistyped option should fail before it is saved.
    settings = {name: getattr(args, name) for name in _SETTINGS if name != "strategies"}
    experiment = Experiment.start(args.strategies, settings | {"logs": digest.hexdigest()}, contexts, args.seed or 0)
    experiment.create(args.out)
    return experiment


def _digested(logs: Iterable[LoggedConversation], digest: Any) -> Iterator[LoggedConversation]:
    """Of the conversations as they were read, so that files may move, and the options that read them count."""
    for conversation in logs:
        digest.update(json.dumps([conversation.system, [(t.role, t.text) for t in conversation.turns]]).encode())
        yield conversation


def _resume(args: argparse.Namespace, experiment: Experiment) -> None:
    """The file's own settings apply. Whatever the command gives must agree with them."""
    saved = {**experiment.settings, "strategies": experiment.strategies}
    differences = []
    for name, usual in _SETTINGS.items():
        if (given := getattr(args, name)) is None:
            setattr(args, name, saved.get(name, usual))
        elif name in saved and _written(name, given) != _written(name, saved[name]):
            differences.append(_written(name, saved[name]))
        elif name == "contexts" and given < len(experiment.trials):  # Earlier releases did not store the flag.
            differences.append(f"--contexts {len(experiment.trials)} or more")
    if args.logs and not _has_same_logs(args, experiment):
        differences.append("other LOGS, or other options for reading them")
    if differences:
        raise InputError(f"{args.out} began with {', '.join(differences)}; give the same, or another --out")


def _written(name: str, value: Any) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return f"no {flag}"
    if name == "server":
        return f"{flag} {shown_address(str(value))}"
    return f"{flag} {' '.join(map(str, value)) if isinstance(value, list) else value}"


def _has_same_logs(args: argparse.Namespace, experiment: Experiment) -> bool:
    digest = hashlib.sha256()
    unseen = {trial.conversation[-1]["content"] for trial in experiment.trials if trial.conversation}
    for conversation in _digested(given_logs(args), digest):
        unseen.difference_update(turn.text for turn in conversation.turns)
    # A file of an earlier release has no digest. Its contexts must then be in the logs.
    return bool(experiment.settings["logs"] == digest.hexdigest() if "logs" in experiment.settings else not unseen)


def _judge(experiment: Experiment, responder: Callable[[], Responder], path: Path) -> None:
    answered: list[tuple[int, str]] = []
    order = list(range(len(experiment.trials)))
    if any(not trial.verdict for trial in experiment.trials):
        print(_RULE, file=sys.stderr)
    while waiting := [i for i in order if not experiment.trials[i].verdict]:
        number, trial = waiting[0], experiment.trials[waiting[0]]
        if trial.replies is None:
            experiment.prepare(path, number, responder())
            continue
        first, second = trial.replies
        verdicts = {"1": first, "2": second, "t": TIE, "x": LEFT_OUT}
        answer = _ask(trial, list(trial.replies.values()), len(waiting))
        if answer == "q":
            return
        if answer == "u" and answered:
            experiment.withdraw(path, *answered.pop())
        elif answer in verdicts:
            experiment.record(path, number, verdicts[answer])
            answered.append((number, verdicts[answer]))
            if experiment.trials[number].later_verdicts:
                print("Another judge answered that one first. Yours is kept beside theirs.", file=sys.stderr)
                random.shuffle(order)  # In step, the two would meet on every context.


def _ask(trial: Trial, replies: list[str], left: int) -> str:
    lines = [f"{message['role']:>11}: {shown(masked(_said(message)), 600)}" for message in trial.conversation]
    lines += ["", *(f"{number:>11}: {shown(str(reply))}" for number, reply in enumerate(replies, 1))]
    print("", *lines, "", f"{left} to go. {_KEYS}", "> ", sep="\n", end="", file=sys.stderr, flush=True)
    return input().strip().lower()


def _said(message: ChatMessage) -> str:
    calls = ("[{name}({arguments})]".format(**call["function"]) for call in message.get("tool_calls", ()))
    return " ".join([message["content"], *calls])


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
            f"\nBinomial test without the ties: p = {found['p_one_sided']:.2g} that {shown(experiment.strategies[0])} "
            f"would win as often by chance; two-sided, p = {found['p_two_sided']:.2g}."
        )
    print(f"Ties with one reply on both sides: {found['same_reply']}. Left out: {found['left_out']}.", end=" ")
    print(f"To go: {found['to_go']}.")
