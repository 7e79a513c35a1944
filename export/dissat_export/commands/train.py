"""`dissat train`"""

import argparse
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from dissat.cli.log_options import add_logs, given_logs
from dissat.cli.options import Commands, add_json, add_labels, add_rating_scale
from dissat.cli.table import print_table, print_tables
from dissat.engine.bundle import open_bundle
from dissat.engine.hub import locate, silence_hub
from dissat.errors import InputError, needs_extra
from dissat_export.commands import train_monitor
from dissat_export.commands.corpora import add_data, fetch_corpora
from dissat_export.commands.gates import add_cases, given_cases

_PREDICTOR = """With LOGS or --cases, teaches them to the shipped model and writes a bundle; it exits with 1 if that is
no better. With neither, trains a checkpoint by a recipe. Run it again to resume."""
_GENERATOR = """Fine-tunes a causal model (default: distilgpt2) on the bot's turns in LOGS, which may be files of
EmpatheticDialogues. Without LOGS, it reads that corpus from --data. Run it again to resume."""


def register(commands: Commands) -> None:
    kinds = commands.add_parser("train", help="fine-tune a model").add_subparsers(required=True, metavar="KIND")
    parser = kinds.add_parser("predictor", help="the model behind rank", description=_PREDICTOR)
    _add_shared(parser, "for the bundle, or a recipe's checkpoint")
    add_cases(parser)
    parser.add_argument("--recipe", metavar="FILE", help='TOML (default: the shipped model\'s), or "paper"')
    parser.add_argument("--model", metavar="BUNDLE", help="to start from and to beat (default: the shipped one)")
    parser.add_argument("--embedder", metavar="BUNDLE", help="the labeller's (default: the shipped one)")
    add_rating_scale(parser)
    parser.add_argument("--no-ablations", action="store_true", help="of --recipe paper, train the full model only")
    _add_frozen_layers(parser)
    add_labels(parser)
    parser.set_defaults(run=_predictor)

    parser = kinds.add_parser("embedder", help="the model behind label", description="Run it again to resume.")
    _add_shared(parser, "for the checkpoint")
    parser.add_argument("--recipe", choices=("contrastive", "paper"), default="contrastive")
    parser.add_argument("--no-corpora", action="store_true", help="learn without the public corpora")
    _add_frozen_layers(parser)
    add_labels(parser)
    parser.set_defaults(run=_embedder)

    parser = kinds.add_parser("generator", help="a model that writes replies", description=_GENERATOR)
    _add_shared(parser, "for the model")
    parser.set_defaults(run=_generator)

    parser = kinds.add_parser("monitor", help="the model behind monitor", description=train_monitor.DESCRIPTION)
    _add_shared(parser, "for the checkpoint")
    train_monitor.add_options(parser)
    parser.set_defaults(run=lambda args: train_monitor.run(args, _given(args)))


def _add_shared(parser: argparse.ArgumentParser, out: str) -> None:
    add_logs(parser, "*")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help=out)
    parser.add_argument("--backbone", metavar="MODEL", help="the pretrained model's folder or hub id")
    parser.add_argument("--steps", type=int, metavar="N", help="train for N steps, not the recipe's passes")
    parser.add_argument("--seed", type=int, metavar="N")
    add_data(parser)
    add_json(parser)


def _add_frozen_layers(parser: argparse.ArgumentParser) -> None:
    text = "of --recipe paper, leave the lowest N layers as they are, which is faster"
    parser.add_argument("--frozen-layers", type=int, metavar="N", help=text)


def _given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    silence_hub()
    if min(args.steps or 0, args.seed or 0) < 0:
        raise InputError("--steps and --seed are 0 or more")
    if getattr(args, "frozen_layers", None) is not None and args.recipe != "paper":
        raise InputError("--frozen-layers is for --recipe paper")
    return {name: value for name in ("backbone", "steps", "seed", *names) if (value := getattr(args, name)) is not None}


def _predictor(args: argparse.Namespace) -> int:
    if args.cases:
        return _from_cases(args)
    if args.recipe == "paper":
        return _paper(args)
    if args.logs:
        return _from_logs(args)
    if args.labels or args.embedder:
        raise InputError("--labels and --embedder are for training on LOGS")
    if args.model and args.backbone:
        raise InputError("a run starts from either --model or --backbone")
    changes = _given(args)
    with needs_extra("train"):
        from dissat_training.predictor.recipe import DEFAULT_RECIPE, read_recipe
        from dissat_training.predictor.training import train_predictor

    recipe = read_recipe(Path(args.recipe or DEFAULT_RECIPE))
    recipe, begun = replace(recipe, **changes), None
    if args.backbone or args.model:
        recipe = replace(recipe, teacher="", layers=recipe.layers if args.model else [], start="", tutor="")
    if args.model:
        with needs_extra("export"):
            from dissat_export.predictor import unlevelled

        begun = unlevelled(open_bundle(locate(args.model, None, "predictor"), "predictor"))
    fetch_corpora(args, recipe.corpora)
    figures = train_predictor(recipe, args.data, args.out, begun).provenance.get("held_out")
    if figures is None:  # Not the first process under torchrun.
        return 0
    if args.json:
        print(json.dumps({"checkpoint": str(args.out), "held_out": figures}))
    else:
        print_table(("on held-out conversations", "figure"), list(figures.items()))
    return 0


