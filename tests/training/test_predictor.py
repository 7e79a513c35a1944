import json
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from dissat import DissatScorer
from dissat.cli import main
from dissat.conversation import alternating
from dissat.engine.bundle import open_bundle
from dissat.engine.level import Level
from dissat.errors import InputError
from dissat.feedback.levels import write_levelled
from dissat_export.predictor import from_bundle
from dissat_training.backbones.pruning import pruned
from dissat_training.backbones.unpadded import BlockAttention, Unpadded
from dissat_training.corpora.cases import own_cases, scripted_cases
from dissat_training.corpora.records import Case, Dialogue, RatedReply
from dissat_training.predictor import held_out
from dissat_training.predictor.checkpoint import from_backbone, load_checkpoint
from dissat_training.predictor.examples import Example, ExampleGroup, from_dialogue
from dissat_training.predictor.mixture import mix
from dissat_training.predictor.recipe import DEFAULT_RECIPE, read_recipe
from dissat_training.predictor.training import train_predictor

KINDS = ["bert", "attending", "gpt2"]
CASE = Case(
    alternating(["hello there", "what would you like", "i want figs now"]),
    tuple(RatedReply(text, 0) for text in ("here are your figs", "go away", "fresh limes coming " * 7, "no " * 20)),
)


@pytest.mark.parametrize("kind", KINDS)
def test_training_learns_the_task(tiny, kind):
    checkpoint = load_checkpoint(tiny.checkpoint(kind))
    assert checkpoint.provenance["held_out"]["cases.jsonl: good over bad"] > 0.8


@pytest.mark.parametrize("kind", KINDS)
def test_a_packed_batch_gives_each_reply_its_own_risk(tiny, kind):
    checkpoint = load_checkpoint(tiny.checkpoint(kind))
    alone = [checkpoint.score([replace(CASE, replies=(reply,))])[0][0] for reply in CASE.replies]
    assert checkpoint.score([checkpoint.sample[0], CASE])[1] == pytest.approx(alone, abs=1e-5)


def test_a_packed_causal_row_equals_plain_gpt2_on_each_pair(tiny):
    checkpoint = load_checkpoint(tiny.checkpoint("gpt2"))
    model, packer = checkpoint.model, checkpoint.packer
    context = [token for turn in packer.context(CASE.context)[::-1] for token in turn.ids]
    plain = []
    for reply in CASE.replies:
        state = model.backbone(torch.tensor([[*context, *packer.reply(reply.text).ids]]))[0][0, -1]
        plain.append(model.probability(model.head(state)[1]).item())
    assert checkpoint.score([CASE])[0] == pytest.approx(plain, abs=1e-5)


def test_a_resumed_run_ends_with_the_same_weights_and_another_seed_does_not(tiny, tmp_path):
    recipe = replace(read_recipe(tiny.recipe("bert")), steps=8, save_every=4)
    train_predictor(recipe, tmp_path, tmp_path / "whole")
    cut = shutil.copytree(tmp_path / "whole", tmp_path / "cut", ignore=shutil.ignore_patterns("predictor.json"))
    (cut / "state" / "checkpoint-8" / "trainer_state.json").unlink()
    middle = cut / "state" / "checkpoint-4" / "model.safetensors"
    saved_at = middle.stat().st_mtime_ns
    train_predictor(recipe, tmp_path, cut)
    train_predictor(replace(recipe, seed=1), tmp_path, tmp_path / "other")
    whole, resumed, other = ((tmp_path / run / "model.safetensors").read_bytes() for run in ("whole", "cut", "other"))
    assert middle.stat().st_mtime_ns == saved_at
    assert resumed == whole != other


def test_kept_start_puts_the_weights_between_the_start_and_the_end(tiny, tmp_path):
    recipe = replace(read_recipe(tiny.recipe("bert")), steps=3)
    start, end, between = (
        checkpoint.model.backbone.encoder.layer[-1].output.dense.weight
        for checkpoint in (
            from_backbone(recipe.backbone, recipe.limits),
            *(train_predictor(replace(recipe, kept_start=s), tmp_path, tmp_path / str(s)) for s in (0.0, 0.25)),
        )
    )
    assert not torch.allclose(start, end) and torch.allclose(between, 0.25 * start + 0.75 * end, atol=1e-6)


