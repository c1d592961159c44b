"""The agent node: leo/scene in; answers, poses and commands to an arm or a base out."""

from __future__ import annotations

import gc
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from visualization_msgs.msg import MarkerArray

from leo_ros.action import Manipulate, Navigate
from leo_ros.agent import Agent, Answer, check_text
from leo_ros.errors import InputError, ModelError
from leo_ros.models import runtime
from leo_ros.nodes import arm_messages, convert, navigation, part_messages
from leo_ros.nodes.base import ERROR, OK, REQUESTS, WARN, BaseNode, Health, Jobs, latched, run
from leo_ros.nodes.handling import Handling
from leo_ros.nodes.markers import part_markers
from leo_ros.nodes.part_input import PartInput
from leo_ros.nodes.scene_input import SceneInput
from leo_ros.nodes.settings import AgentSettings
from leo_ros.nodes.transform_input import TransformInput
from leo_ros.perception.scene import Scene
from leo_ros.skills.arm import Code, Failure, code_of
from leo_ros.skills.loop import MAX_STEPS, Feedback, Manipulator, Result
from leo_ros.srv import Ask, GroundPart, PutBack

T = TypeVar("T")
MAX_WAITING = 32
MAX_NAME_LENGTH = 256
PLANS_ONLY = "The arm could do this. Start it with execute:=true to let it move."


