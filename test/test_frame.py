import numpy as np
import pytest
from sensor_messages import SHAPE, K

from leo_ros import Frame, InputError
from leo_ros.perception.object_map import ObjectMap

DEPTH = np.ones(SHAPE)
RGB = np.zeros((*SHAPE, 3), np.uint8)


def test_points_project_back_onto_their_pixels():
    depth = np.random.default_rng(0).uniform(0.5, 3, SHAPE)
    depth[0, :4] = 0, np.nan, np.inf, -np.inf
    frame = Frame.from_rgbd(RGB, depth, K)
    pixels = frame.points @ K.T
    rows, columns = np.nonzero(frame.valid)
    assert len(frame.points) == len(frame.colors) == depth.size - 4
    np.testing.assert_allclose(pixels[:, :2] / pixels[:, 2:], np.c_[columns, rows], atol=1e-3)


def test_a_frame_is_not_changed_by_reusing_the_buffers():
    depth, rgb = DEPTH.astype(np.float32), RGB.copy()
    frame = Frame.from_rgbd(rgb, depth, K)
    depth[:], rgb[:] = 2, 9
    assert (frame.depth == 1).all() and not frame.rgb.any()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"depth_m": DEPTH * np.nan}, "no valid reading"),
        ({"depth_m": DEPTH * 800}, "not in metres"),
        ({"depth_m": DEPTH.astype(np.uint16)}, "float metres"),
        ({"depth_m": np.ones(5)}, r"\(H, W\)"),
        ({"depth_m": None}, "array of numbers"),
        ({"depth_m": np.broadcast_to(1.0, (50_000, 50_000))}, "limit"),
        ({"rgb": RGB[:-1]}, "differ in size"),
        ({"K": np.zeros((3, 3))}, "intrinsics"),
        ({"K": K.T}, "transposed"),
        ({"camera_to_world": 2 * np.eye(4)}, "rigid"),
        ({"camera_to_world": np.diag([1.0, 1, -1, 1])}, "rigid"),
        ({"camera_to_world": np.eye(4) * np.nan}, "finite"),
    ],
)
def test_bad_images_are_refused_with_their_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        Frame.from_rgbd(**{"rgb": RGB, "depth_m": DEPTH, "K": K, **changes})


@pytest.mark.parametrize(
    ("xyz", "cause"),
    [
        (np.empty((0, 3)), "no valid point"),
        (np.full((9, 3), np.nan), "no valid point"),
        (np.ones((3, 9)), "shape"),
        ([[1, 2, 3], [1, 2]], "regular"),
        (np.random.default_rng(0).uniform(0, 900, (99, 3)), "cannot be metres"),
        (np.full((9, 3), 5e6), "origin"),
    ],
)
def test_bad_clouds_are_refused_with_their_cause(xyz, cause):
    with pytest.raises(InputError, match=cause):
        Frame.from_cloud(xyz)


def test_non_finite_points_leave_with_their_colours():
    xyz = [[0, 0, 1], [np.nan, 0, 1], [1, np.inf, 1], [1, 1, 1]]
    frame = Frame.from_cloud(xyz, np.array([[1, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0.5, 1]]))
    assert frame.points.tolist() == [[0, 0, 1], [1, 1, 1]]
    assert frame.colors.tolist() == [[255, 0, 0], [0, 128, 255]]


def test_a_sliver_of_a_mask_gives_no_degenerate_box():
    masks, objects = np.zeros((48, 64), int), ObjectMap()
    masks[5:40, 10], masks[5:40, 30:50] = 1, 2
    K = [[60, 0, 32], [0, 60, 24], [0, 0, 1]]
    objects.update(Frame.from_rgbd(None, np.ones(masks.shape), K), masks)
    assert min(thing.size.min() for thing in objects.scene().objects) > 1e-4
