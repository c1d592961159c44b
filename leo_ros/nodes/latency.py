"""`leo bench nodes`: the running nodes under a 30 Hz camera, and round trips to them."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from leo_ros import msg
from leo_ros.evaluation import workloads
from leo_ros.evaluation.timing import laps, peak_mb, spread
from leo_ros.evaluation.workloads import CAPTION, COUNT, HD, HERTZ, PART, SIZES
from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode, latched
from leo_ros.nodes.camera_output import CameraOutput
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.sensors.cameras import topics
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.messages import seconds

PATIENCE = 600
_WATCHED = 6.0
"""Seconds over which a rate is taken."""


def benchmark(
    data: Path | None = None, episodes: int = 7, seed: int = 0, profile: str = "nano"
) -> dict[str, float]:
    """This process is the camera. It streams on while the requests are timed."""
    clips = {"vga": workloads.desk(data, seed), "hd": workloads.sweep(seed, 20, HD)}
    arguments = {"profile": profile, "world_frame": "world", "scene_timeout": PATIENCE}
    nodes = describe(arguments | {f"{role}_topic": x for role, x in topics("sim").names.items()})
    with (
        private_domain(),
        Processes(nodes) as processes,
        Client(timeout=PATIENCE, watch=processes.check) as client,
        _Camera(client.node, clips["vga"]) as camera,
    ):

        def show(clip: list[Frame]) -> None:
            """Returns once a new map of it is labelled."""
            camera.clip = clip
            since = client.node.now()
            client.until(lambda: seconds(client.scene) > since, "a frame")
            client.reset()
            since = client.node.now()
            client.until(lambda: seconds(client.scene) > since, "a new map")
            answered(client.ask(COUNT))

        def timed(name: str, request: Callable[[str], Any], text: str) -> dict[str, float]:
            times = laps({name: lambda: answered(request(text))}, episodes)[name]
            return dict(zip((f"{name}_ms", f"{name}_p95_ms"), spread(times), strict=True))

        figures: dict[str, float] = {}
        for name, clip in clips.items():
            show(clip)
            figures |= {f"ros_{name}_{key}": x for key, x in _pace(client, camera).items()}
        for size, (count, shape) in SIZES.items():
            ros = partial("ros_{}{}".format, "large_" * (size == "large"))
            show(workloads.sweep(seed, count, shape, 1))
            figures |= timed(ros("act"), client.manipulate, workloads.instruction(seed, count))
            figures |= timed(ros("count"), client.ask, COUNT)
            figures |= timed(ros("caption"), client.ask, CAPTION)
            show(workloads.microwave(seed, shape))
            figures |= timed(ros("ground"), client.ground, PART)
        peaks = {f"ros_{name}_peak_mb": peak_mb(x.pid) for name, x in processes.running.items()}
    return figures | peaks


def answered(reply: Any) -> None:
    """Raises on a fault. To find nothing, or too much, is an answer too."""
    if reply.status.code not in (msg.Status.NOT_FOUND, msg.Status.AMBIGUOUS):
        convert.require(reply)


class _Camera(threading.Thread):
    """A context manager. Streams `clip` at `HERTZ`, and skips a frame that it is too late for."""

    def __init__(self, node: BaseNode, clip: list[Frame]) -> None:
        super().__init__()
        self.clip, self.sent = clip, 0
        self._output, self._done = CameraOutput(node, clip[0]), threading.Event()

    def __enter__(self) -> _Camera:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self.join()

    def run(self) -> None:
        while not self._done.wait(-time.monotonic() % (1 / HERTZ)):
            frames = self.clip + self.clip[::-1]
            self._output.publish(frames[self.sent % len(frames)])
            self.sent += 1


def _pace(client: Client, camera: _Camera) -> dict[str, float]:
    """Frames a second, sent and mapped, and the age of a scene's newest frame when it arrives."""
    heard: list[tuple[float, int, float]] = []

    def note(scene: Any) -> None:
        heard.append((seconds(scene), scene.frames, client.node.now() - seconds(scene)))

    subscription = client.node.create_subscription(msg.Scene, "leo/scene", note, latched())
    sent, start = camera.sent, time.monotonic()
    client.until(lambda: len(heard) > 2 and heard[-1][0] > heard[1][0] + _WATCHED, "scenes")
    offered = (camera.sent - sent) / (time.monotonic() - start)
    client.node.destroy_subscription(subscription)
    stamps, frames, ages = zip(*heard[1:], strict=True)  # The first was latched.
    median, p95 = spread([1000 * age for age in ages])
    mapped = (frames[-1] - frames[0]) / (stamps[-1] - stamps[0])
    return {"camera_hz": offered, "mapped_hz": mapped, "scene_ms": median, "scene_p95_ms": p95}
