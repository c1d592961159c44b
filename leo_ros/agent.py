"""The one object that the CLI, the nodes and the evaluation drive."""

from __future__ import annotations

import os
import threading
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from leo_ros.errors import Ambiguous, InputError, NotFound
from leo_ros.models import hardware, things
from leo_ros.models.leo.query import Query
from leo_ros.models.siglip import Siglip
from leo_ros.perception import archive, object_map, warming
from leo_ros.perception.graph import specimen
from leo_ros.perception.keyframes import Keyframes
from leo_ros.perception.occupancy import Floor, Occupancy
from leo_ros.perception.parts import PANELS, Part
from leo_ros.perception.scene import GLIMPSE, Scene, SceneObject
from leo_ros.perception.vocabulary import words
from leo_ros.profiles import Profile, load_profile
from leo_ros.sensors.frame import Frame
from leo_ros.skills import manipulation
from leo_ros.skills.answering import Answer, Answerer
from leo_ros.skills.dialogue import Conversations
from leo_ros.skills.driving import Limits
from leo_ros.skills.inspection import Inspector, Parts
from leo_ros.skills.opening import Look, Opening
from leo_ros.skills.reading import Reader
from leo_ros.skills.referring import Operation
from leo_ros.skills.search import Search
from leo_ros.skills.task import Task
from leo_ros.skills.token_search import TokenSearch
from leo_ros.skills.tools import Tool

if TYPE_CHECKING:
    from leo_ros.models.leo.nano_runner import NanoRunner

MAX_TEXT = 1000
"""Characters in one question or instruction."""
_PLAIN_PICK = 0.98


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
        self._keyframes = Keyframes()
        self.inspector = Inspector(self.profile, self.recogniser)
        self._reader = Reader(self.profile, self.recogniser)
        self._answerer = Answerer(self.profile, self._reader, self.inspector)
        self._mapping, self._thinking = threading.Lock(), self._reader.thinking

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
            self._frame, self._reader.conversations = None, Conversations()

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
            self._frame, self._reader.conversations = None, Conversations()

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
        check_text(text)
        # Another scene's points and parts are not in this agent's frames.
        frame, parts = (self._frame, parts or self.parts) if scene is None else (None, parts)
        scene = scene or self.scene(look=object_id is None or self.profile.object_model is None)
        with self._thinking:
            if object_id is None:
                return self._answerer.about_scene(text, scene, conversation, check, parts)
            return self._answerer.about_object(text, scene, object_id, frame, parts)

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
                with self._mapping:
                    keyframes = self._keyframes.newest_first()
                return self.inspector.write(said, keyframes)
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
            task = self._reader.task(said, scene, conversation, tool, self.profile.head)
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
        return self._reader.search(said, scene, conversation, radius, self.profile.head)

    def warm_up(self, perception: bool = True, model: bool = True) -> None:
        """Downloads, exports, compiles and loads now what would otherwise delay the first call."""
        self.recogniser.logits(specimen().objects)
        if perception:
            warming.warm_up()
            self.recogniser.model.tower("image")
        if model:
            self.recogniser.model.tower("text")
            self.ask("What do you see?", specimen(), conversation=None)

    @property
    def nano(self) -> NanoRunner:
        return self._reader.nano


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
