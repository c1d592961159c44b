"""Questions in held-out wording, with answers worked out from the truth about a scene."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import yaml

from leo_ros.perception.colors import COLORS
from leo_ros.perception.vocabulary import plural, vocabulary

_CLEAR = 0.05
"""Geometry is asked about only where it is clear by this many metres."""
_SIDES = {"is_left": (1, 1), "is_right": (1, -1), "is_behind": (0, 1), "is_front": (0, -1)}


@dataclass(frozen=True, eq=False)
class Thing:
    label: str
    color: str
    center: np.ndarray
    """From the robot: x ahead, y left, z up."""
    size: np.ndarray
    support: int | None = None
    """Index of the thing that it is in or on."""

    def __str__(self) -> str:
        return f"{self.color} {self.label}"


@dataclass(frozen=True)
class Question:
    kind: str
    turns: tuple[str, ...]
    """The last one is scored."""
    answer: str
    labels: tuple[str, ...]
    """The labels that the question or its answer names."""


@cache
def wording(split: str) -> dict[str, list[str]]:
    """Sentence templates by kind: "tuning" for development, "test" for reported figures."""
    return dict(yaml.safe_load((Path(__file__).parent / f"wording/{split}.yaml").read_bytes()))


def fill(template: str, color: str, noun: str, color2: str = "", noun2: str = "") -> str:
    text = template.format(
        color=color, noun=noun, nouns=plural(noun), color2=color2, noun2=noun2, nouns2=plural(noun2)
    )
    return re.sub(r"\b([Aa]) (?=[aeiou])", r"\1n ", text)


KINDS = (
    *("count", "count_noun", "count_color", "exists", "exists_noun"),
    *("color", "color_in", "color_nearest", "name_in", "name_on"),
    *("name_nearest", "name_farthest", "name_nearest_to", "name_biggest"),
    *_SIDES,
    *("is_in", "on_your_left", "on_your_right", "unknowable", "follow_color", "follow_count"),
)


class Examiner:
    """Sets questions on one scene. `labels` are the names to ask about when a thing is absent."""

    def __init__(
        self, things: Sequence[Thing], labels: Sequence[str], split: str, rng: Random
    ) -> None:
        self.things, self.labels, self.split, self.rng = list(things), labels, split, rng

    def question(self, kind: str) -> Question | None:
        """None if the scene has no clear case of that kind."""
        for _ in range(30):
            first, second = self.rng.choice(self.things), self.rng.choice(self.things)
            color, noun = first.color, first.label
            if kind.startswith(("count", "exists", "follow_count")) and self.rng.random() < 0.45:
                color = self.rng.choice(COLORS)
                noun = (
                    self.rng.choice(self.labels)
                    if "noun" in kind or self.rng.random() < 0.3
                    else noun
                )
            answer = self._answer(kind, color, noun, first, second)
            if answer is None:
                continue
            opening = {"follow_color": ["where"], "follow_count": ["count"]}.get(kind, [])
            colors = [first.color] * len(opening) + [color]
            templates = [self.rng.choice(wording(self.split)[key]) for key in (*opening, kind)]
            turns = tuple(
                fill(template, shade, noun, second.color, second.label)
                for template, shade in zip(templates, colors, strict=True)
            )
            said = " ".join([*turns, answer])
            named = tuple(x for x in (noun, second.label) if x in said or plural(x) in said)
            return Question(kind, turns, answer, named)
        return None

    def _called(self, color: str | None, noun: str | None) -> list[Thing]:
        return [
            thing
            for thing in self.things
            if color in (None, thing.color)
            and (noun is None or thing.label in vocabulary().names[noun])
        ]

    def _answer(self, kind: str, color: str, noun: str, first: Thing, second: Thing) -> str | None:
        by_color, by_noun = not kind.endswith("_noun"), kind != "count_color"
        found = self._called(color if by_color else None, noun if by_noun else None)
        if "count" in kind:
            return str(len(found))
        if kind.startswith("exists"):
            return _yes(bool(found))
        if kind == "unknowable":
            return "I cannot tell that from what I see."
        if kind == "color":
            return first.color if len(self._called(None, noun)) == 1 else None
        if kind == "color_nearest":
            return first.color if first is _least(self._called(None, noun), _range) else None
        ranks = {
            "name_nearest": _range,
            "name_farthest": lambda thing: -_range(thing),
            "name_biggest": lambda thing: -float(np.linalg.norm(thing.size)),
        }
        if kind in ranks:
            return str(first) if first is _least(self.things, ranks[kind]) else None
        if kind == "follow_color":
            return first.color if len(found) == 1 else None
        if kind.startswith("on_your"):
            clear = len(found) == 1 and abs(first.center[1]) > _CLEAR
            return _yes((first.center[1] > 0) == kind.endswith("left")) if clear else None
        if first is second or len(self._called(second.color, second.label)) > 1:
            return None
        return self._pair_answer(kind, first, second, unique=len(found) == 1)

    def _pair_answer(self, kind: str, first: Thing, second: Thing, unique: bool) -> str | None:
        index = self.things.index(second)
        load = [thing for thing in self.things if thing.support == index]
        sunk = first.center[2] - first.size[2] / 2 < second.center[2] + second.size[2] / 4
        if kind in ("color_in", "name_in", "name_on"):
            alone = load == [first] and all(
                t.support != self.things.index(first) for t in self.things
            )
            if not alone or sunk == (kind == "name_on"):
                return None
            return first.color if kind == "color_in" else str(first)
        if kind == "name_nearest_to":
            others = [thing for thing in self.things if thing is not second]
            nearest = _least(
                others, lambda t: float(np.linalg.norm((t.center - second.center)[:2]))
            )
            return str(first) if first is nearest and not load and second.support is None else None
        if not unique:
            return None
        if kind == "is_in":
            if first in load and sunk:
                return "yes"
            apart = np.linalg.norm((first.center - second.center)[:2]) > _CLEAR
            return "no" if apart and self.rng.random() < 0.2 else None
        axis, sign = _SIDES[kind]
        offset = sign * (first.center - second.center)[axis]
        return _yes(offset > 0) if abs(offset) > max(_CLEAR, first.size[0] / 2) else None


def _yes(truth: bool) -> str:
    return "yes" if truth else "no"


def _range(thing: Thing) -> float:
    return float(np.linalg.norm(thing.center[:2]))


def _least(things: list[Thing], key: Callable[[Thing], float]) -> Thing | None:
    ranked = sorted(things, key=key)
    return ranked[0] if ranked[1:] and key(ranked[1]) - key(ranked[0]) > _CLEAR else None
