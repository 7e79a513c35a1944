"""Silver labels: what the labeller makes of the user's answer to each reply (See & Manning, section 6)."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dissat import DissatLabeller
from dissat.storage import staged_file
from dissat_training.corpora.records import fingerprint
from dissat_training.predictor.examples import Example, Rating, Stretch

_SCALE = "silver"


def with_silver(stretches: Sequence[Stretch], weight: float, cache: Path) -> list[Stretch]:
    known: dict[str, float] = json.loads(cache.read_bytes()) if cache.is_file() else {}
    keys = {e.answer: fingerprint([e.answer]) for stretch in stretches for e in stretch.examples if e.answer}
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

    return [replace(stretch, examples=tuple(map(labelled, stretch.examples))) for stretch in stretches]
