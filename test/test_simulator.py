"""The MuJoCo arm, the three tasks, their demonstrations, and the agent at work in them."""

import json
import threading
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

import leo_ros
from leo_ros.cli.main import main
from leo_ros.evaluation import actions
from leo_ros.models.leo.query import Query
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.oriented import Pose
from leo_ros.sim import tasks, ur5
from leo_ros.sim.animation import Film
from leo_ros.sim.arm import SimArm
from leo_ros.sim.experts import true_scene
from leo_ros.sim.scans import find_scans, load_scan
from leo_ros.sim.trial import connect, play
from leo_ros.sim.world import Thing, World
from leo_ros.skills.arm import Code, Failure
from leo_ros.skills.manipulation import motion
from leo_ros.skills.sequence import Sequence
from leo_ros.skills.tools import Gripper, Suction


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    """Textured boxes: red towards +x, blue towards -x."""
    folder = tmp_path_factory.mktemp("meshes")
    image = Image.fromarray(np.array([[(0, 0, 255), (255, 0, 0)]], np.uint8))
    for number in range(12):
        box = trimesh.creation.box((0.08, 0.05, 0.02 + 0.002 * number))
        box.visual = trimesh.visual.TextureVisuals(box.vertices[:, :2] * 12 + 0.5, image=image)
        (folder / f"Toy_{number}").mkdir()
        box.export(folder / f"Toy_{number}" / "model.obj")
    return folder


def test_the_arm_has_the_published_geometry():
    """With all joints at 0, a UR5e's flange is at (-817.2, -232.9, 62.8) mm in its own base."""
    flange = ur5.Kinematics(Suction()).forward(np.zeros(6)).backed_off(0.12).position
    assert flange * (-1, -1, 1) == pytest.approx([-0.8172, -0.2329, 0.0628], abs=1e-4)


def test_inverse_kinematics_reaches_the_table_and_no_further():
    kinematics, rng = ur5.Kinematics(Suction()), np.random.default_rng(0)
    for _ in range(30):
        turn = Rotation.from_euler("xz", [np.pi + rng.uniform(-0.4, 0.4), rng.uniform(-3.1, 3.1)])
        goal = Pose(rng.uniform((0.3, -0.4, 0), (0.65, 0.4, 0.25)), turn.as_quat())
        reached = kinematics.forward(kinematics.inverse(goal))
        assert reached.position == pytest.approx(goal.position, abs=2e-4)
        assert abs(reached.orientation @ goal.orientation) == pytest.approx(1)
    with pytest.raises(Failure, match="cannot reach"):
        kinematics.inverse(replace(goal, position=np.array([1.2, 0, 0])))


@pytest.mark.parametrize("tool", [Suction(), Gripper()])
def test_each_tool_carries_a_block_into_a_box(tool):
    things, rng = [], np.random.default_rng(0)
    tasks.scatter(rng, things, tasks.plain("tray", (0.2, 0.2, 0.05), "brown", fixed=True))
    tasks.scatter(rng, things, tasks.plain("block", (0.04, 0.04, 0.04), "red"), gap=0.1)
    world = World(things, tool)
    scene, sequence = true_scene(world), Sequence(SimArm(world), bool, bool)
    action = motion(Query("put"), SceneGraph(scene), np.array([1]), np.array([0]), tool)
    sequence.run(action, scene, sequence.prepare(action, scene))
    block = world.pose(1).position
    assert block == pytest.approx([*action.place.position[:2], 0.023], abs=0.01)
    in_box = Rotation.from_quat(things[0].orientation).inv().apply(block - things[0].position)
    assert np.abs(in_box[:2]).max() < 0.08


def test_a_texture_is_drawn_where_it_belongs(meshes):
    scan = load_scan(find_scans(meshes)[0][1], 1.0)
    world = World([Thing("toy", scan.size, np.array([0.5, 0, 0.01]), scan=scan)], Suction())
    frame, ids = world.render()
    x = (frame.xyz @ frame.camera_to_world[0, :3] + frame.camera_to_world[0, 3])[ids == 1]
    red = frame.rgb[ids == 1][:, 0] > 100
    towards = np.sign(scan.mesh.vertices[scan.texture.uv[:, 0].argmax(), 0])
    assert (red == (towards * (x - 0.5) > 0)).mean() > 0.97
    assert (ids == -1).any()


