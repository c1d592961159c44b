"""The MuJoCo tabletop with a Panda, behind what MoveIt expects of a robot's driver."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from ament_index_python.packages import PackageNotFoundError, get_package_share_path
from geometry_msgs.msg import Vector3, WrenchStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from leo_ros import msg
from leo_ros.errors import LeoError
from leo_ros.nodes import convert, episodes
from leo_ros.nodes.base import BaseNode, latched, run
from leo_ros.nodes.description import describe_arm
from leo_ros.nodes.settings import MoveItSettings, TabletopSettings, numbers, parse
from leo_ros.sim import panda
from leo_ros.sim.world import STEP

TICK = 0.02
_MOST_BEHIND = 2.0
"""Seconds of a pause that the physics makes up for."""
_DESCRIPTION = "moveit_resources_panda_description"


class PandaNode(BaseNode):
    """It keeps pace with the node's clock, as a real robot does, and publishes none."""

    def __init__(self) -> None:
        super().__init__("leo_panda")
        settings = self.read_settings(TabletopSettings)
        try:
            from leo_ros.nodes.controllers import GripperController, TrajectoryController

            urdf = _locate(f"package://{_DESCRIPTION}/urdf/panda.urdf").read_text()
        except (ImportError, PackageNotFoundError) as error:
            raise LeoError(f"this node needs control_msgs and {_DESCRIPTION}: {error}") from error
        arm = parse(MoveItSettings, describe_arm("panda", {})[0].parameters)
        self._episode = episodes.make(replace(settings, gripper=True), settings.sensor_model)
        self._world = world = self._episode.world
        settling = world.time
        world.mount(panda.describe(urdf, _locate), numbers(arm, "park"))
        world.wait(settling)
        trajectories = "panda_arm_controller/follow_joint_trajectory"
        self._controllers = (
            TrajectoryController(self, trajectories, world, panda.JOINTS),
            GripperController(self, arm.gripper_name, world, panda.FINGERS),
        )
        self._stepped, self._struck = self.now(), 0.0
        self._camera = episodes.Camera(self, self._episode)

        self._joints = self.create_publisher(JointState, "joint_states", 10)
        self._forces = self.create_publisher(WrenchStamped, "wrench", 10)
        self._scores = self.create_publisher(msg.Episode, "leo/sim/episode", latched())
        self.create_publisher(String, "robot_description", latched()).publish(String(data=urdf))
        standing = convert.transform(np.eye(4), convert.header(0, "world"), panda.BASE)
        self.create_publisher(TFMessage, "/tf_static", latched()).publish(
            TFMessage(transforms=[standing])
        )
        self.every(TICK, self._tick)
        self.every(1 / settings.rate, self._film)
        self.report(world=lambda: self._camera.health(greatest_force=round(self._struck, 1)))

    def _tick(self) -> None:
        now, world = self.now(), self._world
        self._stepped = min(max(self._stepped, now - _MOST_BEHIND), now)
        while self._stepped + STEP <= now:
            self._stepped += STEP
            for controller in self._controllers:
                controller.update()
            world.step()
        names = [*panda.JOINTS, *panda.FINGERS]
        joints = JointState(header=convert.header(now, ""), name=names)
        joints.position = world.data.qpos[: len(names)].tolist()
        joints.velocity = world.data.qvel[: len(names)].tolist()
        self._joints.publish(joints)
        force, wrench = world.force(), WrenchStamped(header=convert.header(now, panda.HAND))
        hand = world.data.body("tool").xmat.reshape(3, 3)
        wrench.wrench.force = convert.vector(Vector3, force @ hand)
        self._forces.publish(wrench)
        self._struck = max(self._struck, float(np.linalg.norm(force)))

    def _film(self) -> None:
        self._camera.shoot(self._stepped)
        self._scores.publish(episodes.score(self._episode, convert.header(self._stepped, "world")))


def _locate(url: str) -> Path:
    package, _, path = url.removeprefix("package://").partition("/")
    return get_package_share_path(package) / path


def main() -> None:
    run(PandaNode)
