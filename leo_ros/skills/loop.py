"""Carries out an instruction: look, decide, move and look again. See docs/manipulation.md."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from leo_ros.errors import LeoError
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.skills.arm import Arm, Code, Failure, code_of
from leo_ros.skills.manipulation import Action
from leo_ros.skills.opening import Opening
from leo_ros.skills.pulling import Pulling
from leo_ros.skills.sequence import Sequence
from leo_ros.skills.strokes import Stroke
from leo_ros.skills.task import Task
from leo_ros.skills.tools import Tool

MAX_STEPS = 30
_TRIES = 3
"""Motions for one object before the goal is given up."""
_STILL = 0.01
"""How far an object may seem to move from one look to the next, and count as lying still."""


class Planner(Protocol):
    """`leo_ros.Agent` is one."""

    def task(
        self, text: str, scene: Scene, conversation: str | None, tool: Tool
    ) -> Task | Opening: ...


@dataclass(frozen=True)
class Feedback:
    stage: str
    step: int
    """Motions begun so far."""
    action: Action | None


@dataclass(frozen=True)
class Result:
    code: Code
    message: str
    actions: tuple[Action, ...]
    """The motions that were begun or, for PLANNED, the one that would be."""
    holding: SceneObject | None


class Manipulator:
    """Runs one goal at a time; `stop` may be called from any thread.

    `look(labelled)` waits a little for a new frame and returns the map, stamped on the same clock
    as `clock()`. It needs colours always, and labels only if asked. Until `execute` is set, goals
    are only planned.
    """

    def __init__(
        self,
        planner: Planner,
        arm: Arm,
        look: Callable[[bool], Scene],
        clock: Callable[[], float],
        *,
        execute: bool = False,
        max_age: float = 5.0,
    ) -> None:
        self.execute, self.max_age = execute, max_age
        self._planner, self._arm, self._look, self._clock = planner, arm, look, clock
        self._sequence = Sequence(arm, self._check, self._report)
        self._pulling = Pulling(arm, self._check, self._report)
        self._stopped, self._busy = threading.Event(), threading.Lock()
        self._cancel = threading.Event()
        self._feedback: Callable[[Feedback], None] | None = None
        self._actions: list[Action] = []
        self._moved = float("-inf")

    @property
    def holding(self) -> SceneObject | None:
        load = self._arm.load
        return None if load is None else load.item

    def stop(self) -> None:
        """Ends the motion, and refuses every goal until `resume`."""
        self._stopped.set()
        self._cancel.set()

    def resume(self) -> None:
        self._stopped.clear()

    def run(
        self,
        instruction: str,
        feedback: Callable[[Feedback], None] | None = None,
        cancel: threading.Event | None = None,
        max_steps: int = MAX_STEPS,
        conversation: str | None = "",
    ) -> Result:
        """Blocks until the goal ends. Setting `cancel` ends it with the tool as it is."""
        return self._goal(
            lambda: self._pursue(instruction, max_steps, conversation), feedback, cancel
        )

    def put_back(
        self,
        feedback: Callable[[Feedback], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> Result:
        """Returns what the tool holds to where it was taken. A handle is let go where it is."""
        return self._goal(self._put_back, feedback, cancel)

    def _goal(
        self,
        work: Callable[[], Code],
        feedback: Callable[[Feedback], None] | None,
        cancel: threading.Event | None,
    ) -> Result:
        if not self._busy.acquire(blocking=False):
            return Result(Code.BUSY, "Another goal is running.", (), self.holding)
        try:
            self._feedback, self._cancel, self._actions = feedback, cancel or threading.Event(), []
            try:
                self._check()
                if self.holding is not None and not self._arm.holding():
                    self._arm.detach()  # Someone took it.
                code, message = work(), ""
            except LeoError as error:
                code, message = code_of(error, Code.ARM_FAULT), str(error)
            return Result(code, message, tuple(self._actions), self.holding)
        finally:
            self._busy.release()

    def _pursue(self, instruction: str, max_steps: int, conversation: str | None) -> Code:
        if self.holding is not None or self._arm.holding():
            raise Failure(Code.HOLDING, "The tool holds something. Put it back or take it first.")
        scene = self._scene(labelled=True)
        task = self._planner.task(instruction, scene, conversation, self._arm.tool)
        action, changes = task.first, 0
        if action is not None and self._stale(scene):  # The first reading loads the model.
            scene = self._scene()
            action = task.next_action(scene)
        while action is not None:
            if len(self._actions) >= max_steps:
                raise Failure(Code.STEP_LIMIT, f"Not done after {max_steps} motions.")
            action, move = self._prepare(action, scene)
            if (newer := self._changed(scene)) is not None:
                if (changes := changes + 1) >= _TRIES:
                    raise Failure(Code.STALE_SCENE, "Things keep moving while a motion is planned.")
                scene, action = newer, task.next_action(newer)
                continue
            changes = 0
            self._check()
            self._actions.append(action)
            if not self.execute:
                return Code.PLANNED
            setback = None
            try:
                move()
            except Failure as failure:
                if failure.code not in (Code.MISSED, Code.DROPPED, Code.JAMMED):
                    raise
                setback = failure
            finally:
                self._moved = self._clock()
            if action.primitive == "pick" and setback is None:
                break
            tries, last = task.record(action, setback is None), action
            self._sequence.park()
            self._moved = self._clock()
            if setback and setback.code == Code.JAMMED:
                raise setback  # What is locked is not pulled at again.
            scene = self._scene()
            action = task.next_action(scene)
            if action is not None and tries >= _TRIES and (setback or _repeats(action, last)):
                raise setback or Failure(Code.NO_PROGRESS, "The object does not stay in place.")
        return Code.DONE

    def _prepare(self, action: Action, scene: Scene) -> tuple[Action, Callable[[], None]]:
        """The action as the arm can do it, and the call that does it."""
        if isinstance(action, Stroke):
            stroke, load = self._pulling.prepare(action, scene)
            return stroke, partial(self._pulling.run, stroke, load)
        poses = self._sequence.prepare(action, scene)
        return action, partial(self._sequence.run, action, scene, poses)

    def _put_back(self) -> Code:
        if (load := self._arm.load) is None:
            return Code.DONE
        move: Callable[[], None] = self._pulling.let_go
        if not load.jointed:
            poses = self._sequence.prepare_return(scene := self._scene())
            if self._changed(scene) is not None:
                raise Failure(Code.STALE_SCENE, "Things moved while the motion was planned.")
            move = partial(self._sequence.put_back, poses)
        if not self.execute:
            return Code.PLANNED
        try:
            move()
        finally:
            self._moved = self._clock()
        self._sequence.park()
        return Code.DONE

    def _scene(self, labelled: bool = False) -> Scene:
        self._report("look")
        scene = self._look(labelled)
        if labelled and self._stale(scene):  # Labelling a new scene takes a while.
            scene = self._look(labelled)
        self._check()
        if self._stale(scene):
            message = f"No view of the last {self.max_age:g} s, and since the last motion."
            raise Failure(Code.STALE_SCENE, message)
        if scene.frame_id != self._arm.frame_id:
            message = f"The map is in '{scene.frame_id}', but the arm in '{self._arm.frame_id}'."
            raise Failure(Code.WRONG_FRAME, message)
        self._report("decide")
        return scene

    def _changed(self, scene: Scene) -> Scene | None:
        """Planning may outlast a view. Returns the next view if it then shows something else."""
        if not self._stale(scene):
            return None
        newer, before = self._scene(), {item.id: item.center for item in scene.objects}
        same = len(newer.objects) == len(before) and all(
            np.linalg.norm(item.center - before.get(item.id, np.inf)) < _STILL
            for item in newer.objects
        )
        return None if same else newer

    def _stale(self, scene: Scene) -> bool:
        stamp = scene.stamp
        return (
            stamp is None or stamp < self._moved or not abs(self._clock() - stamp) <= self.max_age
        )

    def _check(self) -> None:
        if self._stopped.is_set():
            raise Failure(Code.STOPPED, "The arm is stopped.")
        if self._cancel.is_set():
            raise Failure(Code.CANCELLED, "The goal was cancelled.")

    def _report(self, stage: str) -> None:
        if self._feedback is not None:
            action = self._actions[-1] if self._actions else None
            self._feedback(Feedback(stage, len(self._actions), action))


def _repeats(action: Action, last: Action) -> bool:
    """A heap may rightly be pushed many times, but not from one spot."""
    same_spot = np.allclose(action.pick.position, last.pick.position, atol=0.005)
    return action.object_id == last.object_id and (same_spot or action.primitive != "push")
