"""Runs nano: encoders on ONNX Runtime, the LLM on torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from transformers import DynamicCache

from leo_ros.errors import InputError
from leo_ros.models.generation import CACHE
from leo_ros.models.leo import nano_weights
from leo_ros.models.leo.actions import DRIVING, Step
from leo_ros.models.leo.encoders import Encoders
from leo_ros.models.leo.nano import Context
from leo_ros.models.leo.nano_inputs import ObjectInputs, table_places
from leo_ros.models.leo.query import Query
from leo_ros.models.leo.token_head import SLOTS, TOKENS
from leo_ros.models.recognition import Recogniser
from leo_ros.models.runtime import RuntimeSettings
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.object_map import MAX_OBJECTS


class NanoRunner:
    """Not thread-safe."""

    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        self.model = nano_weights.load(folder)
        self.encoders = Encoders(self.model, settings)
        self.device = self.model.settle(settings)

    @torch.inference_mode()
    def see(self, graph: SceneGraph, recogniser: Recogniser) -> Context:
        """The prompt lists the nearest objects."""
        if (count := len(graph.objects)) > MAX_OBJECTS:
            raise InputError(f"The scene has {count} objects; the limit is {MAX_OBJECTS}.")
        config = self.model.config
        objects = ObjectInputs.of(graph, recogniser, config.pointnet.points)
        features = self.encoders.objects(objects.clouds)
        # More than the encoder takes go through it in rings round the robot, the nearest last.
        order = np.argsort(np.linalg.norm(graph.centers, axis=1))
        most = config.scene.max_objects - 1
        encoded = np.zeros((1 + count, config.scene.width), np.float32)
        for ring in reversed(np.split(order, range(most, count, most))):
            tokens = self.encoders.scene(*objects.scene_arguments(features, ring))[0]
            encoded[np.append(0, 1 + ring)] = tokens[:-1]
        outputs = (torch.from_numpy(array).to(self.device) for array in (features, encoded))
        return self.model.see(objects, *outputs)

    def focus(self, context: Context, choose: Callable[[int], Sequence[int]]) -> Context:
        """The prompt lists the objects that `choose` gives, which is told how many fit."""
        return replace(context, prompt=self.model.listing(choose(self.model.nano.prompt_objects)))

    @torch.inference_mode()
    def read(self, context: Context, words: Sequence[str]) -> Query:
        sentence, ends = self.model.sentence(words)
        features, _ = self.model.run(
            context.prompt + sentence, context.tokens, speak=False, use_cache=False
        )
        return self.model.pointer.query(words, features[len(context.prompt) :][ends])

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
        model, cache = self.model, DynamicCache()
        context, waves = model.acting(context, table_places(graph), words, past, notes)
        states: list[torch.Tensor] = []
        unread, ids = context.prompt, []
        for _ in SLOTS:
            states += model.run(unread, context.tokens, False, use_cache=True, **{CACHE: cache})[:1]
            ids.append(int(model.token_head(torch.cat(states), waves)[-1].argmax()))
            unread = model.actions(ids[-1:], context.tokens)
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
        states, _ = self.model.run(context.prompt, context.tokens, False, use_cache=False)
        return DRIVING[self.model.move_head(states).argmax()]

    @torch.inference_mode()
    def say(
        self, context: Context, words: Sequence[str], notes: Sequence[str | int], draft: str = ""
    ) -> str:
        return self.model.say(context.prompt, context.tokens, words, notes, draft)
