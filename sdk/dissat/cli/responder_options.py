"""The options of the commands that generate replies."""

import argparse
import os

from dissat.errors import InputError
from dissat.labelling.labeller import DissatLabeller
from dissat.responding.remote import ChatServer
from dissat.responding.responder import Responder
from dissat.scoring.scorer import DissatScorer

SAMPLING = {"samples": 20, "temperature": 0.7, "top_p": 0.9, "max_tokens": None, "seed": None}


def add_responder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--generator", metavar="MODEL", help="a bundle or hub id, or the --server's name for its model")
    parser.add_argument("--server", metavar="URL", help="an OpenAI-compatible server; its key is $DISSAT_API_KEY")
    parser.add_argument("--samples", type=int, metavar="N")
    parser.add_argument("--temperature", type=float)
    parser.add_argument("--top-p", type=float)
    parser.add_argument("--max-tokens", type=int, metavar="N", help="of a reply (default: 48, or 256 from a server)")
    parser.add_argument("--seed", type=int, metavar="N")
    parser.set_defaults(**SAMPLING)


def given_responder(args: argparse.Namespace, labeller: DissatLabeller) -> Responder:
    generator = args.generator
    if args.server:
        generator = ChatServer(args.server, generator or "default", api_key=os.environ.get("DISSAT_API_KEY"))
    elif generator and "://" in generator:
        raise InputError("--generator names a model; for a server, write --server URL")
    return Responder(
        generator,
        strategy=getattr(args, "strategy", "rerank"),
        accept=getattr(args, "accept", None),
        scorer=DissatScorer(args.model, args.device, args.threads, revision=args.revision),
        labeller=labeller,
        device=args.device,
        threads=args.threads,
        **{name: getattr(args, name) for name in SAMPLING},
    )
