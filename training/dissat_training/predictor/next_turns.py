"""Silver labels: what the labeller makes of the user's answer to each reply (See & Manning, section 6)."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dissat import DissatLabeller
from dissat.storage import staged_file
from dissat_training.corpora.records import fingerprint
from dissat_training.predictor.examples import Example, ExampleGroup, Rating

_SCALE = "silver"


def with_silver(groups: Sequence[ExampleGroup], weight: float, cache: Path) -> list[ExampleGroup]:
    known: dict[str, float] = json.loads(cache.read_bytes()) if cache.is_file() else {}
    keys = {e.answer: fingerprint([e.answer]) for group in groups for e in group.examples if e.answer}
    if new := [text for text, key in keys.items() if key not in known]:
        labels = DissatLabeller().label_many(new)
        known |= {keys[text]: round(label.p_dissatisfied, 3) for text, label in zip(new, labels, strict=True)}
        with staged_file(cache) as path:
            path.write_text(json.dumps(known))

    def labelled(example: Example) -> Example:
        if not example.answer:
            return example
        silver = Rating(example.replies[0], known[keys[example.answer]], weight, _SCALE)
        return replace(example, ratings=(*example.ratings, silver))

    return [replace(group, examples=tuple(map(labelled, group.examples))) for group in groups]
