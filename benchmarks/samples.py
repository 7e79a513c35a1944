"""Draws contexts that the scorer has not learned from, and keeps 20 samples for each, for benchmarks/choices.py.

Half are small talk, and half are conversations with assistants. Run it again to go on after a stop.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from dissat import DissatLabeller, Logs, Responder
from dissat.conversation import Conversation, as_messages
from dissat.responding.achievable import draw_contexts
from dissat_training.corpora.catalogue import CORPORA, load_dialogues
from dissat_training.corpora.records import is_held_out

_KINDS = {"small talk": ("dstc9", "ji2022", "ieval"), "assistant": ("follow-ups", "wildchat", "llm-rubric")}
# A request must fit a small generator's prompt.
_LONGEST_REQUEST = 300


def contexts(corpora: tuple[str, ...], data: Path, labeller: DissatLabeller, count: int) -> list[Conversation]:
    def held_out() -> Iterator[dict[str, object]]:
        for name in corpora:
            kept = [d for d in load_dialogues(name, data) if not CORPORA[name].trainable or is_held_out(d, 0.1)]
            for dialogue in sorted(kept, key=lambda dialogue: dialogue.key)[:count]:
                yield {"messages": as_messages(Conversation(dialogue.turns[:12]))}

    drawn = draw_contexts(Logs(list(held_out())), labeller, 2 * count, 0)
    return [context for context in drawn if len(context.turns[-1].text) <= _LONGEST_REQUEST][:count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=Path("corpora"))
    parser.add_argument("--generator", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--contexts", type=int, default=200)
    args = parser.parse_args()
    labeller = DissatLabeller()
    responder = Responder(args.generator, labeller=labeller)
    halves = [[(kind, c) for c in contexts(_KINDS[kind], args.data, labeller, args.contexts // 2)] for kind in _KINDS]
    mixed = list(enumerate(one for pair in zip(*halves, strict=True) for one in pair))
    done = len(args.out.read_text().splitlines()) if args.out.exists() else 0
    with args.out.open("a") as file:
        for seed, (kind, context) in tqdm(mixed[done:]):
            candidates = sorted(responder.respond(context, seed=seed).candidates, key=lambda c: c.index)
            row = {
                "kind": kind,
                "seed": seed,
                "messages": as_messages(context),
                "samples": [c.text for c in candidates],
            }
            print(json.dumps(row), file=file, flush=True)


if __name__ == "__main__":
    main()
