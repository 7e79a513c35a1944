"""The options of the commands that generate replies."""

import argparse
import os

from dissat.errors import InputError
from dissat.labelling.labeller import DissatLabeller
from dissat.responding.remote import ChatServer
from dissat.responding.responder import Responder
from dissat.scoring.scorer import DissatScorer

_SAMPLING = ("samples", "temperature", "top_p", "max_tokens", "seed")
# Those that change the replies.
SETTINGS = ("generator", "server", "model", "revision", *_SAMPLING)


def add_responder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--generator", metavar="MODEL", help="a bundle or hub id, or the --server's name for its model")
    parser.add_argument("--server", metavar="URL", help="an OpenAI-compatible server; its key is $DISSAT_API_KEY")
    parser.add_argument("--samples", type=int, default=20, metavar="N")
    parser.add_argument("--temperature", type=float, default=0.7)
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--max-tokens", type=int, metavar="N", help="of a reply (default: 48, or 256 from a server)")
    parser.add_argument("--seed", type=int, metavar="N")


def given_responder(args: argparse.Namespace, labeller: DissatLabeller) -> Responder:
    generator = args.generator
    if args.server:
        generator = ChatServer(args.server, generator or "default", api_key=os.environ.get("DISSAT_API_KEY"))
    elif generator and "://" in generator:
        raise InputError(f"--generator names a model; for a server, write --server {generator}")
    return Responder(
        generator,
        strategy=getattr(args, "strategy", "rerank"),
        scorer=DissatScorer(args.model, args.device, args.threads, revision=args.revision),
        labeller=labeller,
        device=args.device,
        threads=args.threads,
        **{name: getattr(args, name) for name in _SAMPLING},
    )
