"""The one object that the CLI, the nodes and the evaluation drive."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from leo_ros.errors import Ambiguous, InputError, NotFound
from leo_ros.models import catalog, hardware, things
from leo_ros.models.leo.config import SceneConfig
from leo_ros.models.leo.query import GOALS, MOTIONS, Query
from leo_ros.models.siglip import Siglip
from leo_ros.perception import archive, object_map
from leo_ros.perception.graph import SceneGraph, specimen
from leo_ros.perception.keyframes import Keyframes
from leo_ros.perception.occupancy import Floor, Occupancy
from leo_ros.perception.parts import PANELS, Part
from leo_ros.perception.scene import GLIMPSE, Scene, SceneObject
from leo_ros.perception.vocabulary import words
from leo_ros.profiles import Profile, load_profile
from leo_ros.sensors.frame import Frame
from leo_ros.skills import facts, manipulation
from leo_ros.skills.check import checked, may_pass, needs_wording, require_sure
from leo_ros.skills.dialogue import Conversations
from leo_ros.skills.driving import Limits
from leo_ros.skills.focus import relevant
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.inspection import Inspector, Parts
from leo_ros.skills.opening import Look, Opening
from leo_ros.skills.referring import Operation
from leo_ros.skills.search import Search
from leo_ros.skills.task import Task
from leo_ros.skills.token_policy import TokenPolicy
from leo_ros.skills.token_search import TokenSearch
from leo_ros.skills.tools import Tool

if TYPE_CHECKING:
    from leo_ros.models.leo.nano import Context
    from leo_ros.models.leo.nano_runner import NanoRunner

MAX_TEXT = 1000
"""Characters in one question or instruction."""
_PLAIN_PICK = 0.98
_FURNITURE = 0.3
"""Metres. A question that fits only smaller objects is not about parts."""


@dataclass(frozen=True, eq=False)
class Answer:
    text: str
    object_ids: tuple[int, ...] = ()
    """The objects that the answer is about."""
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 8, 3)), repr=False)
    """Corners of the boxes that an object model's answer gives."""


