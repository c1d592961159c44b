"""The object map over time, on simulated streams and real recordings."""

import pickle
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from leo_ros import Frame, InputError, read
from leo_ros.evaluation.mapping import evaluate
from leo_ros.perception.foresight import Foresight
from leo_ros.perception.mapping.boxes import upright_box
from leo_ros.perception.object_map import ObjectMap
from leo_ros.perception.overlay import draw
from leo_ros.perception.segmentation import analyse
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.tabletop import Tabletop, demo_scene, make_body, make_scene

pytest.importorskip("open3d")

CAMERA = Camera(width=320, height=240, noise=0.001)
DEMO = demo_scene()
BLOCK, BOWL, *OTHERS = DEMO.bodies


def shot(*bodies, camera=CAMERA, seed=0):
    return camera.render(Tabletop(bodies), seed=seed)[0]


def moved(body, x, y):
    return replace(body, position=np.array([x, y, body.position[2]]))


def found(objects, body):
    """The mapped object with a body's place and size, less what a round thing hides; or None."""
    for thing in objects.scene().objects:
        near = np.linalg.norm(thing.center - body.position) < 0.02
        if near and np.allclose(thing.size[1:], body.size[1:], atol=0.025):
            return thing
    return None


def ids(objects):
    return [thing.id for thing in objects.scene().objects]


def play(objects, frame, seconds):
    start = objects.scene().stamp or 0.0
    for tick in range(round(15 * seconds)):
        objects.update(replace(frame, stamp=start + (tick + 1) / 15))


def mapped(*bodies):
    objects = ObjectMap()
    objects.update(shot(*bodies))
    return objects


def test_one_frame_gives_a_full_map():
    frame, truth = Camera(noise=0.001).render(DEMO)
    objects = ObjectMap()
    labels = objects.update(frame)
    assert len(ids(objects)) == len(DEMO.bodies)
    for body in DEMO.bodies:
        thing = found(objects, body)
        assert np.mean(labels[truth == body.id] == thing.id) > 0.85
        assert abs(thing.center[2] - thing.size[2] / 2) < 0.003
        assert len(thing.points) == len(thing.colors) <= 1024
        (view,) = thing.views
        assert view.image.shape == (*view.mask.shape, 3)
        assert len(view.mask) == view.mask.shape[1] <= 224
        assert np.allclose(view.image[view.mask].mean(0), thing.colors.mean(0), atol=12)
    np.testing.assert_allclose(objects.scene().viewpoint[:3, :3], np.eye(3), atol=1e-6)


def test_ids_hold_and_views_gather_as_the_camera_circles():
    objects = ObjectMap()
    for step, angle in enumerate(np.linspace(0, 2 * np.pi, 24)):
        eye = (0.5 - 0.6 * np.cos(angle), 0.6 * np.sin(angle), 0.65)
        camera = replace(CAMERA, pose=look_at(eye, (0.5, 0, 0)))
        objects.update(camera.render(DEMO, stamp=step / 10, seed=step)[0])
        if step == 0:
            first = [found(objects, body).id for body in DEMO.bodies]
    assert [found(objects, body).id for body in DEMO.bodies] == first
    assert ids(objects) == sorted(first)
    assert all(2 <= len(thing.views) <= 3 for thing in objects.scene().objects)


def test_a_still_scene_keeps_its_views_and_its_size():
    frames = [shot(*DEMO.bodies, seed=seed) for seed in range(3)]
    objects = ObjectMap()
    play(objects, frames[0], 0.2)
    views, size = [thing.views for thing in objects.scene().objects], 0
    for turn in range(12):
        play(objects, frames[turn % 3], 0.4)
        size = size or len(pickle.dumps(objects.scene()))
    assert [thing.views for thing in objects.scene().objects] == views
    assert len(pickle.dumps(objects.scene())) < 1.3 * size


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("change", ["far", "nudged", "closer", "into the bowl"])
def test_a_moved_object_keeps_its_id(change, stream):
    block = {
        "far": moved(BLOCK, 0.35, -0.05),
        "nudged": moved(BLOCK, 0.64, -0.095),
        "closer": moved(BLOCK, 0.61, -0.115),
        "into the bowl": make_body(1, "block", "red", BLOCK.size, BOWL),
    }[change]
    objects = ObjectMap()
    play(objects, shot(*DEMO.bodies), 0.4)
    before, id = ids(objects), found(objects, BLOCK).id
    frame = shot(block, BOWL, *OTHERS)
    play(objects, frame, 0.7) if stream else objects.update(frame)
    assert ids(objects) == before
    assert found(objects, block).id == id
    assert np.linalg.norm(found(objects, block).center - block.position) < 0.01


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("size", [(0.05, 0.05, 0.05), (0.1, 0.1, 0.0005)])
def test_a_removed_object_goes(size, stream):
    objects = ObjectMap()
    play(objects, shot(make_body(1, "box", "red", size, (0.45, -0.1)), BOWL), 0.4)
    assert len(ids(objects)) == 2
    play(objects, shot(BOWL), 0.5) if stream else objects.update(shot(BOWL))
    assert ids(objects) == [found(objects, BOWL).id]


