"""From the phrases of a query to the objects that they mean."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from leo_ros.errors import NotFound
from leo_ros.models.leo.query import Phrase, Term
from leo_ros.models.recognition import Recogniser
from leo_ros.perception.colors import COLORS, color_shares
from leo_ros.perception.graph import DIRECTIONS, SceneGraph
from leo_ros.perception.vocabulary import vocabulary

SUPERLATIVES = (
    *("nearest", "farthest", "leftmost", "rightmost", "middle"),
    *("biggest", "smallest", "tallest", "shortest"),
)
_ALIKE = 1.35
"""Sizes within this ratio are both "big", or both "small"."""
_PATCH = 0.12
"""The least share of its surface for which a thing of several colours is called by one."""


class Absent(NotFound):
    def __init__(self, name: str) -> None:
        super().__init__(f"I see no {name}.")
        self.name = name


class CannotTell(NotFound):
    """The sensor or the conversation does not give what a phrase needs."""


class Grounder:
    """`previous` holds the ids that a pronoun stands for."""

    def __init__(
        self, graph: SceneGraph, recogniser: Recogniser, previous: Collection[int] = ()
    ) -> None:
        self.graph, self.recogniser, self.previous = graph, recogniser, previous
        self._colors = np.array([item.color for item in graph.objects], str)

    def every(self, phrase: Phrase) -> np.ndarray:
        """Indices of all that fit the phrase. Raises Absent only for a missing anchor."""
        return self._select(phrase, self._any_of(phrase.terms))

    def _select(self, phrase: Phrase, fitting: np.ndarray) -> np.ndarray:
        anchors = self._present(phrase.anchors) if phrase.anchors else None
        if anchors is not None and phrase.relation in SUPERLATIVES:
            fitting &= ~anchors
        if phrase.relation == "none" or not fitting.any():
            return np.flatnonzero(fitting)
        if phrase.relation in SUPERLATIVES:
            rank = self._rank(phrase.relation, fitting, anchors)
            return np.array([np.where(fitting, rank, np.inf).argmin()])
        return np.flatnonzero(fitting & self._related(phrase, fitting, anchors))

    def find(self, phrase: Phrase, without: Sequence[int] = ()) -> np.ndarray:
        """What the speaker means: never nothing, and for "the one left of X" the closest such."""
        found = self._select(phrase, self._present(phrase.terms, without))
        if not len(found):
            raise Absent(f"such {' or '.join(map(str, phrase.terms)) or 'object'}")
        if phrase.quantity == "the" and phrase.anchors and phrase.relation in (*DIRECTIONS, "near"):
            pairs = np.ix_(found, self._present(phrase.anchors))
            cost = self.graph.gaps[pairs]
            if phrase.relation in DIRECTIONS:
                along = self.graph.offsets[pairs] @ DIRECTIONS[phrase.relation]
                cost = 3 * self.graph.distances[pairs] - 2 * along
            return found[[cost.min(axis=1).argmin()]]
        return found

    def confirm(self, phrase: Phrase) -> np.ndarray:
        """As `every`, but "is the nearest block red?" picks the block, then tries the colour."""
        if phrase.relation not in SUPERLATIVES:
            return self.every(phrase)
        plain = tuple(replace(term, colors=()) for term in phrase.terms)
        found = self.every(replace(phrase, terms=plain))
        return found[self._any_of(phrase.terms)[found]]

    def _present(self, terms: tuple[Term, ...], without: Sequence[int] = ()) -> np.ndarray:
        """As `_any_of`, for things that the speaker takes to be there."""
        among = ~np.isin(np.arange(len(self._colors)), without)
        fitting = np.any([self._fits(term, among, True) for term in terms or (Term(),)], axis=0)
        if not fitting.any():
            raise Absent(" or ".join(map(str, terms)) or "object")
        return fitting

    def _any_of(self, terms: tuple[Term, ...]) -> np.ndarray:
        among = np.ones(len(self._colors), bool)
        return np.any([self._fits(term, among, False) for term in terms or (Term(),)], axis=0)

    def _fits(self, term: Term, among: np.ndarray, presumed: bool) -> np.ndarray:
        if term.pronoun:
            if not self.previous:
                raise CannotTell("I cannot tell which thing you mean.")
            among = among & [item.id in self.previous for item in self.graph.objects]
        noun, colors = self.words(term)
        if presumed and not noun and len(colors) == 1 and colors[0] in vocabulary().names:
            noun, colors = colors[0], ()  # "The orange", unlike "the orange one", is a fruit.
        for color in term.not_colors:
            among = among & ~self._colored(self.recogniser.color(color))
        if not colors:
            return self._named(noun, among, presumed)
        found = np.zeros_like(among)
        for color in colors:
            meanings = self.recogniser.color(color)
            options = (self._named(noun, among & self._colored([c]), presumed) for c in meanings)
            found |= next((option for option in options if option.any()), False)
        if presumed and not found.any() and noun and noun not in vocabulary().anything:
            return self._named(noun, among & self._partly(noun, colors), presumed)
        return found

    def words(self, term: Term) -> tuple[str, tuple[str, ...]]:
        """A term's name and colours. "Mustard bottle" and "medium clamp" are names as a whole."""
        known, (first, _, rest) = vocabulary(), term.noun.partition(" ")
        if not term.colors and term.noun in known.colors and not self.recogniser.knows(term.noun):
            return "", (term.noun,)
        if rest and first in known.colors and not self.recogniser.knows(term.noun):
            return rest, term.colors or (first,)
        if len(term.colors) == 1 and term.noun and term.noun not in known.anything:
            whole = f"{term.colors[0]} {term.noun}"
            if self.recogniser.knows(whole) or not self.recogniser.color(term.colors[0]):
                return whole, ()
        return term.noun, term.colors

    def _named(self, noun: str, among: np.ndarray, presumed: bool) -> np.ndarray:
        if not noun or noun in vocabulary().anything or not among.any():
            return among
        objects = self.graph.objects
        if all(item.embedding is None and item.colors is None for item in objects):
            raise CannotTell("I cannot tell what the objects are without colour images.")
        # What has no picture yet would be judged by its size alone.
        found = among & [item.embedding is not None for item in objects]
        if found.any():
            judge = self.recogniser.meant if presumed else self.recogniser.fits
            found[found] = judge(noun, list(compress(objects, found)))
        return found

    def _partly(self, noun: str, colors: Sequence[str]) -> np.ndarray:
        """Things with a patch of those colours, which describe them better than their main one."""
        wanted = np.isin(COLORS, [one for color in colors for one in self.recogniser.color(color)])
        found, likeness = np.zeros(len(self._colors), bool), self.recogniser.likeness
        for index, item in enumerate(self.graph.objects):
            if item.colors is not None and color_shares(item.colors) @ wanted > _PATCH:
                said = likeness(f"{' and '.join(colors)} {noun}", [item])
                found[index] = said[0] > likeness(f"{item.color} {noun}", [item])[0]
        return found

    def _colored(self, colors: Sequence[str]) -> np.ndarray:
        if len(self._colors) and not any(self._colors):
            raise CannotTell("I cannot tell colours with this sensor.")
        return np.isin(self._colors, colors)

    def _rank(self, relation: str, among: np.ndarray, anchors: np.ndarray | None) -> np.ndarray:
        """Lowest for the object that the superlative means."""
        graph = self.graph
        places = graph.centers[:, :2]
        away = np.linalg.norm(places, axis=1)
        if anchors is not None:
            away = graph.distances[:, anchors].min(axis=1)
        return {
            "nearest": away,
            "farthest": -away,
            "leftmost": -places[:, 1],
            "rightmost": places[:, 1],
            "middle": np.linalg.norm(places - places[among].mean(axis=0), axis=1),
            "biggest": -graph.bulk,
            "smallest": graph.bulk,
            "tallest": -graph.sizes[:, 2],
            "shortest": graph.sizes[:, 2],
        }[relation]

    def _related(self, phrase: Phrase, among: np.ndarray, anchors: np.ndarray | None) -> np.ndarray:
        graph, relation = self.graph, phrase.relation
        if relation == "big":
            return graph.bulk * _ALIKE > graph.bulk[among].max()
        if relation == "small":
            return graph.bulk < graph.bulk[among].min() * _ALIKE
        if relation == "empty":
            return graph.held.sum(axis=0) == 0
        if anchors is None:
            return self._related_to_robot(relation)
        if relation == "between":
            ends = np.flatnonzero(anchors).tolist()
            gaps = [graph.between(a, b) for a in ends for b in ends if a < b]
            return ~anchors & np.any(gaps, axis=0)
        if relation == "other":
            return ~anchors
        if relation == "not_in":
            return ~anchors & ~graph.held[:, anchors].any(axis=1)
        return self._pairs(relation) @ anchors

    def _pairs(self, relation: str) -> np.ndarray:
        graph = self.graph
        if relation in DIRECTIONS:
            return graph.toward(relation)
        heights = graph.sizes[:, 2]
        return {
            "in": graph.held,
            "under": graph.held.T,
            "near": graph.near,
            "bigger": graph.bulk[:, None] > 1.1 * graph.bulk,
            "smaller": 1.1 * graph.bulk[:, None] < graph.bulk,
            "taller": heights[:, None] > 1.1 * heights,
            "same_color": (self._colors[:, None] == self._colors) & np.isfinite(graph.gaps),
        }[relation]

    def _related_to_robot(self, relation: str) -> np.ndarray:
        ahead, left, _ = self.graph.centers.T
        if relation == "other":
            return np.array([item.id not in self.previous for item in self.graph.objects])
        sides = {"left": left > 0, "right": left < 0, "front": ahead > 0, "behind": ahead < 0}
        # Without an anchor the other relations speak of the support: "the block on the table".
        return sides.get(relation, np.ones(len(ahead), bool))
