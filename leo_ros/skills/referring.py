"""From a request to the parts that it means, and what is true of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from leo_ros.errors import Ambiguous, NotFound
from leo_ros.models.shapellm.nano.request import KINDS, Pick, Request
from leo_ros.perception.oriented import Box
from leo_ros.perception.parts import LIKELY, PANELS, SURE, Part
from leo_ros.perception.vocabulary import plural, vocabulary
from leo_ros.skills.arm import Doubt


@dataclass(frozen=True, eq=False)
class Operation:
    verb: str
    """ "open" or "close"."""
    part: Part


def is_open(part: Part) -> bool:
    return part.joint.opened > (0.17 if part.motion == "hinge" else 0.08 * part.size.max())


def select(
    request: Request, parts: Sequence[Part], viewpoint: np.ndarray, presumed: bool = True
) -> list[Part]:
    """The parts that fit, from the top left. Each object is judged on its own."""
    for least in (SURE, LIKELY)[: 1 + presumed]:
        found = []
        for _, own in groupby(sorted(parts, key=lambda p: p.object_id), lambda p: p.object_id):
            found += _select(request, list(own), viewpoint, least)
        if found:
            break
    return found


def absent(request: Request) -> NotFound:
    on = f" on the {request.carrier}" if request.carrier != Pick() else ""
    return NotFound(f"I see no {request.thing}{on}.")


def operation(request: Request, parts: Sequence[Part], viewpoint: np.ndarray) -> Operation:
    found = [part for part in select(request, parts, viewpoint, False) if part.label in PANELS]
    if not found:
        raise absent(request)
    undone = [part for part in found if is_open(part) == (request.intent == "close")]
    if len(found) > 1 and not (request.intent == "close" and len(undone) == 1):
        raise Ambiguous(f"I see {tally(found)}. Say which, such as the top or the left one.")
    part = (undone or found)[0]
    # Were the bottom drawer missed, "the bottom drawer" would be the one above it.
    rivals = [p for p in parts if p.label in PANELS and p.score >= LIKELY]
    low = (p for p in rivals if p.label == "door" and p.size[1] < 1.5 * part.size[1])
    if part.label == "drawer" and not (request.intent == "close" and is_open(part)):
        rivals += [replace(p, category=part.category) for p in low]
    rivals += [
        replace(p, category=part.category, box=replace(p.box, size=part.size))
        for p in parts
        if p.label == "handle" and p.parent is None and p.score >= SURE
    ]
    sure = [replace(p, score=1.0) if p is not part else p for p in rivals]
    wary = select(request, sure, viewpoint, False) if request.thing.is_placed else found
    if part not in wary or len(wary) > len(found):
        raise Doubt(f"I cannot see well enough which is the {request.thing}. Look from nearer.")
    return Operation(request.intent, part)


def _select(request: Request, parts: list[Part], viewpoint: np.ndarray, least: float) -> list[Part]:
    layout = _Layout(parts, viewpoint)
    among = [part for part in parts if part.score >= least]
    if request.carrier != Pick():
        carriers = layout.pick(request.carrier, [p for p in among if p.label in PANELS])
        among = [part for part in among if part.parent in carriers]
    return layout.pick(request.thing, among)


class _Layout:
    """One object's parts as they lie when shut. Left is that of someone who faces them."""

    def __init__(self, parts: Sequence[Part], viewpoint: np.ndarray) -> None:
        self._eye = viewpoint[:3, 3]
        self._shut = {part: self._closed(part) for part in parts}
        front = sum(
            box.axes[:, 2] * p.score**2 * box.size[:2].prod() for p, box in self._shut.items()
        )
        self._up = parts[0].up
        right = np.cross(self._up, front)
        level = np.linalg.norm(right) < 0.3 * np.linalg.norm(front) + 1e-12
        if level:  # Parts on top have no front, so the sensor's left counts.
            right = -viewpoint[:3, 1] if viewpoint[:3, 2] @ self._up > 0.9 else -np.eye(3)[1]
        self._right = right / np.linalg.norm(right)

    @staticmethod
    def _closed(part: Part) -> Box:
        mover = part.parent or part
        if mover.label not in PANELS or not is_open(mover):
            return part.box
        return part.box.moved(mover.joint.by(-mover.joint.opened))

    def pick(self, pick: Pick, among: Sequence[Part]) -> list[Part]:
        found = [part for part in among if part.category in KINDS[pick.kind]]
        if pick.color:
            meant = vocabulary().colors.get(pick.color, (pick.color,))
            found = [part for part in found if part.color in meant]
        first = True
        # "The top left" is the left one of the top row; "the middle left" is in the left column.
        for where in (
            (pick.side, pick.height) if pick.height == "middle" else (pick.height, pick.side)
        ):
            if where and found:
                found = self._at(where, found, *((pick.rank, pick.take) if first else (1, 1)))
                first = False
        if pick.trait in ("open", "shut"):
            found = [p for p in found if is_open(p.parent or p) == (pick.trait == "open")]
        if pick.trait in _MEASURES and found:
            values = np.array([_MEASURES[pick.trait](part, self._eye) for part in found])
            found = [p for p, x in zip(found, values, strict=True) if x <= values.min() * 1.03]
        rows = self._lines(found, -self._up)
        return [part for row in rows for line in self._lines(row, self._right) for part in line]

    def _at(self, where: str, parts: list[Part], rank: int, take: int) -> list[Part]:
        way = {"top": -self._up, "middle": -self._up, "bottom": self._up, "right": -self._right}
        lines = self._lines(parts, way.get(where, self._right))
        if where == "middle" and len(lines) < 3:
            lines = self._lines(parts, self._right)
        if where in ("middle", "central"):
            lines = lines[(len(lines) - 1) // 2 : len(lines) // 2 + 1] if len(lines) > 2 else []
            return [part for line in lines for part in line]
        found: list[Part] = []
        for line in lines[rank - 1 :]:
            found += line * (len(found) < take)
        return found

    def _lines(self, parts: Sequence[Part], way: np.ndarray) -> list[list[Part]]:
        """Rows or columns, in order. Two parts share one if each covers the other's middle."""
        lines: list[list[Part]] = []
        start = reach = -np.inf
        for part in sorted(parts, key=lambda part: self._shut[part].center @ way):
            box = self._shut[part]
            at, half = box.center @ way, np.abs(way @ box.axes) @ box.size / 2
            half = max(0.6 * half, 0.15 * box.size[:2].max() * (part.label not in PANELS))
            if at - start > min(half, reach):
                lines.append([])
                start, reach = at, half
            lines[-1].append(part)
        return lines


_MEASURES: dict[str, Callable[[Part, np.ndarray], np.floating]] = {
    "largest": lambda part, _: 1 / np.linalg.norm(part.size[:2]),
    "smallest": lambda part, _: np.linalg.norm(part.size[:2]),
    "nearest": lambda part, eye: np.linalg.norm(part.box.center - eye),
    "farthest": lambda part, eye: 1 / np.linalg.norm(part.box.center - eye),
}


def tally(parts: Sequence[Part]) -> str:
    """ "3 drawers and 1 handle"."""
    counts = Counter(part.label for part in sorted(parts, key=lambda p: p.label not in PANELS))
    *first, last = (f"{n} {label if n == 1 else plural(label)}" for label, n in counts.items())
    return f"{', '.join(first)} and {last}" if first else last
