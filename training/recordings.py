"""Training samples from a recording: each task with the map that it was put on.

A sample holds what the user wrote and no model's reading of it, so it outlives the weights.
docs/replay.md describes the format.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from leo_ros.agent import Agent
from leo_ros.errors import InputError
from leo_ros.evaluation.replay.session import Outcome, Witness
from leo_ros.evaluation.replay.tasks import Task, parse_task
from leo_ros.perception.scene import Scene
from leo_ros.schema import naming

FORMAT, VERSION, INDEX = "leo_ros.samples", 1, "samples.json"


class SampleWriter(Witness):
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._draft = TemporaryDirectory(prefix="leo-")
        self._maps: dict[float | None, str] = {}
        self._samples: list[dict[str, Any]] = []

    def judged(self, outcome: Outcome, scene: Scene) -> None:
        if outcome.frame_time not in self._maps:
            name = self._maps[outcome.frame_time] = f"{len(self._maps):04}.map"
            self._agent.save(Path(self._draft.name, name))
        task = asdict(outcome.task, dict_factory=_given)
        self._samples.append({"map": self._maps[outcome.frame_time], "task": task})

    def save(self, folder: Path) -> int:
        """Into a new folder. Gives the number of samples."""
        content = {"format": FORMAT, "version": VERSION, "samples": self._samples}
        with self._draft as draft:
            shutil.copytree(draft, folder)
        (folder / INDEX).write_text(json.dumps(content, indent=1))
        return len(self._samples)


def load(
    folder: Path, agent: Agent, wanted: Callable[[Task], bool] = lambda _: True
) -> Iterator[tuple[Task, Scene]]:
    """Replaces the agent's map with that of each wanted sample in turn."""
    with naming(str(folder / INDEX)):
        try:
            content = json.loads((folder / INDEX).read_bytes())
            found = content["format"], content["version"]
            if found != (FORMAT, VERSION):
                raise InputError(f"it is {found[0]} {found[1]}; this release reads {FORMAT} 1.")
            samples = [(Path(x["map"]).name, parse_task(x["task"])) for x in content["samples"]]
        except (json.JSONDecodeError, UnicodeError, LookupError, TypeError) as error:
            raise InputError("it is not what leo replay --samples writes.") from error
    loaded, scene = "", Scene()
    for name, task in (sample for sample in samples if wanted(sample[1])):
        if name != loaded:
            agent.load(folder / name)
            loaded, scene = name, agent.scene()
        yield task, scene


def _given(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in fields if value not in (None, "", ())}
