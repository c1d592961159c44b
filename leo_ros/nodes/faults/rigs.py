"""Three robots of real processes, and what each must show after a fault."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, TypeVar

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState

from leo_ros.errors import LeoError
from leo_ros.msg import Status
from leo_ros.nodes import base_messages, convert
from leo_ros.nodes.base import OK
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.faults.camera import FaultyCamera
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.sensors.messages import seconds
from leo_ros.srv import MapFile, NewEpisode

R = TypeVar("R", bound="Rig")
INSTRUCTION = "put the red block in the green bowl"
PATIENCE, FIRST_START = 300, 900
"""Seconds. The first start may have to download and export the models."""


def require(condition: object, harm: str) -> None:
    if not condition:
        raise LeoError(harm)


def require_status(reply: Any, *codes: int) -> None:
    require(reply.status.code in codes, f"status {reply.status.code}: {reply.status.message}")


class Rig(Client):
    """Its limits are wide, so that a busy machine is no fault."""

    ARGUMENTS: ClassVar[dict[str, Any]]
    CHECKS: ClassVar[tuple[str, ...]] = (
        "leo_perception: camera", "leo_perception: labels", "leo_perception: map file",
        "leo_agent: model", "leo_agent: scene",
    )  # fmt: skip
    REACH: ClassVar[float] = 0.02
    """Metres within which an object counts as kept."""
    MAY_CHANGE: ClassVar[float] = 0.0
    """The share of the objects that a goal may move, or see anew."""

    def __init__(self, processes: Processes, folder: Path, profile: str) -> None:
        super().__init__(timeout=PATIENCE, watch=processes.check)
        self.processes, self.folder, self.map_file = processes, folder, folder / "robot.map"
        shared = {"profile": profile, "map_file": str(self.map_file), "save_period": 2}
        self.arguments: dict[str, Any] = {"max_scene_age": 3, "scene_timeout": PATIENCE}
        self.arguments |= shared | self.ARGUMENTS
        self._before = np.zeros((0, 3))

    @classmethod
    @contextmanager
    def running(cls: type[R], profile: str = "nano") -> Iterator[R]:
        with (
            private_domain(),
            TemporaryDirectory(prefix="leo-") as folder,
            Processes() as processes,
        ):
            rig = cls(processes, Path(folder), profile)
            with rig:
                rig.boot()
                yield rig

    def boot(self) -> None:
        for node in describe(self.arguments):
            self.start(node.executable)
        self.await_health(FIRST_START)

    def start(self, name: str, environment: dict[str, str] | None = None, **options: Any) -> None:
        nodes = describe(self.arguments | options, use_sim_time=True)
        self.processes.start(next(x for x in nodes if x.executable == name), environment)

    def kill(self, name: str) -> None:
        self.require_quiet_logs(name)
        process = self.processes.running.pop(name)
        process.kill()
        process.wait()

    def wait(self, duration: float) -> None:
        end = time.monotonic() + duration
        self.until(lambda: time.monotonic() > end, "time to pass")

    def await_health(self, timeout: float = PATIENCE) -> None:
        self.diagnostics.clear()
        self.until(lambda: all(map(self.is_well, self.CHECKS)), "good diagnostics", timeout)

    def await_diagnosis(self, *causes: str) -> None:
        """Until some node's warning, error or last fault has one of these words."""

        def named() -> bool:
            found = list(self.diagnostics.values())
            said = [status.message for status in found if status.level != OK]
            said += [x.value for status in found for x in status.values if x.key == "last_fault"]
            return any(cause in text for cause in causes for text in said)

        self.diagnostics.clear()
        self.until(named, f"a diagnostic that says {causes[0]!r}")

    def prepare(self) -> None:
        """Notes what is mapped, and has it saved, as it is every `save_period`."""
        self.until(lambda: self.scene.objects and not self.scene.unlabelled, "labelled objects")
        self._before = self.centers()
        require_status(self.call(MapFile, "leo/save_map"), Status.OK)

    def centers(self) -> np.ndarray:
        objects = convert.scene_from_message(self.scene).objects
        return np.reshape([item.center for item in objects], (-1, 3))

    def require_map(self) -> None:
        apart = np.linalg.norm(self._before[:, None] - self.centers(), axis=2)
        lost = (apart.min(axis=1, initial=np.inf) > self.REACH).sum()
        require(lost <= self.MAY_CHANGE * len(apart), f"{lost} of {len(apart)} objects are lost")

    def require_recovery(self) -> None:
        """With the fault gone: all is well, the map is there, and it moves only when asked."""
        self.await_health()
        self.require_rest()
        self.require_map()
        self.require_work()
        self.require_quiet_logs(*self.processes.running)

    def require_quiet_logs(self, *names: str) -> None:
        for name in names:
            _, found, rest = self.processes.log(name).partition("Traceback")
            require(not found, f"{name} logged {found}{rest[:3000]}")

    def require_rest(self) -> None:
        raise NotImplementedError

    def require_work(self) -> None:
        raise NotImplementedError


