"""Nano reads a sentence against a scene and a conversation: as a question, a motion or a goal."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from leo_ros.errors import InputError
from leo_ros.models.leo.query import GOALS, MOTIONS, Query
from leo_ros.models.things import TaughtRecogniser
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene
from leo_ros.profiles import Profile
from leo_ros.skills import facts, manipulation
from leo_ros.skills.check import require_sure
from leo_ros.skills.dialogue import Conversations
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.search import Search
from leo_ros.skills.task import Task
from leo_ros.skills.token_policy import TokenPolicy
from leo_ros.skills.token_search import TokenSearch
from leo_ros.skills.tools import Tool

if TYPE_CHECKING:
    from leo_ros.models.leo.nano import Context
    from leo_ros.models.leo.nano_runner import NanoRunner


class Reader:
    def __init__(self, profile: Profile, recogniser: TaughtRecogniser) -> None:
        self._profile, self._recogniser = profile, recogniser
        self.conversations = Conversations()
        self.thinking = threading.RLock()
        """Held by whoever runs a language model, or changes a conversation."""

    @cached_property
    def nano(self) -> NanoRunner:
        from leo_ros.models.leo.nano_runner import NanoRunner

        return NanoRunner(self._profile.acting, self._profile.runtime)

    def understand(
        self,
        said: list[str],
        scene: Scene,
        conversation: str | None,
        answering: bool = True,
        unlikely: str = "",
    ) -> tuple[Query, Grounder, Context]:
        """An answer may be about any object. Reading alone needs only those in the prompt."""
        with self.thinking:
            memory, graph, nano = self.conversations[conversation], SceneGraph(scene), self.nano
            context = nano.see(graph if answering else nano.listed(graph), self._recogniser)
            names = self._recogniser.spans(said)
            query = memory.complete(nano.read(context, said, names, unlikely))
        return query, Grounder(graph, self._recogniser, memory.ids), context

    def task(
        self, said: list[str], scene: Scene, conversation: str | None, tool: Tool | None, head: str
    ) -> Task:
        with self.thinking:
            query, grounder, _ = self.understand(said, scene, conversation, answering=False)
            if query.intent in ("unsupported", "several"):
                raise InputError(facts.remark(query.intent))
            if query.intent not in MOTIONS:
                raise InputError("That does not ask me to move anything.")
            require_sure(query.confidence)
            motion: Callable[..., manipulation.Action | None] = manipulation.motion
            if head == "tokens":
                motion = TokenPolicy(self._tied(self.nano.write_step, said))
            task = Task(query, grounder, tool, motion)
            if (action := task.first) is not None:
                memory = self.conversations[conversation]
                self.conversations[conversation] = memory.after(query, (action.object_id,))
        return task

    def search(
        self, said: list[str], scene: Scene, conversation: str | None, radius: float, head: str
    ) -> Search | TokenSearch:
        # "Find a bed" could ask whether there is one, but hardly when it is sent as a goal.
        query, grounder, _ = self.understand(said, scene, conversation, False, unlikely="exists")
        if query.intent not in GOALS or not query.thing.terms:
            raise InputError("That does not name a thing to go to.")
        require_sure(query.confidence)
        search = Search(query.thing, self._recogniser, radius, grounder.previous)
        if head == "tokens":
            return TokenSearch(search, self._tied(self.nano.choose_move, said))
        return search

    def _tied(self, method: Callable[..., Any], said: list[str]) -> Callable[..., Any]:
        """One of nano's token heads, tied to a sentence."""

        def call(graph: SceneGraph, *arguments: Any) -> Any:
            with self.thinking:
                return method(graph, self.nano.see(graph, self._recogniser), said, *arguments)

        return call
