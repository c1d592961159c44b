"""Pairs a camera's messages by stamp and waits for their transforms. Live and in bags alike."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from leo_ros.sensors.cameras import Topics
from leo_ros.sensors.capture import Capture
from leo_ros.sensors.messages import frame_name, seconds
from leo_ros.sensors.transforms import ExpiredTransform, MissingTransform, TransformBuffer

SIMULTANEOUS = 0.002
"""Seconds. A message this close is taken without waiting for a closer one."""


class _Wait(Exception):
    """A later message may complete the capture."""


class _Drop(Exception):
    """Nothing can complete it."""


class Synchronizer:
    """Each depth image or cloud gets the nearest message of every other role, and its pose.

    `world` is the frame of the results. "" finds a conventional one in the tree and uses the
    sensor's own until there is one; "none" always uses the sensor's. Not thread-safe.
    """

    def __init__(
        self, topics: Topics, world: str = "", slop: float = 0.05, queue_size: int = 30
    ) -> None:
        self.topics = topics
        self.transforms = TransformBuffer()
        self.problem = ""
        """Why no capture has come out since the last one did."""
        self.last_loss = ""
        """Why the last frame to be dropped was."""
        self._world = world.lstrip("/")
        self._found_world: str | None = None
        self._slop = slop
        self._lead = "cloud" if topics.cloud else "depth"
        self._infos: dict[str, Any] = {}
        self._queues: dict[str, deque[Any]] = {
            role: deque(maxlen=queue_size) for role in topics.names if not role.endswith("_info")
        }

    def add(self, role: str, message: Any) -> None:
        if role not in self._queues:
            self._infos[role] = message  # Often sent once, or with no stamp.
            return
        queue = self._queues[role]
        if queue and seconds(message) < seconds(queue[-1]):
            queue.clear()  # The clock has jumped back.
            self.last_loss = "the stamps jump back"
        if role == self._lead and len(queue) == queue.maxlen:
            self.last_loss = self.problem
        queue.append(message)

    def captures(self, final: bool = False, paused: bool = False) -> Iterator[Capture]:
        """Those that are complete now, oldest first. `final`: no more messages will come.

        When the camera has `paused`, a match is taken though a nearer one may yet come.
        """
        waiting = self._queues[self._lead]
        while waiting:
            try:
                capture = self._complete(waiting[0], final, paused)
            except (_Drop, ExpiredTransform) as error:
                self.problem = self.last_loss = str(error)
                waiting.popleft()
            except (_Wait, MissingTransform) as error:
                self.problem = str(error) or self.problem
                if not final:
                    return
                self.last_loss = self.problem
                waiting.popleft()
            else:
                self.problem = ""
                waiting.popleft()
                yield capture

    def _complete(self, lead: Any, final: bool, paused: bool) -> Capture:
        stamp = seconds(lead)
        parts = {self._lead: lead, **self._infos}
        for role, topic in self.topics.names.items():
            if role not in parts:
                if not self._queues.get(role):
                    raise _Wait(f"no message on {topic}")
                # Instance ids fit only the very image that they were made from.
                reference = "color" if role == "masks" and "color" in parts else self._lead
                at = seconds(parts[reference])
                parts[role] = self._nearest(role, reference, at, final, paused)
        sensor = frame_name(parts.get("color", lead))
        try:
            depth_to_sensor = self.transforms.lookup(sensor, frame_name(lead), stamp)
        except MissingTransform as error:
            raise type(error)(
                f"depth is not registered to colour, and there is a {error}"
            ) from None
        world = self._world_of(sensor)
        pose: np.ndarray | None = None
        if world is not None:
            pose = self.transforms.lookup(world, sensor, stamp)
        return Capture(self.topics, parts, stamp, sensor, world, pose, depth_to_sensor)

    def _nearest(self, role: str, reference: str, stamp: float, final: bool, paused: bool) -> Any:
        slop = SIMULTANEOUS if role == "masks" else self._slop
        queue = self._queues[role]
        while len(queue) > 1 and abs(seconds(queue[1]) - stamp) <= abs(seconds(queue[0]) - stamp):
            queue.popleft()
        gap = seconds(queue[0]) - stamp
        settled = final or seconds(queue[-1]) >= stamp - SIMULTANEOUS
        if abs(gap) > slop:
            names = self.topics.names
            raise (_Drop if settled else _Wait)(
                f"the stamps of {names[role]} and {names[reference]} are {abs(gap):.3f} s apart; "
                f"at most {slop:g} s is allowed"
            )
        if not (settled or paused):
            raise _Wait
        return queue[0]

    def _world_of(self, sensor: str) -> str | None:
        if self._world:
            return None if self._world == "none" else self._world
        # Once there has been a world, losing it is a fault and no reason to change frames.
        self._found_world = self.transforms.world_of(sensor) or self._found_world
        return self._found_world
