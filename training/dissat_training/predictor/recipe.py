"""A recipe: everything that decides a trained model, in one TOML file."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from dissat.engine.packing import Layout
from dissat.errors import InputError, NotFoundError, located
from dissat_training.corpora.catalogue import look_up
from dissat_training.schedule import Schedule

DEFAULT_RECIPE = Path(__file__).parent.parent / "recipes" / "default.toml"


@dataclass(frozen=True)
class Source:
    """A public corpus (`name` or `name:split`), or files of cases (a glob beside the recipe)."""

    corpus: str = ""
    cases: str = ""
    licence: str = "not stated"
    passes: float = 1.0
    # Passes over the stretches of conversation that have ratings of single turns.
    rated_passes: float = 1.0
    # Further passes over those with labelled problems.
    problem_passes: float = 0.0
    rating_weight: float = 1.0
    # How many times a good reply of a case counts towards the level. Cases have more bad replies than life does.
    good_weight: float = 1.0
    # The weight of the starting model's own risks, by which a model that grows keeps what it knew.
    rehearsal: float = 0.0
    # The share of its examples that the tutor labels.
    tutored: float = 0.0
    # For corpora of cases: keep only replies of these kinds.
    kinds: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if bool(self.corpus) == bool(self.cases):
            raise InputError('a source has either "corpus" or "cases"')
        if self.corpus:
            name, split, corpus = look_up(self.corpus)
            if split not in corpus.trainable:
                raise InputError(f"{name}:{split} is for measuring only, and may not be trained on")

    @property
    def name(self) -> str:
        return self.corpus or self.cases


@dataclass(frozen=True)
class Recipe:
    folder: Path
    sources: list[Source]
    backbone: str = "sentence-transformers/all-MiniLM-L6-v2"
    seed: int = 0
    # 0 goes through the sources' passes once.
    steps: int = 0
    batch_words: int = 1500
    learning_rate: float = 5e-5
    head_learning_rate: float = 1e-3
    frozen_layers: int = 0
    held_out: float = 0.1
    save_every: int = 200
    # Measured corpora: whatever overlaps them is dropped from training.
    exclude: list[str] = field(default_factory=list)
    # A file of model-labelled turn ratings, by conversation fingerprint.
    turn_ratings: str = ""
    # The same for problems: a word per bot turn.
    turn_problems: str = ""
    # Adds the critic, which compares words and names problems. A causal backbone has none.
    explain: bool = False
    # The weight of what the labeller makes of each next user turn.
    silver_weight: float = 0.0
    # A recipe to train first. Its model, cut down to this size, takes the backbone's place.
    teacher: str = ""
    heads: int = 8
    feed_forward: int = 768
    # Of a teacher that attends, these layers are kept whole instead, counted from 0. The student then only imitates it.
    layers: list[int] = field(default_factory=list)
    distilling_steps: int = 0
    # The final weights are moved back this far towards those that training began with, against overfitting.
    kept_start: float = 0.0
    # The sources whose held-out ratings the final probabilities are fitted to.
    calibrate_on: str | list[str] = ""
    # A recipe to train first. Its model goes on learning here, as it is.
    start: str = ""
    # Replies attend to the turns, the system prompt and the tools' results. It brings the critic too.
    attends: bool = False
    # The recipe of a large model to train first. It labels the sources that are "tutored".
    tutor: str = ""
    limits: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.sources:
            raise InputError("a recipe needs at least one [[source]]")
        if not 0 < self.held_out < 1:
            raise InputError("held_out is a share between 0 and 1")
        if not 0 <= self.kept_start < 1:
            raise InputError("kept_start is a share from 0 to under 1")
        if self.steps < 0 or self.seed < 0 or min(self.batch_words, self.save_every) < 1:
            raise InputError("steps and seed are 0 or more; batch_words and save_every are 1 or more")
        if unknown := sorted({*self.calibrators} - {source.name for source in self.sources}):
            raise InputError(f'calibrate_on names "{unknown[0]}", which is not a source')
        if not self.attends and any(source.rehearsal for source in self.sources):
            raise InputError('"rehearsal" is for a recipe that attends')
        if self.tutor and not (self.attends and any(source.tutored for source in self.sources)):
            raise InputError('"tutor" is for a recipe that attends, and has a source that is "tutored"')
        if self.layers and (self.start or self.tutor):
            raise InputError('a recipe with "layers" only imitates its teacher; go on from it in another, by "start"')
        if self.start and self.teacher:
            raise InputError('a recipe has either "start" or "teacher"')
        try:
            Layout(False, 0).within(self.limits)
        except (TypeError, ValueError) as error:
            raise InputError(f"[limits]: {error}") from None

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.learning_rate, self.head_learning_rate, self.seed, self.steps, self.save_every)

    @property
    def calibrators(self) -> list[str]:
        names = self.calibrate_on
        return [names] if names and isinstance(names, str) else [*names]

    @property
    def earlier(self) -> str:
        """The name of the recipe whose model this one goes on from."""
        return self.start or self.teacher

    def beside(self, name: str) -> "Recipe":
        return read_recipe(self.folder / name)

    def stage(self, name: str) -> "Recipe":
        """A recipe that this one names, under this one's seed and any limit on its steps."""
        named = self.beside(name)
        return replace(named, seed=self.seed, steps=self.steps or named.steps)

    @property
    def corpora(self) -> list[str]:
        """Those of the earlier recipes and the tutor's too."""
        own = [source.corpus for source in self.sources if source.corpus] + self.exclude
        named = filter(None, (self.start, self.teacher, self.tutor))
        return own + [corpus for name in named for corpus in self.beside(name).corpora]


_Settings = TypeVar("_Settings", Source, Recipe)


def _build(kind: type[_Settings], table: Mapping[str, Any], **given: Any) -> _Settings:
    types: dict[str, Any] = {f.name: getattr(f.type, "__origin__", f.type) for f in fields(kind)}
    known = [name for name in types if name not in given]
    for name, value in table.items():
        if name not in known:
            raise InputError(f'unknown setting "{name}"; choose from {", ".join(known)}')
        if name == "calibrate_on":
            types[name] = list if isinstance(value, list) else str
        if not isinstance(value, int | float if types[name] is float else types[name]):
            raise InputError(f'"{name}" must be of type {types[name].__name__}, not {value!r}')
    return kind(**table, **given)


def read_recipe(path: Path) -> Recipe:
    if not path.is_file():
        raise NotFoundError(f"{path}: no such recipe")
    with located(str(path)):
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise InputError(f"not valid TOML: {error}") from None
        sources = table.pop("source", [])
        if not isinstance(sources, list) or not all(isinstance(source, dict) for source in sources):
            raise InputError("write each source under its own [[source]], in double brackets")
        return _build(Recipe, table, folder=path.parent, sources=[_build(Source, s) for s in sources])
