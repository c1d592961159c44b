"""One decision and one answer, beside `transformers.generate` on the same weights and prompt."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from leo_ros.agent import Agent
from leo_ros.evaluation.timing import race
from leo_ros.models.speaker import Pieces
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene
from leo_ros.perception.vocabulary import vocabulary, words
from leo_ros.sim import layouts
from leo_ros.skills import facts
from leo_ros.skills.grounding import Grounder

SCENES = {"small": 8, "large": 200}
_ACTION_TOKENS = 6


def benchmark(episodes: int = 7, seed: int = 0, profile: str = "nano") -> dict[str, float]:
    """Our times run from the map to the result. The peer is handed its prompt ready-made."""
    agent = Agent(profile)
    figures: dict[str, float] = {}
    for size, count in SCENES.items():
        rng = np.random.default_rng(seed)
        scene = layouts.imagine(rng, agent.recogniser, list(vocabulary().sizes), count).scene
        name = f"{scene.objects[0].color} {scene.objects[0].label}"
        requests: dict[str, tuple[Callable[..., object], str]] = {
            "act": (agent.act, f"pick up a {name}"),
            "count": (agent.ask, "How many red things are there?"),
            "where": (agent.ask, f"Where is the {name}?"),
            "caption": (agent.ask, "Describe the scene."),
        }
        for kind, (call, text) in requests.items():
            peer = _peer(agent, scene, text, acting=kind == "act")
            times = race({"ms": partial(call, text, scene, None), "generate_ms": peer}, episodes)
            times["ratio"] = times["generate_ms"] / times["ms"]
            figures |= {f"{kind}_{size}_{key}": value for key, value in times.items()}
    return figures


def _peer(agent: Agent, scene: Scene, text: str, acting: bool) -> Callable[[], object]:
    model, graph = agent.nano.model, SceneGraph(scene)
    context = agent.nano.see(graph, agent.recogniser)
    pieces: Pieces = context.prompt + model.sentence(words(text))[0]
    least = most = _ACTION_TOKENS
    if not acting:
        query = agent.nano.read(context, words(text))
        pieces += model.notes(
            facts.gather(query, Grounder(graph, agent.recogniser), context.shapes).notes
        )
        least, most = 1, 160

    @torch.inference_mode()
    def generate() -> object:
        prompt = model.embed(pieces, context.tokens)
        return model.llm_model.generate(
            inputs_embeds=prompt[None], min_new_tokens=least, max_new_tokens=most, do_sample=False
        )

    return generate
