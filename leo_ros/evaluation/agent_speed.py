"""Decisions and answers, beside `transformers.generate` on the same weights and prompt.

Our times run from the map to the result. The peer is handed its prompt ready-made.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from leo_ros.agent import Agent
from leo_ros.errors import NotFound
from leo_ros.evaluation.limits import floor_ms
from leo_ros.evaluation.timing import Call, measure, versus
from leo_ros.models.leo import nano_weights
from leo_ros.models.leo.nano import Context
from leo_ros.models.speaker import Pieces, quickest_dtype
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene
from leo_ros.perception.vocabulary import vocabulary, words
from leo_ros.sim import layouts
from leo_ros.skills import facts
from leo_ros.skills.focus import relevant
from leo_ros.skills.grounding import Grounder

SCENES = {"small": 8, "large": 200}
QUESTIONS = {
    "count": "How many {color} things are there?",
    "color": "What colour is the {label}?",
    "where": "Where is the {color} {label}?",
    "caption": "Describe the scene.",
}
_EARLIER = "Tell me about the nearest object."
_ACTION_TOKENS, _ANSWER_TOKENS = (6, 6), (1, 160)


def benchmark(episodes: int = 5, seed: int = 0, profile: str = "nano") -> dict[str, float]:
    """`act_ratio`, `ask_ratio` and `followup_ratio` are each the worst of their cases."""
    agent = Agent(profile)
    llm = nano_weights.load(agent.profile.acting, quickest_dtype(agent.profile.runtime)).llm_model
    figures: dict[str, float] = {}
    for size, count in SCENES.items():
        rng = np.random.default_rng(seed)
        scene = layouts.imagine(rng, agent.recogniser, list(vocabulary().sizes), count).scene
        trial = _Trial(agent, llm.to(agent.nano.device), scene, episodes)
        figures |= trial.act(size)
        for kind, form in QUESTIONS.items():
            figures |= trial.ask(f"{kind}_{size}", form)
    worst = {"act": ["act"], "ask": QUESTIONS, "followup": [f"followup_{x}" for x in QUESTIONS]}
    for name, kinds in worst.items():
        figures[f"{name}_ratio"] = min(figures[f"{x}_{y}_ratio"] for x in kinds for y in SCENES)
    return figures


def forget(agent: Agent) -> None:
    """Drops all that the language models kept from earlier requests."""
    agent.nano.forget()
    agent.inspector.runner.model.engine.forget()
    agent.recogniser.text.cache_clear()


class _Trial:
    def __init__(self, agent: Agent, llm: Any, scene: Scene, rounds: int) -> None:
        self.agent, self.llm, self.scene, self.rounds = agent, llm, scene, rounds
        self.names = {"color": scene.objects[0].color, "label": scene.objects[0].label}
        self.graph = SceneGraph(scene)
        self.context = agent.nano.see(self.graph, agent.recogniser)

    def act(self, size: str) -> dict[str, float]:
        """`unlisted` has a name for SigLIP to embed. `next` follows a change of a few objects."""

        def after_a_move() -> None:
            forget(self.agent)
            objects = self.scene.objects
            earlier = replace(self.scene, objects=(*map(replace, objects[:4]), *objects[4:]))
            self.agent.nano.see(SceneGraph(earlier), self.agent.recogniser)

        def decide(text: str) -> None:
            with suppress(NotFound):
                self.agent.act(text, self.scene, None)

        text, nano = "pick up a {color} {label}".format(**self.names), self.agent.nano.model
        pieces = self.context.prompt + nano.sentence(words(text))[0]
        rivals: dict[str, Call] = {
            "listed": partial(self.agent.act, text, self.scene, None),
            "unlisted": partial(decide, "pick up an antique {label}".format(**self.names)),
            "peer": partial(self._generate, self.context, pieces, *_ACTION_TOKENS),
        }
        listed, unlisted, peer = measure(rivals, self.rounds, partial(forget, self.agent)).values()
        figures = versus(f"act_{size}", listed, peer) | versus(
            f"act_unlisted_{size}", unlisted, peer
        )
        (following,) = measure({"next": rivals["listed"]}, self.rounds, after_a_move).values()
        figures |= versus(f"act_next_{size}", following, peer)
        return figures | self._floor(f"act_{size}", len(pieces), max(nano.taps))

    def ask(self, name: str, form: str) -> dict[str, float]:
        """As a first question, and after another one about the same scene."""
        agent, nano, text = self.agent, self.agent.nano, form.format(**self.names)
        query = nano.read(self.context, words(text))
        found = facts.gather(query, Grounder(self.graph, agent.recogniser), self.context.shapes)
        context = nano.focus(self.context, partial(relevant, self.graph, found))
        pieces = (
            context.prompt + nano.model.sentence(words(text))[0] + nano.model.notes(found.notes)
        )
        ask = partial(agent.ask, scene=self.scene, conversation=None, parts=agent.parts)

        def after_another() -> None:
            forget(agent)
            ask(_EARLIER)

        ours: dict[str, Call] = {"ours": partial(ask, text)}
        rivals = ours | {"peer": partial(self._generate, context, pieces, *_ANSWER_TOKENS)}
        first, peer = measure(rivals, self.rounds, partial(forget, agent)).values()
        (further,) = measure(ours, self.rounds, after_another).values()
        figures = versus(name, first, peer) | versus(f"followup_{name}", further, peer)
        if name.startswith(("where", "caption")):
            rows = len(pieces + nano.model.answer(found.statement))
            figures |= self._floor(name, rows, self.llm.config.num_hidden_layers)
        return figures

    @torch.inference_mode()
    def _generate(self, context: Context, pieces: Pieces, least: int, most: int) -> object:
        prompt = self.agent.nano.model.embed(pieces, context.tokens)
        return self.llm.generate(
            inputs_embeds=prompt[None], min_new_tokens=least, max_new_tokens=most, do_sample=False
        ).tolist()

    def _floor(self, name: str, rows: int, depth: int) -> dict[str, float]:
        """Of one pass through that many of the LLM's layers."""
        if self.llm.device.type != "cpu":
            return {}
        weights = sum(x.numel() for x in self.llm.model.layers[:depth].parameters())
        kind = "bf16" if self.llm.dtype == torch.bfloat16 else "fp32"
        least = floor_ms(weights * self.llm.dtype.itemsize, 2 * weights * rows, kind)
        return {f"{name}_floor_ms": least}
