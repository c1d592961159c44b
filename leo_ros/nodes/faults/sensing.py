"""Faults of the camera, the transforms, the clock and the clients."""

from __future__ import annotations

import math

import psutil
from rclpy.qos import ReliabilityPolicy

from leo_ros.msg import Status
from leo_ros.nodes.faults.camera import RATE
from leo_ros.nodes.faults.rigs import CameraRig, require, require_status
from leo_ros.srv import Ask

CLIENTS, QUESTIONS = 16, 6


def camera_unplugged(rig: CameraRig) -> None:
    rig.camera.unplug()
    _require_blindness(rig, "no publisher on")
    rig.camera.plug()


def resolution_changed(rig: CameraRig) -> None:
    height, width = rig.camera.frame.shape
    for size in ((width * 3 // 2, height * 3 // 2), (width, height)):
        rig.camera.resize(*size)
        rig.await_diagnosis("to {} x {}".format(*size))
        rig.require_recovery()


def transforms_late(rig: CameraRig) -> None:
    rig.camera.delay = 0.6
    _require_frames(rig)
    rig.require_work()
    rig.camera.delay = 8.0
    _require_blindness(rig, "missing transform")
    rig.camera.delay = 0.0


def transforms_missing(rig: CameraRig) -> None:
    rig.camera.delay = math.inf
    _require_blindness(rig, "missing transform")
    rig.camera.lose_transforms()
    rig.camera.delay = 0.0


def transforms_jumping(rig: CameraRig) -> None:
    rig.camera.shift[:] = 0.7, 0.4, 0
    _require_blindness(rig, "jumped by")
    rig.camera.shift[:] = 0


def clock_jumping_back(rig: CameraRig) -> None:
    """Within the transforms' history, and far beyond it."""
    for back in (6, 3600):
        rig.camera.epoch -= back
        rig.await_diagnosis("jumped back")
        rig.require_recovery()


def best_effort_publisher(rig: CameraRig) -> None:
    rig.camera.plug(ReliabilityPolicy.BEST_EFFORT)
    _require_frames(rig)
    rig.require_work()
    rig.camera.plug()


def ten_times_the_frame_rate(rig: CameraRig) -> None:
    memory = psutil.Process(rig.processes.running["perception"].pid).memory_info
    before, rig.camera.rate = memory().rss, 10 * RATE
    rig.wait(4)
    rig.require_work()
    rig.camera.rate = RATE
    require(memory().rss < before + 300e6, "frames pile up in memory")


def many_clients(rig: CameraRig) -> None:
    """Every request gets a reply: the right one, or that the node is busy."""
    clients = [rig.node.create_client(Ask, "leo/ask") for _ in range(CLIENTS)]
    rig.until(lambda: all(client.service_is_ready() for client in clients), "the service")
    rig.wait(1)
    question = Ask.Request(question="How many bowls are there?")
    calls = [client.call_async(question) for _ in range(QUESTIONS) for client in clients]
    rig.until(lambda: all(call.done() for call in calls), "a reply to every request", 60)
    replies = [call.result() for call in calls]
    for reply in replies:
        require_status(reply, Status.OK if reply.answer == "2" else Status.BUSY)
    require(any(reply.answer for reply in replies), "no request was answered")
    for client in clients:
        rig.node.destroy_client(client)


def _require_blindness(rig: CameraRig, cause: str) -> None:
    """It says why, gives no poses, and still answers from its map."""
    rig.await_diagnosis(cause)
    rig.await_diagnosis("the scene is stale")
    rig.require_refusal(Status.STALE_SCENE)
    rig.require_answers()
    rig.require_map()


def _require_frames(rig: CameraRig) -> None:
    enough = rig.scene.frames + 8
    rig.until(lambda: rig.scene.frames >= enough, "more frames to be mapped")


FAULTS = (
    camera_unplugged, resolution_changed, transforms_late, transforms_missing, transforms_jumping,
    clock_jumping_back, best_effort_publisher, ten_times_the_frame_rate, many_clients,
)  # fmt: skip