def _from_logs(args: argparse.Namespace) -> int:
    if args.recipe or args.backbone:
        raise InputError("LOGS fine-tune a bundle (--model); only --recipe paper starts from a --backbone")
    logs, changes = given_logs(args), _given(args, "model", "labels", "embedder")
    with needs_extra("export"):
        from dissat_export.workflows.from_logs import Plan, improve

    outcome = improve(logs, args.out, Plan(tuple(args.rating_scale), **changes))
    _print(outcome, args)
    return 0 if outcome is None or outcome.better else 1


def _from_cases(args: argparse.Namespace) -> int:
    if args.logs:
        raise InputError("give either LOGS or --cases; for both, name the first run's bundle as the second's --model")
    if unused := [*_given(args, "recipe", "labels", "embedder").keys() - {"seed"}]:
        raise InputError(f"--{min(unused)} does not go with --cases, which teaches a bundle (--model) in one go")
    cases = given_cases(args)
    with needs_extra("export"):
        from dissat_export.workflows.from_logs import learn_cases

    _print(outcome := learn_cases(cases, args.out, args.model), args)
    return 0 if outcome is None or outcome.better else 1


def _print(outcome: Any, args: argparse.Namespace) -> None:
    if outcome is None:  # Not the first process under torchrun.
        return
    if args.json:
        print(json.dumps(asdict(outcome)))
    else:
        print_tables(outcome.tables)
    print(f"dissat: {outcome.verdict}", file=sys.stderr)


def _paper(args: argparse.Namespace) -> int:
    if args.model:
        raise InputError("--recipe paper starts from a --backbone; to compare bundles, use dissat evaluate --against")
    logs, changes = given_logs(args), _given(args, "labels", "embedder", "frozen_layers")
    with needs_extra("export"):
        from dissat_export.workflows.paper import Plan, reproduce
        from dissat_training.from_logs.silver import PAPER_CORPORA, from_corpora

    corpora = () if args.logs else PAPER_CORPORA
    fetch_corpora(args, corpora)
    plan = Plan(ablations=not args.no_ablations, **changes)
    outcome = reproduce(logs if args.logs else from_corpora(args.data), args.out, plan, corpora)
    _print(outcome, args)
    return 0 if outcome is None or outcome.written else 1


def _embedder(args: argparse.Namespace) -> int:
    if args.logs and args.recipe != "paper":
        raise InputError("only --recipe paper learns from LOGS; label them with dissat annotate, and give --labels")
    logs, changes = given_logs(args), _given(args, "labels", "frozen_layers")
    with needs_extra("train"):
        from dissat_training.embedder.training import Settings, train_embedder

    settings = Settings(args.recipe, corpora=not args.no_corpora and not args.logs, **changes)
    fetch_corpora(args, settings.needs)
    found = train_embedder(settings, args.data, args.out, [conversation.turns for conversation in logs]).provenance
    if not found:  # Not the first process under torchrun.
        return 0
    k, areas = found["k"], found["leave_one_out_auprc"]
    if args.json:
        print(json.dumps({"checkpoint": str(args.out), "k": k, "leave_one_out_auprc": areas}))
    else:
        print_table(("type", "k", "leave-one-out AUPRC"), [(name, k[name], areas[name]) for name in k])
    return 0


def _generator(args: argparse.Namespace) -> int:
    logs, changes = given_logs(args), _given(args)
    with needs_extra("train"):
        from dissat_training.generator.training import EMPATHETIC, Settings, from_corpus, from_files, train_generator

    if not args.logs:
        fetch_corpora(args, [EMPATHETIC])
    material = from_files(logs, args.encoding) if args.logs else from_corpus(args.data)
    figures = train_generator(Settings(**changes), material, args.out)
    if figures is None:  # Not the first process under torchrun.
        return 0
    if args.json:
        print(json.dumps({"model": str(args.out), "perplexity": {name: asdict(f) for name, f in figures.items()}}))
    else:
        rows = [(name, f"{figure:.1f}") for name, figure in figures.items()]
        print_table(("on held-out replies", "perplexity (95% interval)"), rows)
    return 0
