"""LEO's recipes on small checkpoints, and what makes them quick."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from recipe_fixtures import curve
from test_released import clip_folder  # noqa: F401
from transformers import LlamaConfig

from leo_ros.models import checkpoints, llm
from leo_ros.models.leo import loading, released
from leo_ros.models.tokenizer import Tokenizer
from leo_ros.profiles import load_profile
from leo_ros_training.datasets import catalog
from leo_ros_training.metrics import text
from leo_ros_training.papers import language, leo, leo_inputs, overrides, speed
from leo_ros_training.papers.settings import CAPTIONS, RSCAN, SCANNET

pytest_plugins = ["dataset_fixtures", "model_fixtures", "recipe_fixtures"]


@pytest.fixture(scope="module")
def bases(small_profile, vicuna):
    return {"llm": vicuna, "pointnet": small_profile.parent / "pointnetpp_vil3dref.pth"}


def without(*names):
    return {f"mix__{name}": 0 for name in names}


@pytest.fixture(scope="module")
def aligned(train, bases):
    """Two captions: of a lone object, and of one in a scan."""
    rest = without(*(name for name in CAPTIONS if name not in ("cap3d", "nr3d")))
    return train("leo-align", 20, **bases, **rest, mix__cap3d=0.5, draws=1, optimiser__rate=4e-3)


@pytest.fixture(scope="module")
def eyes(small_profile, clip_folder):  # noqa: F811
    return {"image_encoder": small_profile.parent / "convnext.safetensors", "clip": clip_folder[0]}


def test_alignment_overfits(aligned):
    losses = curve(aligned, "answer")
    assert losses[-1] < losses[0] / 3
    assert load_profile(aligned / "profile.yaml").scene_model.tasks == ("caption",)


def test_every_dataset_trains_in_bf16_with_checkpointing(train, bases, eyes):
    quick = {"optimiser__precision": "bf16", "speed__checkpointing": True, "speed__micro_batch": 4}
    first = train("leo-align", 1, **bases, **quick, optimiser__batch=9)
    second = train("leo-tune", 1, "--from", first, **eyes, **quick, optimiser__batch=12)
    cards = (first / "MODEL_CARD.md").read_text() + (second / "MODEL_CARD.md").read_text()
    assert all(f"`{name}`" in cards for name in (*CAPTIONS, *SCANNET, *RSCAN, "objnav", "cliport"))
    assert 5 < curve(second, "answer")[0] < 20


def test_a_tuned_folder_answers_and_acts_as_it_was_taught(
    train, aligned, eyes, data_folder, command, monkeypatch
):
    mix = without("scan2cap", "scanqa", *RSCAN) | {"mix__objnav": 0.34, "mix__cliport": 0.5}
    sizes = {"optimiser__rate": 5e-3, "optimiser__batch": 3, "speed__micro_batch": 3}
    out = train("leo-tune", 45, "--from", aligned, **eyes, **mix, **sizes, draws=1)
    profile = load_profile(out / "profile.yaml")
    model = released.load(replace(profile.scene_model, bits=32, beams=1), profile.runtime)

    (first,) = catalog.load("cliport", data_folder).some(1)
    step = model.manipulate("pack it", first.scene, first.image)
    assert np.allclose(step[:2], first.action, atol=0.1)
    assert np.allclose(np.array(step[:2])[:, :2], np.array(first.action)[:, :2], atol=0.002)
    (walk,) = catalog.load("objnav", data_folder).some(1)
    viewpoint = np.array([[0, 1, 0, 1], [-1, 0, 0, -3], [0, 0, 1, 2], [0, 0, 0, 1.0]])
    scene = replace(walk.scene, viewpoint=viewpoint)
    assert model.navigate("bed", scene, walk.image, walk.past) == walk.action

    monkeypatch.setattr(released, "load", lambda *_: model)
    monkeypatch.setattr(text, "shutil", SimpleNamespace(which=lambda _: None))
    options = "--data", data_folder, "--profile", out / "profile.yaml", "--masks", "truth"
    assert command("eval", "sqa3d", *options)[1]["exact"] == 1


@pytest.fixture(scope="module")
def lesson(bases, data_folder, model_cache):
    """A model with adapters that are not zero, and five samples of different kinds."""
    given = [f"{key}={x}" for key, x in bases.items()] + ["optimiser.precision=fp32"]
    settings = overrides.resolve("leo-align", assignments=given)
    torch.manual_seed(0)
    base = language.load(settings.llm, llm.read_config(settings.llm, "llama"), settings)
    model = leo.build(base, 1024).eval()
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.05)
    pointnet = loading.pointnet(checkpoints.read(settings.pointnet), "")
    reader = leo_inputs.Reader(settings, Tokenizer(settings.llm), pointnet)
    names, rng = (
        ("cap3d", "sqa3d", "scanqa", "scanqa", "3rscan-dialogues"),
        np.random.default_rng(0),
    )
    return model, reader, [reader.prepare(catalog.load(x, data_folder)[-1], rng) for x in names]


def test_shared_rows_give_the_loss_and_gradient_of_single_samples(lesson):
    model, reader, examples = lesson
    trained = [x for x in model.parameters() if x.requires_grad]
    alone = torch.cat([leo.losses(model, reader, [x], 1) for x in examples])
    expected = torch.autograd.grad(alone.sum(), trained)
    for per_row in (1, 3):
        together = leo.losses(model, reader, examples, per_row)
        torch.testing.assert_close(together, alone)
        found = torch.autograd.grad(together.sum(), trained)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_the_loss_is_the_authors_without_their_masked_slots(lesson, monkeypatch):
    model, reader, examples = lesson
    pack = speed.sequence.pack

    def closed_up(*arguments):
        embeds, mask = pack(*arguments)
        return embeds[mask][None], mask[mask][None]

    monkeypatch.setattr(speed.sequence, "pack", closed_up)
    theirs = torch.cat([speed.plain_losses(model, reader, [x]) for x in examples])
    torch.testing.assert_close(leo.losses(model, reader, examples, 4), theirs)


def test_the_bench_runs_small(tmp_path, model_cache, monkeypatch):
    monkeypatch.setattr(speed, "OBJECTS", (1, 2))
    given = ["optimiser.steps=1", "optimiser.batch=2", "speed.micro_batch=2"]
    settings = overrides.resolve("leo-tune", assignments=[*given, "optimiser.precision=fp32"])
    sizes = {"hidden_size": 18, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 2000}
    figures = speed.race(settings, LlamaConfig(**speed.LLM | sizes), tmp_path, 0)
    rates = figures["training_samples_per_s"], figures["training_peer_samples_per_s"]
    assert figures["training_ratio"] == pytest.approx(rates[0] / rates[1])
