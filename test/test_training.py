"""Nano's data and its recipe."""

from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pytest
import torch

import leo_ros
from leo_ros.errors import InputError
from leo_ros.models import packs
from leo_ros.models.leo.nano import Nano, NanoConfig
from leo_ros.models.leo.nano_inputs import ObjectInputs
from leo_ros.models.leo.query import CHOICES, INTENTS, MOTIONS, TAGS
from leo_ros.models.shapellm.nano.config import DenseConfig
from leo_ros.models.shapellm.nano.dense import DenseHead
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene
from leo_ros.sim.layouts import held_out
from leo_ros_training import episodes, loop, nano, packing, recipes, samples
from leo_ros_training.parts import cells, recipe
from leo_ros_training.studies import scaling


@pytest.fixture(scope="module")
def sampler():
    return samples.Sampler(["zebra", "purple", "bottle", "slowly"])


@pytest.fixture(scope="module")
def sentences(sampler):
    rng = Random(0)
    return [sampler.pointing(rng).sentence for _ in range(8000)]


@pytest.fixture(scope="module")
def decisions(sampler):
    return list(islice(episodes.decisions(sampler, np.random.default_rng(0)), 40))


@pytest.fixture(scope="module")
def model():
    config = NanoConfig()
    return Nano(config, *packs.base_model(config, torch.float32, "eager")).eval()


def test_no_acting_sample_names_an_unseen_colour(sentences):
    acting = [s for s in sentences if s.choices["intent"] in samples.ACTING]
    assert len(acting) > 2000
    assert {word for s in acting for word in s.words}.isdisjoint(samples.UNSEEN_COLORS)


def test_held_out_labels_are_in_no_sentence_and_no_scene(sampler, sentences):
    nouns = {term.noun for s in sentences for term in s.query.thing.terms + s.query.target.terms}
    rng = Random(0)
    labels = {item.label for _ in range(30) for item in sampler.scene(rng).objects}
    assert not [name for name in (nouns | labels) & {*sampler.recogniser.labels} if held_out(name)]


def test_the_grammar_labels_every_sentence_fully(sentences):
    assert {s.choices["intent"] for s in sentences} == set(INTENTS)
    for sentence in sentences:
        assert set(sentence.tags) <= set(TAGS)
        assert all(choice in CHOICES[name] for name, choice in sentence.choices.items())
        assert sentence.query.thing.terms or sentence.query.intent not in MOTIONS, sentence.words


def test_no_decision_for_the_token_head_names_an_unseen_colour(decisions):
    said = {word for decision in decisions for word in decision.words}
    assert {"put", "push", "pack"} <= said
    assert said.isdisjoint(samples.UNSEEN_COLORS)


def test_packed_decisions_have_the_losses_they_would_have_alone(model, sampler, decisions):
    drawn = decisions[:40:13]
    with torch.no_grad():
        alone = [packing.action_loss(model, sampler.recogniser, iter([x]), 1) for x in drawn]
        together = packing.action_loss(model, sampler.recogniser, iter(drawn), 10_000)
    assert torch.isclose(together, sum(alone) / len(alone), rtol=1e-4)


def test_packed_samples_have_the_losses_they_would_have_alone(model, sampler):
    rng = Random(3)
    graph = SceneGraph(sampler.scene(rng))
    with torch.no_grad():
        scene = packing.encode_scene(model, ObjectInputs.of(graph, sampler.recogniser, 256))
        drawn = [sampler.speaking("sentence", graph, scene.shapes, rng) for _ in range(3)]
        together = packing.losses(model, scene, iter(drawn), 10_000)
        alone = [packing.losses(model, scene, iter([sample]), 10_000) for sample in drawn]
    for name, loss in together.items():
        assert torch.isclose(loss, sum(each[name] for each in alone) / 3, rtol=1e-3)


def test_the_recipe_writes_a_folder_that_a_profile_loads(tmp_path):
    recipes.train("nano", tmp_path / "weights", steps=2)
    assert "base_model: HuggingFaceTB" in (tmp_path / "weights/MODEL_CARD.md").read_text()
    agent = leo_ros.Agent(tmp_path / "weights/profile.yaml")
    assert agent.profile.acting == tmp_path / "weights"
    assert agent.ask("How many bowls are there?", Scene()).text


def test_a_recipe_resumes_only_its_own_checkpoints(tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(recipe, "train", lambda *given: runs.append(given))
    recipes.train("parts", tmp_path, 2)
    recipes.train("parts", tmp_path, 2)
    with pytest.raises(InputError, match="run of the recipe parts"):
        recipes.train("parts-unmatched", tmp_path, 2)
    assert runs == [(tmp_path, tmp_path / "checkpoints-2", 2)] * 2


def overfits(stage, folder, steps, rate):
    """The share of its first loss that is left after so many steps on one batch."""
    first, totals = stage.batches(0)[0], []

    def losses(_):
        found = stage.losses(first)
        totals.append(sum(loss.item() for loss in found.values()))
        return found

    settings = replace(stage.settings, steps=steps, rate=rate, batch=1, floor=0.3)
    loop.run(replace(stage, losses=losses, settings=settings), folder)
    return totals[-1] / totals[0]


def test_nano_can_overfit_a_few_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(nano, "ROW", 60)
    model, sampler = nano.untrained()
    assert overfits(nano.shapes(model, 1), tmp_path, 25, 1e-2) < 0.1

    def losses(batch):
        return nano.row(model, sampler, batch.rng(), "sentence")

    assert overfits(nano.speaking("tune", model, losses, 1, 0, 1), tmp_path, 20, 2e-3) < 0.05


def test_the_part_head_can_overfit_a_few_samples(tmp_path):
    torch.manual_seed(0)
    head, few = DenseHead(DenseConfig()), list(cells.examples(np.random.default_rng(1)))[:2]
    stage = replace(cells.stage(head, 1), losses=lambda _: cells.losses(head, few))
    assert overfits(stage, tmp_path, 40, 3e-3) < 0.3


def test_the_scaling_study_gives_both_curves_and_a_plot(tmp_path):
    figures = scaling.evaluate(episodes=2, plot=tmp_path / "curves.png")
    assert set(figures) == {"aligned_loss_2", "unaligned_loss_2"}
    assert figures["aligned_loss_2"] != figures["unaligned_loss_2"]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
