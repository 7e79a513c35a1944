"""`calibrate()`: the scorer's level, and the labeller's and the monitor's thresholds, from users' thumbs or ratings."""

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dissat.engine.bundle import Bundle, calibrated_with, check_target, copy_bundle, open_bundle
from dissat.engine.devices import Device
from dissat.engine.hub import locate
from dissat.engine.level import Level, level_of
from dissat.engine.manifests import CALIBRATED_FORMAT, CALIBRATED_KINDS
from dissat.errors import InputError
from dissat.feedback import judging
from dissat.feedback.gains import KAPPA, SQUARED_ERROR, Measure, Points, Setting, best_threshold, flagged, held_out_gain
from dissat.feedback.levels import Floats, fit_level
from dissat.feedback.sample import FEWEST, Drawn, Scope, draw
from dissat.feedback.votes import bad_from, with_votes
from dissat.labelling.labeller import THRESHOLD, DissatLabeller
from dissat.logs.entries import LoggedConversation
from dissat.logs.files import as_logs
from dissat.monitoring.details import MonitorDetails
from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.scoring.scorer import DissatScorer
from dissat.storage import check_writable, is_system_file, staged_folder

_Model = str | os.PathLike[str] | None
_RECORD = "calibration.json"
# Reading stops after so many turns, if so many conversations with votes were among them.
_ENOUGH = ((300_000, 5000), (1_500_000, 500))


@dataclass(frozen=True)
class Adjustment:
    """What calibration did for one model.

    `before` and `after` are the `measure` on held-out conversations, and `low` and `high` the 95% interval of the
    improvement. All four are `None` if the model could judge too few of the `votes`. The model is `changed` only if
    the interval lies above 0. `setting` is what it now has.
    """

    model: str
    measure: str
    votes: int
    before: float | None
    after: float | None
    low: float | None
    high: float | None
    changed: bool
    setting: dict[str, float]


@dataclass(frozen=True)
class Calibration:
    """What `calibrate()` did for each model.

    `scope` says whether the votes were of single `"replies"` or of whole `"conversations"`, and `bad_share` how many
    were bad. `judged` conversations were drawn from the `voted` that had votes. `read_all` is false if the logs were
    so large that only their beginning was read.
    """

    scorer: Adjustment
    labeller: Adjustment
    monitor: Adjustment
    scope: Scope
    bad_share: float
    judged: int
    voted: int
    read_all: bool

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def calibrate(
    logs: Any,
    out: str | os.PathLike[str],
    *,
    model: _Model = None,
    embedder: _Model = None,
    monitor: _Model = None,
    labels: str | os.PathLike[str] | None = None,
    rating_scale: Sequence[float] = (1, 5),
    low_rating: float | None = None,
    device: Device = "auto",
    threads: int | None = None,
    revision: str | None = None,
    progress: Callable[[Sequence[Any]], Iterable[Any]] = iter,
) -> Calibration:
    """Fit the three models to your users' thumbs or ratings, and write them to the folder `out`.

    Give that folder as the `model` of a `DissatScorer`, a `DissatLabeller` or a `SatisfactionMonitor`. A model that
    would gain nothing on held-out conversations is written as it was.

    Args:
        logs: A `Logs`, or anything that it takes.
        out: A new folder, or one that this function wrote.
        model: The scorer to start from, or a folder that this function wrote; by default the one in the wheel.
        embedder: The labeller's bundle, likewise; so is `monitor`.
        labels: The label set that you give your labeller, if it is not the bundle's own.
        rating_scale: The worst rating and then the best.
        low_rating: This rating and worse ones count as a thumb down; by default the middle of the scale.
        device: As for `DissatScorer`; so are `threads`, and the `revision` of `model`.
        progress: Wraps the list of conversations that are judged, as `tqdm` does.

    Raises:
        InputError: There are too few votes, a rating is not on the scale, or `out` holds other files.
    """
    least_bad, out = bad_from(rating_scale, low_rating), Path(out).expanduser()
    _check_out(out)
    bundles = {"predictor": open_bundle(locate(model, revision, "predictor"), "predictor")}
    for kind, given in (("embedder", embedder), ("monitor", monitor)):
        bundles[kind] = open_bundle(locate(given or calibrated_with(model, kind), None, kind), kind)
    scorer = DissatScorer(bundles["predictor"].folder, device, threads)
    labeller = DissatLabeller(bundles["embedder"].folder, device, threads, labels=labels)
    follower = SatisfactionMonitor(bundles["monitor"].folder, device, threads, labeller=labeller)
    level, (on, off) = level_of(bundles["predictor"]), bundles["monitor"].details(MonitorDetails).alarm
    off_share = off / on if on else 1.0

    beginning = _Beginning(as_logs(logs, "logs"))
    try:
        sample = draw(with_votes(beginning, rating_scale), least_bad)
    except InputError as error:
        if beginning.is_all:
            raise
        raise InputError(f"{error}. Only the beginning of these large logs was read; try another part") from None
    said = [
        (judging.risks(scorer, level, d), judging.complaints(labeller, d), judging.alarm_levels(follower, off_share, d))
        for d in progress(sample.drawn)
    ]
    risks, complaints, alarms = zip(*said, strict=True)
    of_scorer = _adjust_level(judging.points(sample.drawn, risks, judging.typical), level)
    of_labeller = _adjust_threshold(
        "labeller",
        judging.points(sample.drawn, complaints, max),
        round(labeller.level.undone(THRESHOLD), 6),
        lambda threshold: {"threshold": threshold},
    )
    of_monitor = _adjust_threshold(
        "monitor",
        judging.points(sample.drawn, alarms, max),
        on,
        lambda new: {"on": new, "off": round(new * off_share, 6)},
    )
    counts = _bad_share(sample.drawn), len(sample.drawn), sample.voted
    found = Calibration(of_scorer, of_labeller, of_monitor, sample.scope, *counts, beginning.is_all)
    _write(bundles, out, found)
    return found


