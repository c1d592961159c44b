"""The perception node: camera topics in, leo/scene and leo/occupancy out."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from nav_msgs.msg import OccupancyGrid
from rclpy.callback_groups import ReentrantCallbackGroup
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from leo_ros import msg
from leo_ros.agent import Agent
from leo_ros.errors import InputError
from leo_ros.nodes import base_messages, convert, part_messages
from leo_ros.nodes.arm_input import ArmInput
from leo_ros.nodes.base import ERROR, OK, WARN, BaseNode, Health, Jobs, Worker, latched, run
from leo_ros.nodes.camera_input import SILENCE, CameraInput
from leo_ros.nodes.labeller import Labeller
from leo_ros.nodes.map_store import MapStore
from leo_ros.nodes.markers import scene_markers
from leo_ros.nodes.pipeline import Pipeline
from leo_ros.nodes.settings import PerceptionSettings
from leo_ros.perception import overlay, warming
from leo_ros.perception.foresight import Foresight
from leo_ros.perception.occupancy import Floor
from leo_ros.sensors import body
from leo_ros.sensors.capture import Capture
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.jumps import JumpWatch
from leo_ros.skills.arm import Code, Failure, code_of
from leo_ros.srv import FindParts, MapFile


class _Reading(NamedTuple):
    capture: Capture
    frame: Frame
    masks: np.ndarray | None
    ignore: np.ndarray | None
    arm: np.ndarray | None


class PerceptionNode(BaseNode):
    """The executor only pairs messages. Workers segment, map, label and publish, side by side."""

    def __init__(self) -> None:
        super().__init__("leo_perception")
        settings = self.read_settings(PerceptionSettings)
        self._agent = Agent(settings.profile)
        warming.warm_up()

        self._map_lock, self._queue = threading.Lock(), threading.Lock()
        self._output_lock = threading.Lock()
        self._latest: tuple[Frame, np.ndarray] | None = None
        self._frames, self._masked = 0, False
        self._maps = 0
        """Counts resets, so that a result from before one is discarded."""
        self._foresight = Foresight()
        self._jumps, self._notice = JumpWatch(), ("", -SILENCE)
        self._floor: Floor | None = None
        """As last published."""
        self._store = MapStore(self._agent, settings.map_file)
        self._frames = int(self._store.start())

        self._grids = self.create_publisher(OccupancyGrid, "leo/occupancy", latched())
        self._heights = self.create_publisher(OccupancyGrid, "leo/obstacle_heights", latched())
        self._scenes = self.create_publisher(msg.Scene, "leo/scene", latched())
        self._markers = self.create_publisher(MarkerArray, "leo/markers", 1)
        self._overlays = self.create_publisher(Image, "leo/overlay", 1)
        self._mapper = Pipeline(self, self._read, self._map)
        period = 1 / settings.scene_rate
        self._publisher: Worker[None] = Worker(self, self._publish, period)
        self._labeller = Labeller(self, self._agent, period, lambda: self._publisher.submit(None))
        self._arm = ArmInput(self)
        self._camera = CameraInput(self, settings, self._on_capture)
        self._labeller.request()
        self._jobs, self._filer = Jobs(self), ThreadPoolExecutor(1)
        self.create_service(Trigger, "leo/reset", self._on_reset)
        self.create_service(
            MapFile, "leo/save_map", self._on_save, callback_group=ReentrantCallbackGroup()
        )
        self.create_service(
            MapFile, "leo/load_map", self._on_load, callback_group=ReentrantCallbackGroup()
        )
        self._surveyor = ThreadPoolExecutor(1)
        self.create_service(
            FindParts, "leo/parts", self._on_parts, callback_group=ReentrantCallbackGroup()
        )
        checks = {"camera": self._camera_health, "labels": self._labeller.health}
        if settings.map_file:
            saver: Worker[None] = Worker(self, lambda _: self._store.sync())
            self.every(settings.save_period, lambda: saver.submit(None))
            checks["map file"] = self._file_health
        self.report(**checks)

    def destroy_node(self) -> None:
        self._store.sync()
        if self._store.error:
            self.get_logger().error(self._store.error)
        super().destroy_node()

    @contextmanager
    def _map_access(self) -> Iterator[None]:
        """A fair lock: a mapper that is never idle would win a plain one back every time."""
        with self._queue:
            self._map_lock.acquire()
        try:
            yield
        finally:
            self._map_lock.release()

    def _on_capture(self, capture: Capture) -> None:
        """An arm at work hides things and carries them about, so the map waits for it."""
        if self._arm.is_still_at(capture.stamp):
            self._mapper.submit((capture, self._arm.body(self._camera.transforms, capture)))

    def _read(self, item: tuple[Capture, np.ndarray | None]) -> _Reading:
        capture, arm = item
        frame, masks, ignore = capture.decode()
        if arm is not None:
            ignore = body.covered(frame, arm) | (False if ignore is None else ignore)
        self._foresight.prepare(frame, masks, ignore)
        return _Reading(capture, frame, masks, ignore, arm)

    def _map(self, reading: _Reading) -> None:
        capture, frame, masks, ignore, arm = reading
        with self._map_access():
            if notice := self._jumps.admit(frame):
                self._notice = notice, time.monotonic()
            self._store.admit(frame)
            if self._latest and (mapped := self._latest[0].frame_id) != frame.frame_id:
                if capture.world_frame is None:
                    raise InputError(
                        f"the frame id changed from {mapped!r} to {frame.frame_id!r}, with no "
                        "transform to a world frame; call leo/reset to start a new map"
                    )
                self.get_logger().info(f"starting a new map in {frame.frame_id!r}")
                self._clear()
            if arm is not None and not self._masked:
                self._forget_arm(arm)
            self._masked = arm is not None
            self._latest = frame, self._agent.observe(frame, masks, ignore)
            self._frames += 1
            self._store.note_change()
        self._labeller.request()
        self._publisher.submit(None)

    def _forget_arm(self, arm: np.ndarray) -> None:
        """What was mapped of it before its node spoke would stay for ever, as it is now masked."""
        objects = self._agent.scene(look=False).objects
        if any(body.inside(thing.points, arm).mean() > 0.5 for thing in objects):
            self.get_logger().info("starting a new map without the arm")
            self._clear()

    def _publish(self, _: None) -> None:
        with self._map_access():
            scene, latest = self._agent.shapes(), self._latest
            maps, frames, labelled = self._maps, self._frames, self._labeller.labelled
            floor = self._agent.floor()
        scene = self._agent.recogniser.label(scene, look=False)
        # An object keeps its label while its newer views wait to be looked at.
        objects = tuple(
            replace(thing, label=known.label, embedding=known.embedding)
            if thing.embedding is None and (known := labelled.get(thing.id))
            else thing
            for thing in scene.objects
        )
        scene = replace(scene, objects=objects)
        message = convert.scene_to_message(scene)
        message.frames, message.label_error = frames, self._labeller.error
        message.unlabelled = [
            int(thing.id)
            for thing in objects
            if thing.embedding is None and thing.id not in labelled
        ]
        with self._output_lock:
            if maps != self._maps:
                return
            if self._floor is None or not np.array_equal(floor.cells, self._floor.cells):
                self._floor = floor
                self._grids.publish(base_messages.floor_to_message(floor, message.header))
                self._heights.publish(base_messages.floor_to_message(floor, message.header, True))
            self._scenes.publish(message)
        if self._markers.get_subscription_count():
            self._markers.publish(scene_markers(scene))
        if latest and self._overlays.get_subscription_count():
            picture = overlay.draw(*latest, scene)
            self._overlays.publish(convert.image(picture, "rgb8", message.header))

    def _clear(self) -> str:
        return self._start_anew(self._store.reset(), frames=0)

    def _start_anew(self, note: str, frames: int) -> str:
        """With the map's lock, once it has been replaced. A loaded map counts as one frame."""
        if note:
            self.get_logger().warning(note)
        with self._output_lock:
            self._maps, self._jumps = self._maps + 1, JumpWatch()
            self._latest, self._frames, self._floor = None, frames, None
            self._foresight = Foresight()
            self._labeller.forget()
            self._scenes.publish(msg.Scene())
        self._publisher.submit(None)
        return note

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            with self._map_access():
                response.message, response.success = self._clear(), True
        except Exception as error:
            response.message = self.explain(error)
        return response

    async def _on_save(self, request: Any, response: Any) -> Any:
        def save() -> str:
            if not self._frames:
                raise Failure(Code.NO_SCENE, "There is no map to save.")
            self._store.save(request.path)
            return ""

        return await self._serve(self._filer, save, response)

    async def _on_load(self, request: Any, response: Any) -> Any:
        def load() -> str:
            with self._map_access():
                note = self._start_anew(self._store.load(request.path), frames=1)
            self._labeller.request()
            return note

        return await self._serve(self._filer, load, response)

    async def _on_parts(self, request: Any, response: Any) -> Any:
        def survey() -> str:
            maps, latest = self._maps, self._latest
            if latest is None:
                raise Failure(Code.NO_SCENE, "Parts are found in camera frames, and none has come.")
            parts = self._agent.parts(request.since or None)
            if maps != self._maps:
                raise Failure(Code.STALE_SCENE, "The map was reset meanwhile.")
            response.header = convert.header(latest[0].stamp, latest[0].frame_id)
            response.parts = part_messages.write(parts)
            return ""

        return await self._serve(self._surveyor, survey, response)

    async def _serve(self, pool: ThreadPoolExecutor, work: Callable[[], str], response: Any) -> Any:
        try:
            response.status = convert.status(Code.DONE, await self._jobs.run(pool, work))
        except Exception as error:
            code = code_of(error, Code.INTERNAL_ERROR)
            response.status = convert.status(code, self.explain(error))
        return response

    def _file_health(self) -> Health:
        if error := self._store.error:
            return ERROR, error, {}
        return OK, f"kept in {self._store.path}", {}

    def _camera_health(self) -> Health:
        work = self._mapper.worker
        figures = {
            "frames": self._frames,
            "rejected": work.failures,
            "frame_ms": round(1000 * self._mapper.seconds),
        }
        problem = self._camera.problem()
        if time.monotonic() - work.failed_at < SILENCE or (work.failing and not problem):
            return ERROR if work.failing else WARN, f"frame rejected: {work.error}", figures
        if problem:
            return ERROR, problem, figures
        if self._publisher.failing:
            return ERROR, f"cannot publish: {self._publisher.error}", figures
        if time.monotonic() - self._notice[1] < SILENCE:
            return WARN, f"{self._notice[0]}; the map is kept", figures
        if self._arm.moving:
            return OK, "the map waits while the arm moves", figures
        if not (latest := self._latest):
            return WARN, "mapping the first frame", figures
        frame = latest[0]
        if frame.camera_to_world is None:
            fixed = ", the sensor's own frame: without a transform to a world it must not move"
            return WARN, f"mapping in {frame.frame_id!r}{fixed}", figures
        return OK, f"mapping in {frame.frame_id!r}", figures


def main() -> None:
    run(PerceptionNode)
