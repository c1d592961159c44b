"""The real nodes and a simulated camera: one question, one instruction, one picture."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from sensor_msgs.msg import Image

from leo_ros.agent import Answer, check_text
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
from leo_ros.skills.manipulation import Action
from leo_ros.skills.poses import Pose

PATIENCE = 1800.0
"""Seconds. A first run downloads the base models and exports them."""


def run_demo(
    question: str, instruction: str, picture: Path, profile: str
) -> tuple[Scene, Answer, Action | None]:
    """The action is None if nothing is left to do."""
    for text in (question, instruction):
        check_text(text)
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
    answer = Answer(response.answer, tuple(response.object_ids))
    action = _action(result)
    # The overlay already shows the objects; the poses and the words go on top of it.
    canvas = Frame.from_rgbd(seen, np.ones(seen.shape[:2]), CAMERA.K, CAMERA.pose)
    caption = f"Question: {question}\nAnswer: {answer.text}\nInstruction: {instruction}"
    drawn = overlay.draw(canvas, np.zeros(canvas.shape, np.int32), action=action, caption=caption)
    PIL.Image.fromarray(drawn).save(picture)
    return scene, answer, action


def _checked(reply: Any) -> Any:
    if reply.status.code != Status.OK:
        raise LeoError(reply.status.message)
    return reply


def _action(result: Any) -> Action | None:
    if not result.primitive:
        return None
    pick, place = (
        Pose(convert.numbers(stamped.pose.position), convert.numbers(stamped.pose.orientation))
        for stamped in (result.pick, result.place)
    )
    has_place = result.primitive != result.PICK
    destination = result.destination_id or None
    return Action(
        result.primitive, pick, place if has_place else None, result.object_id, destination
    )


def _progress(text: str) -> None:
    print(f"leo: {text}", file=sys.stderr)
