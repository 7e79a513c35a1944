"""Trains all layers of a predictor on judged conversations, without losing what it knows of comparing replies."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, cycle, islice
from pathlib import Path

from dissat.labelling.labeller import THRESHOLD
from dissat_training.backbones.pretrained import freeze
from dissat_training.corpora.cases import own_cases, scripted_cases
from dissat_training.corpora.records import Case, Dialogue, is_held_out
from dissat_training.from_logs.silver import Judged
from dissat_training.predictor.checkpoint import Checkpoint
from dissat_training.predictor.examples import ExampleGroup, Rating, from_case, from_dialogue
from dissat_training.predictor.mixture import into_batches
from dissat_training.predictor.recipe import DEFAULT_RECIPE, read_recipe
from dissat_training.predictor.training import learn
from dissat_training.schedule import Schedule

_SOURCE = "logs"
_BATCH_WORDS = 1200
# Small logs are read several times over, to reach this many steps.
_FEWEST_STEPS = 100
_MOST_PASSES = 8
_RATING_WEIGHT = 2.0
_WHOLE_RATING_WEIGHT = 0.3
# Most errors draw no complaint (See & Manning, section 5.3), so silence is weak evidence that a reply fits.
_UNCHALLENGED_TRUST = 0.5
_WORDS_PER_WRITTEN_CASE = 600


def written_cases(held: bool, files: Sequence[str] = ("written/*.jsonl", "agents/*.txt")) -> list[Case]:
    """Model-written cases that the shipped model did not, or did, learn from, in a fixed random order."""
    share, paths = read_recipe(DEFAULT_RECIPE).held_out, (sorted(DEFAULT_RECIPE.parent.glob(name)) for name in files)
    cases = ((scripted_cases if path.suffix == ".txt" else own_cases)(path) for path in chain(*paths))
    kept = [case for case in chain(*cases) if is_held_out(case, share) == held]
    return random.Random(0).sample(kept, len(kept))


def replayed_cases() -> list[Case]:
    """All that the shipped model learned from, by which a team's own keeps its general skill."""
    return written_cases(False, [source.cases for source in read_recipe(DEFAULT_RECIPE).sources if source.cases])


def example_groups(conversation: Judged) -> Iterator[ExampleGroup]:
    dialogue = Dialogue(
        conversation.turns,
        conversation.risks,
        conversation.rating,
        system=conversation.system,
        tools=conversation.tools,
    )
    approved = {conversation.turns[i].text for i, risk in conversation.given.items() if risk < THRESHOLD}
    for group in from_dialogue(dialogue, _SOURCE, _RATING_WEIGHT, {}):
        examples = []
        for example in group.examples:
            good = (
                (text, trust if text in approved else min(trust, _UNCHALLENGED_TRUST)) for text, trust in example.good
            )
            whole = (
                Rating(rated.text, 1 - conversation.rating, _WHOLE_RATING_WEIGHT, f"{_SOURCE} whole")
                for rated in example.ratings
                if rated.scale == _SOURCE and conversation.rating is not None
            )
            examples.append(replace(example, good=tuple(good), ratings=(*example.ratings, *whole)))
        yield replace(group, examples=tuple(examples))


def fine_tune(checkpoint: Checkpoint, conversations: Sequence[Judged], seed: int, steps: int, folder: Path) -> None:
    own, rng = list(chain.from_iterable(map(example_groups, conversations))), random.Random(seed)
    batches = len(into_batches(own, _BATCH_WORDS, checkpoint.model.layout))
    passes = min(_MOST_PASSES, -(-_FEWEST_STEPS // batches))
    # Alone, next-turn labels teach a model to read the context and ignore the reply.
    written = replayed_cases()
    rng.shuffle(written)
    replayed = islice(cycle(written), passes * batches * _BATCH_WORDS // _WORDS_PER_WRITTEN_CASE)
    mixed = [*own * passes, *(from_case(case, "written", 1.0) for case in replayed)]
    rng.shuffle(mixed)
    freeze(checkpoint.model.backbone, 1)
    learn(checkpoint, mixed, _BATCH_WORDS, Schedule(4e-5, 1e-3, seed, steps, 100), folder)
