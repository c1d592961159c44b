"""The recipes of ReCon++ and ShapeLLM at a small size."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from dataset_fixtures import blob, put
from recipe_fixtures import curve

from leo_ros.models import checkpoints
from leo_ros.models.shapellm import inputs, released
from leo_ros.models.shapellm.encoder import read_recon
from leo_ros.profiles import load_profile
from leo_ros_training.datasets import catalog
from leo_ros_training.metrics import objects
from leo_ros_training.papers import clouds
from leo_ros_training.papers.settings import CAPTIONS

pytest_plugins = ["dataset_fixtures", "model_fixtures", "recipe_fixtures"]

FEW = {"points": 600, "groups": 16}
STILL = {"augment": "none", "drop_path": 0, "optimiser__rate": 5e-3}
SMALL = {"width": 64, "depth": 1, "decoder_depth": 1, "vit": "null", **FEW, **STILL}


def weights(out):
    return checkpoints.read(str(out / "encoder.safetensors"))


def changed(before, after):
    return {key for key in before if not torch.equal(before[key], after[key])}


@pytest.fixture(scope="module")
def rebuilt(train):
    return {x: train("recon-reconstruct", 12, **SMALL, masking=x) for x in ("random", "causal")}


@pytest.mark.parametrize("masking", ["random", "causal"])
def test_reconstruction_overfits(rebuilt, masking):
    losses = curve(rebuilt[masking], "rebuilt")
    assert losses[-1] < 0.6 * losses[0]


@pytest.mark.parametrize("masking", ["random", "causal"])
@pytest.mark.parametrize("stops", [False, True])
def test_distillation_overfits_and_can_spare_the_local_blocks(train, rebuilt, masking, stops):
    start = rebuilt[masking]
    out = train("recon-distil", 6, "--from", start, **STILL, stop_gradient=stops)
    for losses in (curve(out, "views"), curve(out, "texts")):
        assert losses[-1] < losses[0] / 3
    moved = " ".join(changed(weights(start), weights(out)))
    assert "global_blocks" in moved and "decoder" not in moved
    assert ("local_blocks" in moved, ".embed." in moved) == (not stops, not stops)


def test_a_causal_encoder_reads_its_chain_forwards(rebuilt):
    model = read_recon(str(rebuilt["causal"] / "encoder.safetensors"))
    rows = inputs.prepare(blob(1), None, model.config).rows
    patches, centres = map(torch.from_numpy, inputs.group(rows[None], model.config))
    apart = torch.cdist(centres[0], centres[0])
    assert all(apart[i, i + 1 :].argmin() == 0 for i in range(15))
    before = model(patches, centres)[1]
    patches[:, 9] += 1
    moved = (model(patches, centres)[1] - before)[0].abs().amax(1) > 1e-6
    assert moved.tolist() == [False] * 9 + [True] * 7


def test_a_vit_starts_both_stacks_and_a_single_view_is_scored(
    train, rebuilt, tmp_path, command, data_folder
):
    local = "model.encoder.blocks.local_"
    blocks = checkpoints.split(weights(rebuilt["random"]), local)[0]
    vit = {key.removeprefix(local): x for key, x in blocks.items()}
    safetensors.torch.save_file(vit | {"cls_token": torch.ones(1)}, tmp_path / "vit.safetensors")
    quick = {"speed__checkpointing": True, "optimiser__precision": "bf16", "augment": "all"}
    first = train("recon-reconstruct", 1, **SMALL | quick | {"vit": tmp_path / "vit.safetensors"})
    crossed = weights(first)["model.encoder.blocks.global_blocks.0.attn.kv.weight"]
    assert torch.equal(crossed, vit["blocks.0.attn.qkv.weight"][64:])
    out = train("recon-distil", 1, "--from", first, "--with", "single-view", **quick)
    assert weights(out)["model.global_query"].shape == (1, 2, 64)
    options = "--data", data_folder, "--profile", out / "profile.yaml"
    assert command("eval", "zero-shot", *options)[1]["top_3"] == pytest.approx(3 / 15)


def test_augmentation_keeps_the_upright_axis():
    rows, rng = np.array([[0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 1, 1.0]]), np.random.default_rng(0)
    for kind, up in {"turn": (0, 1, 0), "scale": (0, 1, 0), "all": (-1, 0, 0)}.items():
        low, high = clouds.augmented(rows, kind, rng)
        assert (high - low)[:3] @ up > 0.95 * np.linalg.norm(high - low) and low[3:].all()


@pytest.mark.parametrize("masking", ["random", "causal"])
def test_a_classifier_overfits_and_is_scored(train, rebuilt, masking, command, data_folder):
    out = train("recon-classify", 20, "--from", rebuilt[masking], **FEW, **STILL)
    assert curve(out, "class")[-1] < 0.3
    options = "--data", data_folder, "--profile", out / "profile.yaml"
    figures = command("eval", "classification", *options)[1]
    assert figures == {"accuracy": 1, "accuracy_paper": 0.948, "samples": 2}


def test_few_shot_tunes_on_each_fold_and_resumes(train, rebuilt):
    def run(out=None):
        folds = {"ways": 5, "folds": 1, "shots": 10}
        return train(
            "recon-few-shot", 20, "--from", rebuilt["random"], out=out, **FEW | STILL | folds
        )

    out = run()
    assert json.loads((out / "scores.json").read_text()) == {"5-way-10-shot-0": 1}
    assert curve(out, "class")[-1] < 0.3 and not list(out.rglob("*.pt"))
    put(out / "scores.json", {"5-way-10-shot-0": 0.5})
    run(out)
    assert train.printed.getvalue().split()[:4] == [
        "5_way_10_shot",
        "0.5",
        "5_way_10_shot_paper",
        "0.98",
    ]


@pytest.fixture(scope="module")
def aligned(train, rebuilt, vicuna):
    small = {"llm": vicuna, "prompts": 2, "mix__shapellm-align": 0.5, "optimiser__batch": 1}
    return train("shapellm-align", 20, "--from", rebuilt["random"], **small, features="[local]")


def test_alignment_overfits(aligned):
    losses = curve(aligned, "answer")
    assert losses[-1] < 0.7 * losses[0]


def test_generated_text_joins_the_mix_of_its_own_model(train, aligned, tmp_path, command):
    put(tmp_path / "generated.json", {"format": 1, "task": "part-questions"})
    put(tmp_path / "x.npy", blob(0))
    pairs = [{"question": "Where?", "answer": "Here."}] * 3
    put(tmp_path / "records.jsonl", [{"cloud": "x.npy", "samples": pairs}])
    out = train("shapellm-tune", 1, "--from", aligned, "--with", "no-prompts", generated=tmp_path)
    card = (out / "MODEL_CARD.md").read_text()
    assert "(3 samples)" in card and "model-labelled" in card
    assert load_profile(out / "profile.yaml").object_model.tasks == ("answer", "ground")
    alone = [f"mix.{name}=0" for name in CAPTIONS]
    words = "--out", tmp_path / "leo", "--set", *alone, f"generated={tmp_path}"
    assert "for the other model" in command("train", "leo-align", *words)[1]["message"]


@pytest.mark.parametrize("words", [[], ["--with", "lora,parts", "--set", "lora.rank=8"]])
def test_a_tuned_folder_says_what_it_was_taught(
    train, aligned, words, data_folder, tmp_path, command, monkeypatch
):
    rate = {"optimiser__rate": 2e-3, "optimiser__batch": 1}
    out = shutil.move(train("shapellm-tune", 16, "--from", aligned, *words, **rate), tmp_path / "x")
    profile = load_profile(out / "profile.yaml")
    assert ("ground" in profile.object_model.tasks) == bool(words)
    model = released.load(replace(profile.object_model, max_new_tokens=16), profile.runtime)
    ball = catalog.load("shapellm-parts", data_folder)[0]
    assert model.answer("What?", ball.points, ball.colors).text == "A ball."
    monkeypatch.setattr(objects, "NEW_TOKENS", 4)
    options = "--data", data_folder, "--profile", out / "profile.yaml", "--episodes", 2
    assert command("eval", "gapartnet-questions", *options)[1]["accuracy"] == 0
