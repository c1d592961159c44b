"""What is true of an object's parts: notes for the LLM, and the answer that checks its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leo_ros.models.shapellm.nano.request import Request
from leo_ros.perception.parts import PANELS, SURE, Part
from leo_ros.perception.vocabulary import words
from leo_ros.skills import referring

COUNTED = ("count", "exists", "where")
"""Intents whose answer is the statement itself."""
DESCRIBED = ("describe", "other")
"""Those whose answer names the object."""


class Facts(NamedTuple):
    statement: str
    notes: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()


def gather(request: Request, parts: Sequence[Part], viewpoint: np.ndarray, name: str) -> Facts:
    """`name` is the object's, such as "white microwave"."""
    if request.intent in DESCRIBED:
        found = [part for part in parts if part.score >= SURE]
        listed = referring.tally(found) if found else "no moving parts"
        article = "an" if name[:1] in "aeiou" else "a"
        return Facts(f"It looks like {article} {name} with {listed}.", (name, listed), tuple(found))
    found = referring.select(request, parts, viewpoint, request.intent not in ("count", "exists"))
    if request.intent in ("count", "exists"):
        said = str(len(found)) if request.intent == "count" else "yes" if found else "no"
        return Facts(said, (), tuple(found))
    if not found:
        return Facts(str(referring.absent(request)))
    if request.intent == "where":
        places = "), (".join(", ".join(f"{x:.2f}" for x in part.box.center) for part in found[:6])
        more = " and elsewhere" * (len(found) > 6)
        return Facts(f"I see {referring.tally(found)}, at ({places}){more}.", (), tuple(found))
    steps = dict.fromkeys(_use(part, parts) for part in found)
    notes = tuple(word for step in list(steps)[:3] for word in step[1:])
    return Facts(" ".join(step[0] for step in list(steps)[:3]), notes, tuple(found))


def checked(answer: str, facts: Facts) -> str:
    """The LLM's answer if it says every note, in order, and no other number; else the statement."""
    said, truth = words(answer), words(facts.statement)
    claims = {*words(" ".join(facts.notes)), *(word for word in said if word.isdigit())}
    same = [word for word in said if word in claims] == [word for word in truth if word in claims]
    return answer if same and len(said) < 2 * len(truth) else facts.statement


def _use(part: Part, parts: Sequence[Part]) -> tuple[str, ...]:
    """A sentence, then its notes."""
    if part.category.endswith("fixed_handle"):
        if part.parent is None:
            return "Grasp the handle.", "handle"
        return _use(part.parent, parts)
    if part.label not in PANELS:
        verb = "Press" if part.label == "button" else "Turn"
        return f"{verb} the {part.label}.", part.label
    held = any(p.parent is part and p.label == "handle" for p in parts)
    grip, outward = (
        "handle" if held else "edge",
        part.joint.by(-part.joint.opened)[:3, :3] @ part.box.axes[:, 2],
    )
    # The way that a part goes when half open, as seen from before it.
    way = part.axis if part.motion == "slide" else np.cross(part.axis, outward)
    up, right = part.up, np.cross(part.up, outward)
    if part.motion == "slide" and abs(way @ outward) > 0.7:
        move = "lift it off" if part.label == "lid" else "pull it straight out"
    else:
        side = "up" if way @ up > 0.5 or outward @ up > 0.7 else "down" if way @ up < -0.5 else ""
        side = side or ("to the right" if way @ right > 0 else "to the left")
        move = f"{'slide' if part.motion == 'slide' else 'swing'} it {side}"
    return f"Take the {part.label} by its {grip} and {move}.", part.label, grip, move
