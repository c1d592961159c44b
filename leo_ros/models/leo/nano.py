"""Nano: LEO in a small configuration, with the pointer head. Training and inference share it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from leo_ros.models.leo import token_head
from leo_ros.models.leo.actions import DRIVING, HISTORY, Step, TablePose
from leo_ros.models.leo.config import LeoConfig, LoraConfig, PointNetConfig, SceneConfig
from leo_ros.models.leo.model import Leo
from leo_ros.models.leo.move_head import MoveHead
from leo_ros.models.leo.nano_inputs import APPEARANCE, SHAPES, ObjectInputs
from leo_ros.models.leo.pointer import PointerHead
from leo_ros.models.speaker import Pieces, Speaker
from leo_ros.perception.colors import COLORS
from leo_ros.perception.graph import SceneGraph

_SMALL = LeoConfig(
    pointnet=PointNetConfig(256, (32, 16), (0.3, 0.6), (16, 16), ((32, 32), (64, 64), (128, 64))),
    scene=SceneConfig(64 + APPEARANCE, 128, 2, 4, 256, 0.0, max_objects=513),
    lora=LoraConfig(16, 32, ("q_proj", "v_proj", "down_proj"), layers=tuple(range(4, 30))),
    image_features=None,
)


@dataclass(frozen=True)
class NanoConfig:
    base: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    revision: str = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
    leo: LeoConfig = _SMALL
    pointer_taps: tuple[int, ...] = (4, 12)
    """The pointer reads the LLM after this many layers, so acting skips the layers above."""
    pointer_width: int = 192
    pointer_layers: int = 2
    prompt_objects: int = 24
    """The prompt lists this many. Grounding and the notes cover all objects."""


@dataclass(frozen=True)
class Context:
    """A scene as the LLM gets it."""

    prompt: Pieces
    tokens: Tensor
    """(1 + N, width): the agent, then the objects."""
    shapes: list[str]


class Nano(Leo, Speaker):
    def __init__(self, config: NanoConfig, llm: Any, tokenizer: Any) -> None:
        super().__init__(config.leo, llm)
        self.nano = config
        width = llm.config.hidden_size
        features = width * len(config.pointer_taps)
        self.pointer = PointerHead(features, config.pointer_width, config.pointer_layers)
        self.token_head = token_head.TokenHead(features, width)
        self.move_head = MoveHead(features, width)
        self.shape_head = nn.Linear(config.leo.pointnet.width, len(SHAPES))
        nn.init.normal_(self.pcd_proj.weight, std=0.003)
        nn.init.zeros_(self.pcd_proj.bias)
        self.listen(tokenizer, config.pointer_taps)

    def see(self, objects: ObjectInputs, features: Tensor, encoded: Tensor) -> Context:
        """From the outputs of PointNet++ and of the scene encoder.

        An object's token starts from the LLM's words for its colour and shape, and learns the rest.
        """
        table = self.decoder.embed_tokens.weight

        def embedded(names: Sequence[str]) -> Tensor:
            return torch.stack([table[self._encode(f" {name}")[0]] for name in names]).float()

        shapes = self.shape_head(features).argmax(1)
        colors = torch.from_numpy(objects.colors).to(encoded)
        words = colors @ embedded(COLORS) + 0.7 * embedded(SHAPES)[shapes]
        tokens = self.scene_tokens(encoded[: 1 + len(words)]) + nn.functional.pad(
            words, (0, 0, 1, 0)
        )
        nearest = np.argsort(np.linalg.norm(objects.locations[:, :3], axis=1))
        prompt = self.listing(nearest[: self.nano.prompt_objects].tolist())
        return Context(prompt, tokens, [SHAPES[shape] for shape in shapes])

    def listing(self, indices: Sequence[int]) -> Pieces:
        """The start of a prompt: the agent and those objects."""
        return [*self._encode("Scene:"), -1, *(-2 - i for i in indices), *self._encode("\nUSER:")]

    def acting(
        self,
        scene: Context,
        places: Sequence[TablePose],
        words: Sequence[str],
        past: Sequence[Step],
        notes: Sequence[str | int],
    ) -> tuple[Context, Tensor]:
        """The token head's prompt, and the waves of each of its pieces.

        An object's token gains the action tokens of its place on the table.
        """
        bins = self.token_head.waves
        spelt = torch.tensor([token_head.TOKENS.encode_pose(place) for place in places])
        waves = torch.cat([0 * bins[:1], bins[spelt].sum(1), bins])
        tokens = self.token_head.read(waves) + nn.functional.pad(scene.tokens, (0, 0, 0, len(bins)))
        said = [*self.sentence(words)[0], *self.actions(token_head.history(past), tokens)]
        prompt = [*scene.prompt, *said, *self.notes(notes)]
        return Context(prompt, tokens, scene.shapes), waves[[max(-1 - x, 0) for x in prompt]]

    def driving(
        self,
        scene: Context,
        graph: SceneGraph,
        words: Sequence[str],
        target: int | None,
        past: Sequence[str],
    ) -> Context:
        """The move head's prompt. Where no target is mapped, the agent token stands for it."""
        head, count = self.move_head, len(scene.tokens)
        glimpse, centers, radii = (
            torch.as_tensor(x).to(scene.tokens)
            for x in (graph.scene.glimpse, graph.centers, graph.radii)
        )
        placed = scene.tokens + nn.functional.pad(head.place_tokens(centers, radii), (0, 0, 1, 0))
        tokens = torch.cat([placed, head.image_token(glimpse)[None], head.moves])
        moves = [count + 1 + DRIVING.index(x) for x in (["stop"] * HISTORY + [*past])[-HISTORY:]]
        ending = [-1 - row for row in (*moves, count, 0 if target is None else target + 1)]
        return Context([*scene.prompt, *self.sentence(words)[0], *ending], tokens, scene.shapes)

    def actions(self, ids: Sequence[int], tokens: Tensor) -> Pieces:
        """Action tokens, which `acting` puts at the end of `tokens`."""
        return [len(token_head.TOKENS.ids) - len(tokens) - 1 - id for id in ids]
