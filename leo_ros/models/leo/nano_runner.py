"""Runs nano: encoders on ONNX Runtime, the LLM on torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import torch

from leo_ros.errors import InputError
from leo_ros.models.leo import nano_weights
from leo_ros.models.leo.actions import DRIVING, Step
from leo_ros.models.leo.encoders import Encoders
from leo_ros.models.leo.nano import Context
from leo_ros.models.leo.nano_inputs import ObjectInputs, locations, table_places
from leo_ros.models.leo.query import Query
from leo_ros.models.leo.token_head import SLOTS, TOKENS
from leo_ros.models.recognition import Recogniser
from leo_ros.models.runtime import RuntimeSettings
from leo_ros.models.speaker import quickest_dtype
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.object_map import MAX_OBJECTS
from leo_ros.perception.scene import SceneObject


class NanoRunner:
    """Not thread-safe."""

    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        self.model = nano_weights.load(folder, quickest_dtype(settings))
        self.encoders = Encoders(self.model, settings)
        self.device = self.model.settle(settings)
        self._seen: WeakKeyDictionary[SceneObject, np.ndarray] = WeakKeyDictionary()
        """Each object's features and appearance, which hold until the sensor turns."""
        self._heading = np.eye(3)

    def forget(self) -> None:
        """The next call encodes every object, and reads its whole prompt."""
        self._seen.clear()
        self.model.engine.forget()

    @torch.inference_mode()
    def see(self, graph: SceneGraph, recogniser: Recogniser) -> Context:
        """The prompt lists the nearest objects."""
        if (count := len(graph.objects)) > MAX_OBJECTS:
            raise InputError(f"The scene has {count} objects; the limit is {MAX_OBJECTS}.")
        config = self.model.config
        objects, features = self._encode(graph, recogniser)
        # More than the encoder takes go through it in rings round the robot, the nearest last.
        order = np.argsort(np.linalg.norm(graph.centers, axis=1))
        most = config.scene.max_objects - 1
        encoded = np.zeros((1 + count, config.scene.width), np.float32)
        for ring in reversed(np.split(order, range(most, count, most))):
            tokens = self.encoders.scene(*objects.scene_arguments(features, ring))[0]
            encoded[np.append(0, 1 + ring)] = tokens[:-1]
        outputs = (torch.from_numpy(array).to(self.device) for array in (features, encoded))
        return self.model.see(objects, *outputs)

    def listed(self, graph: SceneGraph) -> SceneGraph:
        """Just the objects that the prompt lists."""
        nearest = np.argsort(np.linalg.norm(graph.centers, axis=1))[
            : self.model.nano.prompt_objects
        ]
        return SceneGraph(
            replace(graph.scene, objects=tuple(graph.objects[i] for i in sorted(nearest)))
        )

    def _encode(self, graph: SceneGraph, recogniser: Recogniser) -> tuple[ObjectInputs, np.ndarray]:
        """All but the clouds, and PointNet++'s features. An unchanged object is the same one."""
        if not np.array_equal(heading := graph.scene.viewpoint[:3, :3], self._heading):
            self._seen.clear()
            self._heading = heading.copy()
        new = [i for i, item in enumerate(graph.objects) if item not in self._seen]
        objects = ObjectInputs.of(graph, recogniser, self.model.config.pointnet.points, new)
        rows = np.hstack([self.encoders.objects(objects.clouds), objects.appearance])
        self._seen.update({graph.objects[i]: row.copy() for i, row in zip(new, rows, strict=True)})
        rows = np.array([self._seen[item] for item in graph.objects]) if graph.objects else rows
        features, appearance = np.split(rows, [self.model.config.pointnet.width], axis=1)
        return ObjectInputs(objects.clouds[:0], locations(graph), appearance), features

    def focus(self, context: Context, choose: Callable[[int], Sequence[int]]) -> Context:
        """The prompt lists the objects that `choose` gives, which is told how many fit."""
        return replace(context, prompt=self.model.listing(choose(self.model.nano.prompt_objects)))

    @torch.inference_mode()
    def read(
        self,
        context: Context,
        words: Sequence[str],
        names: Sequence[slice] = (),
        unlikely: str = "",
    ) -> Query:
        sentence, ends = self.model.sentence(words)
        features = self.model.features(context.prompt + sentence, context.tokens)
        return self.model.pointer.query(
            words, features[len(context.prompt) :][ends], names, unlikely
        )

    @torch.inference_mode()
    def write_step(
        self,
        graph: SceneGraph,
        context: Context,
        words: Sequence[str],
        notes: Sequence[str | int],
        past: Sequence[Step],
    ) -> Step:
        """The token head's next pick and place, written greedily."""
        model = self.model
        context, waves = model.acting(context, table_places(graph), words, past, notes)
        ids: list[int] = []
        for _ in SLOTS:
            pieces = context.prompt + model.actions(ids, context.tokens)
            states = model.features(pieces, context.tokens)
            ids.append(int(model.token_head(states, waves)[-1].argmax()))
        return TOKENS.decode_pose(ids[:3]), TOKENS.decode_pose(ids[3:])

    @torch.inference_mode()
    def choose_move(
        self,
        graph: SceneGraph,
        context: Context,
        words: Sequence[str],
        target: int | None,
        past: Sequence[str],
    ) -> str:
        if graph.scene.glimpse is None:
            raise InputError(
                "Driving by action tokens needs depth images, not clouds, seen under this profile."
            )
        context = self.model.driving(context, graph, words, target, past)
        states = self.model.features(context.prompt, context.tokens)
        return DRIVING[self.model.move_head(states).argmax()]

    @torch.inference_mode()
    def say(
        self,
        context: Context,
        words: Sequence[str],
        notes: Sequence[str | int],
        draft: str = "",
        promising: Callable[[str], bool] = lambda start: True,
    ) -> str:
        return self.model.say(context.prompt, context.tokens, words, notes, draft, promising)