def test_the_command_prints_progress_apart_from_results(tiny, tmp_path, capsys):
    recipe = str(tiny.recipe("bert"))
    command = ["train", "predictor", "--recipe", recipe, "--out", str(tmp_path / "run"), "--json", "--steps"]
    assert main([*command, "3"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["held_out"]
    assert "3/3" in err
    assert main([*command, "4"]) == 2
    assert "other settings" in capsys.readouterr().err


def test_changed_cases_seeds_and_teachers_are_refused_by_name_at_any_stage(tiny, tmp_path):
    shutil.copy(tiny.cases, tmp_path)
    (tmp_path / "teacher.toml").write_text(text := tiny.recipe("bert").read_text())
    (tmp_path / "student.toml").write_text('teacher = "teacher.toml"\nheads = 3\nfeed_forward = 32\n' + text)
    recipe, out = replace(read_recipe(tmp_path / "student.toml"), steps=1), tmp_path / "run"
    train_predictor(recipe, tmp_path, out)
    for later in out.iterdir():  # As if it had been cut off after the teacher.
        if later.name not in ("recipe.json", "state of the teacher"):
            shutil.rmtree(later) if later.is_dir() else later.unlink()
    with pytest.raises(InputError, match="seed was 0"):
        train_predictor(replace(recipe, seed=1), tmp_path, out)
    (tmp_path / "teacher.toml").write_text(text.replace("1e-3", "1e-4"))
    with pytest.raises(InputError, match=r"teacher\.toml has changed"):
        train_predictor(recipe, tmp_path, out)
    (tmp_path / "cases.jsonl").write_text(tiny.cases.read_text().replace("go away", "get lost"))
    with pytest.raises(InputError, match=r"cases\.jsonl has changed"):
        train_predictor(recipe, tmp_path, out)


def test_a_bundle_of_format_2_grows_into_one_that_attends(tiny, tmp_path):
    released = tiny.bundle("bert")
    options = ["--recipe", tiny.recipe("attending"), "--model", released, "--steps", 15, "--out", tmp_path / "run"]
    assert main(["train", "predictor", *map(str, options)]) == 0
    grown = load_checkpoint(tmp_path / "run")
    assert grown.model.layout.attends and grown.provenance["held_out"]["cases.jsonl: good over bad"] > 0.8
    before = from_bundle(open_bundle(released)).model.backbone.embeddings.word_embeddings.weight
    assert torch.equal(grown.model.backbone.embeddings.word_embeddings.weight, before)


def test_a_checkpoints_sample_holds_no_address():
    example = Example(
        alternating(["I am ann@example.com"]), (("Mailing ann@example.com.", 1.0),), system="ann@example.com"
    )
    [case] = held_out.sample({"mine": [ExampleGroup("mine", (example,))]})
    assert "ann@" not in repr(case) and "Mailing" in repr(case)


def test_a_folder_of_other_files_is_not_trained_into(tiny, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        train_predictor(read_recipe(tiny.recipe("bert")), tmp_path, tmp_path)


def test_no_conversation_is_on_both_sides_of_the_split(tiny):
    mixture = mix(read_recipe(tiny.recipe("bert")), tiny.folder)
    train, kept = ({s.examples[0].context for s in part} for part in (mixture.train, mixture.held_out["cases.jsonl"]))
    assert train and kept and not train & kept


def test_the_cases_of_a_group_share_a_side_and_a_batch(tmp_path):
    rows = [{"group": n // 2, "conversation": f"ask {n}", "good": [f"r{n}"], "bad": [f"r{n ^ 1}"]} for n in range(200)]
    (tmp_path / "twins.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "r.toml").write_text('[[source]]\ncases = "twins.jsonl"')
    mixture = mix(read_recipe(tmp_path / "r.toml"), tmp_path)
    stretches = [*mixture.train, *mixture.held_out["twins.jsonl"]]
    assert sorted(sorted(int(e.good[0][0][1:]) for e in s.examples) for s in stretches) == [
        [n, n + 1] for n in range(0, 200, 2)
    ]


def test_a_badly_rated_turn_is_not_taught_as_a_good_reply():
    dialogue = Dialogue(alternating(["a", "fine", "b", "broken"], last="bot"), risks={1: 0.1, 3: 0.9})
    [stretch] = from_dialogue(dialogue, "people", 1.0, {})
    assert {text for example in stretch.examples for text, trust in example.good if trust == 1} == {"fine"}
    assert all(example.context[-1].role == "user" for example in stretch.examples[1:])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[source]]\ncorpus = "dbdc3:eval"', "for measuring only"),
        ('[[source]]\ncorpus = "empathetic-dialogues"', "for measuring only"),
        ('[[source]]\ncorpus = "dbdc4"', "unknown corpus"),
        ('step = 3\n[[source]]\ncorpus = "sgd"', 'unknown setting "step"'),
        ('steps = "3"\n[[source]]\ncorpus = "sgd"', "of type int"),
        ('limits = { tokens = 3 }\n[[source]]\ncorpus = "sgd"', "limits"),
        ('[source]\ncorpus = "sgd"', "double brackets"),
        ("", "at least one"),
        ("steps =", "not valid TOML"),
    ],
)
def test_a_bad_recipe_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=rf"mine\.toml: .*{cause}"):
        read_recipe(tmp_path / "mine.toml")


def test_the_default_recipe_guards_every_measured_set_and_its_cases_parse():
    from dissat_training.evaluation.measures import MEASURED

    recipe = read_recipe(DEFAULT_RECIPE)
    assert set(MEASURED.values()) <= set(recipe.exclude)
    paths = [path for source in recipe.sources if source.cases for path in recipe.folder.glob(source.cases)]
    assert sum(1 for path in paths if path.suffix == ".jsonl" for _ in own_cases(path)) > 15_000
    assert sum(1 for path in paths if path.suffix == ".txt" for _ in scripted_cases(path)) >= 8000
    assert all(any(recipe.folder.glob(source.cases)) for source in recipe.sources if source.cases)


def test_the_unpadded_pass_equals_transformers_own(tiny):
    bert = load_checkpoint(tiny.checkpoint("bert")).model.backbone
    blocks = [torch.tensor([[2, 7, 9], [2, 8, -1]]), torch.tensor([[2, 6, 7, 8, 9]])]
    plain = torch.cat([bert(block.clamp(min=0), (block >= 0).long())[0][block >= 0] for block in blocks])
    rows = BlockAttention(blocks)
    assert torch.allclose(Unpadded(bert, rows).states(rows.token_ids, rows.positions)[-1], plain, atol=1e-5)


def test_pruning_drops_the_units_that_do_nothing(tiny):
    bert = load_checkpoint(tiny.checkpoint("bert")).model.backbone.requires_grad_(False)
    for layer in bert.encoder.layer:
        layer.attention.output.dense.weight[:, 8:16] = 0
        layer.output.dense.weight[:, ::2] = 0
    blocks = list(torch.randint(bert.config.vocab_size, (4, 30, 8), generator=torch.Generator().manual_seed(0)))
    narrow = pruned(bert, blocks, heads=3, feed_forward=32)
    assert narrow.num_parameters() < bert.num_parameters()
    assert torch.allclose(narrow(blocks[0])[0], bert(blocks[0])[0], atol=1e-3)


def test_a_student_trains_under_torchrun_learns_its_problems_and_exports(tiny, tmp_path):
    recipe = tiny.folder / "student.toml"
    recipe.write_text('teacher = "bert.toml"\nheads = 3\nfeed_forward = 32\n' + tiny.recipe("bert").read_text())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m dissat"
    options = ["train", "predictor", "--recipe", recipe, "--out", tmp_path / "run", "--steps", "25", "--json"]
    done = subprocess.run([sys.executable, *launch.split(), *options], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads(done.stdout)["held_out"]["cases.jsonl: good over bad"] > 0.75
    assert len(list((tmp_path / "run" / "state" / "checkpoint-25").glob("rng_state_*.pth"))) == 2
    assert main(["export", "predictor", str(tmp_path / "run"), "--out", str(tmp_path / "bundle"), "--no-general"]) == 0
    good, rude = DissatScorer(tmp_path / "bundle").rank("i want figs", ["here are your figs", "go away"])
    assert good.problems["insulting"] < 0.5 < rude.problems["insulting"]


def test_a_recipe_keeps_a_calibrated_bundles_level_out_of_the_new_graph(tiny, tmp_path):
    old = open_bundle(tiny.bundle("attending"))
    write_levelled(old, tmp_path / "lowered", Level(0.3, -2.0))
    (recipe := tmp_path / "more.toml").write_text(f"[[source]]\ncases = '{tiny.folder / 'cases.jsonl'}'")
    options = ["--recipe", recipe, "--model", tmp_path / "lowered", "--steps", 1, "--out", tmp_path / "run"]
    assert main(["train", "predictor", *map(str, options)]) == 0
    assert load_checkpoint(tmp_path / "run").model.calibration.tolist() == from_bundle(old).model.calibration.tolist()
