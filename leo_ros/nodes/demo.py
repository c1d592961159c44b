"""The real nodes and a simulated camera: one question, one instruction, one picture."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import PIL.Image
from sensor_msgs.msg import Image

from leo_ros.errors import LeoError
from leo_ros.msg import Status
from leo_ros.nodes import convert
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.nodes.sim_camera import CAMERA
from leo_ros.perception import overlay
from leo_ros.perception.scene import Scene
from leo_ros.sensors import messages
from leo_ros.sensors.frame import Frame

PATIENCE = 1800.0
"""Seconds. A first run downloads the base models and exports them."""


def run_demo(
    question: str, instruction: str, picture: Path, profile: str
) -> tuple[Scene, Any, Any]:
    """The scene, the answer and the action (None if nothing is left to do), as Agent gives them."""
    nodes = describe({"camera": "sim", "profile": profile, "scene_timeout": PATIENCE})
    with (
        private_domain(),
        Processes(nodes) as processes,
        Client(timeout=PATIENCE, watch=processes.check) as client,
    ):
        _progress(f"started the nodes: {', '.join(processes.running)}")
        client.until(lambda: client.scene.frames, "the first scene", 300)
        _progress("the camera is mapped; loading the models (a first run downloads about 1 GB)")
        response = _checked(client.ask(question))
        result = _checked(client.manipulate(instruction))
        overlays: list[Image] = []
        client.node.create_subscription(Image, "leo/overlay", overlays.append, 1)
        seen = messages.color(client.until(lambda: overlays, "the overlay", 60)[-1])
        scene = convert.scene_from_message(client.scene)
    answer = SimpleNamespace(text=response.answer, object_ids=list(response.object_ids))
    action = _action(result)
    # The overlay already shows the objects; the poses and the words go on top of it.
    canvas = replace(
        Frame.from_rgbd(seen, np.ones(seen.shape[:2]), CAMERA.K), camera_to_world=CAMERA.pose
    )
    caption = f"Question: {question}\nAnswer: {answer.text}\nInstruction: {instruction}"
    drawn = overlay.draw(canvas, np.zeros(canvas.shape, np.int32), action=action, caption=caption)
    PIL.Image.fromarray(drawn).save(picture)
    return scene, answer, action


def _checked(reply: Any) -> Any:
    if reply.status.code != Status.OK:
        raise LeoError(reply.status.message)
    return reply


def _action(result: Any) -> Any:
    if not result.primitive:
        return None
    pick, place = (
        SimpleNamespace(
            position=convert.numbers(stamped.pose.position),
            orientation=convert.numbers(stamped.pose.orientation),
        )
        if stamped.header.frame_id
        else None
        for stamped in (result.pick, result.place)
    )
    return SimpleNamespace(
        primitive=result.primitive,
        pick=pick,
        place=place,
        object_id=result.object_id or None,
        destination_id=result.destination_id or None,
    )


def _progress(text: str) -> None:
    print(f"leo: {text}", file=sys.stderr)
