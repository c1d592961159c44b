"""The real nodes and the simulator: one question, one instruction, a picture and an animation."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from sensor_msgs.msg import Image

from leo_ros.agent import Answer, check_text
from leo_ros.nodes import arm_messages, convert, part_messages
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.perception import overlay
from leo_ros.perception.parts import Part
from leo_ros.perception.scene import Scene
from leo_ros.sensors import messages
from leo_ros.sensors.frame import Frame
from leo_ros.sim.animation import Film
from leo_ros.sim.demo import CAMERA
from leo_ros.sim.openings import chest
from leo_ros.skills.manipulation import Action

PATIENCE = 1800.0
"""Seconds. A first run downloads the base models and exports them."""
_ARGUMENTS = {"arm": "sim", "execute": True, "rate": 3, "scene_timeout": PATIENCE}
_BUSY_MACHINE = {"max_scene_age": 20.0, "watchdog": 10.0}


class Outcome(NamedTuple):
    scene: Scene
    """Before the arm moved."""
    answer: Answer
    action: Action | None
    """The first motion; None if there was nothing to do."""
    steps: int
    parts: list[Part]
    """Those that the question names, at the chest of drawers."""


def run_demo(
    question: str,
    instruction: str,
    picture: Path,
    animation: Path,
    profile: str,
    task: str = "demo",
) -> Outcome:
    """`task` is the simulator's: "demo", or "chest", where the question is grounded too."""
    for text in (question, instruction):
        check_text(text)
    nodes = describe(_ARGUMENTS | _BUSY_MACHINE | {"profile": profile, "task": task})
    with (
        private_domain(),
        Processes(nodes) as processes,
        Client(timeout=PATIENCE, watch=processes.check) as client,
    ):
        progress(f"started the nodes: {', '.join(processes.running)}")
        client.until(lambda: client.scene.frames, "the first scene", 300)
        progress("the camera is mapped; loading the models (a first run downloads about 1 GB)")
        response = convert.require(client.ask(question))
        answer = Answer(response.answer, tuple(response.object_ids))
        parts = part_messages.read(client.ground(question).parts) if task == "chest" else []
        seen, scene = _next(client, "leo/overlay"), convert.scene_from_message(client.scene)
        film = Film()
        film.caption = question, f"Answer: {answer.text}"
        film.add(_next(client, "leo/sim/view"), 2.0)
        progress("moving the arm")
        result, action = _carry_out(client, instruction, film)
    film.save(animation)
    # The overlay already shows the objects; the poses and the words go on top of it.
    camera = chest().camera if task == "chest" else CAMERA
    canvas = Frame.from_rgbd(seen, np.ones(seen.shape[:2]), camera.K, camera.pose)
    caption = f"Question: {question}\nAnswer: {answer.text}\nInstruction: {instruction}"
    drawn = overlay.draw(canvas, np.zeros(canvas.shape, np.int32), None, action, caption, parts)
    PIL.Image.fromarray(drawn).save(picture)
    return Outcome(scene, answer, action, result.steps, parts)


def _carry_out(client: Client, instruction: str, film: Film) -> tuple[Any, Action | None]:
    actions: list[Action] = []

    def on_feedback(news: Any) -> None:
        film.caption = instruction, news.stage
        if not actions and (action := arm_messages.read_action(news)):
            actions.append(action)

    def on_view(view: Image) -> None:
        # How long the agent looks and decides depends on the machine, and nothing moves then.
        if actions and film.caption[1] not in ("look", "decide"):
            film.add(messages.color(view))

    views = client.node.create_subscription(Image, "leo/sim/view", on_view, 50)
    result = convert.require(client.manipulate(instruction, feedback=on_feedback))
    client.node.destroy_subscription(views)
    film.caption = instruction, "done"
    film.add(_next(client, "leo/sim/view"))
    return result, next(iter(actions), None)


def _next(client: Client, topic: str) -> np.ndarray:
    images: list[Image] = []
    subscription = client.node.create_subscription(Image, topic, images.append, 1)
    client.until(lambda: images, topic, 60)
    client.node.destroy_subscription(subscription)
    return messages.color(images[-1])


def progress(text: str) -> None:
    print(f"leo: {text}", file=sys.stderr)
