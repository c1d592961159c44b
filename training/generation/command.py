"""What `leo generate` does for the tasks that a model writes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from leo_ros.errors import InputError
from leo_ros.perception.scene import Scene
from leo_ros_training.datasets import generated, graphs
from leo_ros_training.generation import journal, objects, prompts, scenes
from leo_ros_training.generation.chat import Chat, connect
from leo_ros_training.generation.journal import Job, Record

FURNITURE = 100
"""Generated objects for part questions, unless a count is given."""


def generate(
    task: str,
    out: Path,
    model: str,
    server: str | None = None,
    *,
    data: Path | None = None,
    recording: Path | None = None,
    meshes: Path | None = None,
    count: int | None = None,
    seed: int = 0,
    tokens: int = 768,
) -> dict[str, Any]:
    """Sends the first `count` prompts of a task, or all."""
    sources = {"data": data, "recording": recording, "meshes": meshes}
    given = {name: path for name, path in sources.items() if path is not None}
    takes = {"object-questions": ["meshes"], "part-questions": ["data"]}.get(task)
    takes = takes or ["data", "recording"]
    if len(given) > 1 or set(given) - set(takes) or not (given or task == "part-questions"):
        raise InputError(f"{task} takes {' or '.join(f'--{name}' for name in takes)}")
    for name, path in given.items():
        if not path.exists():
            raise InputError(f"--{name} {path}: no such file or folder")
    if meshes:
        jobs = objects.view_jobs(meshes, out, tokens)
    elif task not in prompts.SCENES:
        jobs = objects.part_jobs(data, count or FURNITURE, out, tokens)
    elif data:
        jobs = scenes.jobs(task, list(graphs.ssg(data)), tokens)
    else:
        assert recording
        jobs = _on_recording(task, recording, out, tokens)
    if not (chosen := dict(islice(jobs, count))):
        raise InputError(f"{next(iter(given.values()))} holds nothing to write {task} about.")
    source = next((f"{name} {path.resolve().name}" for name, path in given.items()), "generated")
    settings = {"task": task, "model": model, "seed": seed, "source": source}
    return journal.run(out, settings, chosen, partial(connect, model, server, bool(meshes)))


def mapped(recording: Path) -> Scene:
    from leo_ros.agent import Agent
    from leo_ros.sensors.files import read

    agent = Agent("nano")
    for frame in read(recording):
        agent.observe(frame)
    return agent.scene(look=True)


def _on_recording(task: str, recording: Path, out: Path, tokens: int) -> Iterator[tuple[str, Job]]:
    """The objects are kept beside the records, since no dataset holds them."""
    scene = mapped(recording)

    def keeping(job: Job, chat: Chat, rng: np.random.Generator) -> Record:
        return {"objects": generated.save_objects(scene, out)} | job(chat, rng)

    for name, job in scenes.jobs(task, [graphs.mapped(recording.resolve().name, scene)], tokens):
        yield name, partial(keeping, job)
