"""From what is neither floor nor wall to pieces of furniture, and the things that stand on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import cKDTree

from leo_ros.perception.segmentation.rooms.cuts import cut
from leo_ros.perception.segmentation.rooms.samples import Samples, members
from leo_ros.perception.segmentation.rooms.tops import Top, find_tops

_SMALL = 0.5
"""The diagonal of a thing that may stand on any furniture, in metres."""


@dataclass(eq=False)
class Piece:
    index: np.ndarray
    points: np.ndarray
    top: Top | None = None
    """Its own table top, if it was cut out by one."""
    rides: bool = False
    """Whether it stands on another piece."""

    def __post_init__(self) -> None:
        columns = np.ascontiguousarray(self.points.T)
        self.low, self.high = columns.min(axis=1), columns.max(axis=1)
        self.span = float(np.linalg.norm(self.high - self.low))

    @cached_property
    def outline(self) -> np.ndarray:
        return cv2.convexHull(np.ascontiguousarray(self.points[:, :2]))

    @cached_property
    def sides(self) -> list[float]:
        return sorted(cv2.minAreaRect(self.outline)[1])

    def outside(self, other: Piece) -> np.ndarray:
        """How far some of the other's points are from its outline; negative inside."""
        few = other.points[:: len(other.points) // 12 + 1, :2].tolist()
        return np.array([-cv2.pointPolygonTest(self.outline, spot, True) for spot in few])


def find_pieces(samples: Samples, loose: np.ndarray) -> list[Piece]:
    """Split the `loose` samples by connection and at level tops, then join what is one thing."""
    points, scan = samples.points, samples.eye is None
    groups, tables, seats = loose.astype(np.int32), [], []
    for index in members(samples.connect(loose)):
        for top in find_tops(points[index], scan) if len(index) > 40 else ():
            index = index[groups[index] == 1]
            if top.is_table and (body := index[top.carries(points[index])]).size:
                groups[body] = 0
                tables.append(Piece(body, points[body], top))
            elif not top.is_table:
                seats.append((top, index))
    riders = []
    for top, index in seats:
        above = np.zeros(len(points), bool)
        above[index] = (points[index, 2] > top.height + 0.03) & (groups[index] == 1)
        for piece in _components(samples, above) if above.any() else ():
            if _stands_on(piece, top, scan):
                groups[piece.index], piece.rides = 0, True
                riders.append(piece)
    rest = _components(samples, groups)
    rest = [part for piece in rest for part in _cut(samples, piece)]
    if scan:
        rest = [part for piece in rest for part in _split_row(samples, piece)]
    pieces = _gather(tables + rest, scan) + riders
    return [p for p in pieces if len(p.index) >= 12 and p.span > (0.08 if p.rides else 0.15)]


def _components(samples: Samples, groups: np.ndarray) -> list[Piece]:
    parts = members(samples.connect(groups))
    return [Piece(index, samples.points[index]) for index in parts if len(index) >= 4]


def _stands_on(piece: Piece, top: Top, scan: bool) -> bool:
    """Whether something over a seat or a ledge is a thing of its own, and no back or armrest."""
    rise, margin = piece.high[2] - top.height, 0 if scan else 0.2
    small = piece.span < (0.8 if scan and top.area > 1.2 else _SMALL) and rise > 0.055
    resting = piece.low[2] < top.height + 0.08 and (top.area > 0.3 or top.height > 0.58)
    return bool(small and resting and top.covers(piece.points, margin).mean() > 0.9)


def _cut(samples: Samples, piece: Piece) -> list[Piece]:
    parts = members(cut(piece.points, samples.colors[piece.index], samples.eye is None))
    if len(parts) == 1:
        return [piece]
    return [Piece(piece.index[own], piece.points[own]) for own in parts]


def _split_row(samples: Samples, piece: Piece) -> list[Piece]:
    """Chairs that touch each other, or other furniture, still have separate backs."""
    if piece.sides[1] < 0.85 or piece.low[2] > 0.45:
        return [piece]
    upper = np.zeros(len(samples.points), bool)
    upper[piece.index] = piece.points[:, 2] > 0.68
    peaks = [p for p in _components(samples, upper) if p.high[2] > 0.76 and p.sides[1] > 0.25]
    if len(peaks) < 2 or all(p.sides[1] > 0.7 for p in peaks):
        return [piece]
    # Sideways from a back is its neighbour's seat, so each seed reaches out over its own.
    seeds = [p.points[:, :2] if p.sides[1] > 0.7 else _seat(p, piece) for p in peaks]
    owners = np.repeat(np.arange(len(peaks)), [len(seed) for seed in seeds])
    nearest = owners[cKDTree(np.concatenate(seeds)).query(piece.points[:, :2])[1]]
    return [Piece(piece.index[own], piece.points[own]) for own in members(nearest + 1)]


def _seat(back: Piece, whole: Piece) -> np.ndarray:
    middle = back.points[:, :2].mean(axis=0)
    across = np.linalg.eigh(np.cov(back.points[:, :2].T))[1][:, 0]
    ahead = (whole.points[np.hypot(*(whole.points[:, :2] - middle).T) < 0.4, :2] - middle) @ across
    return middle + np.outer((0, 0.12, 0.24), across * np.sign(ahead.sum()))


def _gather(pieces: list[Piece], scan: bool) -> list[Piece]:
    """Legs, shades and headboards come loose through holes and occlusion. Give them back."""
    hosts: list[Piece] = []
    for piece in sorted(pieces, key=lambda p: -(p.sides[0] + 0.1) * (p.sides[1] + 0.1)):
        for k, host in enumerate(hosts):
            if (piece.low[:2] > host.high[:2] + 0.3).any():
                continue
            if (piece.high[:2] < host.low[:2] - 0.3).any():
                continue
            outside = host.outside(piece)
            if _rides(piece, host, outside, scan):
                piece.rides = True
            elif _is_part(piece, host, outside, scan) and not piece.rides:
                index = np.concatenate([host.index, piece.index])
                points = np.concatenate([host.points, piece.points])
                hosts[k] = Piece(index, points, host.top, host.rides)
                break
        else:
            hosts.append(piece)
    return hosts


def _rides(piece: Piece, host: Piece, outside: np.ndarray, scan: bool) -> bool:
    level = host.high[2] if host.top is None else host.top.height
    if host.rides or not -0.03 < piece.low[2] - level < 0.15 or piece.high[2] < level + 0.05:
        return False
    if host.top is not None and _is_headboard(piece, host.top):
        return False
    if host.top is not None:
        return bool(np.median(outside) < (0 if scan or piece.span > _SMALL else 0.1))
    # A top at the camera's height is seen edge on, and what is on it seems to be behind it.
    ledge = not scan and level > 0.55 and host.sides[1] > 0.4
    return bool(ledge and piece.span < _SMALL and np.median(outside) < 0.3)


def _is_headboard(piece: Piece, top: Top) -> bool:
    return piece.sides[1] > 0.8 and piece.sides[0] < 0.6 and top.height < 0.68


def _is_backrest(piece: Piece, seat: Piece, outside: np.ndarray) -> bool:
    """Whether a narrow top runs along a seat. A sofa's back is as broad as a small cabinet."""
    if piece.top is None or seat.top is not None or not 0.35 < seat.high[2] < piece.high[2] + 0.1:
        return False
    long = piece.sides[1] > 0.7 * seat.sides[1] and piece.sides[0] < 0.55 and piece.high[2] < 1.15
    return bool(long and np.median(outside) < 0.25)


def _is_part(piece: Piece, host: Piece, outside: np.ndarray, scan: bool) -> bool:
    if _is_backrest(piece, host, outside):
        return True
    if piece.low[2] > host.high[2] + 0.15 or piece.high[2] < host.low[2] - (0.15 if scan else 0.5):
        return False
    if host.rides and piece.low[2] < host.low[2] - 0.1:
        return False
    if host.top is not None:
        if piece.high[2] > host.top.height + 0.1:  # a headboard, or else a chair
            return bool(_is_headboard(piece, host.top) and np.median(outside) < 0.15)
        if scan and piece.sides[0] > 0.18 and piece.sides[1] < 0.7 * host.sides[1]:
            return False  # a bin, a stool
    elif scan and piece.span > 0.5 * host.span and piece.sides[0] > 0.25:
        return False
    return bool((outside < 0.08).mean() > 0.75)
