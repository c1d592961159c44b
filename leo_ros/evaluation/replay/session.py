"""Plays a recording to an agent, and puts each task to it when its time has come."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from time import perf_counter
from typing import Literal

import numpy as np
from tqdm import tqdm

from leo_ros.agent import Agent
from leo_ros.errors import InputError, NotFound
from leo_ros.evaluation.replay.judge import Verdict, judge
from leo_ros.evaluation.replay.tasks import Task, TasksFile
from leo_ros.perception.foresight import Foresight
from leo_ros.perception.scene import Scene
from leo_ros.sensors.jumps import JumpWatch
from leo_ros.sensors.playback import Playback, Played

GRACE = 1.0
"""Seconds by which a task may lie after the end of the recording."""


@dataclass(frozen=True, eq=False)
class Outcome:
    task: Task
    status: Literal["passed", "failed", "skipped"]
    verdict: Verdict
    frame_time: float | None = None
    """Of the newest frame in the map."""
    seconds: float = 0.0


class Witness:
    """Is told what happens, while the agent is still in that state."""

    def mapped(self, played: Played, ids: np.ndarray) -> None:
        """`ids` are the frame's objects."""

    def judged(self, outcome: Outcome, scene: Scene) -> None:
        """Only of tasks that were put to the agent."""


class Progress(tqdm, Witness):
    """A bar on standard error, if that is a terminal."""

    def __init__(self, playback: Playback) -> None:
        total = round(min(playback.duration, playback.end)) or None
        super().__init__(None, "replaying", total, leave=False, unit=" s", delay=1, disable=None)

    def mapped(self, played: Played, ids: np.ndarray) -> None:
        self.update(int(played.time) - self.n)


@dataclass
class Session:
    """The same recording, settings and profile give the same outcomes, whatever the load."""

    agent: Agent
    playback: Playback
    settings: TasksFile
    witnesses: Sequence[Witness] = ()
    outcomes: dict[Task, Outcome] = field(default_factory=dict)
    scene: Scene = field(default_factory=Scene)
    """At the end."""
    times: array[float] = field(default_factory=lambda: array("d"))
    """Of the frames that were mapped."""
    stages: defaultdict[str, array[float]] = field(
        default_factory=lambda: defaultdict(lambda: array("f"))
    )
    """The seconds that each stage took, each time."""
    seconds: float = 0.0
    """Of the whole run."""
    _jumps: JumpWatch = field(default_factory=JumpWatch)
    _refused: int = 0
    _refusal: str = ""

    def run(self) -> Session:
        self._warm_up({task.kind for task in self.settings.tasks})
        began = perf_counter()
        due = deque(sorted(self.settings.tasks, key=_time))
        frames = iter(self.playback)
        with closing(frames), ThreadPoolExecutor(1) as reader:
            for played, segmenting in _ahead(frames, reader):
                # A task from before the first frame waits for it.
                while due and self.times and _time(due[0]) < played.time - 1e-6:
                    self._put(due.popleft())
                self._map(played, segmenting)
        if not self.times:
            raise InputError(f"{self.playback.path}: no frame can be mapped: {self._refusal}")
        if self._refused:
            self.playback.note(f"the map refused {self._refused} frames: {self._refusal}")
        while due:
            self._put(due.popleft())
        with self._timed("label"):
            self.scene = self.agent.scene()
        self.seconds = perf_counter() - began
        if all(outcome.status == "skipped" for outcome in self.outcomes.values()) and self.outcomes:
            raise InputError("no task lies between the start and the end that were given")
        return self

    def _warm_up(self, kinds: set[str]) -> None:
        """So that no task's time includes the loading of a model."""
        self.agent.warm_up(model=bool(kinds - {"object", "part"}))
        if "part" in kinds:
            with suppress(NotFound, InputError):
                self.agent.ground("the handle")

    def _map(self, played: Played, segmenting: float) -> None:
        wanted, found = self.settings.frame.lstrip("/"), played.frame.frame_id
        if wanted and wanted != found:
            causes = "".join(f"; {note}" for note in self.playback.notes)
            raise InputError(f"the tasks are in the frame {wanted!r}, the map in {found!r}{causes}")
        self.stages["read"].append(played.reading)
        self.stages["decode"].append(played.decoding)
        try:
            with self._timed("map"):
                self._jumps.admit(played.frame)
                ids = self.agent.observe(played.frame)
        except InputError as error:  # A node would go on with the next frame too.
            self._refused, self._refusal = self._refused + 1, str(error)
            return
        self.stages["map"][-1] += segmenting
        self.times.append(played.time)
        for witness in self.witnesses:
            witness.mapped(played, ids)

    def _put(self, task: Task) -> None:
        playback, at = self.playback, _time(task)
        if at < playback.start or playback.end < at < math.inf:
            self.outcomes[task] = Outcome(task, "skipped", Verdict(False, "not in the played part"))
            return
        if playback.duration + GRACE < at < math.inf:
            late = Verdict(False, f"the recording ends at {playback.duration:.1f} s")
            self.outcomes[task] = Outcome(task, "failed", late)
            return
        with self._timed("label"):
            scene = self.agent.scene()
        with self._timed(task.kind):
            verdict = judge(task, self.agent, scene)
        when = self.times[-1], self.stages[task.kind][-1]
        outcome = Outcome(task, "passed" if verdict.passed else "failed", verdict, *when)
        self.outcomes[task] = outcome
        for witness in self.witnesses:
            witness.judged(outcome, scene)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        began = perf_counter()
        yield
        self.stages[stage].append(perf_counter() - began)


def _time(task: Task) -> float:
    return math.inf if task.at is None else task.at


def _ahead(frames: Iterator[Played], reader: ThreadPoolExecutor) -> Iterator[tuple[Played, float]]:
    """The next frame is read, decoded and segmented while this one is mapped.

    Each comes with the seconds of its segmenting.
    """
    foresight = Foresight()

    def fetch() -> tuple[Played, float] | None:
        if (played := next(frames, None)) is None:
            return None
        began = perf_counter()
        foresight.prepare(played.frame)
        return played, perf_counter() - began

    coming = reader.submit(fetch)
    while fetched := coming.result():
        coming = reader.submit(fetch)
        yield fetched
