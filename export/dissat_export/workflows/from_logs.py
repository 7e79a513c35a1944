"""A team's logs or cases to a better bundle: learn, export, and compare with the model in use."""

import logging
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from transformers import set_seed

from dissat import DissatLabeller, DissatScorer
from dissat.engine.bundle import MANIFEST, WEIGHTS, Bundle, check_target, copy_bundle, open_bundle
from dissat.engine.hub import locate
from dissat.engine.level import Level, level_of
from dissat.errors import InputError
from dissat.feedback.levels import write_levelled
from dissat.logs.entries import LoggedConversation
from dissat.storage import checksum
from dissat_export.checks import VerificationError
from dissat_export.predictor import export_predictor, round_weights, unlevelled
from dissat_training.claims import claim_folder, claimed_with
from dissat_training.corpora.records import Case, fingerprint
from dissat_training.evaluation.general import GENERAL, GENERAL_LOSS_ALLOWED, general_shares
from dissat_training.evaluation.judges import as_judge
from dissat_training.from_logs import comparison, silver
from dissat_training.from_logs.comparison import OldAndNew, Table, side_by_side
from dissat_training.from_logs.fine_tuning import fine_tune
from dissat_training.from_logs.lessons import FOLDS
from dissat_training.from_logs.teaching import lessons_of_logs, teach_cases, teach_logs
from dissat_training.loop import last_saved
from dissat_training.predictor.checkpoint import Checkpoint

_log = logging.getLogger(__name__)
_TEXT, _VOTES = "the conversations' text", "what their users voted"
# Earlier releases recorded these for every run. Their "logs" depended on the labeller that they shipped.
_UNREAD = ("paper", "ablations", "backbone", "logs")
# The shipped scorer has had other graphs for the same weights. How the checksums begin: the weights', the manifests'.
_EARLIER_MANIFESTS = {
    "d08c180ec490c16d": ("678db9185cee2bb5", "d4256d6c7a7fefe9", "b531fdf70a740a8b", "24c26d9a54d99ed9")
}
_ROUNDING_CASES = 200


@dataclass(frozen=True)
class Plan:
    rating_scale: tuple[float, ...] = (1, 5)
    model: str | None = None
    embedder: str | None = None
    labels: Path | None = None
    seed: int = 0
    # Of training every layer first, on four fifths of the logs.
    steps: int = 0


@dataclass(frozen=True)
class Outcome:
    result: Literal["learned", "calibrated", "unchanged"]
    # Whether a bundle was written that is better than the old one.
    better: bool
    verdict: str
    tables: list[Table]


def improve(logs: Iterable[LoggedConversation], out: Path, plan: Plan) -> Outcome | None:
    """Write to `out` a scorer that has learned from the logs or, if that is no better, `plan.model` calibrated to them.

    Returns:
        What happened, and the figures. `None` in all but the first process under torchrun.

    Raises:
        InputError: The logs hold too few verdicts, or `out` holds something other than a scorer.
    """
    old = _old(plan.model, out)
    judged = silver.judge(logs, DissatLabeller(plan.embedder, labels=plan.labels), plan.rating_scale, paper=False)
    silver.check_enough(judged)
    checkpoint, start = unlevelled(old), None
    # It is kept only while a run is unfinished, so that nothing of the conversations stays behind.
    work = out.resolve().with_name(f"{out.resolve().name}.training")
    if plan.steps or last_saved(work / "state"):
        parts = silver.split(judged)
        _claim(work, plan, old, parts.train)
        set_seed(plan.seed)
        fine_tune(checkpoint, parts.train, plan.seed, plan.steps, work)
        judged, start = [*parts.validation, *parts.test], unlevelled(old)
    if not _is_first_process():
        return None
    lessons = lessons_of_logs(judged, plan.seed)
    if start:
        # Rounding undoes much of a short training's small changes, so the last layers learn on what is left of them.
        round_weights(checkpoint, lessons.cases[:_ROUNDING_CASES])
    found = teach_logs(checkpoint, lessons, old, start)
    rows = [found.order, *found.by_users, found.error, found.comparing]
    checkpoint.provenance["calibrated_on"] = "own logs"
    fault = found.fault or _publish(checkpoint, found.new_level, "own logs", old, out, rows)
    tables = [side_by_side([*rows, found.levelled_error])]
    if start:
        shutil.rmtree(work)
    if not fault:
        return Outcome("learned", True, f"the new model is better; wrote {out}", tables)
    if found.levelled_error.gain.high < 0:
        write_levelled(old, out, found.old_level)
        kept = f"wrote the old model to {out}, calibrated to these logs: its order is the same, and its level is better"
        return Outcome("calibrated", True, f"{fault}; {kept}", tables)
    if is_free := not (out / MANIFEST).exists():
        copy_bundle(old, out, {})
    kept = f"copied it to {out} unchanged" if is_free else f"left {out} as it was"
    return Outcome("unchanged", False, f"{fault}; the old model's level already suits these logs; {kept}", tables)