class AgentNode(BaseNode):
    """Requests queue for one worker, and their callbacks await it without blocking the executor.

    A goal that moves the robot has a worker of its own, so questions are answered meanwhile.
    """

    def __init__(self) -> None:
        super().__init__("leo_agent")
        settings = self.read_settings(AgentSettings)
        self._agent = Agent(settings.profile)
        self._scenes = SceneInput(self, settings)
        self._parts = PartInput(self, settings.scene_timeout)
        self._resets = 0
        self._model_state = WARN, "loading"

        self._worker, self._mover = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._worker.submit(self._load)
        self._jobs = Jobs(self)
        self._waiting, self._has_goal, self._arm_moved = 0, False, False
        self._cancels: dict[bytes, threading.Event] = {}

        self._picks = self.create_publisher(PoseStamped, "leo/pick_pose", 1)
        self._places = self.create_publisher(PoseStamped, "leo/place_pose", 1)
        group = ReentrantCallbackGroup()
        self.create_service(Ask, "leo/ask", self._on_ask, callback_group=group)
        self._markers = self.create_publisher(MarkerArray, "leo/part_markers", latched())
        self.create_service(GroundPart, "leo/ground_part", self._on_ground, callback_group=group)
        checks = {"model": self._model_health, "scene": self._scene_health}
        self._handling = self._navigation = None
        transforms = TransformInput(self) if {settings.arm, settings.base} != {"none"} else None
        if transforms and settings.arm != "none":
            self._handling = Handling(
                self, settings, self._agent, self._scenes, self._parts, transforms
            )
            self.create_service(PutBack, "leo/put_back", self._on_put_back, callback_group=group)
            checks["arm"] = self._arm_health
        if transforms and settings.base != "none":
            self._navigation = navigation.Navigation(
                self, settings, self._agent, self._scenes, transforms
            )
            checks["base"] = self._base_health
        options: dict[str, Any] = {"callback_group": group}
        options |= {f"{x}_service_qos_profile": REQUESTS for x in ("goal", "result", "cancel")}
        self._servers = [
            ActionServer(self, kind, name, serve, cancel_callback=self._on_cancel, **options)
            for kind, name, serve in [
                (Manipulate, "leo/manipulate", self._on_manipulate),
                (Navigate, "leo/navigate", self._on_navigate),
            ]
        ]
        self.report(**checks)

    def destroy_node(self) -> None:
        if self._handling:
            self._handling.arm.halt()
        if self._navigation:
            self._navigation.base.halt()
        for server in self._servers:
            server.destroy()  # Else it keeps the DDS participant, and its shared memory, alive.
        super().destroy_node()

    async def _on_ask(self, request: Any, response: Any) -> Any:
        since = time.monotonic()

        def ask() -> Answer:
            scene = self._scene(since, canceled := threading.Event(), fresh=False)
            return self._agent.ask(
                request.question,
                scene=scene,
                parts=partial(self._parts.fetch, scene.frame_id, canceled),
                conversation=request.conversation or None,
                object_id=request.object_id or None,
            )

        try:
            _check(request.question, request.conversation)
            answer = await self._queue(ask)
        except Exception as error:
            response.status = self._failure(error)
        else:
            response.answer = answer.text
            response.object_ids = [int(id) for id in answer.object_ids]
        return response

    async def _on_ground(self, request: Any, response: Any) -> Any:
        since = time.monotonic()

        def ground() -> None:
            scene = self._scene(since, canceled := threading.Event(), fresh=False)
            response.header = convert.header(scene.stamp, scene.frame_id)
            self._markers.publish(part_markers((), response.header))
            fetch = partial(self._parts.fetch, scene.frame_id, canceled)
            parts = self._agent.ground(request.text, scene, fetch)
            if self._handling and (frame_id := self._handling.arm.announced_frame):
                parts = self._handling.parts_for_arm(parts, scene)
                response.header.frame_id = frame_id
            response.parts = part_messages.write(parts)
            self._markers.publish(part_markers(parts, response.header))

        try:
            check_text(request.text)
            await self._queue(ground)
        except Exception as error:
            response.status = self._failure(error)
        return response

    async def _on_manipulate(self, handle: Any) -> Any:
        serve = self._carry_out if self._handling else self._decide
        result = await self._serve(handle, Manipulate.Result(), serve)
        if self._handling and (load := self._handling.arm.load):
            result.held_id = int(load.item.id)
        return result

    async def _on_navigate(self, handle: Any) -> Any:
        return await self._serve(handle, Navigate.Result(), self._drive)

    async def _serve(self, handle: Any, result: Any, serve: Callable[..., Awaitable[None]]) -> Any:
        key = bytes(handle.goal_id.uuid)
        canceled = self._cancels.setdefault(key, threading.Event())
        try:
            _check(handle.request.instruction, handle.request.conversation)
            await serve(handle, canceled, result)
        except Exception as error:
            result.status = self._failure(error)
        del self._cancels[key]
        if result.status.code in (result.status.OK, result.status.PLANNED):
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
        return result

    async def _decide(self, handle: Any, canceled: threading.Event, result: Any) -> None:
        """Without an arm: the poses of the next step."""
        goal, since = handle.request, time.monotonic()

        def act() -> Any:
            scene = self._scene(since, canceled, fresh=True)
            handle.publish_feedback(Manipulate.Feedback(stage="decide"))
            parts = partial(self._parts.fetch, scene.frame_id, canceled)
            task = self._agent.task(goal.instruction, scene, goal.conversation or None, None, parts)
            return scene, task.first

        handle.publish_feedback(Manipulate.Feedback(stage="look"))
        scene, action = await self._queue(act, canceled)
        if action is not None:
            arm_messages.write_action(result, action, convert.header(scene.stamp, scene.frame_id))
            self._publish_poses(result)

    async def _carry_out(self, handle: Any, canceled: threading.Event, result: Any) -> None:
        goal, handling, message = handle.request, self._handling, Manipulate.Feedback()
        assert handling is not None

        def header() -> Any:
            return convert.header(handling.stamp, handling.arm.frame_id)

        def feedback(news: Feedback) -> None:
            if news.action is not None and news.step > message.steps:
                arm_messages.write_action(result, news.action, header())
                arm_messages.write_action(message, news.action, header())
                result.steps = message.steps = news.step
                self._publish_poses(message)
            message.stage = news.stage
            handle.publish_feedback(message)

        def pursue(robot: Manipulator) -> Result:
            steps = goal.max_steps or MAX_STEPS
            return robot.run(goal.instruction, feedback, canceled, steps, goal.conversation or None)

        outcome = await self._handle(pursue, canceled, needs_model=True)
        result.status = _status(outcome)
        if outcome.code == Code.PLANNED:
            arm_messages.write_action(result, outcome.actions[0], header())
            self._publish_poses(result)

    async def _drive(self, handle: Any, canceled: threading.Event, result: Any) -> None:
        if (driver := self._navigation) is None:
            raise Failure(Code.NO_BASE, "This robot has no base; see the launch argument base.")

        def feedback(news: Any) -> None:
            result.object_id, result.label, result.pose = news.object_id, news.label, news.pose
            handle.publish_feedback(news)

        code = await self._move(
            lambda: driver.run(handle.request, canceled, self._await_model, feedback)
        )
        result.status = convert.status(code, navigation.PLANS_ONLY * (code == Code.PLANNED))

    async def _on_put_back(self, _: Any, response: Any) -> Any:
        try:
            response.status = _status(await self._handle(Manipulator.put_back, threading.Event()))
        except Exception as error:
            response.status = self._failure(error)
        return response

    async def _handle(
        self,
        goal: Callable[[Manipulator], Result],
        canceled: threading.Event,
        needs_model: bool = False,
    ) -> Result:
        handling = self._handling
        assert handling is not None

        def work(robot: Manipulator) -> Result:
            # After the claim, so that a stop while the model loads ends this goal for good.
            if needs_model:
                self._await_model(canceled)
            return goal(robot)

        return await self._move(lambda: handling.run(work, canceled))

    async def _move(self, work: Callable[[], T]) -> T:
        """One goal for arm and base together. None is queued: it would move long after it came."""
        if self._has_goal:
            raise Failure(Code.BUSY, "Another goal is running.")
        self._has_goal = True
        try:
            return await self._jobs.run(self._mover, work)
        finally:
            self._has_goal = False

    def _await_model(self, canceled: threading.Event) -> None:
        if self._model_state[0] != OK:
            loading = self._worker.submit(self._require_model)
            while not loading.done():
                if canceled.wait(0.05):
                    raise Failure(Code.CANCELLED, "The goal was cancelled.")
            loading.result()
        self._forget_old_map()

    def _publish_poses(self, motion: Any) -> None:
        self._picks.publish(motion.pick)
        if motion.place.header.frame_id:
            self._places.publish(motion.place)

    def _on_cancel(self, handle: Any) -> CancelResponse:
        self._cancels.setdefault(bytes(handle.goal_id.uuid), threading.Event()).set()
        self._jobs.wake()
        return CancelResponse.ACCEPT

    async def _queue(self, work: Callable[[], Any], canceled: threading.Event | None = None) -> Any:
        if self._waiting >= MAX_WAITING:
            raise Failure(Code.BUSY, f"{MAX_WAITING} requests are already waiting")
        self._waiting += 1
        try:
            return await self._jobs.run(self._worker, work, canceled.is_set if canceled else bool)
        finally:
            self._waiting -= 1

    def _failure(self, error: Exception) -> Any:
        return convert.status(code_of(error, Code.INTERNAL_ERROR), self.explain(error))

    def _load(self) -> None:
        try:
            self._agent.warm_up(perception=False, model=True)
            # The first text loads a tokenizer, which holds the GIL: not in mid-drive.
            self._agent.recogniser.text("room")
        except Exception as error:
            self._model_state = ERROR, self.explain(error)
        else:
            gc.freeze()  # A pass over all that the models import would hold up the heartbeat.
            self._model_state = OK, "ready"

    def _require_model(self) -> None:
        if self._model_state[0] != OK:
            self._load()
        if self._model_state[0] != OK:
            raise ModelError(self._model_state[1])

    def _scene(self, since: float, canceled: threading.Event, fresh: bool) -> Scene:
        """On the worker. The model is loaded first, or the scene would go stale meanwhile."""
        self._require_model()
        scene = self._scenes.wait(since, canceled, fresh)
        self._forget_old_map()
        return scene

    def _forget_old_map(self) -> None:
        if self._resets != self._scenes.resets:
            self._resets = self._scenes.resets
            self._agent.reset()  # The dialogues name objects of the old map.

    def _model_health(self) -> Health:
        return *self._model_state, {"waiting_requests": self._waiting, **runtime.in_use}

    def _scene_health(self) -> Health:
        problem, moved = self._scenes.problem(), self._arm_moved
        self._arm_moved = bool(self._handling and self._handling.arm.moving)
        if self._arm_moved or (moved and problem):  # The first frame after a motion takes a moment.
            return OK, "waiting for the arm", {}
        return (WARN, problem, {}) if problem else (OK, "fresh", {})

    def _arm_health(self) -> Health:
        if self._handling and self._handling.arm.present:
            return OK, "connected", {}
        return ERROR, "no arm node serves leo/arm/command", {}

    def _base_health(self) -> Health:
        if self._navigation and self._navigation.base.present:
            return OK, "connected", {}
        return ERROR, "no base node serves leo/base/claim", {}


def _check(text: str, conversation: str) -> None:
    check_text(text)
    if len(conversation) > MAX_NAME_LENGTH:
        raise InputError(f"a conversation's name has at most {MAX_NAME_LENGTH} characters")


def _status(result: Result) -> Any:
    return convert.status(
        result.code, PLANS_ONLY if result.code == Code.PLANNED else result.message
    )


def main() -> None:
    run(AgentNode)