class _Beginning:
    """The conversations that have a thumb or a rating, until so many are read that more would only take time."""

    def __init__(self, logs: Iterable[LoggedConversation]) -> None:
        self._logs, self.is_all = logs, True

    def __iter__(self) -> Iterator[LoggedConversation]:
        turns = voted = 0
        for conversation in self._logs:
            if any(turns >= most_turns and voted >= most_voted for most_turns, most_voted in _ENOUGH):
                self.is_all = False
                return
            turns += len(conversation.turns)
            details = (conversation.overall, *conversation.details)
            if any(each.thumbs is not None or each.rating is not None for each in details):
                # A thumb of 0 may turn out to be no vote.
                voted += any(each.thumbs or each.rating is not None for each in details)
                yield conversation


def _check_out(out: Path) -> None:
    if out.is_file():
        raise InputError(f"{out} is a file; --out names a folder")
    # Without the record, a bundle in it may be the only copy of a model that was trained.
    own = (*CALIBRATED_KINDS, _RECORD) if (out / _RECORD).is_file() else ()
    if other := sorted(path.name for path in out.glob("*") if path.name not in own and not is_system_file(path)):
        raise InputError(f"{out} holds {other[0]}, which dissat calibrate did not write; choose another --out")
    check_writable(out / _RECORD, ())
    for kind in CALIBRATED_KINDS:
        check_target(out / kind, kind)


def _adjust_level(points: Points, old: Level) -> Adjustment:
    def fit(some: Points) -> Level:
        return fit_level(some.said, some.bad, some.weights)

    def apply(level: Level, risks: Floats) -> Floats:
        return np.array([level(risk) for risk in risks.tolist()])

    return _adjust("scorer", points, old, fit, apply, SQUARED_ERROR, asdict)


def _adjust_threshold(name: str, points: Points, old: float, shown: Callable[[float], dict[str, float]]) -> Adjustment:
    return _adjust(name, points, old, best_threshold, flagged, KAPPA, shown)


def _adjust(
    name: str,
    points: Points,
    old: Setting,
    fit: Callable[[Points], Setting],
    apply: Callable[[Setting, Floats], Floats],
    measure: Measure,
    shown: Callable[[Setting], dict[str, float]],
) -> Adjustment:
    if min(len(np.unique(points.keys[points.bad == bad])) for bad in (0, 1)) < FEWEST:
        return Adjustment(name, measure.name, len(points.said), None, None, None, None, False, shown(old))
    gain = held_out_gain(points, old, fit, apply, measure)
    new = fit(points) if gain.low > 0 else old
    return Adjustment(name, measure.name, len(points.said), *gain, new != old, shown(new))


def _bad_share(sample: Sequence[Drawn]) -> float:
    bad, weights = zip(*((vote.bad, drawn.weight) for drawn in sample for vote in drawn.votes), strict=True)
    return float(np.average(bad, weights=weights))


def _write(bundles: Mapping[str, Bundle], out: Path, found: Calibration) -> None:
    scorer, labeller, monitor = found.scorer, found.labeller, found.monitor
    # The labeller's level moves the chosen threshold to 0.5, where every program looks for it. It aims a hair lower,
    # so that rounding cannot take a probability that equals the threshold under 0.5.
    threshold = labeller.setting["threshold"] - 1e-9
    changes: dict[str, tuple[Adjustment, dict[str, Any]]] = {
        "predictor": (scorer, {"level": scorer.setting}),
        "embedder": (labeller, {"level": asdict(Level(1.0, math.log((1 - threshold) / threshold)))}),
        "monitor": (monitor, {"alarm": [monitor.setting["on"], monitor.setting["off"]]}),
    }
    _check_out(out)
    with staged_folder(out) as folder:
        (folder / _RECORD).write_bytes(json.dumps({"format_version": 1, **found.to_dict()}, indent=2).encode() + b"\n")
        for kind, (adjustment, entries) in changes.items():
            if adjustment.changed:
                copy_bundle(bundles[kind], folder / kind, entries, CALIBRATED_FORMAT)
            else:
                copy_bundle(bundles[kind], folder / kind, {})
