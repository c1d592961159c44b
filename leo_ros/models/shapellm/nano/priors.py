"""What holds for all furniture, applied to what the dense head found.

The head places handles far better than it tells a door from a drawer, or finds a hinge.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leo_ros.models.shapellm.nano import assembly
from leo_ros.models.shapellm.nano.ajar import measured
from leo_ros.models.shapellm.nano.facades import Subject
from leo_ros.models.shapellm.nano.fitting import hinge
from leo_ros.perception.oriented import Box
from leo_ros.perception.parts import PANELS, SURE, Joint, Part

_BOARD = 0.022
"""A door's usual thickness, in object sizes."""
_ODDS = 3.0
"""How much likelier a panel is for having a handle."""


def reconciled(parts: Sequence[Part], subject: Subject) -> list[Part]:
    joined = assembly.attached(parts, subject.size)
    riders = [part for part in joined if part.score >= SURE]

    def settle(panel: Part) -> Part:
        own = [part for part in riders if part.parent is panel]
        pulls = [part for part in own if part.category.endswith("fixed_handle")]
        return _by_handles(panel, pulls, subject) if pulls else panel

    def rooted(part: Part, parent: Part | None) -> Part:
        """A handle's box reaches back to its panel, though its posts may not show."""
        if parent is None or part.label != "handle":
            return part
        rise = parent.box.local(part.box.center)[2] + (part.size - parent.size)[2] / 2
        box = _thick(part.box, float(np.clip(rise, part.size[2], 1.6 * part.size[2])))
        return replace(part, box=box)

    settled = [
        settle(part) if part.label in PANELS else rooted(part, rider.parent)
        for part, rider in zip(parts, joined, strict=True)
    ]
    return [_deepened(p, subject) if p.label == "drawer" else p for p in measured(settled, subject)]


def _by_handles(panel: Part, handles: Sequence[Part], subject: Subject) -> Part:
    box, out, opened = panel.box, panel.box.axes[:, 2], panel.joint.opened
    at = np.mean([box.local(handle.box.center)[:2] for handle in handles], axis=0)
    at /= box.size[:2] / 2
    along = np.abs(box.axes.T @ handles[0].box.axes) @ handles[0].size
    upright, standing = along[1] > 2 * along[0], abs(out[2]) < 0.3
    # An appliance's drop door has its handle high up too, but a long one.
    short = along[0] < 0.6 * box.size[0]
    wide = standing and box.size[0] > (0.8 if short else 1.3) * box.size[1]
    central = abs(at[0]) < 0.25 and -0.35 < at[1] < (0.62 if short else 0.35)
    square = np.abs(out @ subject.sides[0]).max() > 0.99
    panel = replace(panel, score=_ODDS * panel.score / (1 + (_ODDS - 1) * panel.score))
    if panel.label == "drawer" and upright and abs(at[0]) > 0.45:
        box = _thick(box, _BOARD * subject.size)
        panel, opened = replace(panel, category="hinge_door", box=box), 0.0
    elif panel.motion != "hinge":
        return panel
    elif wide and square and not upright and central:
        return replace(panel, category="slider_drawer", joint=Joint("slide", out, box.center))
    # A hinge lies across from its handle, and beside a long one.
    across = int(np.argmax(np.abs(at) * np.where(along[:2] > 2 * along[1::-1], 0.5, 1)))
    if abs(at[across]) < 0.4:
        return panel
    if along[:2].max() < 2 * along[:2].min() and np.abs(at).min() > 0.4:  # A knob in a corner.
        across = 0 if standing else across
    edge = -np.sign(at) * np.eye(2)[across]
    return replace(panel, joint=hinge(box, 1 - across, edge, out, opened))


def _thick(box: Box, thickness: float) -> Box:
    """With the same front."""
    center = box.center + box.axes[:, 2] * (box.size[2] - thickness) / 2
    return Box(center, box.axes, np.append(box.size[:2], thickness))


def _deepened(drawer: Part, subject: Subject) -> Part:
    """A drawer's hidden body fills most of the case that is seen behind its front."""
    box, local = drawer.box, drawer.box.local(subject.sample + subject.middle)
    near = (np.abs(local[:, :2]) < box.size[:2] / 2 + 0.3 * subject.size).all(1)
    behind = box.size[2] / 2 - np.quantile(np.append(local[near, 2], 0), 0.02)
    # A camera before a tall case sees nothing of its depth.
    least = 0.5 * box.size[:2].min() if subject.eye is None else 0.35 * subject.size
    depth = max(0.8 * (behind - drawer.joint.opened), box.size[2], least)
    return replace(drawer, box=_thick(box, depth))
