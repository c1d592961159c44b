"""The agent node: leo/scene in; answers and poses out."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from leo_ros.action import Manipulate
from leo_ros.agent import Agent, Answer, check_text
from leo_ros.errors import Ambiguous, InputError, ModelError, NotFound
from leo_ros.models import runtime
from leo_ros.msg import Status
from leo_ros.nodes import convert
from leo_ros.nodes.base import ERROR, OK, WARN, BaseNode, Health, run
from leo_ros.nodes.scene_input import Refusal, SceneInput
from leo_ros.nodes.settings import AgentSettings
from leo_ros.perception.scene import Scene
from leo_ros.skills.manipulation import Action
from leo_ros.srv import Ask

MAX_WAITING = 32
MAX_NAME_LENGTH = 256
CODES = {
    Ambiguous: Status.AMBIGUOUS,
    InputError: Status.INVALID_INPUT,
    NotFound: Status.NOT_FOUND,
    ModelError: Status.MODEL_ERROR,
}


class AgentNode(BaseNode):
    """Requests queue for one worker, and their callbacks await it without blocking the executor."""

    def __init__(self) -> None:
        super().__init__("leo_agent")
        settings = self.read_settings(AgentSettings)
        self._agent = Agent(settings.profile)
        self._scenes = SceneInput(self, settings)
        self._resets = 0
        self._model_state = WARN, "loading"

        self._worker = ThreadPoolExecutor(1)
        self._worker.submit(self._load)
        self._waiting = 0
        self._sleepers: list[Future] = []
        self._wake = self.create_guard_condition(self._on_wake)
        self._cancels: dict[bytes, threading.Event] = {}

        self._picks = self.create_publisher(PoseStamped, "leo/pick_pose", 1)
        self._places = self.create_publisher(PoseStamped, "leo/place_pose", 1)
        group = ReentrantCallbackGroup()
        self.create_service(Ask, "leo/ask", self._on_ask, callback_group=group)
        self._server = ActionServer(
            self,
            Manipulate,
            "leo/manipulate",
            self._on_goal,
            cancel_callback=self._on_cancel,
            callback_group=group,
        )
        self.report(model=self._model_health, scene=self._scene_health)

    def destroy_node(self) -> None:
        self._server.destroy()  # Else it keeps the DDS participant, and its shared memory, alive.
        super().destroy_node()

    async def _on_ask(self, request: Any, response: Any) -> Any:
        since, canceled = time.monotonic(), threading.Event()

        def ask() -> Answer:
            return self._agent.ask(
                request.question,
                scene=self._scene(since, canceled, fresh=False),
                conversation=request.conversation or None,
                object_id=request.object_id or None,
            )

        response.status, answer = await self._serve(request.question, request, ask, canceled)
        if answer is not None:
            response.answer = answer.text
            response.object_ids = [int(id) for id in answer.object_ids]
        return response

    async def _on_goal(self, handle: Any) -> Any:
        goal, since, key = handle.request, time.monotonic(), bytes(handle.goal_id.uuid)
        canceled = self._cancels.setdefault(key, threading.Event())

        def act() -> tuple[Scene, Action | None]:
            scene = self._scene(since, canceled, fresh=True)
            handle.publish_feedback(Manipulate.Feedback(stage=Manipulate.Feedback.DECIDING))
            return scene, self._agent.act(goal.instruction, scene, goal.conversation or None)

        handle.publish_feedback(Manipulate.Feedback(stage=Manipulate.Feedback.WAITING))
        result = Manipulate.Result()
        result.status, outcome = await self._serve(goal.instruction, goal, act, canceled)
        del self._cancels[key]
        if handle.is_cancel_requested:
            handle.canceled()
        elif outcome is None:
            handle.abort()
        else:
            self._fill(result, *outcome)
            handle.succeed()
        return result

    def _fill(self, result: Any, scene: Scene, action: Action | None) -> None:
        if action is None:
            return
        result.primitive = action.primitive
        result.object_id = int(action.object_id)
        result.destination_id = int(action.destination_id or 0)
        for target, stamped, publisher in (
            (action.pick, result.pick, self._picks),
            (action.place, result.place, self._places),
        ):
            if target is not None:
                stamped.header = convert.header(scene.stamp, scene.frame_id)
                stamped.pose = convert.pose(target.position, target.orientation)
                publisher.publish(stamped)

    def _on_cancel(self, handle: Any) -> CancelResponse:
        self._cancels.setdefault(bytes(handle.goal_id.uuid), threading.Event()).set()
        self._wake.trigger()
        return CancelResponse.ACCEPT

    async def _serve(
        self, text: str, request: Any, work: Callable[[], Any], canceled: threading.Event
    ) -> tuple[Any, Any]:
        """A Status, and what `work` returned on the worker; None if it failed."""
        self._waiting += 1
        try:
            check_text(text)
            if len(request.conversation) > MAX_NAME_LENGTH:
                raise InputError(f"a conversation's name has at most {MAX_NAME_LENGTH} characters")
            if self._waiting > MAX_WAITING:
                raise Refusal(Status.BUSY, f"{MAX_WAITING} requests are already waiting")
            job = self._worker.submit(work)
            job.add_done_callback(lambda _: self._wake.trigger())
            while not job.done() and not canceled.is_set():
                self._sleepers.append(sleeper := Future(executor=self.executor))
                await sleeper
            if canceled.is_set():
                job.cancel()
                raise Refusal(Status.CANCELED, "the goal was canceled")
            return Status(code=Status.OK), job.result()
        except Exception as error:
            codes = (code for kind, code in CODES.items() if isinstance(error, kind))
            code = error.code if isinstance(error, Refusal) else next(codes, Status.INTERNAL_ERROR)
            return Status(code=code, message=self.explain(error)), None
        finally:
            self._waiting -= 1

    def _on_wake(self) -> None:
        while self._sleepers:
            self._sleepers.pop().set_result(None)

    def _load(self) -> None:
        try:
            self._agent.warm_up(perception=False, model=True)
        except Exception as error:
            self._model_state = ERROR, self.explain(error)
        else:
            self._model_state = OK, "ready"

    def _scene(self, since: float, canceled: threading.Event, fresh: bool) -> Scene:
        """On the worker. The model is loaded first, or the scene would go stale meanwhile."""
        if self._model_state[0] != OK:
            self._load()
        if self._model_state[0] != OK:
            raise ModelError(self._model_state[1])
        scene = self._scenes.wait(since, canceled, fresh)
        if canceled.is_set():
            raise Refusal(Status.CANCELED, "the goal was canceled")
        if self._resets != self._scenes.resets:
            self._resets = self._scenes.resets
            self._agent.reset()  # The dialogues name objects of the old map.
        return scene

    def _model_health(self) -> Health:
        return *self._model_state, {"waiting_requests": self._waiting, **runtime.in_use}

    def _scene_health(self) -> Health:
        problem = self._scenes.problem()
        return (WARN, problem, {}) if problem else (OK, "fresh", {})


def main() -> None:
    run(AgentNode)
