"""`dissat train monitor`"""

import argparse
import sys
from pathlib import Path
from typing import Any

from dissat.cli.log_options import given_logs
from dissat.cli.options import add_labels, add_rating_scale
from dissat.cli.table import print_tables
from dissat.engine.bundle import open_bundle
from dissat.engine.hub import locate
from dissat.errors import InputError, needs_extra
from dissat.labelling.labeller import DissatLabeller
from dissat_export.commands.corpora import fetch_corpora

DESCRIPTION = """With rated LOGS, fine-tunes the shipped monitor on them. Without, fits a new one to a scorer, on the
public corpora. --recipe paper runs ConvSAT's experiments instead, and only prints them. Run it again to resume."""
_OF_THE_PAPER = ("word_vectors", "seeds", "epochs", "conversations")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", choices=("default", "paper"), default="default")
    parser.add_argument("--model", metavar="BUNDLE", help="with LOGS, the monitor to start from; without, the scorer")
    parser.add_argument("--export", type=Path, metavar="FOLDER", help="also export the bundle there")
    parser.add_argument("--without-encoder", action="store_true", help="as for dissat export monitor")
    add_rating_scale(parser)
    add_labels(parser)
    paper = parser.add_argument_group("of --recipe paper")
    paper.add_argument("--word-vectors", type=Path, metavar="FILE", help="word2vec's text format, or its .bin")
    paper.add_argument("--seeds", type=int, metavar="N", help="runs of each model (default: 3)")
    paper.add_argument("--epochs", type=int, metavar="N", help="(default: 4)")
    paper.add_argument("--conversations", type=int, metavar="N", help="rated ones to learn from (default: 2000)")
    paper.add_argument("--task", choices=("breakdown", "satisfaction"), help="(default: both)")


def run(args: argparse.Namespace, changes: dict[str, Any]) -> int:
    return _experiments(args, changes) if args.recipe == "paper" else _train(args, changes)


def _conversations(args: argparse.Namespace, corpora: list[str]) -> list[Any]:
    from dissat_training.monitor.labelled import from_corpora, from_logs

    if not args.logs:
        fetch_corpora(args, [*corpora, "dbdc3"])
        return list(from_corpora(corpora, args.data))
    logs = given_logs(args)
    conversations = list(from_logs(logs, args.rating_scale, tested=args.recipe == "paper"))
    return conversations


def _train(args: argparse.Namespace, changes: dict[str, Any]) -> int:
    if any(getattr(args, name) is not None for name in (*_OF_THE_PAPER, "backbone", "task")):
        raise InputError(
            "--backbone, --word-vectors, --seeds, --epochs, --conversations and --task need --recipe paper"
        )
    with needs_extra("export"):
        from dissat_export.bundling import check_target
        from dissat_export.checks import VerificationError
        from dissat_export.monitor import export_monitor, for_scorer, from_monitor
        from dissat_training.corpora.catalogue import credit
        from dissat_training.monitor.labelled import TRAINED_ON, for_the_shipped_monitor
        from dissat_training.monitor.training import monitor_schedule, train_monitor

    if args.export:
        if args.out.resolve().is_relative_to(args.export.resolve()):
            raise InputError("--export needs a folder of its own, apart from --out")
        check_target(args.export, "monitor")
    kind = "monitor" if args.logs else "predictor"
    bundle = open_bundle(locate(args.model, None, kind), kind)
    conversations = _conversations(args, list(TRAINED_ON))
    if args.logs:
        start, sources = from_monitor(bundle), [{"name": "own logs", "licence": "not stated"}]
    else:
        start, conversations = for_scorer(bundle, args.seed or 0), list(for_the_shipped_monitor(conversations))
        sources = [*map(credit, TRAINED_ON), {"name": "conversations.jsonl", "licence": "Apache-2.0; model-written"}]
    start.provenance["training_data"] += sources
    table = train_monitor(
        start, conversations, DissatLabeller(labels=args.labels), monitor_schedule(**changes), args.out
    )
    if table is None:  # Not the first process under torchrun.
        return 0
    print_tables([table], args.json)
    if args.export:
        try:
            export_monitor(args.out, args.export, not args.without_encoder)
        except VerificationError as error:
            print(f"dissat: {error}", file=sys.stderr)
            return 1
    print(f"dissat: wrote {args.export or args.out}", file=sys.stderr)
    return 0


def _experiments(args: argparse.Namespace, changes: dict[str, Any]) -> int:
    if args.export or args.model or args.steps:
        raise InputError("--recipe paper only measures, by --epochs; it takes no --export, --model or --steps")
    changes |= {name: value for name in _OF_THE_PAPER if (value := getattr(args, name)) is not None}
    if min(changes.get(name, 1) for name in _OF_THE_PAPER[1:]) < 1:
        raise InputError("--seeds, --epochs and --conversations are 1 or more")
    with needs_extra("train"):
        from dissat_training.monitor.experiments import Settings, run_experiments
        from dissat_training.monitor.labelled import RATED_CORPORA
        from dissat_training.monitor.training import check_enough

    tasks = {"breakdown": ["dbdc3:dev", "dbdc3:eval"], "satisfaction": [*RATED_CORPORA, "uss"]}
    conversations = _conversations(args, [c for task, some in tasks.items() if args.task in (None, task) for c in some])
    if args.logs:
        check_enough(conversations)
    print_tables(run_experiments(conversations, Settings(**changes), args.out), args.json)
    return 0
