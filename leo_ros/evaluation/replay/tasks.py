"""The tasks file: what should happen in a recording. docs/replay.md describes the format."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from leo_ros import schema
from leo_ros.agent import check_text
from leo_ros.errors import InputError
from leo_ros.evaluation.replay.regions import Region
from leo_ros.schema import Between, Share
from leo_ros.sensors.discovery import Choice

MAX_BYTES = 1_000_000
RATE = 10.0
Seconds = Annotated[float, Between(0, 1_000_000)]
Rate = Annotated[float, Between(0.01, 1_000_000)]


@dataclass(frozen=True, kw_only=True)
class Task:
    kind: ClassVar[str]
    """Also the key that holds its words."""
    at: Seconds | None = None
    """From the start of the recording. None: at its end."""
    name: str = ""

    @property
    def text(self) -> str:
        return str(getattr(self, self.kind))

    @property
    def regions(self) -> dict[str, Region]:
        return {key: value for key, value in vars(self).items() if isinstance(value, Region)}

    def _require(self, *keys: str) -> None:
        """Something is to be checked: one of `keys`, or else the outcome."""
        check_text(self.text)
        given, outcome = [key for key in keys if getattr(self, key)], getattr(self, "outcome", None)
        if not (given or outcome):
            raise InputError(f"it checks nothing; give {' or '.join(map(repr, keys))}.")
        if given and outcome:
            raise InputError(f"'outcome: {outcome}' and '{given[0]}' exclude each other.")


@dataclass(frozen=True, kw_only=True)
class Question(Task):
    kind = "question"
    question: str
    answers: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()
    conversation: str | None = None

    def __post_init__(self) -> None:
        self._require("answers", "mentions")
        for text in (*self.answers, *self.mentions):
            check_text(text)


@dataclass(frozen=True, kw_only=True)
class Presence(Task):
    kind = "object"
    object: str
    region: Region | None = None
    count: Annotated[int, Between(0, 10_000)] | None = None
    """None: at least one."""

    def __post_init__(self) -> None:
        check_text(self.object)


@dataclass(frozen=True, kw_only=True)
class Instruction(Task):
    kind = "instruction"
    instruction: str
    pick: Region | None = None
    place: Region | None = None
    outcome: Literal["refused", "done"] | None = None
    conversation: str | None = None

    def __post_init__(self) -> None:
        self._require("pick", "place")


@dataclass(frozen=True, kw_only=True)
class Grounding(Task):
    kind = "part"
    part: str
    box: tuple[Region, ...] = ()
    iou: Annotated[float, Between(0.01, 1)] = 0.25
    outcome: Literal["refused"] | None = None

    def __post_init__(self) -> None:
        self._require("box")
        if any(len(box.size) != 3 for box in self.box):
            raise InputError("'box' needs a 'center' and a 'size' of three numbers each.")

    @property
    def regions(self) -> dict[str, Region]:
        return {f"box {number}": box for number, box in enumerate(self.box, 1)}


@dataclass(frozen=True, kw_only=True)
class Goal(Task):
    kind = "goal"
    goal: str
    target: Region | None = None
    stop: Region | None = None
    base_radius: Annotated[float, Between(0.01, 5)] = 0.25
    outcome: Literal["refused"] | None = None

    def __post_init__(self) -> None:
        self._require("target", "stop")


KINDS: dict[str, type[Task]] = {
    each.kind: each for each in (Presence, Question, Instruction, Grounding, Goal)
}


@dataclass(frozen=True)
class Thresholds:
    """The least share of tasks that must pass."""

    overall: Share | None = None
    object: Share | None = None
    question: Share | None = None
    instruction: Share | None = None
    part: Share | None = None
    goal: Share | None = None

    def of(self, kind: str) -> float | None:
        """What no threshold covers must pass entirely."""
        own = getattr(self, kind)
        return 1.0 if own is None and self.overall is None and kind != "overall" else own


@dataclass(frozen=True)
class TasksFile:
    frame: str = ""
    """That of the regions. If it is given, the map must be in it."""
    camera: Choice = field(default_factory=Choice)
    start: Seconds = 0.0
    end: Seconds | None = None
    rate: Rate = RATE
    thresholds: Thresholds = field(default_factory=Thresholds)
    tasks: tuple[Task, ...] = ()


def load_tasks(path: Path) -> TasksFile:
    with schema.naming(f"Tasks file {path}"):
        values = schema.read_versioned(path, MAX_BYTES)
        items = values.pop("tasks", None)
        settings = schema.build(TasksFile, values, also=["tasks", "version"], tasks=())
        if not (isinstance(items, list) and 0 < len(items) <= schema.MAX_ITEMS):
            raise InputError(f"'tasks' needs a list of 1 to {schema.MAX_ITEMS}, each after a '- '.")
        tasks, taken = [], Counter[str]()
        for number, item in enumerate(items, 1):
            line = f" (line {item.line})" if isinstance(item, schema.Section) else ""
            with schema.naming(f"task {number}{line}"):
                task = parse_task(item)
                name = task.name or task.text + ("" if task.at is None else f" @ {task.at:g} s")
                if task.name and taken[name]:
                    raise InputError(f"an earlier task is named '{name}' too.")
            taken[name] += 1
            tasks.append(replace(task, name=name + f" ({taken[name]})" * (taken[name] > 1)))
        return replace(settings, tasks=tuple(tasks))


def parse_task(values: Any) -> Task:
    if not isinstance(values, dict):
        raise InputError("expected 'key: value' lines, such as 'object: mug'.")
    if len(kinds := [key for key in values if key in KINDS]) == 1:
        return schema.build(KINDS[kinds[0]], values)
    if kinds:
        raise InputError(f"it has both '{kinds[0]}' and '{kinds[1]}'. Start each task with '- '.")
    known = {item.name for kind in KINDS.values() for item in fields(kind)}
    for key in values:
        if key not in known:
            raise InputError(schema.unknown("key", key, sorted(known)))
    raise InputError(f"it needs one of the keys {', '.join(KINDS)}.")
