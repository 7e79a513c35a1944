"""`dissat train`"""

import argparse
import json
import os
from dataclasses import replace
from pathlib import Path

from dissat.cli.options import Commands, add_data, add_json, fetch_corpora, needs_extra
from dissat.cli.table import print_table


def register(commands: Commands) -> None:
    kinds = commands.add_parser("train", help="fine-tune a model").add_subparsers(required=True, metavar="KIND")
    parser = kinds.add_parser("predictor", help="the model behind rank", description="Run it again to resume.")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="for the checkpoint")
    parser.add_argument("--recipe", type=Path, metavar="FILE", help="TOML (default: the shipped model's)")
    parser.add_argument("--backbone", metavar="MODEL", help="a BERT or GPT-2 model's folder or hub id")
    parser.add_argument("--steps", type=int, metavar="N", help="train for N steps, not the recipe's passes")
    parser.add_argument("--seed", type=int, metavar="N")
    add_data(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with needs_extra("train"):
        from dissat_training.predictor.recipe import DEFAULT_RECIPE, read_recipe
        from dissat_training.predictor.training import train_predictor

    changes = {name: value for name in ("backbone", "steps", "seed") if (value := getattr(args, name)) is not None}
    recipe = replace(read_recipe(args.recipe or DEFAULT_RECIPE), **changes)
    fetch_corpora(args, recipe.corpora)
    figures = train_predictor(recipe, args.data, args.out).provenance.get("held_out")
    if figures is None:  # Not the first process under torchrun.
        return 0
    if args.json:
        print(json.dumps({"checkpoint": str(args.out), "held_out": figures}))
    else:
        print_table(("on held-out conversations", "figure"), list(figures.items()))
    return 0
