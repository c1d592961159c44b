"""Segmentation of simulated scenes, odd inputs and the public recordings."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from leo_ros import Frame, InputError, read, segment
from leo_ros.evaluation.segmentation import evaluate, labelled, open3d_peer, overlap
from leo_ros.perception.object_map import ObjectMap
from leo_ros.perception.pinhole import find_pinhole
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.tabletop import Tabletop, demo_scene, make_body, make_scene

pytest.importorskip("open3d")

BLOCK, BOWL = (0.04, 0.04, 0.04), (0.14, 0.14, 0.05)


def assert_exact(ids, truth):
    _, true, predicted, found = overlap(ids, truth)
    assert true == predicted == found


def in_world(frame):
    return frame.xyz @ frame.camera_to_world[:3, :3].T + frame.camera_to_world[:3, 3]


def on(below, category, color, size):
    return below, make_body(2, category, color, size, below)


ARRANGEMENTS = {
    "block in a bowl": on(make_body(1, "bowl", "green", BOWL, (0.5, 0)), "block", "red", BLOCK),
    "block in a bowl of its colour": on(
        make_body(1, "bowl", "red", BOWL, (0.5, 0)), "block", "red", BLOCK
    ),
    "can in a tray": on(
        make_body(1, "tray", "brown", (0.22, 0.18, 0.05), (0.5, 0), 0.4),
        "can",
        "blue",
        (0.06, 0.06, 0.09),
    ),
    "block on a box of its colour": on(
        make_body(1, "box", "blue", (0.14, 0.1, 0.05), (0.5, 0), 0.5), "block", "blue", BLOCK
    ),
    "flush stack": on(make_body(1, "block", "blue", BLOCK, (0.5, 0)), "block", "red", BLOCK),
    "flush row": (
        make_body(1, "block", "blue", BLOCK, (0.5, 0)),
        make_body(2, "block", "yellow", BLOCK, (0.5, 0.04)),
    ),
    "touching balls of one colour": (
        make_body(1, "ball", "orange", (0.07,) * 3, (0.5, 0)),
        make_body(2, "ball", "orange", (0.07,) * 3, (0.5, 0.07)),
    ),
    "box behind a bottle": (
        make_body(1, "box", "cyan", (0.06, 0.24, 0.04), (0.55, 0)),
        make_body(2, "bottle", "pink", (0.07, 0.07, 0.26), (0.43, 0)),
    ),
    "block across an outline": (
        make_body(1, "square", "green", (0.13, 0.13, 0.001), (0.5, 0)),
        make_body(2, "block", "red", BLOCK, (0.5, 0.06)),
    ),
    "sheet of paper": (make_body(1, "box", "white", (0.21, 0.297, 0.0002), (0.5, 0), 0.3),),
    "bare table": (),
}


@pytest.mark.parametrize("noise", [0, 0.0015])
@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_each_object_is_one_instance(name, noise):
    frame, truth = Camera(noise=noise).render(Tabletop(ARRANGEMENTS[name]))
    assert_exact(segment(frame), truth)


def test_random_scenes():
    scores = []
    for seed in range(100, 108):
        frame, truth = Camera(noise=0.001).render(make_scene(seed, clutter=0.5), seed=seed)
        scores.append(overlap(segment(frame), truth)[0])
    assert np.mean(scores) > 0.93


@pytest.mark.parametrize(
    "form", ["no pose", "no colour", "organised", "organised, turned", "z up", "tilted", "posed"]
)
def test_every_form_of_frame_gives_the_same_objects(form):
    frame, truth = Camera(noise=0.001).render(demo_scene())
    turn = Rotation.from_euler("xyz", (2.1, 0.3, -1.0)).as_matrix()
    spin = np.eye(4)
    spin[:3, :3] = turn
    frames = {
        "no pose": lambda: replace(frame, camera_to_world=None),
        "no colour": lambda: replace(frame, rgb=None),
        "organised": lambda: Frame.from_cloud(frame.xyz, frame.rgb),
        "organised, turned": lambda: Frame.from_cloud(in_world(frame) @ turn, frame.rgb),
        "z up": lambda: Frame.from_cloud(in_world(frame)[frame.valid], frame.colors),
        "tilted": lambda: Frame.from_cloud(in_world(frame)[frame.valid] @ turn, frame.colors),
        "posed": lambda: Frame.from_cloud(
            frame.points @ turn, frame.colors, frame.camera_to_world @ spin
        ),
    }
    ids = segment(frames[form]())
    _, true, predicted, found = overlap(ids, truth if ids.ndim == 2 else truth[frame.valid])
    assert found == true == 7
    assert predicted <= 8
    assert not segment(frames[form](), ignore=np.ones(ids.shape, bool)).any()


def test_a_cloud_made_from_an_image_is_segmented_as_that_image():
    frame, _ = Camera(noise=0.001).render(make_scene(5, 9, clutter=0.6))
    order = np.random.default_rng(0).permutation(frame.valid.sum())
    cloud = Frame.from_cloud(frame.points[order], frame.colors[order], frame.camera_to_world)
    assert overlap(segment(cloud), segment(frame)[frame.valid][order])[0] > 0.995
    assert not segment(cloud, ignore=np.ones(cloud.shape, bool)).any()


@pytest.mark.parametrize("size", [(320, 240), (848, 480), (1280, 720)])
def test_any_resolution(size):
    frame, truth = Camera(width=size[0], height=size[1], noise=0.001).render(demo_scene())
    assert_exact(segment(frame), truth)


def test_the_camera_of_an_organised_cloud_is_recovered():
    camera = Camera()
    frame, _ = camera.render(demo_scene())
    found = find_pinhole(Frame.from_cloud(in_world(frame)))
    np.testing.assert_allclose(found.eye, camera.pose[:3, 3], atol=1e-3)
    np.testing.assert_allclose(found.K, camera.K, atol=0.5)


def test_an_arm_is_left_out_but_not_a_bottle_at_the_origin():
    camera = Camera(look_at((1.0, 0, 0.7), (0.25, 0, 0)))
    bottle = make_body(1, "bottle", "green", (0.08, 0.08, 0.28), (0, 0))
    frame, truth = camera.render(Tabletop((bottle,)))
    assert_exact(segment(frame), truth)

    column = make_body(2, "can", "gray", (0.12, 0.12, 0.9), (0, 0))
    wrist = make_body(3, "can", "gray", (0.08, 0.08, 0.6), (0.45, 0.2))
    wrist = replace(wrist, position=wrist.position + np.array([0, 0, 0.2]))
    block = make_body(1, "block", "red", BLOCK, (0.45, 0.2))
    frame, truth = camera.render(Tabletop((block, column, wrist)))
    assert_exact(segment(frame), truth * (truth == 1))


def test_ignored_pixels_belong_to_nothing():
    frame, truth = Camera().render(demo_scene())
    assert_exact(segment(frame, ignore=truth == 2), truth * (truth != 2))
    assert not segment(frame, ignore=np.ones(frame.shape, bool)).any()
    with pytest.raises(InputError, match="shape"):
        segment(frame, ignore=np.zeros((3, 3), bool))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    height=st.sampled_from([1, 2, 9, 40]),
    width=st.sampled_from([1, 3, 64]),
    relief=st.sampled_from([0, 0.002, 0.9]),
    holes=st.sampled_from([0, 0.5, 0.99]),
    form=st.sampled_from(["image", "organised", "cloud", "posed cloud", "one spot"]),
    seed=st.integers(0, 99),
)
def test_degenerate_frames_give_valid_results(height, width, relief, holes, form, seed):
    rng = np.random.default_rng(seed)
    depth = (1 + relief * rng.random((height, width))) * (rng.random((height, width)) >= holes)
    depth[0, 0] = 1
    rgb = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
    frame = Frame.from_rgbd(rgb, depth, [[60, 0, width / 2], [0, 60, height / 2], [0, 0, 1]])
    if form == "organised":
        frame = Frame.from_cloud(frame.xyz, rgb)
    elif form != "image":
        points = np.ones_like(frame.points) if form == "one spot" else frame.points
        frame = Frame.from_cloud(points, frame.colors, np.eye(4) if "posed" in form else None)
    ids = segment(frame)
    assert ids.shape == frame.shape
    assert ids.min() >= 0
    assert not ids[~frame.valid].any()
    objects = ObjectMap()
    for masks in (None, None, frame.valid):
        objects.update(frame, masks)
        assert np.isfinite(objects.scene().viewpoint).all()
        for thing in objects.scene().objects:
            assert np.isfinite([*thing.center, *thing.orientation]).all()
            assert (thing.size > 0).all()


def test_overlap_counts_only_paired_pixels():
    truth = np.array([0, 0, 1, 1, 1, 1, 2, 2])
    assert overlap(np.array([0, 0, 5, 5, 5, 5, 3, 3]), truth) == (1, 2, 2, 2)
    assert overlap(np.array([0, 0, 1, 1, 1, 1, 1, 1]), truth) == (pytest.approx(4 / 6), 2, 1, 1)
    assert overlap(np.array([3, 3, 1, 1, 1, 1, 2, 2]), truth)[0] == pytest.approx(12 / 14)


def test_public_recordings(shared_data):
    figures = evaluate(shared_data)
    assert figures["test_f"] > 0.95
    assert figures["packing_f"] > 0.95
    assert figures["bowls_exact"] == 1


def test_the_peer_finds_separate_things():
    frame, truth = Camera().render(Tabletop(demo_scene().bodies[::2]))
    assert overlap(open3d_peer(frame), truth)[0] > 0.85


def test_outline_squares_are_whole_among_cubes(shared_data):
    for frame, truth in labelled(shared_data, "cliport/separating-piles-*/*"):
        ids = segment(frame)
        for square in np.argsort(np.bincount(truth.ravel())[1:])[-2:] + 1:
            own = ids == np.bincount(ids[truth == square])[1:].argmax() + 1
            assert overlap(own.astype(int), (truth == square).astype(int))[0] > 0.7


def test_a_scan_of_one_thing_is_one_object(shared_data):
    ids = segment(next(read(shared_data / "clouds/milk.pcd")))
    assert np.bincount(ids)[1:].max() > 0.9 * len(ids)
