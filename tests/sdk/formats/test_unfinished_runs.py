"""Runs that 0.1.0 began with the commands below, saving at step 18 and cut off there. Never write them again."""

import json
import shutil
from pathlib import Path

import pytest

pytest.importorskip("torch")
import torch
from safetensors.torch import load_file
from transformers import Trainer

from dissat.cli import main
from dissat.engine.bundle import SHIPPED, open_bundle
from dissat.errors import InputError
from dissat_export.workflows.from_logs import Plan, _claim
from dissat_training.embedder.model import load_embedder

CONTRASTIVE = "train embedder --no-corpora --backbone bert --steps 20 --out runs/contrastive"
PAPER = "train embedder runs/logs.jsonl --recipe paper --backbone generator --steps 20 --out runs/paper"
FROM_LOGS = "train predictor runs/logs.jsonl --model monitor/scorer --steps 20 --out runs/scorer"
OWN_LABELS = " --labels embedder/labels.jsonl"


class Begun(BaseException):
    """Carries the number of steps already done, and the weights, out of a run's first step."""


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    for name in ("training-0.tar.xz", "unfinished-runs-0.tar.xz"):
        shutil.unpack_archive(Path(__file__).with_name(name), tmp_path)
    monkeypatch.chdir(tmp_path)


def first_step(command):
    def stop(trainer, model, *_):
        raise Begun(trainer.state.global_step, model.state_dict())

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Begun) as begun:
        patch.setattr(Trainer, "training_step", stop)
        main(command.split())
    return begun.value.args


def has_the_weights_of(weights, step):
    return all(torch.equal(weights[name].cpu(), t) for name, t in load_file(f"{step}/model.safetensors").items())


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def begin_with_own_labels():
    """The finished embedder was made by the same command, with OWN_LABELS."""
    shutil.copy("embedder/recipe.json", "runs/contrastive")


def test_a_contrastive_run_starts_todays_recipe_from_its_last_weights(caplog):
    done, weights = first_step(CONTRASTIVE)
    assert done == 0 and has_the_weights_of(weights, "runs/contrastive/state/checkpoint-18")
    assert "checkpoint-18 is of 0.1.0" in caplog.text


def test_a_migrated_run_resumes_its_new_steps_and_keeps_its_old_ones():
    begin_with_own_labels()
    old, command = files("runs/contrastive/state"), CONTRASTIVE + OWN_LABELS
    assert main(command.split()) == 0
    assert load_embedder(Path("runs/contrastive")).model.relation is not None
    Path("runs/contrastive/embedder.json").unlink()
    resumed = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "train", lambda _, resume_from_checkpoint: resumed.append(resume_from_checkpoint))
        assert main(command.split()) == 0
    assert resumed == [str(Path("runs/contrastive/state-with-relation/checkpoint-20"))]
    assert files("runs/contrastive/state") == old


@pytest.mark.parametrize(
    ("own", "flags", "named"),
    [
        (False, " --seed 1", "(seed was 0, and is now 1)"),
        (False, OWN_LABELS, "(labels has changed)"),
        (True, "", "(labels has changed)"),
        (True, " --labels edited.jsonl", "(labels has changed)"),
    ],
)
def test_a_contrastive_run_refuses_what_the_user_changed(own, flags, named, capsys):
    if own:
        begin_with_own_labels()
    Path("edited.jsonl").write_bytes(Path("embedder/labels.jsonl").read_bytes().replace(b"figs", b"dates"))
    before = files("runs/contrastive")
    assert main((CONTRASTIVE + flags).split()) == 2
    assert named in capsys.readouterr().err
    assert files("runs/contrastive") == before


def test_a_finished_embedder_is_not_trained_over():
    shutil.copytree("runs/contrastive/state", "embedder/state")
    before = files("embedder")
    assert main((CONTRASTIVE + OWN_LABELS + " --out embedder").split()) == 2
    assert files("embedder") == before


@pytest.mark.parametrize(("command", "run"), [(PAPER, "runs/paper"), (FROM_LOGS, "runs/scorer.training")])
def test_a_run_on_logs_goes_on_and_is_then_tied_to_them(command, run, capsys, caplog):
    done, weights = first_step(command)
    assert done == 18 and has_the_weights_of(weights, f"{run}/state/checkpoint-18")
    assert "its logs cannot be checked" in caplog.text
    logs = Path("runs/logs.jsonl")
    logs.write_bytes(logs.read_bytes().replace(b"figs", b"dates"))
    assert main(command.split()) == 2
    assert "has changed" in capsys.readouterr().err


def test_a_run_from_the_shipped_scorer_outlasts_a_new_graph_but_not_another_model(tmp_path):
    run = tmp_path / "work", Plan((1, 5), steps=20), open_bundle(SHIPPED / "predictor"), []
    _claim(*run)
    (tmp_path / "work" / "saved").touch()
    stored = json.loads((record := tmp_path / "work" / "recipe.json").read_text())
    record.write_text(json.dumps(stored | {"model": "0" * 64}))
    with pytest.raises(InputError, match="model has changed"):
        _claim(*run)
    of_0_4_0 = "24c26d9a54d99ed963dcec1f272269c3a30544b4d96614c993b2021325bd0a7e"
    record.write_text(json.dumps(stored | {"model": of_0_4_0}))
    _claim(*run)
    assert json.loads(record.read_text()) == stored
