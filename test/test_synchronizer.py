from dataclasses import replace

import cv2
import numpy as np
import pytest
import sensor_messages as build
from sensor_messages import SHAPE, K

from leo_ros import InputError
from leo_ros.sensors.cameras import PRESETS, topics
from leo_ros.sensors.synchronizer import Synchronizer

DEPTH = np.ones(SHAPE, np.float32)
GREY = np.full((*SHAPE, 3), 99, np.uint8)


def feed(synchronizer, static=(), **changes):
    """Adds one frame's messages, and returns what then comes out."""
    parts = {
        "depth": build.image(DEPTH, "32FC1"),
        "color": build.image(GREY, "rgb8"),
        "depth_info": build.info(),
        "color_info": build.info(),
    }
    for message in static:
        synchronizer.transforms.add(message, static=True)
    for role, message in (parts | changes).items():
        if role in synchronizer.topics.names:
            synchronizer.add(role, message)
    return list(synchronizer.captures())


def decode(camera=None, static=(), **changes):
    (capture,) = feed(Synchronizer(camera or topics("sim")), static, **changes)
    return capture.decode()


def view(K, shape, x):
    """Depth and redness of a red plate at 0.5 m before a wall at 2 m, for a camera at `x`."""
    rows, columns = np.indices(shape)
    across, down = (columns - K[0, 2]) / K[0, 0], (rows - K[1, 2]) / K[1, 1]
    plate = (abs(x + 0.5 * across) < 0.1) & (abs(0.5 * down) < 0.08)
    rgb = np.where(plate[..., None], [255, 0, 0], [0, 0, 255]).astype(np.uint8)
    return np.where(plate, 0.5, 2).astype(np.float32), rgb


def assert_aligned(frame):
    near, red = frame.valid & (frame.depth < 1), frame.rgb[..., 0] > 127
    assert (near & red).sum() / (near | red).sum() > 0.85
    assert frame.xyz[near].mean(axis=0) == pytest.approx([0, 0, 0.5], abs=0.006)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_makes_frames(preset):
    cloud = build.cloud(np.ones((5, 3)))
    assert decode(topics(preset), cloud=cloud).frame.points[:, 2] == pytest.approx(1)


def test_presets_take_a_prefix_and_single_topics():
    assert topics("realsense").depth == "camera/camera/depth/image_rect_raw"
    assert not any(topics(name).cloud for name in PRESETS if name != "cloud")
    camera = topics("zed", "/head", color="/rgb/image/compressed")
    assert (camera.depth_info, camera.color_info) == ("/head/depth/camera_info", "/rgb/camera_info")
    assert topics("oak", cloud="/points").names == {"cloud": "/points"}
    with pytest.raises(InputError, match="the presets are realsense"):
        topics("realsence")


def test_depth_at_another_resolution_is_rescaled():
    fine = np.array([[90.0, 0, 47.5], [0, 90, 35.5], [0, 0, 1]])
    parts = {
        "depth": build.image(view(K, SHAPE, 0)[0], "32FC1"),
        "color": build.image(view(fine, (72, 96), 0)[1], "rgb8"),
        "color_info": build.info(fine, (72, 96)),
    }
    for depth_info in (build.info(), parts["color_info"]):
        frame = decode(depth_info=depth_info, **parts).frame
        assert frame.shape == SHAPE
        assert_aligned(frame)


def test_depth_from_another_viewpoint_is_registered_or_explained():
    wide = np.array([[50.0, 0, 33], [0, 50, 22], [0, 0, 1]])
    parts = {
        "depth": build.image(view(wide, SHAPE, 0.07)[0], "32FC1", frame="infrared"),
        "depth_info": build.info(wide, frame="infrared"),
        "color": build.image(view(K, SHAPE, 0)[1], "rgb8"),
    }
    synchronizer = Synchronizer(topics("orbbec"))
    assert not feed(synchronizer, **parts)
    assert "not registered to colour" in synchronizer.problem
    baseline = [build.tf("optical", "infrared", (0.07, 0, 0))]
    assert_aligned(decode(static=baseline, **parts).frame)
    with pytest.raises(InputError, match="needs its own CameraInfo"):
        decode(static=baseline, **parts | {"depth_info": build.info()})


@pytest.mark.parametrize(
    ("model", "d"), [("plumb_bob", (-0.3, 0, 0, 0, 0)), ("equidistant", (0.05, 0, 0, 0))]
)
def test_lens_distortion_is_removed_unless_the_topic_is_rectified(model, d):
    pixels = np.indices(SHAPE)[::-1].reshape(2, -1).T[:, None].astype(float)
    undistort = (cv2.fisheye if model == "equidistant" else cv2).undistortPoints
    rays = undistort(pixels, K, np.array(d, float)).reshape(*SHAPE, 2)
    slope = build.image((1 / (1 - rays[..., 0])).astype("f4"), "32FC1")  # the plane z = 1 + x

    def flatness(topic):
        camera = topics("sim", depth=topic, color="none")
        x, _, z = decode(
            camera, depth=slope, depth_info=build.info(d=d, model=model)
        ).frame.points.T
        return np.abs(z - x - 1).mean()

    assert flatness("depth/image_raw") < 0.006 < 0.012 < flatness("depth/image_rect")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"depth_info": build.info(0 * K)}, "intrinsics are unusable"),
        ({"color": build.image(GREY[:20], "rgb8")}, "mismatched sizes"),
        ({"color_info": build.info(d=(1, 2), model="odd")}, "lens distortion"),
        ({"depth": build.image(DEPTH * np.nan, "32FC1")}, "no valid reading"),
    ],
)
def test_bad_frames_name_their_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        decode(**changes)


