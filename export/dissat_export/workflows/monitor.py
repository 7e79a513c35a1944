"""Trains a monitor's checkpoint, starting from a bundle. `export_monitor` then makes a bundle of it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dissat.engine.bundle import check_target, open_bundle
from dissat.engine.hub import locate
from dissat.errors import InputError
from dissat.logs.entries import LoggedConversation
from dissat_export.monitor import for_scorer, from_monitor
from dissat_training.from_logs.comparison import Table
from dissat_training.monitor.labelled import from_logs
from dissat_training.monitor.mixture import credits_of, mixture
from dissat_training.monitor.training import train_monitor
from dissat_training.schedule import Schedule


def check_folders(out: Path, export: Path | None) -> None:
    """Raise `InputError` now if the bundle could not be written after training."""
    if export:
        if out.resolve().is_relative_to(export.resolve()):
            raise InputError("--export needs a folder of its own, apart from --out")
        check_target(export, "monitor")


def fine_tune(
    logs: Iterable[LoggedConversation],
    out: Path,
    schedule: Schedule,
    model: str | None = None,
    labels: Path | None = None,
    rating_scale: Sequence[float] = (1, 5),
) -> Table | None:
    """Go on from the monitor `model`, on the rated conversations of `logs`. The result is as for `train_monitor`."""
    start = from_monitor(open_bundle(locate(model, None, "monitor"), "monitor"))
    start.provenance["training_data"].append({"name": "own logs", "licence": "not stated"})
    return train_monitor(start, list(from_logs(logs, rating_scale, tested=False)), labels, schedule, out)


def refit(
    data: Path, out: Path, schedule: Schedule, model: str | None = None, labels: Path | None = None
) -> Table | None:
    """Fit a new monitor to the scorer `model`, on the corpora in `data`. The result is as for `train_monitor`."""
    start = for_scorer(open_bundle(locate(model, None, "predictor"), "predictor"), schedule.seed)
    start.provenance["training_data"] += credits_of(data)
    return train_monitor(start, mixture(data), labels, schedule, out)
