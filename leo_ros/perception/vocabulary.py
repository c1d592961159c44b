"""The names of things and colours, and which labels each name covers."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

_IRREGULAR = {
    "knife": "knives", "shelf": "shelves", "bookshelf": "bookshelves", "scarf": "scarves",
    "loaf": "loaves", "mouse": "mice", "person": "people", "man": "men", "woman": "women",
    "tomato": "tomatoes", "potato": "potatoes", "mango": "mangoes", "dice": "dice", "die": "dice",
}  # fmt: skip


def words(text: str) -> list[str]:
    """Lower-case words and punctuation marks, however the text was spaced or encoded."""
    plain = unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'")
    return re.findall(r"[^\W_]+|'[a-z]{1,2}\b|[,.?!:;>]", plain)


def join(parts: list[str]) -> str:
    """The text of `words`, with marks and clitics attached to the word before them."""
    return "".join(part if part[0] in ",.?!:;'" else f" {part}" for part in parts).strip()


def plural(name: str) -> str:
    head, of, rest = name.partition(" of ")
    first, space, last = head.rpartition(" ")
    if last in _IRREGULAR:
        last = _IRREGULAR[last]
    elif last.endswith(("ss", "us", "x", "ch", "sh", "thermos")):
        last += "es"
    elif last.endswith("y") and last[-2:-1] not in "aeou":
        last = last[:-1] + "ies"
    elif not last.endswith("s"):
        last += "s"
    return first + space + last + of + rest


@dataclass(frozen=True, eq=False)
class Vocabulary:
    sizes: dict[str, tuple[float, float]]
    """Every label, with the usual range of its longest side in metres."""
    looks: dict[str, list[str]]
    """Every label, with the descriptions that SigLIP compares images to."""
    names: dict[str, frozenset[str]]
    """Every name and plural, with the labels that it covers."""
    anything: frozenset[str]
    alike: dict[str, frozenset[str]]
    common: frozenset[str]
    hollow: frozenset[str]
    thinner_than: dict[str, float]
    taller_than: dict[str, float]
    colors: dict[str, tuple[str, ...]]
    """Every colour word, with the colours it can mean, likeliest first."""


@cache
def vocabulary() -> Vocabulary:
    source = yaml.safe_load((Path(__file__).parents[1] / "config/vocabulary.yaml").read_bytes())
    sizes: dict[str, tuple[float, float]] = {}
    covered: defaultdict[str, set[str]] = defaultdict(set)
    for group, members in source["things"].items():
        for label, (cm, *others) in members.items():
            least, most = cm if isinstance(cm, list) else (cm / 1.6, cm * 1.6)
            sizes[label] = (least / 100, most / 100)
            for name in (label, group, *others):
                covered[name].add(label)

    def labels_of(parts: list[str]) -> frozenset[str]:
        return frozenset(label for part in parts for label in source["things"].get(part, [part]))

    def limits(kind: str) -> dict[str, float]:
        return {label: share for share, parts in source[kind].items() for label in labels_of(parts)}

    for name, parts in source["sets"].items():
        covered[name] |= labels_of(parts)
    colors: dict[str, tuple[str, ...]] = {color: (color,) for color in source["colors"]}
    for color, others in source["colors"].items():
        for name in others:
            colors[name] = (*colors.get(name, ()), color)
    plurals = {plural(name): frozenset(labels) for name, labels in covered.items()}
    singulars = {name: plurals.get(name, frozenset()) | labels for name, labels in covered.items()}
    return Vocabulary(
        sizes=sizes,
        looks={label: source["looks"].get(label, [label]) for label in sizes},
        names=plurals | singulars,
        anything=frozenset(source["anything"]) | {plural(name) for name in source["anything"]},
        alike={label: frozenset(group) for group in source["alike"] for label in group},
        common=labels_of(source["common"]),
        hollow=labels_of(source["hollow"]),
        thinner_than=limits("thinner_than"),
        taller_than=limits("taller_than"),
        colors=colors,
    )