def test_gazebo_images_and_clouds_agree_in_either_kind_of_frame():
    optical = build.tf("link", "optical", rotvec=np.array([-1, 1, -1]) * 2 * np.pi / 3**1.5)
    static = [build.tf("odom", "link", (0, 0, 1)), optical]
    x, y, z = np.moveaxis(decode().frame.xyz, -1, 0)
    forward = np.stack([z, -x, -y], axis=-1)
    for name in ("link", "optical"):
        depth = build.image(DEPTH, "32FC1", frame=name)
        for camera in (topics("gazebo", color="none"), topics("cloud")):
            frame = decode(
                camera, static, depth=depth, cloud=build.cloud(forward, frame=name)
            ).frame
            world = frame.xyz @ frame.camera_to_world[:3, :3].T + frame.camera_to_world[:3, 3]
            np.testing.assert_allclose(world, forward + np.array([0, 0, 1]), atol=1e-5)


def test_masks_arrive_on_the_frames_grid():
    ids = np.zeros((96, 128), np.int32)
    ids[:48] = 70_000
    robot = build.image(np.eye(*SHAPE, dtype=np.uint8) * 255, "mono8")
    camera = topics("sim", masks="masks", self_mask="robot")
    _, masks, ignore = decode(camera, masks=build.image(ids, "32SC1"), self_mask=robot)
    assert (masks == ids[::2, ::2]).all()
    assert (ignore == np.eye(*SHAPE, dtype=bool)).all()

    xyz = np.array([[0, 0, 1], [np.nan] * 3, [1, 0, 1]])
    row = build.image(np.array([[1, 2, 3]], np.uint8), "mono8")
    observation = decode(topics("cloud", masks="masks"), cloud=build.cloud(xyz), masks=row)
    assert observation.masks.tolist() == [1, 3]


def test_a_late_mask_joins_the_frame_that_it_was_made_from():
    synchronizer = Synchronizer(topics("sim", masks="masks"))
    for stamp in (1.0, 1.03, 1.06):
        depth, color = build.image(DEPTH, "32FC1", stamp), build.image(GREY, "rgb8", stamp + 0.01)
        assert not feed(synchronizer, depth=depth, color=color)
    synchronizer.add("masks", build.image(GREY[..., 0], "mono8", 1.04))
    assert [capture.stamp for capture in synchronizer.captures()] == [1.03]


@pytest.mark.parametrize("seed", range(5))
def test_each_depth_gets_its_nearest_colour_however_they_interleave(seed):
    rng = np.random.default_rng(seed)
    synchronizer = Synchronizer(topics("sim"))
    for role in ("depth_info", "color_info"):
        synchronizer.add(role, build.info())
    offset = rng.uniform(-0.015, 0.015)
    streams = {
        "depth": [build.image(DEPTH, "32FC1", 1 + i / 30) for i in range(20)],
        "color": [build.image(GREY + i, "rgb8", 1 + i / 30 + offset) for i in range(20)],
    }
    captures = []
    for role in rng.permutation(list(streams) * 20):
        synchronizer.add(role, streams[role].pop(0))
        captures += synchronizer.captures()
    captures += synchronizer.captures(final=True)
    assert [capture.parts["color"].data[0] - 99 for capture in captures] == list(range(20))


@pytest.mark.parametrize("stamp", [0.0, 1.3, 5000.0])
def test_stamps_that_never_match_are_explained(stamp):
    synchronizer = Synchronizer(topics("sim"))
    assert not feed(synchronizer, color=build.image(GREY, "rgb8", stamp))
    assert f"{abs(stamp - 1):.3f} s apart" in synchronizer.problem
    later = {"depth": build.image(DEPTH, "32FC1", 2), "color": build.image(GREY, "rgb8", 2)}
    assert [capture.stamp for capture in feed(synchronizer, **later)] == [2]


def test_a_frame_waits_for_its_transform_and_never_falls_back():
    synchronizer = Synchronizer(topics("sim"))
    synchronizer.transforms.add(build.tf("odom", "optical", stamp=0.5))
    assert not feed(synchronizer)
    assert "missing transform from 'optical' to 'odom'" in synchronizer.problem
    synchronizer.transforms.add(build.tf("odom", "optical", (2, 0, 0), stamp=1.5))
    (capture,) = synchronizer.captures()
    frame = capture.decode().frame
    assert (frame.frame_id, frame.camera_to_world[0, 3]) == ("odom", 1)

    stray = replace(capture.parts["depth"], header=build.header(1.2, "elsewhere"))
    assert not feed(synchronizer, depth=stray, color=replace(stray))
    assert "'elsewhere' is unknown" in synchronizer.problem


@pytest.mark.parametrize(("lag", "count"), [(0.03, 1), (0.2, 0)])
def test_a_paused_camera_gives_its_last_frame_if_that_has_a_match(lag, count):
    synchronizer = Synchronizer(topics("sim"))
    assert not feed(synchronizer, depth=build.image(DEPTH, "32FC1", stamp=5 + lag), color=color(5))
    assert len(list(synchronizer.captures(paused=True))) == count
    synchronizer.add("color", color(5 + lag))  # A frame with no match has not been given up.
    assert len(list(synchronizer.captures())) == 1 - count


def color(stamp):
    return build.image(GREY, "rgb8", stamp=stamp)
