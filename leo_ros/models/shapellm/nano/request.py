"""What the LLM reads out of a sentence about parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from leo_ros.models.leo.query import Phrase, Term
from leo_ros.perception.parts import CATEGORIES, LABELS, PANELS
from leo_ros.perception.vocabulary import join


def _labelled(*labels: str) -> tuple[str, ...]:
    return tuple(category for category, label in LABELS.items() if label in labels)


KINDS = {
    "part": CATEGORIES,
    "handle": _labelled("handle"),
    "door": _labelled("door"),
    "drawer": _labelled("drawer"),
    "lid": _labelled("lid"),
    "button": _labelled("button"),
    "knob": ("hinge_knob", "round_fixed_handle"),
    "dial": ("hinge_knob",),
    "lever": ("hinge_handle",),
    "straight handle": ("line_fixed_handle",),
    "round handle": ("round_fixed_handle",),
    "hinged lid": ("hinge_lid",),
    "loose lid": ("slider_lid",),
    "part that opens": _labelled(*PANELS),
    "control": ("slider_button", "hinge_knob", "hinge_handle"),
    "such part": (),
}
"""The classes that each way of speaking covers. The last is for legs, shelves and the like."""
INTENTS = ("other", "where", "count", "exists", "describe", "how", "open", "close")
_PICKING = {
    "kind": tuple(KINDS),
    "height": ("", "top", "bottom", "middle"),
    "side": ("", "left", "right", "central"),
    "trait": ("", "largest", "smallest", "open", "shut", "nearest", "farthest"),
    "rank": ("1", "2", "3", "4", "5", "6"),
    "take": ("1", "2", "3"),
}
CHOICES = {
    "intent": INTENTS,
    **{
        f"{role}.{key}": options
        for role in ("thing", "carrier")
        for key, options in _PICKING.items()
    },
    "owner.relation": (
        *("none", "leftmost", "rightmost", "nearest", "farthest", "biggest", "smallest"),
    ),
}
"""The decisions about a whole sentence. The first option of each holds where nothing is said."""
TAGS = ("none", "thing.color", "carrier.color", "owner.color", "owner.noun")


@dataclass(frozen=True)
class Pick:
    """ "The second drawer from the top" has rank 2; "the top two drawers" takes 2."""

    kind: str = "part"
    height: str = ""
    side: str = ""
    trait: str = ""
    rank: int = 1
    take: int = 1
    color: str = ""

    @property
    def is_placed(self) -> bool:
        """Whether the other parts decide which one it is."""
        return bool(self.height or self.side or self.trait)

    def __str__(self) -> str:
        rank = ("", "second", "third", "fourth", "fifth", "sixth")[self.rank - 1]
        said = (rank, self.trait, self.height, self.side, self.color, self.kind)
        return " ".join(filter(None, said))


@dataclass(frozen=True)
class Request:
    """`thing`, on `carrier`, of `owner`: the handle of the top drawer of the cabinet."""

    intent: str
    thing: Pick = Pick()
    carrier: Pick = Pick()
    owner: Phrase = Phrase()  # noqa: RUF009 (it is frozen)
    confidence: float = 1.0


def assemble(
    words: Sequence[str], tags: Sequence[str], choices: Mapping[str, str], confidence: float = 1.0
) -> Request:
    def said(tag: str) -> str:
        return join([word for word, own in zip(words, tags, strict=True) if own == tag])

    def chosen(name: str) -> str:
        return choices.get(name, CHOICES[name][0])

    def pick(role: str) -> Pick:
        kind, height, side, trait, rank, take = (chosen(f"{role}.{key}") for key in _PICKING)
        return Pick(kind, height, side, trait, int(rank), int(take), said(f"{role}.color"))

    noun, color = said("owner.noun"), said("owner.color")
    terms = (Term(noun, (color,) if color else ()),) if noun else ()
    owner = Phrase(terms, chosen("owner.relation"))
    return Request(chosen("intent"), pick("thing"), pick("carrier"), owner, confidence)
