"""Perception in rooms: streams from a rover, whole scans, and real recordings."""

from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

import leo_ros
from leo_ros import Frame
from leo_ros.evaluation.rooms import drive_through, scanned_bodies, score
from leo_ros.evaluation.scores import Scores
from leo_ros.perception.object_map import ObjectMap
from leo_ros.perception.segmentation import analyse
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.house import House, make_house
from leo_ros.sim.room_scans import crowded_room, scan
from leo_ros.sim.rover import CAMERA, Rover
from leo_ros.sim.tabletop import make_scene
from leo_ros.sim.tours import tour


@pytest.fixture(scope="module")
def house():
    return make_house(1001, rooms=1)


@pytest.fixture(scope="module")
def turn(house):
    """A full turn on the spot, with the true ids."""
    return [rover.render() for rover in islice(tour(house), 14)]


@pytest.fixture(scope="module")
def scanned():
    room = crowded_room(1000)
    return room, *scan(room, 1000, voxel=0.03)


def play(objects, frames, start=0.0, shift=(0, 0)):
    offset = np.eye(4)
    offset[:2, 3] = shift
    for tick, (frame, _) in enumerate(frames):
        pose = offset @ frame.camera_to_world
        objects.update(replace(frame, camera_to_world=pose, stamp=start + tick / 2))
    return objects.scene().objects


def recall(truth, objects):
    scores = Scores()
    score(scores, "room", truth, objects)
    return scores.figures()["room_furniture_recall"]


def facing(house, category, distance):
    """A pose before a piece, on the side of the room's middle."""
    centre = next(b for b in house.bodies if b.category == category).bounds.mean(axis=0)[:2]
    away = (house.size / 2 - centre) / np.linalg.norm(house.size / 2 - centre)
    return np.append(centre + distance * away, np.arctan2(-away[1], -away[0]))


def test_a_tour_maps_each_piece_once_with_few_views(house):
    objects = ObjectMap()
    truth = drive_through(house, objects.update, 1001)
    found = objects.scene().objects
    assert recall(truth, found) >= 0.9
    assert len(found) <= len(truth) + 1
    assert len(found) - 1 <= sum(len(item.views) for item in found) <= 2.5 * len(found)


@pytest.mark.parametrize("rough", [False, True])
def test_floor_and_walls_are_structure(turn, rough):
    rng, wrong, missed = np.random.default_rng(0), [], []
    for frame, ids in turn:
        if rough:  # stepped disparity, holes, and a mount that is two degrees off
            steps = np.round(350 / frame.depth.clip(0.1) + rng.normal(0, 0.5, frame.shape))
            depth = (350 / steps * frame.valid * (rng.random(frame.shape) > 0.05)).astype("f4")
            tilt = np.eye(4)
            tilt[:3, :3] = cv2.Rodrigues(np.radians([2.0, 0, 0]))[0]
            frame = replace(frame, depth=depth, camera_to_world=frame.camera_to_world @ tilt)
        found = leo_ros.segment(frame) > 0
        wrong.append(found[ids == 0])
        missed.append(~found[(ids > 0) & frame.valid])
    assert np.concatenate(wrong).mean() < 0.02
    assert np.concatenate(missed).mean() < 0.2


def test_ids_and_memory_hold_through_drift_and_time(turn):
    objects = ObjectMap()
    first = play(objects, turn * 2)
    tracks = len(objects._tracks)
    for lap in range(1, 4):
        later = play(objects, turn, start=30.0 * lap, shift=(0.15 * lap, -0.1 * lap))
    assert len(first) >= 4 and [item.id for item in later] == [item.id for item in first]
    assert len(objects._tracks) <= tracks + 3
    for old, new in zip(first, later, strict=True):
        assert np.abs(new.size - old.size).max() < 0.25


def test_a_close_or_steep_look_spoils_nothing(house, turn):
    objects = ObjectMap()
    before = {item.id: item for item in play(objects, turn * 2) if item.size[0] > 0.5}
    pose = facing(house, "sofa", 0.8)
    close = Rover(house, pose).render()
    steep = replace(CAMERA, pose=look_at((*pose[:2], 1.0), (*facing(house, "sofa", 0)[:2], 0.2)))
    bent = replace(steep.capture(house.stage)[0], frame_id="odom"), None
    after = {item.id: item for item in play(objects, [close] * 4 + [bent] * 4, start=14.0)}
    for id, item in before.items():
        assert np.abs(after[id].size - item.size).max() < 0.2
        assert after[id].views == item.views


