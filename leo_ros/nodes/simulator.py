"""The MuJoCo tabletop as a robot: a camera's driver, an arm's driver and the clock."""

from __future__ import annotations

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import Any

import numpy as np
from rclpy.callback_groups import ReentrantCallbackGroup
from sensor_msgs.msg import Image, JointState
from std_srvs.srv import SetBool
from tf2_msgs.msg import TFMessage

from leo_ros import msg
from leo_ros.nodes import convert, episodes
from leo_ros.nodes.arm_server import ArmServer
from leo_ros.nodes.base import BaseNode, Jobs, latched, run
from leo_ros.nodes.clock_output import ClockOutput
from leo_ros.nodes.settings import EpisodeSettings, SimulatorSettings, parse
from leo_ros.sensors.transforms import pose_matrix
from leo_ros.sim import animation, ur5
from leo_ros.sim.arm import SimArm
from leo_ros.sim.tasks import Episode
from leo_ros.sim.world import STEP
from leo_ros.skills.arm import Code, Failure, code_of
from leo_ros.srv import NewEpisode

TICK = 0.04
"""Seconds between two messages on /clock, /tf and joint_states."""


class SimulatorNode(BaseNode):
    """One thread has the world: it runs the arm's commands, and lets time pass between them."""

    def __init__(self) -> None:
        super().__init__("leo_simulator")
        self._settings = self.read_settings(SimulatorSettings)
        self._steps = round(1 / STEP)  # A stamp of zero would mean "no time".
        self._due: dict[str, float] = {}
        self._idling, self._filming = False, True
        self._sensor = self._settings.sensor_model
        self._enter(episodes.make(self._settings, self._sensor))
        self._camera = episodes.Camera(self, self._episode)

        self._clocks = ClockOutput(self)
        self._transforms = self.create_publisher(TFMessage, "/tf", 100)
        self._joints = self.create_publisher(JointState, "joint_states", 10)
        self._episodes = self.create_publisher(msg.Episode, "leo/sim/episode", latched())
        self._views = self.create_publisher(Image, "leo/sim/view", 50)

        self._pool, self._jobs = ThreadPoolExecutor(1), Jobs(self)
        self._server = ArmServer(self, self._arm, self._settings, self._pool)
        self._idle_job = self._pool.submit(self._idle)
        self.every(TICK, self._tick)
        self.create_service(SetBool, "leo/sim/camera", self._on_camera)
        self.create_service(
            NewEpisode, "leo/sim/new_episode", self._on_new, callback_group=ReentrantCallbackGroup()
        )
        self.report(
            world=lambda: self._camera.health(time=round(self.now(), 1)), arm=self._server.health
        )

    def now(self) -> float:
        """Simulated time, which runs on from one episode to the next."""
        return self._steps * STEP

    def wind_down(self) -> bool:
        return self._server.wind_down()

    def destroy_node(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        super().destroy_node()

    def _enter(self, episode: Episode) -> None:
        self._episode, self._arm = episode, SimArm(episode.world)
        self._viewed: tuple[episodes.Still, np.ndarray] | None = None
        episode.world.on_step = self._on_step

    def _tick(self) -> None:
        if self._idle_job.done():
            finished, self._idle_job = self._idle_job, self._pool.submit(self._idle)
            finished.result()  # Has an error logged.

    def _idle(self) -> None:
        self._idling = True
        try:
            self._episode.world.wait(TICK)
        finally:
            self._idling = False
        if self._is_due("episode", 0.5):
            self._episodes.publish(self._score())

    def _on_step(self) -> None:
        self._steps += 1
        if not self._idling:
            now = time.monotonic()
            due = max(self._due.get("step", 0), now - TICK) + STEP / self._settings.speed
            self._due["step"] = due
            if due > now + 0.002:
                time.sleep(due - now)
        shooting = self._filming and self._is_due("camera", 1 / self._settings.rate)
        if self._is_due("state", 0.75 * TICK) or shooting:
            self._publish_state()
        if shooting:
            self._camera.shoot(self.now())
        # In step with the physics, so that a film of it runs evenly on any machine.
        viewing = self._steps % round(animation.INTERVAL / STEP) == 0
        if viewing and self._views.get_subscription_count():
            still = self._camera.still = self._camera.still.renewed()
            if self._viewed is None or self._viewed[0] is not still:
                self._viewed = still, animation.spectate(self._episode.world)
            self._views.publish(convert.image(self._viewed[1], "rgb8", self._header()))

    def _is_due(self, what: str, period: float) -> bool:
        now, due = time.monotonic(), self._due.get(what, -math.inf)
        if now >= due:
            self._due[what] = max(due + period, now + period / 2)
        return now >= due

    def _publish_state(self) -> None:
        header, data = self._header(), self._episode.world.data
        self._clocks.publish(header.stamp)
        joints = JointState(header=header, name=[f"{name}_joint" for name in ur5.JOINTS])
        joints.position, joints.velocity = data.qpos[:6].tolist(), data.qvel[:6].tolist()
        self._joints.publish(joints)
        names = ["base", *(f"{name}_link" for name in ur5.LINKS), "tool_tip"]
        links, parent, above = [], header, np.eye(4)
        for name, pose in zip(names, [*self._arm.links(), self._arm.pose()], strict=True):
            child = f"{self.get_namespace()}/{name}".lstrip("/")
            matrix = pose_matrix(pose.position, pose.orientation)
            links.append(convert.transform(np.linalg.inv(above) @ matrix, parent, child))
            parent, above = convert.header(self.now(), child), matrix
        self._transforms.publish(TFMessage(transforms=links))

    def _header(self) -> Any:
        return convert.header(self.now(), self._arm.frame_id)

    def _score(self) -> Any:
        return episodes.score(self._episode, self._header())

    async def _on_new(self, request: Any, response: Any) -> Any:
        def change(episode: Episode) -> Any:
            if self._server.busy:
                raise Failure(Code.BUSY, "The arm has a goal.")
            self._enter(episode)
            self._camera.still = episodes.Still(episode)
            self._server.use(self._arm)
            self._episodes.publish(score := self._score())
            return score

        try:
            given = {item.name: getattr(request, item.name) for item in fields(EpisodeSettings)}
            with ThreadPoolExecutor(1) as builder:  # Meanwhile the old world runs on.
                episode = await self._jobs.run(
                    builder, lambda: episodes.make(parse(EpisodeSettings, given), self._sensor)
                )
            response.episode = await self._jobs.run(self._pool, lambda: change(episode))
        except Exception as error:
            code = code_of(error, Code.INTERNAL_ERROR)
            response.status = convert.status(code, self.explain(error))
        return response

    def _on_camera(self, request: Any, response: Any) -> Any:
        self._filming, response.success = request.data, True
        return response


def main() -> None:
    run(SimulatorNode)
