"""Suction points, grasps, sweeps and turned places, on exact geometry."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import TABLE, thing
from scipy.spatial.transform import Rotation
from test_skills import grounder, phrase, seeded

from leo_ros.models.leo.query import Query
from leo_ros.models.recognition import Recogniser
from leo_ros.perception.scene import Scene, View
from leo_ros.skills.grips import NoGrip
from leo_ros.skills.manipulation import next_action
from leo_ros.skills.pieces import without_scraps
from leo_ros.skills.tools import Gripper

PICK = Query("pick", phrase("thing", "red"))
PACK = Query("put", phrase("thing", "red"), phrase("tray"))
SWEEP = Query("push", phrase("blocks", "red", quantity="all"), phrase("square"))


def turned(item, yaw=0.0, roll=0.0):
    points = Rotation.from_euler("xz", [roll, yaw]).apply(item.points - item.center) + item.center
    return replace(item, points=points, orientation=Rotation.from_euler("z", yaw).as_quat())


def axis(pose, number):
    return Rotation.from_quat(pose.orientation).as_matrix()[:, number]


def test_a_suction_cup_meets_a_slope_along_its_normal():
    slope = turned(thing("red", "box", 0.5, 0, size=(0.1, 0.1, 0.03)), roll=0.4)
    pick = next_action(PICK, grounder(slope)).pick
    assert axis(pick, 2) == pytest.approx([0, np.sin(0.4), -np.cos(0.4)], abs=0.03)


def test_a_suction_cup_keeps_off_what_lies_on_the_object():
    box = thing("red", "box", 0.5, 0, size=(0.12, 0.12, 0.03))
    pick = next_action(PICK, grounder(box, thing("blue", "block", 0.5, 0, z=0.03))).pick
    assert 0.025 < np.abs(pick.position[:2] - (0.5, 0)).max() < 0.055
    assert pick.position[2] == pytest.approx(TABLE + 0.03, abs=1e-3)


@seeded
@given(st.floats(-3, 3), st.floats(0.02, 0.07))
def test_fingers_close_across_the_side_that_fits(yaw, width):
    bar = turned(thing("red", "box", 0.5, 0, size=(0.15, width, 0.04)), yaw)
    action = next_action(PICK, grounder(bar), Gripper())
    assert abs(axis(action.pick, 1) @ (np.cos(yaw), np.sin(yaw), 0)) < 0.05
    assert width + 0.005 < action.width <= Gripper().opening
    assert action.pick.position[:2] == pytest.approx([0.5, 0], abs=0.005)
    assert TABLE < action.pick.position[2] < TABLE + 0.02


def test_fingers_keep_clear_of_neighbours():
    block, beside = thing("red", "block", 0.5, 0), thing("blue", "block", 0.5, 0.045)
    assert abs(axis(next_action(PICK, grounder(block, beside), Gripper()).pick, 1)[0]) > 0.99
    with pytest.raises(NoGrip):
        next_action(PICK, grounder(block, beside, thing("blue", "block", 0.545, 0)), Gripper())


def test_what_is_wider_than_the_gripper_is_refused():
    with pytest.raises(NoGrip):
        next_action(PICK, grounder(thing("red", "box", 0.5, 0, size=(0.12, 0.1, 0.04))), Gripper())


@seeded
@given(st.floats(-3, 3), st.floats(-3, 3))
def test_a_long_thing_is_turned_to_fit_a_narrow_box(yaw, box_yaw):
    bar = turned(thing("red", "banana", 0.5, 0.3, size=(0.2, 0.03, 0.03)), yaw)
    box = turned(thing("brown", "box", 0.5, -0.2, size=(0.26, 0.08, 0.05)), box_yaw)
    action = next_action(Query("put", phrase("banana"), phrase("box")), grounder(bar, box))
    pick, place = (Rotation.from_quat(pose.orientation) for pose in (action.pick, action.place))
    landed = (place * pick.inv()).apply(bar.points - action.pick.position) + action.place.position
    local = Rotation.from_euler("z", -box_yaw).apply(landed - box.center)
    assert (np.abs(local[:, :2]) < box.size[:2] / 2).all()


def cubes(spots):
    return [thing("red", "block", x, y, size=(0.01, 0.01, 0.01)) for x, y in spots]


def test_a_sweep_starts_behind_the_fullest_lane():
    lane = [(0.5, y) for y in (0.1, 0.14, 0.18, 0.22)]
    scene = grounder(*cubes([*lane, (0.75, -0.1), (0.5, -0.1)]), thing("blue", "square", 0.5, -0.1))
    action = next_action(SWEEP, scene)
    assert action.pick.position[:2] == pytest.approx([0.5, 0.22], abs=0.008)
    assert np.abs(action.place.position[:2] - (0.5, -0.1)).max() < 0.05
    assert axis(action.pick, 0) == pytest.approx([0, -1, 0], abs=0.05)


def test_a_clump_over_the_line_is_not_yet_in():
    square = thing("blue", "square", 0.5, 0)
    clump = thing("red", "block", 0.55, 0, size=(0.06, 0.02, 0.01))
    assert next_action(SWEEP, grounder(clump, square)).pick.position[0] > 0.57
    assert next_action(SWEEP, grounder(*cubes([(0.55, 0.05)]), square)) is None


def test_a_pile_costs_one_embedding():
    recogniser, calls = Recogniser(grounder().recogniser.model), []

    class Counting:
        def images(self, images):
            calls.append(len(images))
            return recogniser.label_embeddings[: len(images)]

    def seen(id, item):
        view = View(np.zeros((12, 12, 3), np.uint8), np.ones((12, 12), bool))
        return replace(item, id=id, views=(view,), colors=np.full((1024, 3), (230, 25, 25), "u1"))

    recogniser.logits([])
    recogniser.model = Counting()
    things = [*cubes((0.5, 0.02 * k) for k in range(20)), thing("red", "block", 0.7, 0)]
    scene = recogniser.label(Scene(tuple(seen(*pair) for pair in enumerate(things, 1))))
    assert sum(calls) == 2
    assert all(item.embedding is not None for item in scene.objects)


def crate():
    return thing("brown", "tray", 0.6, 0, size=(0.3, 0.24, 0.05))


def test_a_roomy_box_is_filled_from_a_corner_but_not_with_a_ball():
    def offset(size):
        action = next_action(PACK, grounder(thing("red", "box", 0.3, 0.3, size=size), crate()))
        return np.abs(action.place.position[:2] - (0.6, 0))

    assert offset((0.08, 0.04, 0.04)) == pytest.approx([0.09, 0.08], abs=0.01)
    assert offset((0.13, 0.13, 0.13)).max() < 0.03


@pytest.mark.parametrize(("x", "done"), [(0.68, True), (0.73, False)])
def test_what_hangs_over_the_wall_is_not_yet_in(x, done):
    load = thing("red", "box", x, 0, z=0.03, size=(0.1, 0.05, 0.04))
    assert (next_action(PACK, grounder(load, crate())) is None) == done


def test_a_handle_gets_room_for_a_blade_that_depth_missed():
    handle = thing("red", "box", 0.3, 0.3, size=(0.09, 0.025, 0.025))
    place = next_action(PACK, grounder(handle, crate())).place
    assert abs(place.position[0] - 0.6) + 0.045 + 0.08 < 0.15


def test_of_nested_trays_the_outer_is_the_destination():
    floor = thing("yellow", "tray", 0.6, 0, z=0.004, size=(0.2, 0.15, 0.03))
    action = next_action(PACK, grounder(thing("red", "block", 0.3, 0.3), floor, crate()))
    assert action.destination_id == 3


@pytest.mark.parametrize(
    ("color", "label", "gap", "kept"),
    [
        ("red", "screw", 0.015, [0]),
        ("red", "screw", 0.05, [0, 1]),
        ("blue", "screw", 0.015, [0, 1]),
        ("blue", "cup", 0.015, [0]),
    ],
)
def test_a_piece_is_no_rival_to_its_whole(color, label, gap, kept):
    whole = thing("red", label, 0.5, 0, size=(0.07, 0.04, 0.06))
    piece = thing(color, label, 0.5, 0.025 + gap, size=(0.06, 0.01, 0.06))
    assert without_scraps(grounder(whole, piece).graph, np.arange(2)).tolist() == kept
