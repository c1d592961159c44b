"""Which model answers a question: nano, the part model, or one of the released ones."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from leo_ros.errors import NotFound
from leo_ros.models import catalog
from leo_ros.models.leo.config import SceneConfig
from leo_ros.models.leo.query import Query
from leo_ros.perception.oriented import transform
from leo_ros.perception.parts import LABELS
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.perception.vocabulary import words
from leo_ros.profiles import Profile
from leo_ros.sensors.frame import Frame
from leo_ros.skills import facts, part_facts
from leo_ros.skills.check import checked, may_pass, needs_wording
from leo_ros.skills.focus import relevant
from leo_ros.skills.inspection import Inspector, Parts
from leo_ros.skills.reading import Reader

_FURNITURE = 0.3
"""Metres. A question that fits only smaller objects must name a part to be about one."""
_PART_NOUNS = tuple(label + ending for label in LABELS.values() for ending in ("", "s"))


@dataclass(frozen=True, eq=False)
class Answer:
    text: str
    object_ids: tuple[int, ...] = ()
    """The objects that the answer is about."""
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 8, 3)), repr=False)
    """Corners of the boxes that an object model's answer gives."""


class Answerer:
    """Its methods must take turns."""

    def __init__(self, profile: Profile, reader: Reader, inspector: Inspector) -> None:
        self._profile, self._reader, self._inspector = profile, reader, inspector

    def about_scene(
        self, text: str, scene: Scene, conversation: str | None, check: bool, parts: Parts | None
    ) -> Answer:
        said, conversations, nano = words(text), self._reader.conversations, self._reader.nano
        memory = conversations[conversation]
        query, grounder, context = self._reader.understand(said, scene, conversation)
        found = facts.gather(query, grounder, context.shapes)
        subjects = [scene.objects[index] for index in found.subjects]
        if (
            parts
            and _may_mean_parts(query, subjects)
            and (told := self._inspector.answer(said, scene, parts, None, bool(subjects)))
        ):
            reply = _of_parts(told)
            conversations[conversation] = memory.after_parts(reply.object_ids, (text, reply.text))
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
            context = nano.focus(context, choose)
            promising = partial(may_pass, facts=found) if check else lambda start: True
            answer = nano.say(context, said, found.notes, found.statement, promising)
            answer = checked(answer, found) if check else answer
        ids = tuple(item.id for item in subjects)
        conversations[conversation] = memory.after(query, ids, (text, answer))
        return Answer(answer, ids)

    def about_object(
        self, text: str, scene: Scene, object_id: int, frame: Frame | None, parts: Parts | None
    ) -> Answer:
        """0 is all of `frame` or, without one, every object."""
        chosen = [item for item in scene.objects if object_id in (0, item.id)]
        if not chosen and (object_id or frame is None):
            raise NotFound(
                f"The map has no object {object_id}." if object_id else "The map is empty."
            )
        ids = tuple(item.id for item in chosen)
        if self._object_model is None:
            told = self._inspector.answer(words(text), scene, parts or tuple, object_id, False)
            return replace(_of_parts(told) if told else Answer(""), object_ids=ids)
        if object_id == 0 and frame is not None:
            pose, colors = frame.camera_to_world, frame.colors
            points = frame.points if pose is None else transform(pose, frame.points)
        else:
            points = np.concatenate([item.points for item in chosen])
            colored = [item.colors for item in chosen if item.colors is not None]
            colors = np.concatenate(colored) if len(colored) == len(chosen) else None
        reply = self._object_model.answer(text, points, colors, scene.viewpoint)
        return Answer(reply.text, ids, reply.boxes)

    @cached_property
    def _scene_model(self) -> Any:
        return catalog.scene_model(self._profile)

    @cached_property
    def _object_model(self) -> Any:
        return catalog.object_model(self._profile)


def _may_mean_parts(query: Query, subjects: list[SceneObject]) -> bool:
    """Whether the part model gets a say. Nano knows no parts: it takes "drawers" for their chest.

    To ask always would slow every answer about a tabletop.
    """
    phrases = query.thing, query.target
    named = any(term.noun.endswith(_PART_NOUNS) for x in phrases for term in x.terms + x.anchors)
    return named or not subjects or any(item.size.max() > _FURNITURE for item in subjects)


def _of_parts(found: part_facts.Facts) -> Answer:
    ids = tuple(sorted({part.object_id for part in found.parts} - {0}))
    return Answer(found.statement, ids, np.reshape([p.corners for p in found.parts], (-1, 8, 3)))