def learn_cases(cases: Sequence[Case], out: Path, model: str | None = None) -> Outcome | None:
    """Write to `out` the scorer `model`, by default the shipped one, after it has learned from `cases`.

    Returns:
        What happened, and the figures; nothing is written if the scorer has become worse. `None` in all but the first
        process under torchrun.

    Raises:
        InputError: There are too few cases, or `out` holds something other than a scorer.
    """
    old = _old(model, out)
    if (distinct := len({case.group or case.key for case in cases})) < FOLDS:
        raise InputError(
            f"too few cases: it takes {FOLDS} with different conversations or groups to hold some out, and there "
            f"are {distinct}"
        )
    if not _is_first_process():
        return None
    checkpoint = unlevelled(old)
    rows = [teach_cases(checkpoint, cases)]
    if rows[0].gain.high < 0:
        fault: str | None = "the new model is worse on your held-out cases, so they may contradict each other"
    else:
        fault = _publish(checkpoint, level_of(old), "own cases", old, out, rows)
    if fault:
        return Outcome("unchanged", False, f"{fault}; no bundle was written", [side_by_side(rows)])
    gain = "better" if rows[0].gain.low > 0 else "within chance of the old one"
    return Outcome(
        "learned", True, f"on your held-out cases the new model is {gain}; wrote {out}", [side_by_side(rows)]
    )


def _old(model: str | None, out: Path) -> Bundle:
    check_target(out, "predictor")
    return open_bundle(locate(model, None, "predictor"), "predictor")


def _is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _publish(
    checkpoint: Checkpoint, level: Level, source: str, old: Bundle, out: Path, rows: list[OldAndNew]
) -> str | None:
    """Export to `out`, or say why not. The figures on the general cases are added to `rows`."""
    credits = [*checkpoint.provenance.get("training_data", ()), {"name": source, "licence": "not stated"}]
    checkpoint.provenance["training_data"] = credits
    _log.info("exporting")
    with TemporaryDirectory() as temporary:
        try:
            export_predictor(checkpoint, new := Path(temporary) / "scorer")
        except VerificationError as error:
            return "the new model missed its export checks: " + "; ".join(c.name for c in error.checks if not c.passed)
        before, after = (general_shares(as_judge(DissatScorer(folder, "cpu"))) for folder in (old.folder, new))
        rows.append(comparison.mean(GENERAL, range(len(before)), before, after))
        if rows[-1].gain.value < -GENERAL_LOSS_ALLOWED:
            return "the new model is no better: it has become worse at comparing replies in general"
        write_levelled(open_bundle(new, "predictor"), out, level)
    return None


def _claim(work: Path, plan: Plan, old: Bundle, train: Sequence[silver.Judged]) -> None:
    stored = claimed_with(work)
    if stored and _TEXT not in stored:
        _log.warning("%s was begun by 0.1.0, so its logs cannot be checked; taking them to be the same", work)
    read = {_TEXT: fingerprint(c.key for c in train), _VOTES: fingerprint(f"{c.rating} {c.given}" for c in train)}
    earlier = _EARLIER_MANIFESTS.get(old.checksums[WEIGHTS][:16], ())
    outdated = ["model"] if not plan.model and str(stored.get("model")).startswith(earlier) else []
    claim_folder(work, plan, read | {"model": checksum(old.folder / MANIFEST)}, _UNREAD, outdated)