def test_a_swap_for_another_colour_is_a_new_object():
    objects = mapped(BLOCK, BOWL)
    old = found(objects, BLOCK)
    objects.update(shot(replace(BLOCK, color="blue"), BOWL))
    new = found(objects, BLOCK)
    assert len(ids(objects)) == 2
    assert new.id != old.id
    assert new.views[0].image[new.views[0].mask].mean(axis=0).argmax() == 2


def test_hidden_and_unseen_objects_stay():
    objects = mapped(BLOCK, BOWL)
    id = found(objects, BLOCK).id
    screen = make_body(9, "box", "white", (0.04, 0.2, 0.22), (0.53, -0.11))
    frame, truth = CAMERA.render(Tabletop((BLOCK, BOWL, screen)))
    assert BLOCK.id not in truth
    play(objects, frame, 1.2)
    away = replace(CAMERA, pose=look_at((0, 0, 0.7), (-1, 0, -0.7)))
    play(objects, shot(BLOCK, BOWL, screen, camera=away), 1.2)
    assert found(objects, BLOCK).id == id
    assert found(objects, BOWL)


def test_flicker_neither_adds_nor_removes():
    objects, steady = ObjectMap(), shot(BLOCK, BOWL)
    play(objects, steady, 0.4)
    before = ids(objects)
    for odd in (shot(BOWL), shot(*DEMO.bodies)):
        play(objects, odd, 1 / 15)
        assert ids(objects) == before
        play(objects, steady, 0.6)
        assert ids(objects) == before
    play(objects, shot(*DEMO.bodies), 0.4)
    assert len(ids(objects)) == len(DEMO.bodies)


@pytest.mark.parametrize("form", ["posed", "no pose", "cloud"])
def test_another_scene_leaves_nothing_stale(form):
    objects = ObjectMap()
    for seed in range(4):
        frame, _ = CAMERA.render(make_scene(seed, 7))
        if form != "posed":
            frame = replace(frame, camera_to_world=None)
        if form == "cloud":
            frame = Frame.from_cloud(frame.points @ CAMERA.pose[:3, :3].T, frame.colors)
        labels = objects.update(frame)
        assert ids(objects) == np.unique(labels)[1:].tolist()


def test_without_a_pose_results_are_in_the_sensors_frame():
    objects = ObjectMap()
    objects.update(replace(shot(BLOCK), camera_to_world=None))
    (thing,), pose = objects.scene().objects, CAMERA.pose
    np.testing.assert_allclose(pose[:3] @ [*thing.center, 1], BLOCK.position, atol=0.006)
    for up in (
        Rotation.from_quat(thing.orientation).apply((0, 0, 1)),
        objects.scene().viewpoint[:3, 2],
    ):
        np.testing.assert_allclose(up, pose[2, :3], atol=0.01)


@pytest.mark.parametrize("posed", [False, True])
def test_unorganised_clouds_are_tracked_and_get_views(posed):
    def cloud(*bodies):
        frame, pose = shot(*bodies), CAMERA.pose
        if posed:
            lidar = np.eye(4)
            lidar[:3, 3] = pose[:3, 3]
            return Frame.from_cloud(frame.points @ pose[:3, :3].T, frame.colors, lidar)
        return Frame.from_cloud(frame.points @ pose[:3, :3].T + pose[:3, 3], frame.colors)

    objects = ObjectMap()
    objects.update(cloud(BLOCK, BOWL))
    bowl = found(objects, BOWL)
    assert bowl.views[0].image[bowl.views[0].mask].mean(axis=0).argmax() == 1
    objects.update(cloud(BOWL))
    assert ids(objects) == [bowl.id]


def test_a_box_reaches_down_to_what_it_stands_on():
    box = make_body(1, "box", "blue", (0.16, 0.12, 0.07), (0.5, 0))
    can = make_body(2, "can", "red", (0.06, 0.06, 0.09), box)
    objects = ObjectMap()
    objects.update(shot(box, can, camera=Camera(look_at((0.5, 0, 0.8), (0.5, 0, 0)))))
    assert found(objects, box)
    assert found(objects, can)


def test_a_box_ignores_outliers():
    rng = np.random.default_rng(0)
    turn = Rotation.from_euler("z", 0.6)
    points = turn.apply(rng.uniform(-0.5, 0.5, (1000, 3)) * (0.3, 0.1, 0.2))
    points[:4] = rng.uniform(-1, 1, (4, 3))
    centre, size, orientation = upright_box(points, np.eye(3))
    np.testing.assert_allclose([centre, size], [(0, 0, 0), (0.3, 0.1, 0.2)], atol=0.01)
    assert (Rotation.from_quat(orientation) * turn.inv()).magnitude() < 0.03


