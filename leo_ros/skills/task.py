"""An instruction in progress: which objects it means, as they move and the map changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leo_ros.errors import NotFound
from leo_ros.models.leo.query import Query
from leo_ros.perception.graph import FLAT, SceneGraph
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.skills import manipulation
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.manipulation import Action
from leo_ros.skills.tools import Tool


class Task:
    """Words are tied to objects at the first look. Read anew after each move, "a block", "the
    nearest one" or "the empty bowl" would mean another object every time."""

    def __init__(
        self,
        query: Query,
        grounder: Grounder,
        tool: Tool | None = None,
        motion: Callable[..., Action | None] = manipulation.motion,
    ) -> None:
        self.query, self.tool, self._motion = query, tool, motion
        graph = grounder.graph
        things, targets = manipulation.choose(query, grounder)
        self.first = motion(query, graph, things, targets, tool)
        """The first motion; None if there is nothing to do."""
        self._things = [graph.objects[i] for i in things]
        if query.thing.quantity != "all" and self.first is not None:
            self._things = [item for item in self._things if item.id == self.first.object_id]
        self._targets = [graph.objects[i] for i in targets]
        self._known = {item.id for item in graph.objects}
        self._placed: set[int] = set()
        self._tries: Counter[int] = Counter()

    def record(self, action: Action, completed: bool) -> int:
        """Notes how a motion went. Returns how often that object has now been tried."""
        (self._placed.add if completed else self._placed.discard)(action.object_id)
        self._tries[action.object_id] += 1
        return self._tries[action.object_id]

    def next_action(self, scene: Scene) -> Action | None:
        """The next motion, or None when all is in place. `scene` needs colours but no labels."""
        graph = SceneGraph(scene)
        targets = self._follow_targets(graph)
        if self.first is not None and self.first.primitive == "push" and len(self._things) > 1:
            things = self._follow_pile(graph, targets)
        else:
            things = self._follow_things(graph, targets)
        self._known = {item.id for item in scene.objects}
        chosen = np.array(things, int), np.array(targets, int)
        if not (planned := manipulation.allot(self.query, graph, *chosen)):
            return None
        attempt = self._tries[graph.objects[planned[0][0]].id]
        return self._motion(self.query, graph, *chosen, self.tool, attempt)

    def _follow_targets(self, graph: SceneGraph) -> list[int]:
        """A destination that fills up may get a new id, but it stays where it was."""
        found = []
        for old in self._targets:
            same = [
                (item.id != old.id, -item.size[0], i)
                for i, item in enumerate(graph.objects)
                if item.id == old.id
                or (
                    item.color == old.color
                    and np.linalg.norm(item.center - old.center) < old.size[0] / 2
                    and item.size[0] > old.size[0] / 2
                )
            ]
            found += [min(same)[2]] if same else []
        if self._targets and len(found) < (2 if self.query.placement == "between" else 1):
            raise NotFound(f"I no longer see the {self._targets[0].title}.")
        return found

    def _follow_things(self, graph: SceneGraph, targets: list[int]) -> list[int]:
        """Each by its id or, if it got a new one in moving, as the newcomer most like it."""
        indices = {item.id: i for i, item in enumerate(graph.objects) if i not in targets}
        newcomers = [i for id, i in indices.items() if id not in self._known]
        found, things = [], []
        for old in self._things:
            index = indices.get(old.id)
            if index is None:
                unlike = {i: _unlike(old, graph.objects[i]) for i in newcomers}
                likely = sorted((i for i in unlike if unlike[i] < 1), key=unlike.__getitem__)
                arrived = [i for i in likely if graph.held[i, targets].any()]
                index = next(iter(arrived + likely if old.id in self._placed else likely), None)
                if index is None and old.id in self._placed:
                    continue  # It was let go at its destination, which hides it.
                if index is None:
                    raise NotFound(f"I no longer see the {old.title}.")
                newcomers.remove(index)
            item = graph.objects[index]
            self._tries[item.id] = self._tries[old.id]
            if old.id in self._placed:
                self._placed.add(item.id)
            found.append(index)
            things.append(replace(item, label=old.label))
        self._things = things
        return found

    def _follow_pile(self, graph: SceneGraph, targets: list[int]) -> list[int]:
        """Pushed pieces clump and part, so any newcomer of their colour is one of them."""
        ids, colors = {item.id for item in self._things}, {item.color for item in self._things}
        solid = {i: item for i, item in enumerate(graph.objects) if i not in targets}
        solid = {i: item for i, item in solid.items() if item.size[2] > FLAT / 2}
        found = [
            i
            for i, item in solid.items()
            if item.id in ids or (item.id not in self._known and item.color in colors)
        ]
        if not found:
            raise NotFound(f"I no longer see the {self._things[0].title}.")
        # The first scene's pieces stay listed: they say what the pile is made of.
        self._things += [graph.objects[i] for i in found if graph.objects[i].id not in ids]
        return found


def _unlike(old: SceneObject, new: SceneObject) -> float:
    """Below 1 for what could be one object, whichever side is up."""
    ratio = abs(np.log(np.linalg.norm(new.size) / np.linalg.norm(old.size)))
    return float(ratio / 0.5 + (old.color != new.color))
