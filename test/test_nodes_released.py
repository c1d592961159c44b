"""Checkpoints in the released layouts answer through the real nodes, chosen by `profile` alone."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

import numpy as np

from leo_ros.cli.main import main
from leo_ros.models import cache, catalog
from leo_ros.models.shapellm import boxes
from leo_ros.msg import Status
from leo_ros.nodes import convert
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.profiles import load_profile

pytest_plugins = ["model_fixtures"]

PATIENCE = 600


@pytest.fixture(scope="module")
def client(small_profile, tmp_path_factory):
    own = tmp_path_factory.mktemp("cache")
    (own / "onnx").mkdir()
    for export in cache.cache_root().glob("onnx/[!.]*"):
        (own / "onnx" / export.name).symlink_to(export)
    nodes = describe({"camera": "sim", "profile": str(small_profile), "scene_timeout": PATIENCE})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEO_CACHE", str(own))
        with (
            private_domain(),
            Processes(nodes) as processes,
            Client(timeout=PATIENCE, watch=processes.check) as client,
        ):
            client.first = client.ask("Describe the scene.")
            client.processes = processes
            yield client


def test_doctor_finds_the_camera(client, capsys):
    assert main(["doctor"]) == 0
    assert "640x480" in capsys.readouterr().out


def test_leo_answers_about_the_live_map(client, small_profile):
    assert client.first.status.code == Status.OK, client.first.status.message
    client.processes.stop("simulator", "perception")  # So that both sides see one scene.
    client.until(lambda: "stale" in client.diagnostics["/leo_agent: scene"].message, "silence", 30)
    scene = convert.scene_from_message(client.scene)
    expected = catalog.scene_model(load_profile(small_profile)).answer("Describe the scene.", scene)
    assert expected and client.ask("Describe the scene.").answer == expected


def test_shapellm_answers_about_one_object(client):
    item = convert.scene_from_message(client.scene).objects[0]
    reply = client.ask("Where is the handle?", object_id=item.id)
    assert (reply.status.message, list(reply.object_ids)) == ("", [item.id])
    (corners,) = boxes.parse(reply.answer)
    assert np.linalg.norm(corners - item.center, axis=1).max() < np.linalg.norm(item.size)
    assert client.ask("Where is the handle?", object_id=9999).status.code == Status.NOT_FOUND


def test_the_providers_in_use_are_reported(client):
    def reported():
        return any("CPUExecutionProvider" in str(status) for status in client.diagnostics.values())

    assert client.until(reported, "the providers", 30)
