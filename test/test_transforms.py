import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp
from sensor_messages import tf

from leo_ros.sensors.transforms import ExpiredTransform, MissingTransform, TransformBuffer


def buffer_of(*moving, static=()):
    buffer = TransformBuffer()
    for message in moving:
        buffer.add(message)
    for message in static:
        buffer.add(message, static=True)
    return buffer


@pytest.mark.parametrize("seed", range(5))
def test_any_two_frames_of_a_random_tree(seed):
    rng = np.random.default_rng(seed)
    buffer, poses = TransformBuffer(), [np.eye(4)]
    for child in range(1, 8):
        parent = rng.integers(child)
        positions, turns = rng.normal(size=(2, 2, 3))
        for index in rng.permutation(2):
            buffer.add(tf(f"/f{parent}", f"f{child}", positions[index], turns[index], 1.0 + index))
        local = np.eye(4)
        local[:3, :3] = Slerp([1, 2], Rotation.from_rotvec(turns))(1.25).as_matrix()
        local[:3, 3] = [0.75, 0.25] @ positions
        poses.append(poses[parent] @ local)
    for a, b in rng.integers(8, size=(10, 2)):
        expected = np.linalg.inv(poses[a]) @ poses[b]
        np.testing.assert_allclose(buffer.lookup(f"f{a}", f"f{b}", 1.25), expected, atol=1e-9)


def test_only_static_transforms_hold_outside_their_stamps():
    buffer = buffer_of(tf("odom", "base", stamp=5), static=[tf("base", "camera", (0, 0, 1))])
    assert (
        buffer.lookup("base", "camera", 99)[2, 3] == buffer.lookup("odom", "camera", 5)[2, 3] == 1
    )
    with pytest.raises(MissingTransform, match=r"newest is 1\.000 s older"):
        buffer.lookup("odom", "camera", 6)
    with pytest.raises(ExpiredTransform, match=r"oldest is 1\.000 s newer"):
        buffer.lookup("odom", "camera", 4)
    with pytest.raises(MissingTransform, match="'camera' hangs under 'odom' and 'map' is unknown"):
        buffer.lookup("map", "camera", 5)


def test_history_is_bounded_and_survives_a_clock_jump():
    buffer = buffer_of(*(tf("odom", "base", (t, 0, 0), stamp=t) for t in range(100, 200)))
    with pytest.raises(ExpiredTransform):
        buffer.lookup("odom", "base", 150)
    buffer.add(tf("odom", "base", (7, 0, 0), stamp=3))
    assert buffer.lookup("odom", "base", 3)[0, 3] == 7


def test_invalid_transforms_and_loops_do_no_harm():
    buffer = buffer_of(static=[tf("a", "b", (1, 0, 0)), tf("b", "a", (-1, 0, 0)), tf("c", "c")])
    buffer.add(tf("a", "b", (np.nan, 0, 0)), static=True)
    assert buffer.lookup("a", "b", 0)[0, 3] == 1
    assert buffer.world_of("b") is None


def test_the_world_is_the_own_robots_odom():
    links = [("map", "r1/odom"), ("map", "r2/odom"), ("r2/odom", "r2/base_link")]
    buffer = buffer_of(static=[tf(*link) for link in [*links, ("r2/base_link", "camera")]])
    assert buffer.world_of("camera") == "r2/odom"
