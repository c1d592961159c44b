"""The simulated arm, as a `skills.arm.Arm`."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco
import numpy as np

from leo_ros.perception.oriented import Pose
from leo_ros.perception.scene import Scene
from leo_ros.sensors.body import capsules
from leo_ros.sim import ur5
from leo_ros.sim.world import STEP, World
from leo_ros.skills import geometry
from leo_ros.skills.arm import Halt, Leg, Load, Workspace
from leo_ros.skills.tools import Gripper, Suction

_JOINT_SPEED = 2.0
_SPEED, _PUSH_SPEED = 0.3, 0.2
"""Means over a motion, in radians and in metres a second."""
_SEAL = 0.003
"""The widest gap that the cup's lip closes."""


class SimArm:
    """It plans no paths: free moves are straight in joint space, above the objects."""

    frame_id = "world"
    workspace = Workspace((0.15, -0.6, 0.0), (0.85, 0.6, 0.6))

    def __init__(self, world: World) -> None:
        self.world, self.tool = world, world.tool
        self.kinematics = ur5.Kinematics(world.tool)
        self.load: Load | None = None
        self._model, self._data = world.model, world.data
        self._weld = self._model.equality("suction").id
        self._own = self._model.body_rootid == self._model.body("arm").id
        self._closed = False

    @property
    def joints(self) -> np.ndarray:
        """Angles of `ur5.JOINTS`."""
        return self._data.qpos[:6].copy()

    def pose(self) -> Pose:
        return self.kinematics.forward(self.joints)

    def links(self) -> list[Pose]:
        """Of the base, and of the frames of `ur5.LINKS`."""
        bodies = np.flatnonzero(self._own)[: len(ur5.LINKS) + 1]
        xpos, xquat = self._data.xpos[bodies], np.roll(self._data.xquat[bodies], -1, axis=1)
        return [Pose(*each) for each in zip(xpos, xquat, strict=True)]

    def body(self) -> np.ndarray:
        joints = [*(link.position for link in self.links()), self.pose().position]
        tool = 0.07 if isinstance(self.tool, Gripper) else 0.035
        return capsules(joints, [0.08] * len(ur5.LINKS) + [tool])

    def prepare(self, scene: Scene, legs: Sequence[Leg], load: Load | None) -> None:
        for leg in legs:
            self.kinematics.inverse(leg.pose)

    def move(self, pose: Pose, halt: Halt) -> None:
        goal, here = self.kinematics.inverse(pose), self.pose()
        if here.position[2] < pose.position[2] - 0.01:  # An interrupted motion left it low.
            self.slide(
                Pose(np.array([*here.position[:2], pose.position[2]]), here.orientation), halt
            )
        goal[5] = self.joints[5] + (goal[5] - self.joints[5] + np.pi) % (2 * np.pi) - np.pi
        self._swing(goal, halt)

    def slide(self, pose: Pose, halt: Halt, guarded: bool = False) -> None:
        start, path = self.pose(), [self.joints]
        for each in geometry.line(start, pose, 0.015):
            path.append(self.kinematics.inverse(each, path[-1]))
        line = pose.position - start.position
        length = float(np.linalg.norm(line))
        speed = _SPEED if abs(line[2]) > length / 2 else _PUSH_SPEED
        self._follow(np.array(path), length / speed, halt, guarded)

    def park(self, halt: Halt) -> None:
        self._swing(ur5.PARKED, halt)

    def grasp(self, load: Load) -> None:
        self.load = load
        if isinstance(self.tool, Gripper):
            self._fingers(0.0)
            self._closed = True
        elif isinstance(self.tool, Suction):
            self._seal()

    def release(self, width: float) -> None:
        self._data.eq_active[self._weld] = self._closed = False
        if isinstance(self.tool, Gripper):
            self._fingers(width)
        self.world.wait(0.1)

    def holding(self) -> bool:
        if isinstance(self.tool, Gripper):
            return self._closed and bool(self._data.qpos[6:8].sum() > 0.002)
        return bool(self._data.eq_active[self._weld])

    def attach(self) -> None:
        """It plans no paths."""

    def detach(self) -> None:
        self.load = None

    def _fingers(self, width: float) -> None:
        self._data.ctrl[6:] = width / 2
        self.world.wait(0.4)

    def _seal(self) -> None:
        """Welds the nearest loose body that the cup touches to the tool."""
        model, data = self._model, self._data
        cup, owners = model.geom("cup").id, model.geom_bodyid
        loose = np.flatnonzero(~self._own[owners] & (model.body_dofnum[owners] > 0))
        gaps = [mujoco.mj_geomDistance(model, data, cup, geom, 0.01, None) for geom in loose]
        if min(gaps, default=1.0) > _SEAL:
            return
        body, tool = owners[loose[np.argmin(gaps)]], data.body("tool")
        offset = (data.xpos[body] - tool.xpos) @ tool.xmat.reshape(3, 3)
        turn = np.zeros(4)
        mujoco.mju_mulQuat(turn, tool.xquat * (1, -1, -1, -1), data.xquat[body])
        model.eq_obj2id[self._weld] = body
        model.eq_data[self._weld, :10] = [0, 0, 0, *offset, *turn]
        data.eq_active[self._weld] = True

    def _swing(self, goal: np.ndarray, halt: Halt) -> None:
        seconds = np.abs(goal - self.joints).max() / _JOINT_SPEED * (1 + self.holding())
        self._follow(np.array([self.joints, goal]), seconds, halt, False)

    def _follow(self, path: np.ndarray, seconds: float, halt: Halt, guarded: bool) -> None:
        """Drives the servos through evenly spaced joint waypoints, easing in and out."""
        time = np.linspace(0, 1, int(max(seconds, 0.3) / STEP))
        progress = time**2 * (3 - 2 * time) * (len(path) - 1)
        angles = np.stack([np.interp(progress, np.arange(len(path)), q) for q in path.T], axis=1)
        commands = angles + ur5.LAG * np.gradient(angles, STEP, axis=0)
        moving = self._own | self._touching(self._own) if guarded and self.holding() else self._own
        for command in [*commands, path[-1]]:
            if halt() or (guarded and self._touching(moving).any()):
                self._data.ctrl[:6] = self.joints
                break
            self._data.ctrl[:6] = command
            self.world.step()
        self.world.wait(0.06)

    def _touching(self, bodies: np.ndarray) -> np.ndarray:
        """Which other bodies are in contact with these, or welded to them."""
        pairs = self._model.geom_bodyid[self._data.contact.geom]
        touched = np.zeros_like(bodies)
        touched[pairs[bodies[pairs].any(axis=1)]] = True
        touched[self._model.eq_obj2id[self._weld]] |= bool(self._data.eq_active[self._weld])
        return touched & ~bodies