def test_a_glimpse_is_not_shown_but_a_whole_piece_is(house):
    pose, objects = facing(house, "sofa", 2.3), ObjectMap()
    sofa = 1 + [body.category for body in house.bodies].index("sofa")
    frame, ids = Rover(house, np.add(pose, (0, 0, 0.85))).render()
    assert (ids == sofa).sum() > 1000
    for tick in range(10):
        shown = objects.update(replace(frame, stamp=tick / 30))
    assert (shown[ids == sofa] > 0).mean() < 0.05
    frame, ids = Rover(house, pose).render()
    assert (ObjectMap().update(frame)[ids == sofa] > 0).mean() > 0.8


def test_removed_furniture_goes(house, turn):
    objects, bare = ObjectMap(), House(house.size, [], house.structure, house.rooms)
    assert play(objects, turn * 2)
    empty = [
        (
            replace(
                replace(CAMERA, pose=f.camera_to_world).capture(bare.stage)[0], frame_id="odom"
            ),
            0,
        )
        for f, _ in turn
    ]
    assert not play(objects, empty * 2, start=14.0)


def test_a_restored_map_carries_on(turn):
    objects, again = ObjectMap(), ObjectMap()
    before = play(objects, turn * 2)
    again.restore(objects.export())
    for old, new in zip(before, again.scene().objects, strict=True):
        assert (old.id, old.views) == (new.id, new.views) and (old.size == new.size).all()
    later = play(again, turn, shift=(0.15, 0.1))
    assert [item.id for item in later] == [item.id for item in before]


def test_a_blinded_camera_keeps_the_map(turn):
    objects = ObjectMap()
    before, frame = play(objects, turn), turn[0][0]
    for tick in range(4):
        objects.update(replace(frame, stamp=8.0 + tick), ignore=np.ones(frame.shape, bool))
        objects.update(replace(frame, depth=0 * frame.depth, stamp=8.5 + tick))
    assert objects.scene().objects == before


@pytest.mark.parametrize("form", ["whole", "sparse and noisy", "colourless"])
def test_a_crowded_scan(scanned, form):
    room, frame, ids = scanned
    if form == "sparse and noisy":
        rng = np.random.default_rng(0)
        kept = rng.permutation(len(ids))[:50_000]
        points = frame.xyz[kept] + rng.normal(0, 0.008, (len(kept), 3))
        frame, ids = Frame.from_cloud(points, frame.rgb[kept]), ids[kept]
    elif form == "colourless":
        frame = Frame.from_cloud(frame.xyz)
    objects = ObjectMap()
    found = objects.update(frame)
    truth, things = scanned_bodies(room, frame, ids), objects.scene().objects
    assert recall(truth, things) > 0.8 and len(things) < 1.5 * len(truth)
    assert (found[ids == 0] > 0).mean() < 0.05
    assert all(bool(item.views) == (frame.rgb is not None) for item in things)


@pytest.mark.parametrize("eye", [(0, 0, 0.7), (-0.3, 0, 0.3)])
def test_a_tabletop_is_no_room(eye):
    frame, _ = Camera(look_at(eye, (0.5, 0, 0)), 320, 240).render(make_scene(1000, 5))
    pose = frame.camera_to_world
    cloud = Frame.from_cloud(frame.points @ pose[:3, :3].T + pose[:3, 3])
    for each in (frame, replace(frame, camera_to_world=None), cloud):
        assert analyse(each).room is None


def test_the_real_office(shared_data):
    ids = leo_ros.segment(next(iter(leo_ros.read(shared_data / "rooms/pcl/office1.pcd"))))
    chair, door, cupboard = ids[400, 210], ids[270, 325], ids[280, 540]
    assert len({0, chair, door, cupboard}) == 4
    assert ids[100, 200] == ids[440, 350] == 0  # wall and floor
