"""Nano's training samples: a made-up scene, with sentences about it and their answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from leo_ros.models.leo.query import MOTIONS
from leo_ros.models.recognition import Recogniser
from leo_ros.models.siglip import Siglip
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.perception.vocabulary import plural, vocabulary
from leo_ros.sim.layouts import held_out, imagine
from leo_ros.skills.facts import Facts, gather
from leo_ros.skills.grounding import Grounder

from . import wording
from .wording import Sentence

UNSEEN_COLORS = ("orange", "purple", "pink", "white")
"""CLIPort's unseen colours. No sample about moving things names them, or a synonym."""
ACTING = (*MOTIONS, "no_motion", "unsupported", "several", "plan_move", "go")
_COMMON = ("block", "cube", "bowl", "box", "cup", "ball", "book", "dish", "brick", "square", "tray")
_TWO_FACED = ("can", "can", "soup can", "saw", "watch", "lock")
"""Names that are also verbs, and need more practice."""
_SPOKEN = {
    "count": 0.35, "exists": 0.15, "color": 0.5, "name": 0.7, "unknown": 0.2, "same": 0.0,
    "put": 0.08, "push": 0.08, "pick": 0.15, "no_motion": 0.06, "unsupported": 0.15, "several": 0.3,
    "go": 0.15,
}  # fmt: skip
"""The share of each kind of sentence that is kept for answering; the rest are quickly learnt."""


@dataclass(frozen=True)
class Sample:
    sentence: Sentence
    facts: Facts | None = None
    """None where only the pointer head learns."""


class _LabelsOnly(Recogniser):
    """A made-up object has no picture to consult: a name fits it only through its label."""

    def fits(self, name: str, objects: Sequence[SceneObject]) -> np.ndarray:
        known = vocabulary().names
        covered = known.get(name) or known.get(name.partition(" ")[2], frozenset())
        return np.array([item.label in covered for item in objects], bool)


class Sampler:
    """`any_words` is a wide list of words, to teach that a name is known by its place."""

    def __init__(self, any_words: Sequence[str]) -> None:
        known = vocabulary()
        self.recogniser = _LabelsOnly(Siglip())
        self.labels = [label for label in known.sizes if not held_out(label)]
        unseen = {form for x in known.sizes if held_out(x) for form in (x, plural(x))}
        plurals = {plural(name) for name in known.names if plural(name) != name}
        self.names = [
            name
            for name in known.names
            if name not in plurals and unseen.isdisjoint([name, *name.split()])
        ]
        self.colors = list(known.colors)
        self.basic_colors = [name for name, meant in known.colors.items() if meant[0] == name]
        self.unseen_colors = {
            x for x, meant in known.colors.items() if set(meant) & {*UNSEEN_COLORS}
        }
        self.any_words = sorted(set(any_words) - unseen - set(self.colors))

    @classmethod
    def of(cls, tokenizer: Any) -> Sampler:
        """With the whole lower-case words that a tokenizer knows."""
        words = (token[1:] for token in tokenizer.get_vocab() if token[0] == "Ġ" and len(token) > 4)
        return cls([word for word in words if word.isalpha() and word.isascii() and word.islower()])

    def scene(self, rng: Random) -> Scene:
        count = rng.choice(
            [0, 1, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 8, 9, 10, 12, 14, rng.randint(15, 28)]
        )
        return imagine(
            np.random.default_rng(rng.getrandbits(63)), self.recogniser, self.labels, count
        ).scene

    def pointing(self, rng: Random) -> Sample:
        """Any sentence, about anything."""
        return Sample(wording.roughen(self._sentence("sentence", rng, {}), rng))

    def speaking(self, rule: str, graph: SceneGraph, shapes: list[str], rng: Random) -> Sample:
        """A sentence that mostly names things in the scene, with the graph's answer."""
        while True:
            sentence = self._sentence(rule, rng, self._cast(graph, rng))
            query = sentence.query
            if rng.random() > _SPOKEN.get(query.intent, 1):
                continue
            previous = [item.id for item in rng.sample(graph.objects, min(len(graph.objects), 1))]
            facts = gather(query, Grounder(graph, self.recogniser, previous), shapes)
            if facts.subjects or rng.random() < 0.3:
                return Sample(sentence, facts)

    def _cast(self, graph: SceneGraph, rng: Random) -> dict[tuple[str, str], str]:
        """Gives most roles to objects of the scene."""
        cast = {}
        for role in ("thing", "target") if graph.objects else ():
            index = rng.randrange(len(graph.objects))
            for part, actor in ((role, index), (f"{role}_anchor", graph.landmark(index))):
                if actor is not None and rng.random() < 0.93:
                    cast["noun", part] = graph.objects[actor].label
                    cast["color", part] = graph.objects[actor].color
        return cast

    def _sentence(self, rule: str, rng: Random, cast: dict[tuple[str, str], str]) -> Sentence:
        seed, barred = rng.getrandbits(63), False

        def fill(slot: str, role: str) -> str:
            if slot == "target_noun":
                slot, role = "noun", "target"
            if slot in ("word", "verb"):
                return rng.choice(self.any_words)
            key = (slot.replace("nouns", "noun"), role)
            while key not in cast or (barred and self._names_unseen(cast[key])):
                cast[key] = self._color(rng) if "color" in slot else self._noun(rng)
            return plural(cast[key]) if "nouns" in slot else cast[key]

        sentence = wording.draw(rule, fill, Random(seed))
        if sentence.choices["intent"] in ACTING:
            # The same sentence again, with other colours where it named an unseen one.
            barred = True
            sentence = wording.draw(rule, fill, Random(seed))
        return sentence

    def _names_unseen(self, text: str) -> bool:
        return not self.unseen_colors.isdisjoint(text.split())

    def _noun(self, rng: Random) -> str:
        pools = [self.names, _COMMON, _TWO_FACED, self.any_words]
        modifiers = rng.sample(self.any_words, rng.choices([0, 1, 2], [18, 1, 1])[0])
        return " ".join([*modifiers, rng.choice(rng.choices(pools, [12, 4, 1, 3])[0])])

    def _color(self, rng: Random) -> str:
        shade = rng.choices(["", "dark ", "light ", "bright ", "pale ", "deep "], [60, *[1] * 5])[0]
        return shade + rng.choice(self.basic_colors if rng.random() < 0.6 else self.colors)