def test_training_scenes_name_no_unseen_colour_and_hold_no_unseen_mesh(meshes):
    unseen = set(tasks.UNSEEN_COLORS) - set(tasks.SEEN_COLORS)
    for seed in range(6):
        for task in ("bowls", "piles"):
            assert unseen.isdisjoint(tasks.make_episode(task, "train", seed).instruction().split())
        trained, tested = (
            {thing.name for thing in tasks.make_episode("packing", s, seed, meshes).world.things}
            for s in ("train", "unseen")
        )
        assert trained & tested == {"tray"}


@pytest.mark.parametrize("task", tasks.TASKS)
def test_an_expert_writes_a_demonstration(task, meshes, tmp_path, capsys):
    command = ["generate", task, "--episodes", "1", "--out", str(tmp_path), "--meshes", str(meshes)]
    assert main(command) == 0
    (folder,) = tmp_path.iterdir()
    record = json.loads((folder / "episode.json").read_text())
    assert (record["version"], record["steps"][-1]["reward"]) == (1, pytest.approx(1, abs=0.01))
    frames = list(leo_ros.read(folder))
    assert len(frames) == len(record["steps"])
    heights = frames[0].points @ frames[0].camera_to_world[2, :3] + frames[0].camera_to_world[2, 3]
    assert np.median(heights) == pytest.approx(0, abs=1e-3)
    assert main(command) == 2
    assert "exists" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("notes.txt", "", "holds no"),
        ("index.json", "[1]", "must map"),
        ("toy.obj", "", "not a solid mesh"),
        ("toy.glb", "text", "not a solid mesh"),
        ("toy.obj", trimesh.creation.box().export(file_type="obj"), "no texture"),
    ],
    ids=range(5),
)
def test_a_bad_mesh_folder_is_refused(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(leo_ros.InputError, match=cause):
        load_scan(find_scans(tmp_path)[0][1], 1.0)


def test_the_agent_fetches_a_dropped_block_again(agent, tmp_path):
    episode = tasks.make_episode("bowls", "unseen", 1000)
    world, film = episode.world, Film(interval=3).follow(episode.world)

    def lose_suction(feedback):
        if (feedback.stage, feedback.step) == ("move", 1):
            world.data.eq_active[:] = False

    ((_, result),) = play(agent, episode, lose_suction)
    assert (result.code, len(result.actions)) == (Code.DONE, len(episode.wanted) + 1)
    assert episode.reward() == 1
    film.save(tmp_path / "film.gif")
    assert Image.open(tmp_path / "film.gif").n_frames > 2


def test_a_cancel_in_mid_air_keeps_the_block(agent):
    episode, cancel = tasks.make_episode("bowls", "seen", 1001), threading.Event()
    world, (block,) = episode.world, episode.wanted
    home = world.pose(block).position
    world.on_step = lambda: world.pose(block).position[2] > 0.06 and cancel.set()
    robot = connect(agent, world)
    result = robot.run(episode.instruction(), cancel=cancel)
    world.on_step = None
    world.wait(1)
    assert (result.code, result.holding.label) == (Code.CANCELLED, "block")
    assert 0.055 < world.pose(block).position[2] < 0.075
    assert robot.put_back().code == Code.DONE
    assert world.pose(block).position == pytest.approx(home, abs=0.003)


def test_the_agent_gathers_a_pile(agent):
    episode = tasks.make_episode("piles", "unseen", 1001)  # A cube lies on a square's line.
    play(agent, episode)
    assert episode.reward() == 1


def test_the_agent_packs_by_name(agent, shared_data):
    episode = tasks.make_episode("packing", "unseen", 1002, shared_data / "meshes" / "ycb")
    play(agent, episode)
    assert episode.reward() > 0.9


def test_pushes_and_places_on_recorded_frames(agent, shared_data, monkeypatch):
    monkeypatch.setattr(actions, "Agent", lambda profile: agent)
    figures = actions.evaluate(shared_data, episodes=1)
    assert (figures["pushes"], figures["places"]) == (1, 1)
