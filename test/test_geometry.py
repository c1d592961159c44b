"""What an arm's driver computes without MoveIt."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import Pose
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.sensors import body
from leo_ros.sim.arm import SimArm
from leo_ros.sim.demo import demo_episode
from leo_ros.sim.world import FRONT, World
from leo_ros.skills import geometry
from leo_ros.skills.arm import Code, Failure, Load
from leo_ros.skills.geometry import Box
from leo_ros.skills.tools import Gripper, Spatula, Suction

DOWN = np.array([1.0, 0, 0, 0])
CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5


def item(center, size=(0.1, 0.04, 0.04)):
    points = (CORNERS * size + center).astype(np.float32)
    return SceneObject(1, np.array(center), np.array(size), np.array([0, 0, 0, 1.0]), points)


def down(*position, yaw=0.0):
    turn = Rotation.from_euler("z", yaw) * Rotation.from_quat(DOWN)
    return Pose(np.array(position), turn.as_quat())


LOAD = Load(item((0.5, 0, 0.02)), np.zeros((0, 3)), down(0.53, 0, 0.04), 0.0, 0.2)


def test_an_offset_is_read_as_a_urdf_origin():
    matrix = geometry.offset_matrix(np.array([0, 0, 0.1, np.pi / 2, 0, np.pi / 2]))
    assert matrix[:3] == pytest.approx(np.array([[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0.1]]))


def test_a_scene_changes_frame_only_if_up_stays_up():
    scene = Scene((item((0.5, 0, 0.02)),), stamp=3.0, frame_id="odom")
    matrix = geometry.offset_matrix(np.array([1, 0, -0.7, 0, 0, np.pi / 2]))
    moved = geometry.transformed(scene, matrix, "base")
    (thing,) = moved.objects
    assert (moved.frame_id, moved.stamp) == ("base", 3.0)
    assert thing.center == pytest.approx([1, 0.5, -0.68])
    assert np.ptp(thing.points, axis=0) == pytest.approx([0.04, 0.1, 0.04], abs=1e-6)
    assert Box.of(thing).distance(thing.points).max() < 1e-6
    with pytest.raises(Failure, match="20 degrees") as caught:
        geometry.transformed(scene, geometry.offset_matrix(np.radians([0, 0, 0, 20, 0, 0])), "wall")
    assert caught.value.code == Code.WRONG_FRAME


def test_a_load_follows_the_tip_and_its_capsule_holds_it():
    box = geometry.carried(LOAD, down(0.3, 0.3, 0.2, yaw=np.pi / 2))
    assert box.matrix[:3, 3] == pytest.approx([0.3, 0.27, 0.18])
    corners = CORNERS * (0.04, 0.1, 0.04) + (0.3, 0.27, 0.18)
    assert box.distance(corners).max() < 1e-9
    points = np.vstack([corners, (0.36, 0.27, 0.18)])
    assert body.inside(points, box.capsule()[None]).tolist() == [True] * 8 + [False]


def test_the_table_and_the_tool_leave_the_tip_room():
    table = geometry.table_box(np.array([0, -1, 2, 1, 0.3]))
    assert table.distance(np.array([[1.9, 0.9, 0.3], [1, 0, 0.28]])) == pytest.approx([0.005, 0])
    tool = geometry.tool_box(geometry.offset_matrix(np.array([0, 0, 0.15, 0, 0, 0])), 0.02)
    along = np.array([[0, 0, 0], [0.02, 0, 0.12], [0, 0, 0.15]])
    assert tool.distance(along) == pytest.approx([0, 0, 0.03])


def test_a_line_is_straight_and_turns_in_small_steps():
    start, end = down(0.5, 0, 0.2), down(0.5, 0, 0.19, yaw=1.0)
    poses = [start, *geometry.line(start, end, 0.005)]
    assert geometry.to_matrix(poses[-1]) == pytest.approx(geometry.to_matrix(end))
    assert np.ptp([pose.position for pose in poses], axis=0) == pytest.approx([0, 0, 0.01])
    turns = Rotation.from_quat([pose.orientation for pose in poses])
    assert (turns[:-1].inv() * turns[1:]).magnitude().max() <= 0.05


def test_only_what_lies_on_a_line_may_be_touched():
    boxes = {
        "bowl": Box.of(item((0.5, 0.3, 0.03), (0.15, 0.15, 0.06))),
        "bottle": Box.of(item((0.5, 0.45, 0.1), (0.06, 0.06, 0.2))),
        "table": geometry.table_box(np.array([0, -1, 1, 1, 0])),
    }
    poses = geometry.line(down(0.5, 0.3, 0.3), down(0.5, 0.3, 0.05), 0.005)
    assert geometry.touched(boxes, poses, 0.01, None) == ({"bowl"}, set())
    assert geometry.touched(boxes, poses, 0.01, LOAD) == ({"bowl"}, {"bowl", "table"})


@pytest.mark.parametrize(("least", "joint_speed"), [(4.0, 2.0), (0.1, 0.2)])
def test_a_timed_path_keeps_to_both_speed_limits(least, joint_speed):
    share = np.linspace(0, 1, 20)
    path = np.column_stack([share, 0.4 * np.sin(3 * share)])
    times, positions, velocities = geometry.timed(path, least, joint_speed)
    assert positions[[0, -1]] == pytest.approx(path[[0, -1]])
    assert not velocities[[0, -1]].any()
    measured = np.gradient(positions, times, axis=0)
    assert velocities == pytest.approx(measured, abs=0.003)
    use = max(np.abs(measured).max() / joint_speed, measured[:, 0].max() * least)
    assert 0.8 < use <= 1.001


@pytest.mark.parametrize("tool", [Suction(), Spatula(), Gripper()])
def test_the_capsules_cover_the_arm_and_no_object(tool):
    world = World(demo_episode().world.things, tool)
    arm = SimArm(world)
    arm.move(down(0.6, -0.1, 0.2), bool)
    frame, truth = world.render(FRONT)
    covered = body.covered(frame, arm.body())
    assert (truth == -1).sum() > 5000 and covered[truth == -1].all()
    assert not covered[truth > 0].any()
