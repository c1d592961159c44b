"""Parts on request: runs the small ShapeLLM's two halves, each loaded on first use."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from leo_ros.errors import InputError, NotFound
from leo_ros.models.recognition import Recogniser
from leo_ros.models.shapellm.nano.finder import PartFinder
from leo_ros.models.shapellm.nano.request import KINDS, Pick, Request
from leo_ros.perception.fixtures import FEWEST_POINTS, find_fixtures
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.keyframes import Keyframe
from leo_ros.perception.oriented import Box
from leo_ros.perception.parts import Part
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.profiles import Profile
from leo_ros.skills import part_facts, referring
from leo_ros.skills.check import require_sure
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.survey import Survey

if TYPE_CHECKING:
    from leo_ros.models.shapellm.nano.runner import ShapeRunner

Parts = Callable[[], Sequence[Part]]


class Inspector:
    """`survey` may run beside the other methods, which must take turns."""

    def __init__(self, profile: Profile, recogniser: Recogniser) -> None:
        self._profile, self._recogniser = profile, recogniser
        self._surveying = threading.Lock()

    @cached_property
    def runner(self) -> ShapeRunner:
        from leo_ros.models.shapellm.nano.runner import ShapeRunner

        return ShapeRunner(self._profile.parts, self._profile.runtime)

    @cached_property
    def _survey(self) -> Survey:
        return Survey(PartFinder(self._profile.parts, self._profile.runtime))

    def survey(self, keyframes: Sequence[Keyframe], scene: Scene) -> list[Part]:
        if keyframes and all(x.frame.valid.sum() < FEWEST_POINTS for x in keyframes):
            count = keyframes[0].frame.valid.sum()
            raise InputError(f"The frame has {count} points; finding parts takes {FEWEST_POINTS}.")
        with self._surveying:
            return self._survey.parts(keyframes, scene)

    def forget(self) -> None:
        """The next survey looks at every keyframe afresh."""
        self._survey.seen.clear()

    def ground(self, said: Sequence[str], scene: Scene, parts: Parts) -> list[Part]:
        request = self._about_parts(said)
        own = self._owned(request, scene, parts)
        if not (found := referring.select(request, own, scene.viewpoint)):
            raise referring.absent(request)
        return found

    def write(self, said: Sequence[str], keyframes: Sequence[Keyframe]) -> list[Part]:
        """The paper's head, on the largest thing in view. Its boxes have no joint or grasp."""
        request = self._about_parts(said)
        for fixture in find_fixtures(keyframes[0])[:1] if keyframes else ():
            cloud = self.runner.cloud(fixture.points, fixture.colors, None)
            boxes = map(Box.from_corners, self.runner.write_boxes(cloud, said))
            found = [
                Part(category, box).moved(fixture.to_map)
                for box in boxes
                for category in KINDS[request.thing.kind][:1]
                if box.size.min() > 0 and np.linalg.norm(cloud.from_input(box.center)) < 1.1
            ]
            if found:
                return found
        raise referring.absent(request)

    def operation(
        self, said: Sequence[str], scene: Scene, parts: Parts
    ) -> referring.Operation | None:
        request = self.runner.read(said)
        if request.intent not in ("open", "close"):
            return None
        require_sure(request.confidence)
        own = self._owned(request, scene, parts, strict=True)
        return referring.operation(request, own, scene.viewpoint)

    def answer(
        self, said: Sequence[str], scene: Scene, parts: Parts, object_id: int | None, mapped: bool
    ) -> part_facts.Facts | None:
        """About that object (0: all of them) or, without one, None unless parts are asked about.

        If a `mapped` object fits the words too, as a room's door may, such parts must be in view.
        """
        request = self.runner.read(said)
        if object_id is None:
            named = request.thing.kind != "such part" and request.thing != Pick()
            if request.intent not in (*part_facts.COUNTED, "how") or not named:
                return None
        try:
            own = self._owned(request, scene, parts, object_id=object_id)
        except NotFound as absent:
            return part_facts.Facts(str(absent))
        if mapped and not any(part.category in KINDS[request.thing.kind] for part in own):
            return None
        chosen = [item for item in scene.objects if object_id in (0, item.id)]
        described = request.intent in part_facts.DESCRIBED
        name = self._name(_largest(chosen), scene) if described and chosen else "object"
        facts = part_facts.gather(request, own, scene.viewpoint, name)
        ids = {part.object_id for part in facts.parts}
        chosen = chosen or [item for item in scene.objects if item.id in ids]
        if not facts.notes or not chosen:
            return facts
        item = _largest(chosen)
        cloud = self.runner.cloud(item.points, item.colors, scene.viewpoint)
        text = self.runner.say(cloud, said, facts.notes, facts.statement)
        return facts._replace(statement=part_facts.checked(text, facts))

    def _name(self, item: SceneObject, scene: Scene) -> str:
        if item.embedding is not None:  # Else SigLIP has had no picture of it.
            return item.title
        cloud = self.runner.cloud(item.points, item.colors, scene.viewpoint)
        return self.runner.name(cloud).partition(" ")[2] or "object"

    def _about_parts(self, said: Sequence[str]) -> Request:
        request = self.runner.read(said)
        if request.intent == "other" and request.thing.kind == "part":
            raise NotFound("That names no part, such as a door, drawer, lid, handle or button.")
        return request

    def _owned(
        self,
        request: Request,
        scene: Scene,
        parts: Parts,
        strict: bool = False,
        object_id: int | None = None,
    ) -> Sequence[Part]:
        """The parts of the object that is named.

        Unless `strict`, the only thing in view is taken to be what the speaker calls it.
        """
        found = parts()
        if object_id:
            return [part for part in found if part.object_id == object_id]
        alone = len({part.object_id for part in found}) <= 1
        if not request.owner.terms or object_id == 0 or (alone and not strict):
            return found
        scene = self._recogniser.label(scene)
        meant = Grounder(SceneGraph(scene), self._recogniser).find(request.owner)
        ids = {scene.objects[index].id for index in meant}
        return [part for part in found if part.object_id in ids]


def _largest(items: Sequence[SceneObject]) -> SceneObject:
    return max(items, key=lambda item: np.linalg.norm(item.size))
