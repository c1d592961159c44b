"""Expert episodes on disk. docs/manipulation.md describes the format."""

from __future__ import annotations

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from leo_ros.errors import InputError
from leo_ros.sim.arm import SimArm
from leo_ros.sim.experts import expert_action, true_scene
from leo_ros.sim.tasks import Episode, make_episode
from leo_ros.skills.arm import Failure
from leo_ros.skills.manipulation import Action
from leo_ros.skills.sequence import Sequence

FORMAT, VERSION = "leo_ros.demonstration", 1


def generate(task: str, seed: int, out: Path, meshes: Path | None = None) -> Path | None:
    """Writes one episode of the training split. Returns its folder; None if the expert failed."""
    folder = out / f"{task}-{seed:06}"
    if folder.exists():
        raise InputError(f"{folder} exists. Choose another folder or seed.")
    episode = make_episode(task, "train", seed, meshes)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out, prefix=".") as scratch:
        draft = Path(scratch) / "episode"
        steps = _demonstrate(episode, draft)
        if not steps or episode.instruction() is not None:
            return None
        names = {index + 1: thing.name for index, thing in enumerate(episode.world.things)}
        record = {"format": FORMAT, "version": VERSION, "task": task, "seed": seed}
        _write_json(draft / "episode.json", record | {"objects": names, "steps": steps})
        draft.rename(folder)
    return folder


def _demonstrate(episode: Episode, folder: Path) -> list[dict[str, Any]]:
    sequence = Sequence(SimArm(episode.world), lambda: None, lambda stage: None)
    steps: list[dict[str, Any]] = []
    moved: list[int] = []
    while len(steps) < episode.max_steps and (text := episode.instruction()) is not None:
        scene = true_scene(episode.world)
        action = expert_action(episode, scene)
        if action is None or (action.object_id in moved and action.primitive != "push"):
            break  # A demonstration shows no fumbling.
        _write_frame(episode, folder / f"{len(steps):02}")
        try:
            sequence.run(action, scene, sequence.prepare(action, scene))
        except Failure:
            return []
        sequence.park()
        moved.append(action.object_id)
        steps.append({"instruction": text, **_fields(action), "reward": episode.reward()})
    return steps


def _fields(action: Action) -> dict[str, Any]:
    poses = {"pick": vars(action.pick), "place": vars(action.place) if action.place else None}
    return vars(action) | poses


def _write_frame(episode: Episode, folder: Path) -> None:
    camera = episode.camera
    frame, ids = episode.world.render(camera)
    assert frame.rgb is not None
    folder.mkdir(parents=True)
    depth = np.round(1000 * np.nan_to_num(frame.xyz[..., 2])).astype(np.uint16)
    for name, image in (("color", frame.rgb), ("depth", depth), ("instances", ids.astype("u1"))):
        Image.fromarray(image).save(folder / f"{name}.png")
    (fx, _, cx), (_, fy, cy), _ = camera.K
    optics = {"fx": fx, "fy": fy, "cx": cx, "cy": cy}
    optics |= {"width": camera.width, "height": camera.height}
    _write_json(folder / "frame.json", optics | {"camera_to_world": camera.pose})


def _write_json(file: Path, value: dict[str, Any]) -> None:
    file.write_text(json.dumps(value, indent=1, default=lambda array: array.tolist()))
