"""Checks on what the model says: the paper's scene-graph refinement, and its own doubt."""

from __future__ import annotations

from functools import cache

from leo_ros.errors import InputError
from leo_ros.models.leo.nano_inputs import SHAPES
from leo_ros.perception.vocabulary import vocabulary, words
from leo_ros.skills.facts import Facts

_SIDES = ("left", "right", "front", "behind", "ahead", "under", "no", "nothing")
_SURE = 0.6
"""Nothing moves unless every decision about the sentence is at least this likely."""


def require_sure(confidence: float) -> None:
    if confidence < _SURE:
        raise InputError("I am not sure what that instruction means. Please reword it.")


@cache
def _claim_words() -> frozenset[str]:
    known = vocabulary()
    return frozenset(
        [
            *(name.split()[-1] for name in known.names),
            *known.colors,
            *_SIDES,
            *(shape.split("-")[0] for shape in SHAPES),
        ]
    )


def checked(answer: str, facts: Facts) -> str:
    """The answer, unless its things, colours, numbers and sides are not the graph's.

    A label that was garbled in copying is no longer a known word, so it shows as a missing claim.
    """
    return answer if answer and _claims(answer) == _claims(facts.statement) else facts.statement


def may_pass(start: str, facts: Facts) -> bool:
    """False once no answer that starts so can be `checked`. Its last word may be unfinished."""
    made = _claims(start.rpartition(" ")[0])
    return made == _claims(facts.statement)[: len(made)]


def needs_wording(facts: Facts) -> bool:
    """False for a statement such as "red bowl", of which the check fixes every word."""
    return _claims(facts.statement) != [x for x in words(facts.statement) if x not in (",", "and")]


def _claims(text: str) -> list[str]:
    return [word for word in words(text) if word in _claim_words() or word.isdigit()]
