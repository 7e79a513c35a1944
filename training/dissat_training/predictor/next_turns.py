"""Silver labels: what the labeller makes of the user's answer to each reply (See & Manning, section 6)."""

import json
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

from dissat import DissatLabeller
from dissat.conversation import Conversation, Turn
from dissat.storage import staged_file
from dissat_training.corpora.records import fingerprint
from dissat_training.predictor.examples import Example, ExampleGroup, Rating

_SCALE = "silver"


def _key(example: Example, known: Container[str]) -> str:
    """A run that was begun when answers were judged alone goes on with the labels that it has stored."""
    alone = fingerprint([example.answer])
    return (
        alone
        if alone in known
        else fingerprint([*(t.text for t in example.context[-1:]), example.replies[0], example.answer])
    )


def with_silver(groups: Sequence[ExampleGroup], weight: float, cache: Path) -> list[ExampleGroup]:
    known: dict[str, float | None] = json.loads(cache.read_bytes()) if cache.is_file() else {}
    answered = {_key(example, known): example for group in groups for example in group.examples if example.answer}
    if new := {key: example for key, example in answered.items() if key not in known}:
        contexts = [Conversation((*e.context, Turn("bot", e.replies[0]))) for e in new.values()]
        labels = DissatLabeller().label_many([example.answer for example in new.values()], contexts)
        known |= {
            key: round(label.p_dissatisfied, 3) if label.readable else None
            for key, label in zip(new, labels, strict=True)
        }
        with staged_file(cache) as path:
            path.write_text(json.dumps(known))

    def labelled(example: Example) -> Example:
        if not example.answer or (risk := known[_key(example, known)]) is None:
            return example
        silver = Rating(example.replies[0], risk, weight, _SCALE)
        return replace(example, ratings=(*example.ratings, silver))

    return [replace(group, examples=tuple(map(labelled, group.examples))) for group in groups]
