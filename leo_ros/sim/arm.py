"""The simulated arm, as a `skills.arm.Arm`."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco
import numpy as np

from leo_ros.perception.oriented import Pose
from leo_ros.perception.scene import Scene
from leo_ros.sensors.body import capsules
from leo_ros.sim import detours, ur5
from leo_ros.sim.furnished import Furnished
from leo_ros.sim.world import STEP, World
from leo_ros.skills import geometry, yielding
from leo_ros.skills.arm import Code, Failure, Halt, Leg, Load, Workspace
from leo_ros.skills.tools import Gripper, Suction

_JOINT_SPEED = 2.0
_SPEED, _PUSH_SPEED, _CREEP = 0.3, 0.2, 0.05
"""Means over a motion, in radians and in metres a second."""
_SEAL = 0.003
"""The widest gap that the cup's lip closes."""
_SPACING, _JUMP = 0.015, 0.8
"""Metres between two poses of a line, and the most radians that a joint may need for that.

A plan keeps well within it, as the true way of a handle differs.
"""
_WRIST_RADIUS = 0.05
_BEFORE_FURNITURE = Workspace((0.15, -0.7, 0.05), (1.0, 0.7, 0.9))


class SimArm:
    """Free moves are straight in joint space, above the objects. Only furniture is gone round."""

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
        self._furniture: dict[int, geometry.Box] = {}
        if isinstance(world, Furnished):
            self.workspace = _BEFORE_FURNITURE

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
        self._furniture = {}
        if load is None or not load.jointed:
            for leg in legs:
                self.kinematics.inverse(leg.pose)
            return
        self._furniture = {item.id: geometry.Box.of(item) for item in scene.objects}
        joints = self.joints
        for leg in legs:
            if leg.straight:
                joints = self._line(joints, leg.pose, _JUMP / 4)[-1]
                if leg.pose.backed_off(ur5.WRIST).position[2] < _WRIST_RADIUS:
                    raise Failure(Code.UNREACHABLE, "The wrist would hit the floor.")
            else:
                joints = self._route(joints, self._posture(leg.pose))[-1]

    def move(self, pose: Pose, halt: Halt) -> None:
        goal, here = self._posture(pose), self.pose()
        # An interrupted motion may have left it low.
        if here.position[2] < pose.position[2] - 0.01 and not self._furniture:
            self.slide(
                Pose(np.array([*here.position[:2], pose.position[2]]), here.orientation), halt
            )
        self._swing(goal, halt)

    def slide(self, pose: Pose, halt: Halt, guarded: bool = False) -> None:
        line = pose.position - self.pose().position
        length = float(np.linalg.norm(line))
        speed = _SPEED if abs(line[2]) > length / 2 else _PUSH_SPEED
        if guarded and self._furniture:  # A finger may brush a handle.
            speed, halt, guarded = _CREEP, yielding.until_contact(self.force, halt), False
        self._drive(self._line(self.joints, pose), length / speed, halt, guarded)

    def follow(self, path: Sequence[Pose], halt: Halt) -> None:
        yielding.follow(self, self.force, path, halt)

    def force(self) -> np.ndarray:
        return self.world.force()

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
        """It plans no paths with a load."""

    def detach(self) -> None:
        if self.load is not None and self.load.jointed:
            self._furniture[self.load.item.id] = geometry.carried(self.load, self.pose())
        self.load = None

    def _posture(self, pose: Pose) -> np.ndarray:
        goal = self.kinematics.inverse(pose)
        goal[5] = self.joints[5] + (goal[5] - self.joints[5] + np.pi) % (2 * np.pi) - np.pi
        return goal

    def _line(self, joints: np.ndarray, pose: Pose, jump: float = _JUMP) -> np.ndarray:
        path = [joints]
        for each in geometry.line(self.kinematics.forward(joints), pose, _SPACING):
            path.append(self.kinematics.inverse(each, path[-1]))
            if self._furniture and np.abs(path[-1] - path[-2]).max() > jump:
                where = ur5.numbers(each.position.round(3))
                raise Failure(Code.UNREACHABLE, f"A joint would have to jump at ({where}).")
        return np.array(path)

    def _route(self, start: np.ndarray, goal: np.ndarray) -> list[np.ndarray]:
        boxes = list(self._furniture.values())
        return detours.route(self.kinematics, start, goal, boxes) if boxes else [goal]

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
        hit = (
            yielding.until_contact(self.force, lambda: False) if self._furniture else lambda: False
        )
        for stop in self._route(self.joints, goal):
            seconds = np.abs(stop - self.joints).max() / _JOINT_SPEED * (1 + self.holding())
            self._drive(np.array([self.joints, stop]), seconds, lambda: halt() or hit(), False)
            if self._furniture and not halt() and np.abs(stop - self.joints).max() > 0.1:
                raise Failure(Code.ARM_FAULT, "The hand met something on its way.")

    def _drive(self, path: np.ndarray, seconds: float, halt: Halt, guarded: bool) -> None:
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
