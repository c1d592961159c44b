"""The paper's scene-graph refinement, applied to live answers."""

from __future__ import annotations

from functools import cache

from leo_ros.models.leo.nano_inputs import SHAPES
from leo_ros.perception.vocabulary import vocabulary, words
from leo_ros.skills.facts import Facts

_SIDES = ("left", "right", "front", "behind", "ahead", "under", "no", "nothing")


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

    def claims(text: str) -> list[str]:
        return [word for word in words(text) if word in _claim_words() or word.isdigit()]

    return answer if answer and claims(answer) == claims(facts.statement) else facts.statement
