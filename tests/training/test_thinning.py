from dataclasses import replace

import numpy as np
import pytest
import torch
from tiny_models import save_backbone

from dissat import DissatScorer
from dissat.cli import main
from dissat.errors import InputError
from dissat_export.predictor import export_predictor
from dissat_training.predictor.checkpoint import load_checkpoint
from dissat_training.predictor.recipe import read_recipe
from dissat_training.predictor.thinning import with_layers
from dissat_training.predictor.training import train_predictor


@pytest.fixture(scope="module")
def recipe(tiny):
    """A model of four layers, cut down to two."""
    save_backbone("bert", tiny.folder / "deep", layers=4)
    text = tiny.recipe("attending").read_text()
    (tiny.folder / "deep.toml").write_text(text.replace(str(tiny.folder / "bert"), str(tiny.folder / "deep")))
    (path := tiny.folder / "thin.toml").write_text(f'teacher = "deep.toml"\nlayers = [0, 3]\n{text}')
    return path


@pytest.fixture(scope="module")
def run(recipe, tmp_path_factory):
    train_predictor(
        replace(read_recipe(recipe), steps=40), recipe.parent, out := tmp_path_factory.mktemp("thin") / "run"
    )
    return out


def test_the_student_keeps_its_teachers_heads_and_comes_nearer_to_its_verdicts(run):
    student, teacher, untaught = (load_checkpoint(run / part) for part in ("", *["state of the teacher"] * 2))
    untaught.model = with_layers(teacher.model, [0, 3])
    assert student.model.backbone.config.num_hidden_layers == 2
    torch.testing.assert_close(student.model.critic.state_dict(), teacher.model.critic.state_dict(), atol=0, rtol=0)
    student.model.calibration = teacher.model.calibration
    wanted, before, after = (np.concatenate(one.score(student.sample)) for one in (teacher, untaught, student))
    assert np.abs(after - wanted).mean() < np.abs(before - wanted).mean() / 2


def test_a_bundle_is_thinned_without_training_its_teacher_again(run, recipe, tmp_path):
    export_predictor(run / "state of the teacher", deep := tmp_path / "deep")
    out, bundle = tmp_path / "run", tmp_path / "bundle"
    options = ["--recipe", recipe, "--model", deep, "--steps", 20, "--data", recipe.parent, "--out", out]
    assert main(["train", "predictor", *map(str, options)]) == 0
    assert not (out / "state of the teacher").exists()
    assert load_checkpoint(out).model.backbone.config.num_hidden_layers == 2
    assert main(["export", "predictor", str(out), "--out", str(bundle), "--no-general"]) == 0
    assert DissatScorer(bundle).rank("i want figs", ["here are your pears", "here are your figs"])[0].index


def test_layers_need_a_teacher_that_attends_and_no_other_stage(tiny, recipe, tmp_path):
    thin = read_recipe(recipe)
    with pytest.raises(InputError, match="only imitates its teacher"):
        replace(thin, teacher="", start="deep.toml")
    with pytest.raises(InputError, match='needs a "teacher", or --model'):
        train_predictor(replace(thin, teacher=""), thin.folder, tmp_path / "alone")
    with pytest.raises(InputError, match="a teacher that attends"):
        train_predictor(thin, thin.folder, tmp_path / "plain", load_checkpoint(tiny.checkpoint("bert")))


@pytest.mark.parametrize("layers", [[0], [1, 0], [0, 0], [0, 2], [0, "1"], [0, 1.0]])
def test_layers_that_the_teacher_lacks_are_refused(tiny, layers):
    with pytest.raises(InputError, match="from 0 to 1, in order"):
        with_layers(load_checkpoint(tiny.checkpoint("attending")).model, layers)
