"""Boxes, the generator, and all of part grounding that needs no weights."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from leo_ros.errors import Ambiguous
from leo_ros.models.shapellm.nano import assembly, cells, fitting
from leo_ros.models.shapellm.nano.facades import Subject
from leo_ros.models.shapellm.nano.request import Pick, Request
from leo_ros.perception.fixtures import find_fixtures
from leo_ros.perception.keyframes import MOST_FRAMES, Keyframe, Keyframes
from leo_ros.perception.oriented import Box, iou, rigid, transform
from leo_ros.perception.parts import CATEGORIES, Joint, Part
from leo_ros.perception.squaring import upright
from leo_ros.sensors.frame import Frame
from leo_ros.sim import articulated
from leo_ros.sim.articulated import scans
from leo_ros.sim.camera import Camera, Model, look_at, placed
from leo_ros.sim.shapes import make_mesh
from leo_ros.skills import part_facts, referring
from leo_ros_training.parts import cells as training

quick = settings(max_examples=25, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32)
OUT = np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]], float)


def any_box(rng):
    turn = Rotation.random(random_state=rng).as_matrix()
    return Box(rng.normal(0, 0.2, 3), turn, rng.uniform(0.2, 1, 3))


def yawed(angle):
    return rigid(Rotation.from_euler("z", angle).as_matrix())


@quick
@given(seeds)
def test_iou_agrees_with_counting_points(seed):
    rng = np.random.default_rng(seed)
    a, b = any_box(rng), any_box(rng)
    inside = a.center + rng.uniform(-0.5, 0.5, (20_000, 3)) * a.size @ a.axes.T
    shared = b.contains(inside).mean() * a.size.prod()
    counted = shared / (a.size.prod() + b.size.prod() - shared)
    assert iou(a.corners, b.corners) == pytest.approx(counted, abs=0.015)
    assert iou(a.corners, a.corners) == pytest.approx(1)
    assert iou(a.corners, a.corners[[4, 5, 6, 7, 0, 1, 2, 3]]) == pytest.approx(1)


def test_boxes_that_only_touch_share_nothing():
    box = Box(np.zeros(3), np.eye(3), np.ones(3))
    assert iou(box.corners, box.corners + np.eye(3)[0]) == pytest.approx(0, abs=1e-6)


@quick
@given(seeds)
def test_a_parts_box_holds_its_solids_however_far_it_is_open(seed):
    rng = np.random.default_rng(seed)
    thing = articulated.ajar(articulated.make(rng), rng).moved(yawed(rng.uniform(0, 7)))
    for solid in thing.solids:
        assert (
            solid.part < 0 or thing.parts[solid.part].box.contains(solid.mesh.vertices, 1e-6).all()
        )
    assert all(part.size.min() > 0 for part in thing.parts)


def test_the_generator_makes_all_nine_classes_and_doors_open_outwards():
    things = [articulated.make(np.random.default_rng(seed)) for seed in range(150)]
    parts = [part for thing in things for part in thing.parts]
    assert {part.category for part in parts} == set(CATEGORIES)
    for part in parts:
        if part.label in ("door", "lid") and part.motion == "hinge":
            shift = part.moved(part.joint.by(0.1)).box.center - part.box.center
            assert shift @ part.box.axes[:, 2] > 0


def perfect_output(facade, parts):
    """What a dense head with no loss would say."""
    _, _, classes, targets = training.label(facade, parts)
    output = np.zeros((*classes.shape, cells.WIDTH))
    output[..., cells.CLASS] = 20 * np.eye(cells.CLASS.stop)[classes.clip(0)]
    low, high = targets[:, :3], targets[:, 3:6]
    reach = np.c_[cells.MARGIN - low[:, :2], cells.MARGIN + high[:, :2]] / 8
    rows = output[classes > 0]
    rows[:, cells.BOX] = np.c_[np.log(reach), high[:, 2] / 0.02, np.log((high - low)[:, 2] / 0.05)]
    rows[:, cells.MOTION] = np.eye(7)[targets[:, 10].astype(int)]
    rows[:, cells.PIVOT], rows[:, cells.OPENED] = targets[:, 6:8], targets[:, 8]
    rows[:, cells.BEHIND], rows[:, cells.QUALITY] = targets[:, 9] - 0.5, 5
    output[classes > 0] = rows
    return output


@pytest.mark.parametrize("kind", ["microwave", "oven", "laptop", "desk"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_fitting_undoes_the_training_labels(kind, share):
    rng = np.random.default_rng(1001)
    shut = articulated.make(rng, kind)
    thing = shut.opened([share * link.travel for link in shut.links]).moved(yawed(2.0))
    subject = Subject(*scans.surface(thing, rng, 100_000)[:2])
    found = [
        part
        for facade in map(subject.facade, subject.seen)
        for part in fitting.fit(facade, perfect_output(facade, thing.parts), subject.middle)
    ]
    found = assembly.attached(assembly.distinct(found, subject.size), subject.size)
    for truth in (part for part in thing.parts if part.label in ("door", "drawer", "lid")):
        best = max(found, key=lambda part: iou(part.corners, truth.corners))
        assert best.category == truth.category and iou(best.corners, truth.corners) > 0.5
        assert best.axis @ truth.axis > 0.99
        if truth.motion == "hinge":
            assert np.linalg.norm(np.cross(best.pivot - truth.pivot, truth.axis)) < 0.03


@pytest.fixture
def chest():
    """Two columns of three drawers, each with a handle, facing -x."""
    parts = []
    for y in (0.25, -0.25):
        for z in (0.7, 0.45, 0.2):
            slide = Joint("slide", OUT[:, 2])
            drawer = Part(
                "slider_drawer", Box(np.array([0.2, y, z]), OUT, np.array([0.48, 0.23, 0.4])), slide
            )
            box = Box(np.array([-0.02, y, z]), OUT, np.array([0.12, 0.02, 0.04]))
            parts += [drawer, Part("line_fixed_handle", box, slide, drawer)]
    return parts


@pytest.mark.parametrize(
    ("thing", "carrier", "meant"),
    [
        (Pick("drawer"), Pick(), [0, 6, 2, 8, 4, 10]),
        (Pick("drawer", "top"), Pick(), [0, 6]),
        (Pick("drawer", "bottom", "right"), Pick(), [10]),
        (Pick("drawer", "middle", "left"), Pick(), [2]),
        (Pick("drawer", "bottom", "left", rank=3), Pick(), [0]),
        (Pick("drawer", "top", rank=4), Pick(), []),
        (Pick("handle"), Pick("drawer", "top", "right"), [7]),
        (Pick("handle"), Pick("door"), []),
        (Pick("such part"), Pick(), []),
    ],
)
@pytest.mark.parametrize("yaw", [0, 2.5])
def test_left_is_that_of_someone_facing_the_front(chest, thing, carrier, meant, yaw):
    turned = [part.moved(yawed(yaw)) for part in chest]
    turned[1::2] = [replace(h, parent=d) for d, h in zip(turned[::2], turned[1::2], strict=True)]
    found = referring.select(Request("where", thing, carrier), turned, np.eye(4))
    assert [turned.index(part) for part in found] == meant


def test_nothing_is_opened_on_a_guess(chest):
    with pytest.raises(Ambiguous, match="2 drawers"):
        referring.operation(Request("open", Pick("drawer", "top")), chest, np.eye(4))
    meant = referring.operation(Request("open", Pick("drawer", "top", "left")), chest, np.eye(4))
    assert (meant.verb, meant.part) == ("open", chest[0])


def test_an_answer_with_another_count_or_direction_is_replaced(chest):
    facts = part_facts.gather(Request("describe"), chest, np.eye(4), "white dresser")
    assert facts.statement == "It looks like a white dresser with 6 drawers and 6 handles."
    other = "This is a white dresser with 6 drawers and 6 handles."
    assert part_facts.checked(other, facts) == other
    assert part_facts.checked(other.replace("6 d", "5 d"), facts) == facts.statement


def test_keyframes_keep_the_newest_of_each_place_and_stay_few():
    def frame(x, stamp, frame_id="map"):
        pose = look_at((x, 0, 1), (x, 1, 0))
        return Frame.from_rgbd(
            None, np.ones((4, 4)), np.eye(3), pose, stamp=stamp, frame_id=frame_id
        )

    kept = Keyframes()
    for stamp, x in enumerate([0.1, 1.0, 0.15]):
        kept.add(frame(x, stamp), None, np.eye(4))
    assert [x.frame.stamp for x in kept.newest_first()] == [2, 1]
    assert [x.frame.stamp for x in kept.newest_first(since=1.5)] == [2]
    for x in range(100):
        kept.add(frame(x, 3), None, np.eye(4))
    assert len(kept.newest_first()) == MOST_FRAMES
    kept.add(frame(0, 4, "odom"), None, np.eye(4))
    assert len(kept.newest_first()) == 1


@pytest.mark.parametrize("kind", ["cabinet", "laptop", "toilet", "device"])
def test_a_fixture_is_the_object_without_floor_and_wall(kind):
    rng = np.random.default_rng(1002)
    thing = articulated.ajar(articulated.make(rng, kind), rng)
    wall = placed(make_mesh("box", (0.02, 8, 3)), (thing.vertices[:, 0].max() + 0.05, 0, 1.5))
    camera = Camera(scans.facing(thing, rng).pose, 320, 240)
    frame, index = scans.photograph(thing, camera, rng, others=[Model(wall, (200, 200, 200))])
    own = ((index >= 0) & (index < len(thing.solids))).sum()
    level = rigid(np.eye(3), camera.pose[:3, 3])
    first = find_fixtures(Keyframe(frame, None, level))[0]
    assert 0.6 * own < len(first.points) < 1.1 * own
    assert Box.around(thing.vertices, np.eye(3)).contains(transform(level, first.points), 0.1).all()


@quick
@given(seeds)
def test_a_cloud_of_one_object_is_taken_whole(seed):
    rng = np.random.default_rng(seed)
    frame = Frame.from_cloud(
        scans.surface(articulated.ajar(articulated.make(rng), rng), rng, 5000)[0]
    )
    assert [len(x.points) for x in find_fixtures(Keyframe(frame, None, np.eye(4)))] == [5000]


@pytest.mark.parametrize("kind", ["cabinet", "microwave", "laptop"])
def test_a_tilted_cloud_is_stood_up_and_an_upright_one_left_alone(kind):
    rng = np.random.default_rng(1003)
    points = scans.surface(articulated.ajar(articulated.make(rng, kind), rng), rng, 5000)[0]
    assert (upright(points) == np.eye(3)).all()
    tilt = Rotation.from_euler("zxy", [50, 20, -12], degrees=True).as_matrix()
    assert kind == "laptop" or upright(points @ tilt.T)[:, 2] @ tilt[:, 2] > 0.999
