"""Generated furniture and appliances with GAPartNet's nine classes of part."""

from __future__ import annotations

import numpy as np

from leo_ros.errors import InputError
from leo_ros.sim.articulated import appliances, storage, vessels
from leo_ros.sim.articulated.builder import Builder
from leo_ros.sim.articulated.model import Articulated

_KINDS = {
    "cabinet": (storage.cabinet, 30),
    "desk": (storage.desk, 5),
    "fridge": (storage.fridge, 3),
    "safe": (storage.safe, 3),
    "window": (storage.window, 3),
    "door": (storage.room_door, 1),
    "microwave": (appliances.microwave, 8),
    "oven": (appliances.oven, 3),
    "dishwasher": (appliances.dishwasher, 6),
    "washing machine": (appliances.washing_machine, 6),
    "laptop": (appliances.laptop, 3),
    "device": (appliances.device, 6),
    "tap": (appliances.tap, 2),
    "box": (vessels.box, 7),
    "bin": (vessels.bin, 4),
    "pot": (vessels.pot, 3),
    "bottle": (vessels.bottle, 1),
    "toilet": (vessels.toilet, 6),
}
"""How each is drawn, and how many in a hundred are of that kind."""
KINDS = tuple(_KINDS)


def make(rng: np.random.Generator, kind: str | None = None) -> Articulated:
    """A shut object of that kind, or of any."""
    if kind is None:
        kind = str(rng.choice(KINDS, p=[share / 100 for _, share in _KINDS.values()]))
    if kind not in _KINDS:
        raise InputError(f"Unknown kind '{kind}'. Choose from: {', '.join(KINDS)}.")
    builder = Builder(rng)
    _KINDS[kind][0](builder)
    return builder.finish(kind)


def ajar(thing: Articulated, rng: np.random.Generator) -> Articulated:
    """As it may be found: all shut, or with some or all of its links opened at random."""
    share = rng.choice([0, 0, 0.35, 1])
    travel = np.array([link.travel for link in thing.links])
    if thing.category == "laptop" or (thing.category == "box" and len(travel) > 2):
        # Screens are mostly up, and a flap cannot rise through the one above it.
        return thing.opened(travel * rng.uniform(0.42, 1, len(travel)) * (rng.random() < 0.85))
    return thing.opened(travel * rng.random(len(travel)) * (rng.random(len(travel)) < share))
