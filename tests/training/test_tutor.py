import shutil
from dataclasses import replace

import pytest
import torch
from tiny_models import FRUIT

from dissat import DissatScorer
from dissat.cli import main
from dissat.conversation import ToolUse, alternating
from dissat.errors import InputError
from dissat_training.backbones.modern import modern_states
from dissat_training.predictor.checkpoint import load_checkpoint
from dissat_training.predictor.examples import TUTOR_SCALE, Example
from dissat_training.predictor.mixture import mix
from dissat_training.predictor.recipe import read_recipe
from dissat_training.predictor.training import train_predictor
from dissat_training.predictor.tutor.lessons import tutored
from dissat_training.predictor.tutor.model import Tutor, load_tutor, untaught_tutor


@pytest.fixture(scope="module")
def recipe(tiny):
    tiny.recipe("modernbert")
    text = tiny.recipe("attending").read_text()
    path = tiny.folder / "tutored.toml"
    path.write_text(f'start = "attending.toml"\ntutor = "modernbert.toml"\n{text}tutored = 1\nrehearsal = 0.2')
    return replace(read_recipe(path), steps=40)


@pytest.fixture(scope="module")
def run(recipe, tmp_path_factory):
    train_predictor(recipe, recipe.folder, out := tmp_path_factory.mktemp("tutored") / "run")
    return out


def test_one_command_trains_the_start_and_the_tutor_and_a_model_that_exports(run, tmp_path):
    checkpoint = load_checkpoint(run)
    assert checkpoint.provenance["tutor"] == "modernbert"
    assert checkpoint.provenance["held_out"]["cases.jsonl: good over bad"] > 0.9
    assert main(["export", "predictor", str(run), "--out", str(tmp_path / "bundle"), "--no-general"]) == 0
    assert DissatScorer(tmp_path / "bundle").rank("i want figs", ["here are your pears", "here are your figs"])[0].index


def test_a_lone_passage_is_read_as_transformers_reads_it(tiny):
    tiny.recipe("modernbert")
    backbone, ids = untaught_tutor(str(tiny.folder / "modernbert"), 0).model.backbone, torch.arange(5, 25)
    ours = modern_states(backbone, ids, torch.arange(20), [torch.ones(20, 20, dtype=torch.bool)], torch.zeros(1), 0)
    assert torch.allclose(ours, backbone(ids[None])[0][0], atol=1e-4)


def test_shared_passages_are_read_once_and_change_no_score(run):
    tutor = load_tutor(run / "state of the tutor")
    turns, used = ["hello there", "what would you like", "i want figs"], ToolUse("stock", "", "figs", after=3)
    examples = [
        Example(alternating(turns[:1]), bad=(turns[1], "go away"), system="fresh"),
        Example(alternating(turns), bad=("here are your figs", "go away"), system="fresh", tools=(used,)),
        Example((), bad=("go away",)),
    ]

    @torch.no_grad()
    def read(examples):
        inputs, columns = tutor.trees(examples)
        risks = tutor.model.eval()(**inputs)
        return len(inputs["token_ids"]), [float(risks[i]) for own in columns for i in own.values()]

    tokens, together = read(examples)
    alone = [read([replace(example, bad=(text,))]) for example in examples for text in example.bad]
    assert together == pytest.approx([risk for _, [risk] in alone], abs=1e-4)
    assert len(set(together)) == 5
    assert tokens < sum(count for count, _ in alone) / 1.5


def test_unlabelled_replies_get_labels_that_fit_and_the_cache_spares_the_tutor(run, recipe, tmp_path, monkeypatch):
    mixture = mix(recipe, recipe.folder)
    judges = load_tutor(run / "state of the tutor"), load_checkpoint(run / "state of the start")
    first = tutored(mixture.train, mixture.held_out, {"cases.jsonl": 0.5}, judges, tmp_path)
    risks = {True: [], False: []}
    for example in (group.examples[0] for group in first):
        wanted = next(fruit for fruit in FRUIT if fruit in example.context[-1].text)
        for rating in example.ratings:
            # No case has a bad reply that begins with "fresh", so neither judge knows what to make of a wrong one.
            known = wanted in rating.text or not rating.text.startswith("fresh")
            if known and rating.scale == TUTOR_SCALE and rating.text not in (*dict(example.good), *example.bad):
                risks[wanted in rating.text].append(rating.risk)
    assert min(map(len, risks.values())) > 20
    assert sum(risks[True]) / len(risks[True]) < 0.3 < 0.7 < sum(risks[False]) / len(risks[False])

    monkeypatch.delattr(Tutor, "logits")
    assert tutored(mixture.train, mixture.held_out, {"cases.jsonl": 0.5}, judges, tmp_path) == first


def test_a_changed_tutor_is_refused_by_name(run, recipe, tmp_path):
    for name in ("attending.toml", "modernbert.toml", "cases.jsonl"):
        shutil.copy(recipe.folder / name, tmp_path)
    (tmp_path / "modernbert.toml").write_text((tmp_path / "modernbert.toml").read_text().replace("1e-3", "1e-4"))
    with pytest.raises(InputError, match=r"modernbert\.toml has changed"):
        train_predictor(replace(recipe, folder=tmp_path), tmp_path, run)


def test_a_tutor_is_a_modernbert(tiny):
    tiny.recipe("bert")
    with pytest.raises(InputError, match='of type "modernbert", not "bert"'):
        untaught_tutor(str(tiny.folder / "bert"), 0)
