"""What the manipulation skill needs from an arm, and the ways in which a goal can end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

import numpy as np

from leo_ros.errors import Ambiguous, InputError, LeoError, ModelError, NotFound
from leo_ros.perception.oriented import Pose
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.skills.grips import NoGrip
from leo_ros.skills.tools import Tool

Halt = Callable[[], bool]
"""True once the motion must end."""


class Code(Enum):
    DONE = "done"
    PLANNED = "planned"
    CANCELLED = "cancelled"
    STOPPED = "stopped"
    BUSY = "busy"
    BAD_INSTRUCTION = "bad_instruction"
    NOT_FOUND = "not_found"
    AMBIGUOUS = "ambiguous"
    MODEL_ERROR = "model_error"
    NO_SCENE = "no_scene"
    NOT_LABELLED = "not_labelled"
    STALE_SCENE = "stale_scene"
    WRONG_FRAME = "wrong_frame"
    OUTSIDE_WORKSPACE = "outside_workspace"
    UNREACHABLE = "unreachable"
    NO_GRIP = "no_grip"
    DOUBTFUL = "doubtful"
    HOLDING = "holding"
    OCCUPIED = "occupied"
    MISSED = "missed"
    DROPPED = "dropped"
    JAMMED = "jammed"
    NO_PROGRESS = "no_progress"
    STEP_LIMIT = "step_limit"
    NO_ARM = "no_arm"
    ARM_FAULT = "arm_fault"
    NO_BASE = "no_base"
    STALE_SENSOR = "stale_sensor"
    BLOCKED = "blocked"
    TIMEOUT = "timeout"
    BASE_FAULT = "base_fault"
    INTERNAL_ERROR = "internal_error"


class Failure(LeoError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class Doubt(NotFound):
    """What was seen is too uncertain to move for."""


_CODES = {
    Doubt: Code.DOUBTFUL,
    NoGrip: Code.NO_GRIP,
    Ambiguous: Code.AMBIGUOUS,
    NotFound: Code.NOT_FOUND,
    InputError: Code.BAD_INSTRUCTION,
    ModelError: Code.MODEL_ERROR,
}


def code_of(error: Exception, otherwise: Code) -> Code:
    if isinstance(error, Failure):
        return error.code
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), otherwise)


@dataclass(frozen=True)
class Workspace:
    """The box, in the arm's frame, that the tool's tip may be sent to."""

    low: tuple[float, float, float]
    high: tuple[float, float, float]

    def check(self, poses: Sequence[Pose]) -> None:
        for pose in poses:
            if not np.all((pose.position >= self.low) & (pose.position <= self.high)):
                where = ", ".join(f"{value:.3f}" for value in pose.position)
                raise Failure(Code.OUTSIDE_WORKSPACE, f"({where}) is outside the workspace.")


@dataclass(frozen=True, eq=False)
class Load:
    """What the tool holds, and how it would be put back."""

    item: SceneObject
    others: np.ndarray
    """(N, 3) centres of the other objects when it was taken."""
    taken_at: Pose
    width: float
    height: float
    """Of the tool, when the load clears everything."""
    jointed: bool = False
    """A door, drawer or lid, held by its handle: it cannot be carried, only let go of."""


@dataclass(frozen=True)
class Leg:
    """One stretch of a motion: a `slide` if it is straight, else a `move`."""

    pose: Pose
    straight: bool
    loaded: bool = False


class Arm(Protocol):
    """Poses are the tool tip's, in the frame `frame_id`, whose z points up.

    Calls block until they are done, and raise `Failure` with UNREACHABLE or ARM_FAULT. A motion
    polls `halt`, and returns at rest once it is true. Only `release` ever lets go.
    """

    tool: Tool
    frame_id: str
    workspace: Workspace
    load: Load | None
    """From `grasp` to `detach`. The arm keeps it, so that it outlives a goal, and the agent."""

    def pose(self) -> Pose: ...

    def prepare(self, scene: Scene, legs: Sequence[Leg], load: Load | None) -> None:
        """Takes in the obstacles and checks, without moving, that every leg can be travelled."""

    def move(self, pose: Pose, halt: Halt) -> None:
        """By any free path."""

    def slide(self, pose: Pose, halt: Halt, guarded: bool = False) -> None:
        """In a straight line. If `guarded`, an arm that senses contact ends there."""

    def follow(self, path: Sequence[Pose], halt: Halt) -> None:
        """Takes a jointed load along the path, giving way sideways; see `skills.yielding`.

        Ends early where the load resists or is lost, and raises JAMMED if giving way is no help.
        """

    def park(self, halt: Halt) -> None:
        """Out of the camera's way."""

    def grasp(self, load: Load) -> None:
        """Notes the load first: a fault while the tool closes may leave the object in it."""

    def release(self, width: float) -> None:
        """Ends suction, or opens the fingers to `width`."""

    def holding(self) -> bool:
        """What the vacuum switch or the fingers' position says."""

    def attach(self) -> None:
        """From now on, plan with the load as part of the tool."""

    def detach(self) -> None:
        """Forgets the load."""
