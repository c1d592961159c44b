"""What the pointer head reads out of a sentence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from leo_ros.perception.vocabulary import join

MOTIONS = ("put", "push", "pick")
GOALS = ("go", "where")
"""What may be driven to. "Find a bed" reads as the second."""
PLANS = ("plan_move", "plan_tidy", "plan_meal", "plan_work", "plan_repair", "plan_clean")
INTENTS = (
    *("count", "exists", "color", "name", "where", "shape", "size", "distance", "more", "fewer"),
    *("describe", "scene", "same", "unknown", "greet", "thanks", "help"),
    *PLANS,
    *MOTIONS,
    *("no_motion", "unsupported", "several", "go"),
)
RELATIONS = (
    *("none", "left", "right", "front", "behind", "in", "not_in", "under", "near", "between"),
    *("nearest", "farthest", "leftmost", "rightmost", "middle", "biggest", "smallest", "tallest"),
    *("shortest", "big", "small", "bigger", "smaller", "taller", "empty", "same_color", "other"),
)
QUANTITIES = ("the", "any", "all")
PLACEMENTS = ("in", "on", "left", "right", "front", "behind", "near", "between", "table")
CHOICES = {
    "intent": INTENTS,
    "placement": PLACEMENTS,
    "thing.relation": RELATIONS,
    "thing.quantity": QUANTITIES,
    "target.relation": RELATIONS,
    "target.quantity": QUANTITIES,
}
"""The decisions about a whole sentence. The first option of each holds where nothing is said."""
ROLES = ("thing", "thing_anchor", "target", "target_anchor")
TAGS = (
    "none",
    *(f"{role}.{kind}" for role in ROLES for kind in ("noun", "color", "not_color", "pronoun")),
)
"""The decision about each word."""


@dataclass(frozen=True)
class Term:
    """One kind of thing, in the speaker's words: "red or blue blocks"."""

    noun: str = ""
    colors: tuple[str, ...] = ()
    not_colors: tuple[str, ...] = ()
    pronoun: bool = False

    def __str__(self) -> str:
        return f"{' or '.join(self.colors)} {self.noun or 'object'}".strip()


@dataclass(frozen=True)
class Phrase:
    """Any of `terms`, in `relation` to one of `anchors` or, with none, to the robot."""

    terms: tuple[Term, ...] = ()
    relation: str = "none"
    anchors: tuple[Term, ...] = ()
    quantity: str = "the"


@dataclass(frozen=True)
class Query:
    intent: str
    thing: Phrase = Phrase()
    target: Phrase = Phrase()
    """The destination of a motion, or the second thing of a comparison."""
    placement: str = "in"
    confidence: float = 1.0
    """Probability of the least certain decision that the query rests on."""


def assemble(
    words: Sequence[str], tags: Sequence[str], choices: Mapping[str, str], confidence: float = 1.0
) -> Query:
    """Gathers tagged words into phrases."""
    runs = groupby(zip(tags, words, strict=True), key=lambda pair: pair[0])
    spans = [(*tag.partition(".")[::2], join([word for _, word in run])) for tag, run in runs]

    def terms(role: str) -> tuple[Term, ...]:
        return _terms([(kind, text) for owner, kind, text in spans if owner == role])

    def phrase(role: str) -> Phrase:
        relation, quantity = choices[f"{role}.relation"], choices[f"{role}.quantity"]
        return Phrase(terms(role), relation, terms(f"{role}_anchor"), quantity)

    return Query(
        choices["intent"], phrase("thing"), phrase("target"), choices["placement"], confidence
    )


def _terms(spans: list[tuple[str, str]]) -> tuple[Term, ...]:
    """A colour belongs to the next noun, or to the last one if none follows."""
    groups: list[list[tuple[str, str]]] = [[]]
    for position, span in enumerate(spans):
        groups[-1].append(span)
        if span[0] == "noun" and any(kind == "noun" for kind, _ in spans[position + 1 :]):
            groups.append([])
    excluded = tuple(text for kind, text in spans if kind == "not_color")
    found: list[Term] = []
    for group in filter(None, groups):
        said = dict(group)
        colors = tuple(text for kind, text in group if kind == "color")
        term = Term(said.get("noun", ""), colors, excluded, "pronoun" in said)
        if colors or all(term.noun != earlier.noun for earlier in found):
            found.append(term)
    return tuple(found)
