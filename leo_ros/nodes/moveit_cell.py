"""Every call to moveit_py: the planning scene and paths.

Only what the branches jazzy and humble of MoveIt share is used. Poses are the tool tip's, in the
frame `base_frame`.
"""

from __future__ import annotations

import copy
import sys
from itertools import pairwise
from typing import Any

import numpy as np
from moveit.planning import MoveItPy
from moveit_msgs.msg import AttachedCollisionObject, CollisionObject
from rclpy.duration import Duration
from shape_msgs.msg import SolidPrimitive
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from leo_ros.errors import InputError
from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.joint_input import JointInput
from leo_ros.nodes.settings import MoveItSettings, numbers
from leo_ros.nodes.trajectory_output import TrajectoryOutput
from leo_ros.perception.oriented import Pose
from leo_ros.skills import geometry
from leo_ros.skills.arm import Code, Failure, Load
from leo_ros.skills.geometry import Box

LOAD, TOOL = "leo_load", "leo_tool"
_SPACING, _JUMP = 0.005, 0.15
"""Metres between two poses of a line, and the most radians that a joint may need for that."""
_JOINT_SPEED = 2.0
"""Radians a second at a velocity_scale of 1; below the limits of a Panda and of a UR."""
_IK_SECONDS, _IK_TRIES = 0.05, 12
_MARGINS = 0.02, 0.01, 0.005, 0.0


