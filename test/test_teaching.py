"""Names that a user teaches by example."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import leo_ros
from leo_ros.errors import ModelError
from leo_ros.evaluation.replay.regions import Region
from leo_ros.evaluation.replay.tasks import Presence
from leo_ros.models import checkpoints, things
from leo_ros.models.leo import nano_weights
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.tabletop import Tabletop, make_body
from leo_ros_training import naming, recordings, tuning

TAUGHT = {"blue tooth dongle": "ball", "ana's mug": "mug"}
KINDS = {
    "ball": ("orange", (0.07, 0.07, 0.07)),
    "mug": ("purple", (0.11, 0.08, 0.09)),
    "other mug": ("yellow", (0.11, 0.08, 0.09)),
    "block": ("red", (0.04, 0.04, 0.04)),
    "bowl": ("green", (0.14, 0.14, 0.05)),
}


def seen(agent, seed, kinds=tuple(KINDS)):
    """Those things in a row, in some order and from some side. Also gives each one's place."""
    rng = np.random.default_rng(seed)
    spots = {str(kind): (0.5, 0.16 * n - 0.32) for n, kind in enumerate(rng.permutation(kinds))}
    bodies = [
        make_body(n, kind.split()[-1], *KINDS[kind], at, seed)
        for n, (kind, at) in enumerate(spots.items(), 1)
    ]
    camera = Camera(look_at((0, rng.uniform(-0.2, 0.2), 0.6), (0.5, 0, 0)))
    agent.reset()
    agent.observe(camera.render(Tabletop(tuple(bodies)))[0])
    return agent.scene(), spots


@pytest.fixture(scope="module")
def learnt(loaded):
    samples = [
        (Presence(object=name.title(), region=Region(spots[kind], 0.06)), scene)
        for scene, spots in (seen(loaded, seed) for seed in range(3))
        for name, kind in (TAUGHT | {"red block": "block"}).items()
    ]
    return naming.learn(samples, loaded)


@pytest.fixture
def taught(agent, learnt, tmp_path, monkeypatch):
    things.save(tmp_path, learnt)
    recogniser = things.TaughtRecogniser(agent.recogniser.model, things.load(tmp_path))
    monkeypatch.setattr(agent, "recogniser", recogniser)
    monkeypatch.setattr(agent._reader, "_recogniser", recogniser)
    return agent


def test_only_names_that_failed_are_learnt(learnt):
    assert set(learnt) == set(TAUGHT)


def test_a_taught_thing_is_found_in_a_new_scene_and_keeps_its_kind(taught):
    scene, spots = seen(taught, 7)
    assert {item.label for item in scene.objects} == {*TAUGHT, "mug", "block", "bowl"}
    action = taught.act("Put the blue tooth dongle in the green bowl.")
    assert action.pick.position[:2] == pytest.approx(spots["ball"], abs=0.03)
    assert taught.ask("How many blue tooth dongles are there?").text == "1"
    assert taught.ask("How many mugs are there?").text == "2"
    action = taught.act("Pick up Ana's mug.")
    assert action.pick.position[:2] == pytest.approx(spots["mug"], abs=0.06)


def test_nothing_else_is_taken_for_an_absent_taught_thing(taught):
    seen(taught, 8, ("block", "bowl", "mug"))
    with pytest.raises(leo_ros.NotFound):
        taught.act("Pick up the blue tooth dongle.")


def test_a_region_with_two_things_teaches_nothing(agent):
    scene, _ = seen(agent, 0)
    task = Presence(object="dongle", region=Region((0.5, 0.08), 0.12))
    assert not naming.shown(task, scene)
    assert len(naming.shown(replace(task, count=2), scene)) == 2


def test_tuning_on_names_alone_keeps_the_weights_and_builds_no_llm(agent, tmp_path, monkeypatch):
    region = {"center": seen(agent, 0)[1]["ball"], "radius": 0.06}
    agent.save(tmp_path / "0.map")
    samples = [
        {"map": "0.map", "task": {"object": "dongle", "region": region}},
        {"map": "never read.map", "task": {"object": "cat", "count": 0}},
    ]
    index = {"format": recordings.FORMAT, "version": 1, "samples": samples}
    (tmp_path / recordings.INDEX).write_text(json.dumps(index))
    monkeypatch.delattr(tuning.packs, "base_model")
    tuning.train([tmp_path], out := tmp_path / "tuned", None)
    assert list(things.load(out)) == ["dongle"]
    weights = (checkpoints.read(str(x / nano_weights.FILE)) for x in (out, agent.profile.acting))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_damaged_file_is_named(learnt, tmp_path):
    things.save(tmp_path, learnt)
    file = tmp_path / things.FILE
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(ModelError, match=f"{things.FILE} is damaged"):
        things.load(tmp_path)