class CameraRig(Rig):
    """Perception and the agent, on a camera and a clock that the faults control.

    With no arm, the published poses stand for motion.
    """

    ARGUMENTS: ClassVar = {"camera": "realsense", "world_frame": "odom"} | FaultyCamera.TOPICS

    def __init__(self, processes: Processes, folder: Path, profile: str) -> None:
        super().__init__(processes, folder, profile)
        self.camera, self._unasked = FaultyCamera(self.node), 0
        self.node.create_subscription(PoseStamped, "leo/pick_pose", self._on_pose, 10)

    def require_refusal(self, *codes: int) -> None:
        result = self.manipulate(INSTRUCTION)
        require_status(result, *codes)
        require(not result.primitive, "a refused goal gave poses")

    def require_answers(self) -> None:
        reply = self.ask("How many bowls are there?")
        require(reply.answer == "2", f"it counts {reply.answer!r} bowls: {reply.status.message}")

    def require_rest(self) -> None:
        require(self._unasked <= 0, "poses were published for no goal")

    def require_map(self) -> None:
        super().require_map()
        require(len(self.scene.objects) == len(self._before), "the map has objects twice")

    def require_work(self) -> None:
        self.require_answers()
        self._unasked = -1
        result = self.manipulate(INSTRUCTION)
        require_status(result, Status.OK)
        miss = np.linalg.norm(convert.numbers(result.pick.pose.position)[:2] - self.camera.block)
        require(miss < 0.02, f"the pick is {miss:.2f} m off the block")
        self.until(lambda: not self._unasked, "the pose on leo/pick_pose")

    def _on_pose(self, _: Any) -> None:
        self._unasked += 1


class MovingRig(Rig):
    """A simulated robot that carries goals out."""

    BODY: ClassVar[tuple[Any, str]]
    """The type and topic that give its true position."""

    def __init__(self, processes: Processes, folder: Path, profile: str) -> None:
        super().__init__(processes, folder, profile)
        self.last: dict[str, Any] = {}
        """The newest message of each topic that it follows."""
        self.follow(*self.BODY)

    def follow(self, kind: Any, topic: str, qos: Any = 1) -> None:
        self.node.create_subscription(kind, topic, lambda x: self.last.update({topic: x}), qos)

    def next(self, topic: str) -> Any:
        self.last.pop(topic, None)
        return self.until(lambda: self.last.get(topic), topic)

    @property
    def simulated_time(self) -> float:
        return seconds(self.last[self.BODY[1]])

    def after(self, duration: float) -> float:
        """Lets so many simulated seconds pass, and gives the time then."""
        due = seconds(self.next(self.BODY[1])) + duration
        self.until(lambda: self.simulated_time >= due, "simulated time")
        return self.simulated_time

    def position(self, after: float = 0.0) -> np.ndarray:
        self.after(after)
        return self._read(self.last[self.BODY[1]])

    def is_moving(self, period: float = 0.2) -> bool:
        return bool(np.abs(self.position() - self.position(period)).max() > 2e-3)

    def set_to_work(self) -> Any:
        """The handle of a goal that has the robot moving now."""
        handle = self.send()
        ended = handle.get_result_async()
        self.until(lambda: ended.done() or self.is_moving(), "motion")
        require(not ended.done(), f"the goal ended early: {ended.done() and ended.result()}")
        return handle

    def await_rest(self, limit: float = 30.0) -> None:
        self.until(lambda: not self.is_moving(0.5), "the robot to stop", limit)

    def require_rest(self) -> None:
        require(not self.is_moving(1.0), "the robot moves with no goal")

    def require_work(self) -> None:
        handle = self.set_to_work()
        handle.cancel_goal_async()
        require_status(self.finish(handle), Status.CANCELED)
        self.await_rest()

    def send(self) -> Any:
        raise NotImplementedError

    def _read(self, body: Any) -> np.ndarray:
        raise NotImplementedError


class ArmRig(MovingRig):
    ARGUMENTS: ClassVar = {"arm": "sim", "execute": True, "rate": 3, "watchdog": 2, "speed": 2}
    CHECKS = (*Rig.CHECKS, "leo_agent: arm", "leo_simulator: arm")
    BODY, MAY_CHANGE = (JointState, "joint_states"), 0.3

    def send(self) -> Any:
        return self.send_goal(INSTRUCTION)

    def prepare(self) -> None:
        self._new_table()
        super().prepare()

    def require_work(self) -> None:
        self._new_table()
        super().require_work()

    def _new_table(self) -> None:
        """The block is back in its place and the arm parked, and the map has seen that."""
        reply = self.call(NewEpisode, "leo/sim/new_episode", task="demo")
        since = seconds(convert.require(reply).episode) + 1.5
        self.until(lambda: seconds(self.scene) > since, "frames of the new table")

    def _read(self, body: Any) -> np.ndarray:
        return np.array(body.position)


class BaseRig(MovingRig):
    """Its motors stop half a second after the last twist, as ros2_control's do."""

    ARGUMENTS: ClassVar = {
        "base": "sim", "execute": True, "seed": 1001, "world_frame": "map", "house_rate": 4,
        "base_radius": 0.17, "base_watchdog": 2, "max_scene_age": 6, "motor_timeout": 0.5,
    }  # fmt: skip
    CHECKS = (*Rig.CHECKS, "leo_agent: base", "leo_base: base", "leo_house: world")
    BODY, REACH, MAY_CHANGE = (PoseStamped, "leo/sim/pose"), 0.6, 0.35

    def send(self) -> Any:
        return self.set_off("go to the toilet")  # This house has none, so the search lasts.

    def _read(self, body: Any) -> np.ndarray:
        return base_messages.pose_from_message(body.pose)
