"""The shipped part weights, through the public API."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import leo_ros
from leo_ros.evaluation import part_sets
from leo_ros.evaluation import parts as evaluation
from leo_ros.perception.oriented import iou, rigid, transform
from leo_ros.perception.vocabulary import words
from leo_ros.profiles import load_profile
from leo_ros.sim.articulated import fittings, scans, storage
from leo_ros.sim.articulated.builder import FRONT, Builder
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.openings import make_opening
from leo_ros.sim.sensor import TYPICAL
from leo_ros_training import recipes

TOP_HANDLE = "Where is the handle of the top drawer?"


@pytest.fixture(scope="module")
def chest():
    """Three drawers. Its parts are each drawer and then its handle, from the top."""
    b = Builder(np.random.default_rng(0))
    b.body, b.panel, b.trim = (200, 190, 170), (170, 130, 90), (60, 60, 60)
    storage.carcass(b, (-0.3, 0.3), (0, 0.75), 0.45, 0.02)
    style = fittings.Style("bar", 0.45, 0.018, 0.045, 0.05, 0.5, True, 0.02, "flat")
    for low in (0.5, 0.26, 0.02):
        fittings.drawer(b, FRONT, (-0.29, 0.29), (low, low + 0.23), 0.4, style)
    return b.finish("cabinet")


def whole(thing, count=40_000):
    return scans.surface(thing, np.random.default_rng(0), count)[:2]


def view(thing, eye=(-1.1, 0.4, 1.0)):
    camera = Camera(look_at(eye, (0, 0, 0.4)))
    return scans.photograph(thing, camera, np.random.default_rng(0), TYPICAL)[0]


@pytest.mark.parametrize(("yaw", "scale"), [(0, 1), (2.2, 0.25), (4.0, 2.5)])
def test_a_whole_cloud_in_any_yaw_and_size(agent, chest, yaw, scale):
    motion = rigid(Rotation.from_euler("z", yaw).as_matrix(), np.array([3.0, -2, 0]))
    points, colors = whole(chest)
    agent.observe(leo_ros.Frame.from_cloud(scale * transform(motion, points), colors))
    (handle,), truth = agent.ground(TOP_HANDLE), chest.moved(motion).parts[1]
    assert iou(handle.corners, scale * truth.corners) > 0.25
    assert (handle.label, handle.motion, handle.parent.label) == ("handle", "slide", "drawer")
    assert handle.axis @ truth.axis > 0.99
    assert len(agent.ground("the handles")) == len(agent.ground("drawer")) == 3


@pytest.mark.parametrize("posed", [True, False])
def test_one_view_gives_the_part_and_its_grasp_in_the_frame_of_the_results(agent, chest, posed):
    frame = view(chest)
    truth = chest if posed else chest.moved(np.linalg.inv(frame.camera_to_world))
    agent.observe(frame if posed else replace(frame, camera_to_world=None))
    (drawer,) = agent.ground("the bottom drawer")
    assert iou(drawer.corners, truth.parts[4].corners) > 0.25
    assert truth.parts[5].box.contains(drawer.grasp.position, 0.02)


def test_a_drawer_that_was_opened_is_not_also_reported_shut(agent, chest):
    agent.observe(view(chest))
    agent.observe(view(chest.opened([0, 0.2, 0, 0]), (-1.3, -0.5, 0.7)))
    (drawer,) = agent.ground("the top drawer")
    assert drawer.joint.opened == pytest.approx(0.2, abs=0.08)
    assert agent.ground("the open drawer")[0].box.center == pytest.approx(drawer.box.center)


@pytest.mark.parametrize(
    ("seed", "label"), [(1020, "drawer"), (1054, "drawer"), (1060, "drawer"), (1049, "door")]
)
def test_an_open_front_that_hides_its_sides_is_seen_to_be_open(agent, seed, label):
    episode = make_opening(seed, label, "close")
    agent.observe(episode.world.render(episode.camera)[0])
    stroke = agent.act(episode.instruction())
    assert stroke.part.joint.opened == pytest.approx(episode.world.opened().max(), rel=0.3)


def test_a_shut_drawer_needs_no_closing(agent, chest):
    agent.observe(view(chest))
    assert agent.act("close the top drawer") is None


def test_a_small_things_parts_are_counted(agent, chest):
    points, colors = whole(chest)
    agent.observe(leo_ros.Frame.from_cloud(0.3 * points, colors))
    assert agent.ask("How many drawers are there?").text == "3"
    assert agent.ask("How many handles does the cabinet have?").text == "3"


@pytest.mark.parametrize(
    "text", ["the lid", "Where is the door?", "the wheels", "where is the mug"]
)
def test_what_is_not_there(agent, chest, text):
    agent.observe(leo_ros.Frame.from_cloud(*whole(chest)))
    with pytest.raises(leo_ros.NotFound):
        agent.ground(text)


def test_it_counts_describes_and_explains(agent, chest):
    agent.observe(leo_ros.Frame.from_cloud(*whole(chest)))
    assert agent.ask("How many drawers are there?").text == "3"
    assert agent.ask("What colour is it?").object_ids == (agent.objects[0].id,)
    assert agent.ask("Is the top drawer open?").text == "no"
    assert "3 drawers" in agent.ask("Describe this object.", object_id=0).text
    answer = agent.ask("How do I open the top drawer?")
    assert "pull it straight out" in answer.text and answer.boxes.shape == (1, 8, 3)


@pytest.mark.parametrize(
    "text",
    ["don't open the top drawer", "Is the top drawer open?", "put the cup in the top drawer"],
)
def test_a_sentence_that_only_names_a_drawer_opens_nothing(agent, chest, text):
    agent.observe(leo_ros.Frame.from_cloud(*whole(chest)))
    assert agent.operation(text) is None
    assert agent.operation("Please open the top drawer").verb == "open"


def test_no_colour_few_points_and_millions(agent, chest):
    points, _ = whole(chest, 5_000_000)
    for count in (30_000, 5_000_000):
        agent.observe(leo_ros.Frame.from_cloud(points[:count]))
        assert iou(agent.ground(TOP_HANDLE)[0].corners, chest.parts[1].corners) > 0.25
    agent.observe(leo_ros.Frame.from_cloud(points[:50]))
    with pytest.raises(leo_ros.InputError, match="50 points"):
        agent.ground(TOP_HANDLE)


@pytest.mark.parametrize("seed", range(1000, 1006))
def test_no_box_is_flat_or_away_from_the_object(agent, seed):
    frame = evaluation.generated(seed).frame
    agent.observe(frame)
    low, high = frame.points.min(0), frame.points.max(0)
    spare = 0.1 * (high - low).max()
    assert agent.parts()
    for part in agent.parts():
        assert part.size.min() > 0 and np.linalg.det(part.box.axes) == pytest.approx(1)
        assert (part.box.center > low - spare).all() and (part.box.center < high + spare).all()


def test_the_papers_head_writes_eight_corners(agent, chest):
    runner = agent.inspector.runner
    boxes = runner.write_boxes(runner.cloud(*whole(chest), None), words("Where is the top drawer?"))
    assert boxes.shape == (1, 8, 3) and np.abs(boxes).max() < 1.5


def test_the_real_cabinet(agent, shared_data):
    for frame in leo_ros.read(shared_data / "rooms" / "tum_fr3_cabinet"):
        agent.observe(frame)
    large = [part for part in agent.ground("the drawers") if part.size[1] > 0.1]
    assert [part.box.center[2] for part in large] == pytest.approx([0.41, 0.27, 0.13], abs=0.05)
    assert all(part.motion == "slide" and part.axis[0] > 0.985 for part in large)
    assert all(part.grasp is not None for part in large)


def test_every_labelled_model_loads(shared_data):
    things = list(part_sets.modelled(shared_data / "articulated"))
    assert len(things) == 22 and all(thing.parts for thing in things)
    assert all(len(scans.surface(thing, np.random.default_rng(0), 99)[0]) == 99 for thing in things)
    drawer = next(thing for thing in things if thing.category == "drawer").parts[0]
    assert drawer.size == pytest.approx([0.2, 0.18, 0.12], abs=0.002)


def test_a_gapartnet_asset_is_read_at_rest(tmp_path):
    (asset := tmp_path / "7").mkdir()
    (asset / "door.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    (asset / "meta.json").write_text('{"model_cat": "Box"}')
    (asset / "mobility_annotation_gapartnet.urdf").write_text(
        '<robot><link name="base"/><link name="lid"><visual><origin xyz="1 0 0"/><geometry>'
        '<mesh filename="door.obj"/></geometry></visual></link><joint><origin rpy="0 0 1.5707963"/>'
        '<child link="lid"/><parent link="base"/></joint></robot>'
    )
    corners = [[x, y, z] for z in (1, 0) for x, y in ((0, 3), (2, 3), (2, 0), (0, 0))]
    link = {"is_gapart": True, "category": "hinge_lid", "bbox": corners}
    (asset / "link_annotation_gapartnet.json").write_text(json.dumps([link, {"is_gapart": False}]))
    (thing,) = part_sets.gapartnet(tmp_path)
    assert thing.vertices == pytest.approx(np.array([[0, 1, 0], [0, 2, 0], [-1, 1, 0]]), abs=1e-6)
    assert thing.parts[0].label == "lid" and thing.parts[0].size == pytest.approx([2, 3, 1])


def test_the_recipe_writes_a_folder_that_a_profile_loads(tmp_path, chest):
    recipes.train("parts", tmp_path / "mine", 2)
    stages = {file.stem for file in (tmp_path / "mine" / "checkpoints-2").glob("*.pt")}
    assert stages == {"read", "reconstruct", "distil", "align", "tune", "dense"}
    (tmp_path / "mine.yaml").write_text("parts: mine\n")
    agent = leo_ros.Agent(load_profile(tmp_path / "mine.yaml"))
    assert agent.inspector.runner.read(["drawer"]).confidence < 0.6
