"""A pose that jumps while the picture stays, told from a camera that truly moves."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leo_ros.errors import InputError
from leo_ros.sensors.jumps import JumpWatch
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.tabletop import demo_scene
from leo_ros.skills.geometry import offset_matrix


@cache
def view(angle=0.0):
    eye = (0.5 + 0.5 * np.cos(angle), 0.5 * np.sin(angle), 0.5 + 0.1 * angle)
    return Camera(look_at(eye, (0.5, 0, 0)), 160, 120, noise=0.002).render(demo_scene())[0]


def at(stamp, world, shift=(0, 0, 0), yaw=0.0, angle=0.0):
    pose = offset_matrix(np.array([*shift, 0, 0, yaw])) @ view(angle).camera_to_world
    return replace(view(angle), stamp=stamp, frame_id=world, camera_to_world=pose)


@settings(max_examples=20)
@given(st.floats(0.4, 30), st.floats(-3, 3))
def test_jumped_odometry_is_refused_until_it_returns(height, yaw):
    watch = JumpWatch()
    watch.admit(at(1.0, "robot/odom"))
    for stamp in (1.1, 1.2, 9.0):
        with pytest.raises(InputError, match=r"jumped by .* call leo/reset"):
            watch.admit(at(stamp, "robot/odom", (0, 0, height), yaw))
    assert watch.admit(at(9.1, "robot/odom")) == ""


def test_a_localiser_is_believed_after_a_second():
    watch = JumpWatch()
    watch.admit(at(1.0, "map"))
    with pytest.raises(InputError, match=r"jumped by 0\.50 m"):
        watch.admit(at(1.1, "map", (0.5, 0, 0)))
    assert [watch.admit(at(stamp, "map", (0.5, 0, 0))) for stamp in (2.2, 2.3)] == ["", ""]


def test_a_camera_that_truly_leaps_is_followed():
    watch = JumpWatch()
    leaps = [at(1 + n / 30, "odom", angle=angle) for n, angle in enumerate((0, 1, -1, 3, 2.5))]
    assert not any(map(watch.admit, leaps))


def test_a_clock_that_jumps_back_is_named():
    watch = JumpWatch()
    watch.admit(at(60.0, "odom"))
    assert "back by 58.0 s" in watch.admit(at(2.0, "odom"))
