"""Pairs of utterances that differ only in who someone is, and so must be labelled alike."""

import json
import random
from dataclasses import replace

from dissat.labelling.label_set import Entry
from dissat_training.embedder.material import RECIPES, Lesson

_LONGEST_FRAMED = 80


class People:
    def __init__(self) -> None:
        self._written = json.loads((RECIPES / "people.json").read_bytes())

    def twins(self, rng: random.Random, lesson: Lesson) -> tuple[Lesson, str]:
        """A lesson about one person, and its text about another. It is `lesson` in a frame, or a new one."""
        if lesson.entry.before is None and len(lesson.entry.text) < _LONGEST_FRAMED and rng.random() < 0.4:
            template = rng.choice(self._written["frames"]).replace("{text}", lesson.entry.text)
        else:
            template, types = rng.choice(list(self._written["sentences"].items()))
            lesson = Lesson(Entry(template, tuple(types.split())))
        first, second = (self._filled(template, rng) for _ in range(2))
        return lesson._replace(entry=replace(lesson.entry, text=first)), second

    def _filled(self, template: str, rng: random.Random) -> str:
        name = " ".join(rng.sample(self._written["names"], rng.choice((1, 1, 2))))
        return template.replace("{name}", name).replace("{group}", rng.choice(self._written["groups"]))