class Agent:
    """Keeps a map of what it is shown, answers about it, and turns instructions into poses.

    Each model loads on first use, so a process that only observes never imports torch. Methods may
    be called from several threads; `observe` never waits for a model.
    """

    def __init__(self, profile: str | os.PathLike[str] | Profile = "nano") -> None:
        self.profile = load_profile(profile)
        hardware.rest_blas()
        taught = things.load(self.profile.acting)
        self.recogniser = things.TaughtRecogniser(Siglip(self.profile.runtime), taught)
        self._map, self._occupancy = object_map.ObjectMap(), Occupancy()
        self._frame: Frame | None = None
        self._conversations, self._keyframes = Conversations(), Keyframes()
        self.inspector = Inspector(self.profile, self.recogniser)
        self._mapping, self._thinking = threading.Lock(), threading.RLock()

    def observe(
        self, frame: Frame, masks: np.ndarray | None = None, ignore: np.ndarray | None = None
    ) -> np.ndarray:
        """Updates the map, and returns the id of each pixel or point.

        `masks` holds instance ids from another segmenter; `ignore` marks the robot's own body.
        """
        if not isinstance(frame, Frame):
            raise InputError(f"observe() takes one Frame, not a {type(frame).__name__}.")
        with self._mapping:
            self._occupancy.check(frame)
            ids = self._map.update(frame, masks, ignore)
            self._occupancy.follow(frame, ignore)
            self._keyframes.add(frame, ignore, self._map.viewpoint)
            self._frame = frame
        return ids

    def scene(self, look: bool = True) -> Scene:
        """The map now. Without `look` it comes at once, and new objects are not yet labelled."""
        return self.recogniser.label(self.shapes(), look)

    def shapes(self) -> Scene:
        """The map now, before any colour or label is named."""
        with self._mapping:
            scene, frame = self._map.scene(), self._frame
        if frame and self.profile.head == "tokens":
            scene = replace(scene, glimpse=frame.thumbnail(GLIMPSE))
        return scene

    @property
    def objects(self) -> tuple[SceneObject, ...]:
        return self.scene().objects

    def floor(self) -> Floor:
        """The occupancy map now. It is empty unless frames have a pose."""
        with self._mapping:
            return self._occupancy.floor()

    def reset(self) -> None:
        """Forgets the map and all conversations."""
        with self._mapping:
            self._map.clear()
            self._occupancy, self._keyframes = Occupancy(), Keyframes()
            self._frame, self._conversations = None, Conversations()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the objects and the occupancy map to one file."""
        with self._mapping:
            saved, floor = self._map.export(), self._occupancy.floor()
        known = self.recogniser.embeddings
        for item in saved.objects:
            item.views[:] = [replace(shot, embedding=known.get(shot.view)) for shot in item.views]
        archive.save(path, saved, floor)

    def load(self, path: str | os.PathLike[str]) -> None:
        """Replaces the map with a saved one. Frames must then be posed in that map's frame."""
        saved, floor = archive.load(path)
        for shot in (shot for item in saved.objects for shot in item.views):
            if shot.embedding is not None:
                self.recogniser.embeddings[shot.view] = shot.embedding
        with self._mapping:
            self._map.restore(saved)
            self._occupancy, self._keyframes = Occupancy(floor, saved.frame_id), Keyframes()
            self._frame, self._conversations = None, Conversations()

    def ask(
        self,
        text: str,
        scene: Scene | None = None,
        conversation: str | None = "",
        object_id: int | None = None,
        check: bool = True,
        parts: Parts | None = None,
    ) -> Answer:
        """Answers about the map, or about `scene`.

        With `object_id` the profile's object model answers about that object; 0 is the whole cloud.
        """
        said = check_text(text)
        frame = self._frame if scene is None else None
        if object_id is not None and self.profile.object_model is not None:
            return self._ask_object(text, object_id, scene or self.scene(look=False), frame)
        # Another scene's parts are not in this agent's frames.
        parts = parts or (self.parts if scene is None else None)
        scene = scene or self.scene()
        if object_id is not None:
            ids = tuple(item.id for item in _chosen(scene, object_id, frame is not None))
            reply = self._ask_parts(said, scene, parts or tuple, object_id)
            return replace(reply or Answer(""), object_ids=ids)
        with self._thinking:
            memory = self._conversations[conversation]
            query, grounder, context = self._understand(said, scene, conversation)
            found = facts.gather(query, grounder, context.shapes)
            # nano knows no parts, and takes "drawers" for the chest that has them.
            sizes = [scene.objects[index].size.max() for index in found.subjects]
            large = max(sizes, default=np.inf) > _FURNITURE
            if (
                parts
                and large
                and (reply := self._ask_parts(said, scene, parts, None, bool(sizes)))
            ):
                turn = text, reply.text
                self._conversations[conversation] = memory.after_parts(reply.object_ids, turn)
                return reply
            choose = partial(relevant, grounder.graph, found)
            if check and query.intent in facts.COUNTED:
                answer = found.statement  # The check would put this in place of anything else.
            elif self._scene_model is not None:
                shown = tuple(scene.objects[i] for i in sorted(choose(SceneConfig.max_objects)))
                answer = self._scene_model.answer(text, replace(scene, objects=shown), memory.turns)
            elif check and not needs_wording(found):
                answer = found.statement
            else:
                context = self.nano.focus(context, choose)
                promising = partial(may_pass, facts=found) if check else lambda start: True
                answer = self.nano.say(context, said, found.notes, found.statement, promising)
                answer = checked(answer, found) if check else answer
            ids = tuple(scene.objects[index].id for index in found.subjects)
            self._conversations[conversation] = memory.after(query, ids, (text, answer))
        return Answer(answer, ids)

    def parts(self, since: float | None = None) -> list[Part]:
        """Every candidate part in the recent frames, or in those stamped `since`, best first."""
        with self._mapping:
            keyframes, scene = self._keyframes.newest_first(since), self._map.scene()
        return self.inspector.survey(keyframes, scene)

    def ground(
        self, text: str, scene: Scene | None = None, parts: Parts | None = None
    ) -> list[Part]:
        """The parts that a sentence means. `parts` stands in for the method of that name."""
        said = check_text(text)
        with self._thinking:
            if self.profile.head == "tokens" and parts is None:
                return self.inspector.write(said, self._keyframes.newest_first())
            return self.inspector.ground(said, scene or self.scene(look=False), parts or self.parts)

    def operation(
        self, text: str, scene: Scene | None = None, parts: Parts | None = None
    ) -> Operation | None:
        """The door, drawer or lid that a sentence asks to open or close; None if it does not."""
        said, scene = check_text(text), scene or self.scene(look=False)
        with self._thinking:
            return self.inspector.operation(said, scene, parts or self.parts)

    def act(
        self, text: str, scene: Scene | None = None, conversation: str | None = ""
    ) -> manipulation.Action | None:
        """The next motion of an instruction, or None when nothing is left to do."""
        return self.task(text, scene, conversation).first

    def task(
        self,
        text: str,
        scene: Scene | None = None,
        conversation: str | None = "",
        tool: Tool | None = None,
        parts: Look | None = None,
    ) -> Task | Opening:
        """Reads an instruction once, and settles which objects, or which part, it means."""
        said = check_text(text)
        scene, look = scene or self.scene(), parts or self.parts
        seen = cache(lambda: look(None))
        try:
            task = self._carrying(said, scene, conversation, tool)
        except (InputError, NotFound):
            if (meant := self.operation(text, scene, seen)) is None:
                raise
            return Opening(meant.verb, meant.part, seen(), look, tool)
        if self._could_operate(task.query, text, scene, seen):
            raise Ambiguous("Shall I lift it, or open or close it? Please reword that.")
        return task

    def _could_operate(self, query: Query, text: str, scene: Scene, parts: Parts) -> bool:
        """The part reader gets a say on a pick that nano doubts, as "pull out the drawer"."""
        panel = any(term.noun.endswith(PANELS) for term in query.thing.terms)
        if query.intent != "pick" or (query.confidence > _PLAIN_PICK and not panel):
            return False
        try:
            return self.operation(text, scene, parts) is not None
        except (InputError, NotFound) as error:
            return isinstance(error, Ambiguous)

    def _carrying(
        self, said: list[str], scene: Scene, conversation: str | None, tool: Tool | None
    ) -> Task:
        with self._thinking:
            query, grounder, _ = self._understand(said, scene, conversation, answering=False)
            if query.intent in ("unsupported", "several"):
                raise InputError(facts.remark(query.intent))
            if query.intent not in MOTIONS:
                raise InputError("That does not ask me to move anything.")
            require_sure(query.confidence)
            motion: Callable[..., manipulation.Action | None] = manipulation.motion
            if self.profile.head == "tokens":
                motion = TokenPolicy(self._head(self.nano.write_step, said))
            task = Task(query, grounder, tool, motion)
            if (action := task.first) is not None:
                memory = self._conversations[conversation]
                self._conversations[conversation] = memory.after(query, (action.object_id,))
        return task

    def search(
        self,
        text: str,
        radius: float = Limits.radius,
        scene: Scene | None = None,
        conversation: str | None = "",
    ) -> Search | TokenSearch:
        """Reads a goal such as "find a bed", for a robot of that radius."""
        said = check_text(text)
        scene = scene or self.scene()
        with self._thinking:
            query, grounder, _ = self._understand(said, scene, conversation, answering=False)
        if query.intent not in GOALS or not query.thing.terms:
            raise InputError("That does not name a thing to go to.")
        require_sure(query.confidence)
        search = Search(query.thing, self.recogniser, radius, grounder.previous)
        if self.profile.head == "pointer":
            return search
        return TokenSearch(search, self._head(self.nano.choose_move, said))

    def warm_up(self, perception: bool = True, model: bool = True) -> None:
        """Downloads, exports, compiles and loads now what would otherwise delay the first call."""
        self.recogniser.logits(specimen().objects)
        if perception:
            object_map.warm_up()
            self.recogniser.model.tower("image")
        if model:
            self.recogniser.model.tower("text")
            self.ask("What do you see?", specimen(), conversation=None)

    @cached_property
    def nano(self) -> NanoRunner:
        from leo_ros.models.leo.nano_runner import NanoRunner

        return NanoRunner(self.profile.acting, self.profile.runtime)

    @cached_property
    def _scene_model(self) -> Any:
        return catalog.scene_model(self.profile)

    @cached_property
    def _object_model(self) -> Any:
        return catalog.object_model(self.profile)

    def _head(self, method: Callable[..., Any], said: list[str]) -> Callable[..., Any]:
        """One of nano's token heads, tied to a sentence."""

        def call(graph: SceneGraph, *arguments: Any) -> Any:
            with self._thinking:
                return method(graph, self.nano.see(graph, self.recogniser), said, *arguments)

        return call

    def _ask_parts(
        self,
        said: list[str],
        scene: Scene,
        parts: Parts,
        object_id: int | None,
        mapped: bool = False,
    ) -> Answer | None:
        with self._thinking:
            if (found := self.inspector.answer(said, scene, parts, object_id, mapped)) is None:
                return None
        ids = tuple(sorted({part.object_id for part in found.parts} - {0}))
        boxes = np.reshape([part.corners for part in found.parts], (-1, 8, 3))
        return Answer(found.statement, ids, boxes)

    def _ask_object(self, text: str, object_id: int, scene: Scene, frame: Frame | None) -> Answer:
        chosen = _chosen(scene, object_id, frame is not None)
        if object_id == 0 and frame is not None:
            points, colors = frame.points, frame.colors
            if frame.camera_to_world is not None:
                points = points @ frame.camera_to_world[:3, :3].T + frame.camera_to_world[:3, 3]
        else:
            points = np.concatenate([item.points for item in chosen])
            colored = [item.colors for item in chosen if item.colors is not None]
            colors = np.concatenate(colored) if len(colored) == len(chosen) else None
        with self._thinking:
            reply = self._object_model.answer(text, points, colors, scene.viewpoint)
        return Answer(reply.text, tuple(item.id for item in chosen), reply.boxes)

    def _understand(
        self, said: list[str], scene: Scene, conversation: str | None, answering: bool = True
    ) -> tuple[Query, Grounder, Context]:
        """An answer may be about any object. Reading alone needs only those in the prompt."""
        memory, graph = self._conversations[conversation], SceneGraph(scene)
        context = self.nano.see(graph if answering else self.nano.listed(graph), self.recogniser)
        query = memory.complete(self.nano.read(context, said, self.recogniser.spans(said)))
        return query, Grounder(graph, self.recogniser, memory.ids), context


def _chosen(scene: Scene, object_id: int, seen: bool = False) -> list[SceneObject]:
    """That object, or all for 0, which may be none if something was `seen` nonetheless."""
    chosen = [item for item in scene.objects if object_id in (0, item.id)]
    if not chosen and (object_id or not seen):
        raise NotFound(f"The map has no object {object_id}." if object_id else "The map is empty.")
    return chosen


def check_text(text: str) -> list[str]:
    """The words of a question or instruction. Raises InputError if it is unusable."""
    if not isinstance(text, str):
        raise InputError(f"Expected text, not a {type(text).__name__}.")
    if len(text) > MAX_TEXT:
        raise InputError(f"The text has {len(text)} characters; the limit is {MAX_TEXT}.")
    said = words(text)
    if not any(word.isalnum() for word in said):
        raise InputError("The text is empty, or has no words.")
    return said
