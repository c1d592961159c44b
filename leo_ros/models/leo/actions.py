"""LEO's action tokens: the vocabulary's last 524, counted down from its end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from leo_ros.errors import InputError

MOVES = ("stop", "forward", "backward", "left", "right", "look_up", "look_down", "grab")
DRIVING = ("stop", "forward", "left", "right")
"""The moves that navigation uses."""
BINS = (320, 160, 36)
"""Along y, along x, and of yaw."""
CORNER = (0.25, -0.5)
"""The least x and y of CLIPort's table, in the robot's frame."""
PIXEL = 0.003125
TURN = math.tau / BINS[2]
HISTORY = 4


class TablePose(NamedTuple):
    x: float
    y: float
    yaw: float


Step = tuple[TablePose, TablePose]
"""A pick and a place."""
NOWHERE = TablePose(*CORNER, 0.0)
"""Bins 0, 0, 0. As both pick and place, it pads the history and means done."""


@dataclass(frozen=True)
class ActionTokens:
    vocabulary: int = 32000

    @property
    def ids(self) -> range:
        return range(self.vocabulary - len(MOVES) - sum(BINS), self.vocabulary)

    @property
    def move_ids(self) -> range:
        return self.ids[-len(MOVES) :]

    @property
    def pose_ids(self) -> list[range]:
        """The ids of a pose's first, second and third token."""
        ends = [self.move_ids.start - sum(BINS[:i]) for i in range(len(BINS))]
        return [range(end - bins, end) for end, bins in zip(ends, BINS, strict=True)]

    def encode_move(self, move: str) -> int:
        if move not in MOVES:
            raise InputError(f"Unknown move '{move}'. Choose from: {', '.join(MOVES)}.")
        return self.move_ids[-1 - MOVES.index(move)]

    def decode_move(self, token: int) -> str:
        return MOVES[self.move_ids[::-1].index(token)]

    def encode_pose(self, pose: TablePose) -> list[int]:
        """A position off the table is clipped to its edge."""
        u, v = round((pose.y - CORNER[1]) / PIXEL), round((pose.x - CORNER[0]) / PIXEL)
        bins = zip(self.pose_ids, (u, v, int(pose.yaw % math.tau / TURN)), strict=True)
        return [ids[-1 - min(max(value, 0), len(ids) - 1)] for ids, value in bins]

    def decode_pose(self, tokens: Sequence[int]) -> TablePose:
        u, v, r = (ids[::-1].index(x) for ids, x in zip(self.pose_ids, tokens, strict=True))
        return TablePose(CORNER[0] + v * PIXEL, CORNER[1] + u * PIXEL, (r + 0.5) * TURN)