class Cell:
    def __init__(self, node: BaseNode, settings: MoveItSettings) -> None:
        self.boxes: dict[str, Box] = {}
        """Our part of the planning scene. What others put there is left alone."""
        self.attached: Load | None = None
        self._settings, self._group = settings, settings.group
        self._offset = geometry.offset_matrix(numbers(settings, "tool_offset"))
        self._measured = JointInput(node)
        self._measured.await_driver()  # MoveIt gives up after ten seconds.
        self._moveit = _start(node)
        self._monitor = self._moveit.get_planning_scene_monitor()
        model = self._moveit.get_robot_model()
        if not model.has_joint_model_group(self._group):
            raise InputError(f"group must be one of {', '.join(model.joint_model_group_names)}")
        group = model.get_joint_model_group(self._group)
        self.joint_names, self._links = group.active_joint_model_names, group.link_model_names
        output = TrajectoryOutput(node, self._measured, self.joint_names)
        self.joints, self.execute = output.joints, output.execute
        self._planner = self._moveit.get_planning_component(self._group)
        self._tool_parts = settings.tool_links.split() or [TOOL]
        with self._monitor.read_write() as scene:
            for name in (settings.base_frame, settings.flange, *settings.tool_links.split()):
                if not scene.knows_frame_transform(name):
                    raise InputError(f"the robot has no link {name!r}")
            if not settings.tool_links:
                self._attach(scene, TOOL, geometry.tool_box(self._offset, settings.tool_radius))

    def joint(self, name: str) -> float:
        return float(self._measured.next([name])[0])

    def tip(self, joints: np.ndarray) -> Pose:
        return geometry.to_pose(self._frames(joints, [self._settings.flange])[0] @ self._offset)

    def skeleton(self, joints: np.ndarray) -> np.ndarray:
        """The origins of the base, of the group's links and of the tip."""
        frames = self._frames(joints, [self._settings.base_frame, *self._links])
        return np.array([*(frame[:3, 3] for frame in frames), self.tip(joints).position])

    def rotation(self, link: str) -> np.ndarray:
        """From a link's frame to the arm's, as it is now. Never waits."""
        with self._monitor.read_only() as scene:
            if not scene.knows_frame_transform(link):
                raise Failure(Code.ARM_FAULT, f"The robot has no link {link!r}.")
        return self._frames(self._measured.latest(self.joint_names), [link])[0][:3, :3]

    def furnish(self, boxes: dict[str, Box], attached: Load | None) -> None:
        """Puts these in the planning scene, in place of the last."""
        with self._monitor.read_write() as scene:
            for name in self.boxes.keys() - boxes.keys():
                scene.apply_collision_object(_removal(name))
            for name, box in boxes.items():
                scene.apply_collision_object(_solid(name, box, self._settings.base_frame))
            self._carry(scene, attached)
        self.boxes, self.attached = boxes, attached

    def is_free(self, joints: np.ndarray, load: Load | None) -> bool:
        scene = self._sandbox(load)
        return bool(scene.is_state_valid(self._state(scene, joints), self._group))

    def inverse(self, pose: Pose, near: np.ndarray, load: Load | None) -> np.ndarray:
        """Of several solutions that are free of collisions, the nearest."""
        scene, rng, found, solved = self._sandbox(load), np.random.default_rng(0), [], False
        for attempt in range(_IK_TRIES):
            state = self._state(scene, near + rng.normal(0, 0.08 * attempt, len(near)))
            if (joints := self._solve(state, pose)) is not None:
                solved = True
                if scene.is_state_valid(state, self._group):
                    found.append(joints)
        if not found:
            why = "collides at" if solved else "cannot reach"
            raise Failure(Code.UNREACHABLE, f"The arm {why} {_where(pose)}.")
        return min(found, key=lambda joints: float(np.linalg.norm(joints - near)))

    def free_path(self, start: np.ndarray, goal: np.ndarray, load: Load | None) -> Any:
        """With room to spare where there is any: MoveIt's paths graze, and boxes are not exact."""
        boxes, why = self.boxes, "the arm collides at its start or its end"
        try:
            for margin in _MARGINS:
                self.furnish(geometry.padded(boxes, margin), self.attached)
                scene = self._sandbox(load)  # The start state brings its attached bodies along.
                ends = [self._state(scene, joints) for joints in (start, goal)]
                if all(scene.is_state_valid(state, self._group) for state in ends):
                    self._planner.set_start_state(robot_state=ends[0])
                    self._planner.set_goal_state(robot_state=ends[1])
                    if plan := self._planner.plan():
                        return plan.trajectory.get_robot_trajectory_msg().joint_trajectory
                    why = f"error {plan.error_code.val}"
        finally:
            self.furnish(boxes, self.attached)
        raise Failure(Code.UNREACHABLE, f"MoveIt finds no path to {_where(self.tip(goal))}: {why}.")

    def straight_path(
        self, start: np.ndarray, goal: Pose, load: Load | None, reach: float
    ) -> tuple[Any, np.ndarray]:
        """A trajectory and its last joints. Tool and load may touch what lies on their line."""
        scene, here = self._sandbox(load), self.tip(start)
        poses = geometry.line(here, goal, _SPACING)
        by_tool, by_load = geometry.touched(self.boxes, [here, *poses], reach, load)
        pairs = [(part, name) for part in self._tool_parts for name in by_tool - {geometry.SUPPORT}]
        for pair in [*pairs, *((LOAD, name) for name in by_load)]:
            scene.allowed_collision_matrix.set_entry(*pair, True)
        state, path = self._state(scene, start), [start]
        for pose in poses:
            joints = self._solve(state, pose)
            if joints is None or np.abs(joints - path[-1]).max() > _JUMP:
                raise Failure(Code.UNREACHABLE, f"No straight line leads through {_where(pose)}.")
            if not scene.is_state_valid(state, self._group):
                raise Failure(Code.UNREACHABLE, f"The arm collides at {_where(pose)}.")
            path.append(joints)
        least = float(np.linalg.norm(goal.position - here.position)) / self._settings.slide_speed
        timing = geometry.timed(np.array(path), least, _JOINT_SPEED * self._settings.velocity_scale)
        points = [
            JointTrajectoryPoint(
                positions=positions.tolist(),
                velocities=velocities.tolist(),
                time_from_start=Duration(nanoseconds=round(seconds * 1e9)).to_msg(),
            )
            for seconds, positions, velocities in zip(*timing, strict=True)
        ]
        return JointTrajectory(joint_names=self.joint_names, points=points), path[-1]

    def _sandbox(self, load: Load | None) -> Any:
        """A copy of the planning scene, in which the tool carries `load`."""
        with self._monitor.read_only() as live:
            scene = copy.copy(live)
        self._carry(scene, load)
        return scene

    def _carry(self, scene: Any, load: Load | None) -> None:
        if self.attached is not None:
            scene.process_attached_collision_object(AttachedCollisionObject(object=_removal(LOAD)))
            scene.apply_collision_object(_removal(LOAD))  # Detaching has left it in the world.
        if load is not None:
            self._attach(scene, LOAD, geometry.carried(load, geometry.to_pose(self._offset)))

    def _attach(self, scene: Any, name: str, box: Box) -> None:
        flange = self._settings.flange
        touching = [*self._links[-3:], *self._settings.tool_links.split()]
        message = AttachedCollisionObject(
            link_name=flange, object=_solid(name, box, flange), touch_links=touching
        )
        if not scene.process_attached_collision_object(message):
            raise Failure(Code.ARM_FAULT, f"MoveIt cannot attach {name} to {flange}.")

    def _state(self, scene: Any, joints: np.ndarray) -> Any:
        state = copy.copy(scene.current_state)
        state.set_joint_group_positions(self._group, joints)
        state.update()
        return state

    def _frames(self, joints: np.ndarray, links: list[str]) -> list[np.ndarray]:
        with self._monitor.read_only() as scene:
            state = self._state(scene, joints)
        to_base = np.linalg.inv(state.get_frame_transform(self._settings.base_frame))
        return [to_base @ state.get_frame_transform(link) for link in links]

    def _solve(self, state: Any, pose: Pose) -> np.ndarray | None:
        """Moves `state` there, from where it is."""
        base = state.get_frame_transform(self._settings.base_frame)
        flange = base @ geometry.to_matrix(pose) @ np.linalg.inv(self._offset)
        solved = state.set_from_ik(
            self._group, convert.matrix_to_pose(flange), self._settings.flange, _IK_SECONDS
        )
        state.update()
        return np.array(state.get_joint_group_positions(self._group)) if solved else None


def _start(node: BaseNode) -> Any:
    """It reads the parameter files on this process's command line, but no other argument."""
    namespace = node.get_namespace()
    options: dict[str, Any] = {} if namespace == "/" else {"name_space": namespace}
    rules = [rule for flag, rule in pairwise(sys.argv) if flag in ("-r", "--remap")]
    if remappings := dict(rule.split(":=", 1) for rule in rules if "__" not in rule):
        options["remappings"] = remappings
    try:
        return MoveItPy(node_name="leo_moveit", provide_planning_service=False, **options)
    except RuntimeError as error:
        raise InputError(f"MoveIt did not start; is the driver running? {error}") from error


def _solid(name: str, box: Box, frame: str) -> Any:
    return CollisionObject(
        header=convert.header(0, frame),
        id=name,
        pose=convert.matrix_to_pose(box.matrix),
        primitives=[SolidPrimitive(type=SolidPrimitive.BOX, dimensions=box.size.tolist())],
        primitive_poses=[convert.matrix_to_pose(np.eye(4))],
        operation=CollisionObject.ADD,
    )


def _removal(name: str) -> Any:
    return CollisionObject(id=name, operation=CollisionObject.REMOVE)


def _where(pose: Pose) -> str:
    return f"({', '.join(f'{value:.3f}' for value in pose.position)})"