def test_outside_masks_replace_the_segmenter():
    frame, truth = CAMERA.render(DEMO)
    masks = np.isin(truth, (1, 2)) * truth.astype(np.int64) * 10**10
    objects = mapped(*DEMO.bodies)
    labels = objects.update(frame, masks)
    assert (labels > 0).tolist() == (masks > 0).tolist()
    assert ids(objects) == sorted([found(objects, BLOCK).id, found(objects, BOWL).id])


@pytest.mark.parametrize("bad", ["shape", "floats", "countless"])
def test_a_refused_update_changes_nothing(bad):
    objects, frame = mapped(BLOCK, BOWL), shot(*OTHERS)
    before = objects.scene().objects
    masks = {
        "shape": np.zeros((5, 5), int),
        "floats": np.full(frame.shape, 0.5),
        "countless": np.arange(frame.depth.size).reshape(frame.shape),
    }[bad]
    with pytest.raises(InputError):
        objects.update(frame, masks)
    assert objects.scene().objects == before


@pytest.mark.parametrize("form", ["image", "no colour", "organised", "cloud"])
def test_overlay(form):
    frame = shot(BLOCK, BOWL)
    frame = {
        "image": frame,
        "no colour": replace(frame, rgb=None),
        "organised": Frame.from_cloud(frame.xyz, frame.rgb, CAMERA.pose),
        "cloud": Frame.from_cloud(frame.points, frame.colors, CAMERA.pose),
    }[form]
    objects = ObjectMap()
    labels = objects.update(frame)
    plain = draw(frame, labels, objects.scene())
    assert plain.dtype == np.uint8
    assert (plain != draw(frame, 0 * labels, objects.scene())).any()
    action = SimpleNamespace(pick=BLOCK, place=BOWL)
    marked = draw(frame, labels, objects.scene(), action, "word " * 10_000)
    assert (marked[: len(plain)] != plain).any()
    assert len(plain) < len(marked) < len(plain) + 300


@pytest.mark.parametrize(("seen", "count"), [([2, 2, 1], 2), ([2, 2, 1, 1], 1), ([1, 2, 1], 1)])
def test_most_frames_decide_whether_neighbours_are_one(monkeypatch, seen, count):
    def join(*arguments):
        found = analyse(*arguments)
        return replace(found, ids=found.ids.clip(max=next(counts)))

    counts = iter(seen)
    blocks = (make_body(n, "block", "red", (0.05,) * 3, (0.5, 0.065 * n - 0.1)) for n in (1, 2))
    frame, objects = shot(*blocks), ObjectMap()
    monkeypatch.setattr("leo_ros.perception.object_map.analysed", join)
    for _ in seen:
        objects.update(frame)
    assert len(objects.scene().objects) == count


def test_the_real_cabinet(shared_data):
    figures = evaluate(shared_data)
    assert figures["cabinet_ids"] == figures["cabinet_objects"] == 1
    assert figures["cabinet_size_error_m"] < 0.1


def test_the_real_desk(shared_data):
    objects = ObjectMap()
    frames = list(read(shared_data / "rooms/tum_fr1_desktop"))
    labels = objects.update(frames[0])
    # Two pixels at opposite ends of the monitor, of the keyboard and of a book; then their lengths.
    ends = [((150, 330), (240, 420)), ((420, 380), (380, 540)), ((270, 80), (325, 60))]
    lengths = {labels[a]: length for (a, _), length in zip(ends, (0.5, 0.47, 0.25), strict=True)}
    assert [labels[b] for _, b in ends] == list(lengths)
    for frame in frames[1:]:
        objects.update(frame)
    sizes = {thing.id: thing.size[0] for thing in objects.scene().objects}
    assert {id: sizes[id] for id in lengths} == pytest.approx(lengths, rel=0.25)


@pytest.mark.parametrize("foreseen", [False, True])
@pytest.mark.parametrize("hidden", [False, True])
def test_a_frame_that_was_segmented_ahead_gives_the_same_ids(hidden, foreseen):
    frame = Camera(noise=0.001).render(demo_scene())[0]
    ignore = np.indices(frame.shape)[1] < 320 if hidden else None
    expected = ObjectMap().update(frame, ignore=ignore)
    Foresight().prepare(frame, ignore=ignore if foreseen else None)
    assert expected.any() and (ObjectMap().update(frame, ignore=ignore) == expected).all()


def test_a_frame_that_was_segmented_and_then_dropped_is_freed():
    frame = Camera(noise=0.001).render(demo_scene())[0]
    Foresight().prepare(frame)
    kept = weakref.ref(frame)
    del frame
    assert kept() is None
