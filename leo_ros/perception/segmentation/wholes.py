"""The joins that convexity misses: vessels, handles and things cut in two by an occluder."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import kernel
from leo_ros.perception.segmentation.parts import Parts
from leo_ros.perception.segmentation.seams import ALIKE, HIDDEN, HIDES, TOUCH

_PLAIN = 0.035
FINE = 0.0005
"""Depth noise in metres. With more, neighbours blur into each other and seem to touch."""


def join_wholes(parts: Parts, bridges: tuple[np.ndarray, np.ndarray] | None) -> None:
    """Apply each rule to `parts`, in place. Only an image has `bridges`."""
    _join_specks(parts)
    if bridges:
        _join_bridged(parts, *bridges)
    for _ in range(3):
        count = len(parts.size)
        _join_recesses(parts)
        _join_rims(parts)
        if not bridges:
            _join_halves(parts)
        _join_limbs(parts)
        _join_splinters(parts)
        if len(parts.size) == count:
            break
    _join_specks(parts)
    for _ in range(2):
        _join_details(parts)


def _join_best(parts: Parts, allowed: np.ndarray, score: np.ndarray) -> None:
    """Join the first part of each allowed seam to one neighbour: the one with the best score."""
    _join_pairs(parts, parts.seams.first[allowed], parts.seams.second[allowed], score[allowed])


def _join_pairs(parts: Parts, a: np.ndarray, b: np.ndarray, score: np.ndarray) -> None:
    if len(a):
        order = np.argsort(-score, kind="stable")
        chosen, first = np.unique(a[order], return_index=True)
        parts.join(chosen, b[order[first]])


def _gap(parts: Parts, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The distance between the boxes of parts; negative where they overlap."""
    return np.maximum(parts.low[a] - parts.high[b], parts.low[b] - parts.high[a]).max(axis=1)


def _join_specks(parts: Parts) -> None:
    a, b, counts = parts.seams.first, parts.seams.second, parts.seams.counts
    near = (counts[:, TOUCH] > 0) | (_gap(parts, a, b) < 3 * parts.noise[a])
    small = (parts.size[a] < parts.speck) & near
    small |= (parts.rough[a] | (parts.size[a] < 3 * parts.speck)) & (counts[:, ALIKE] > 0)
    crumb = ~parts.bulging[a] & (parts.size[a] < parts.speck**2 / 5)
    # In noisy depth a whole small object is a crumb, and a large neighbour's box may reach it.
    small |= crumb & near & ((counts[:, TOUCH] > 0) | parts.match(a, b))
    score = 4 * counts[:, ALIKE] + 2 * counts[:, TOUCH] + 0.2 * counts[:, HIDES:].sum(axis=1)
    _join_best(parts, small & (parts.size[a] <= parts.size[b]), score)


def _overhang(parts: Parts, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How far, seen from above, a sticks out of b."""
    return np.maximum(parts.low[b] - parts.low[a], parts.high[a] - parts.high[b])[:, :2].max(axis=1)


def _join_rims(parts: Parts) -> None:
    """No solid is hollow or a bare sheet. Such a part belongs to the open shell with its rim."""
    a, b, counts = parts.seams.first, parts.seams.second, parts.seams.counts
    width, rim = parts.width, _share_rim(parts, a, b)
    rim &= ~parts.bulging[a] & (parts.lid[a] < 0.5) & (parts.lid[b] < 0.2)
    # The rim is too thin to be seen where it runs away from the sensor.
    inside = _gap(parts, a, b) < 0.55 * np.maximum(width[a], width[b])
    inside &= counts[:, HIDDEN] > 0.3 * np.sqrt(np.minimum(parts.size[a], parts.size[b]))
    inside &= ~parts.hollow[b] & (parts.match(a, b) | parts.hollow[a])
    corner = (counts[:, ALIKE] > 0.6 * counts[:, TOUCH]) & parts.match(a, b)
    corner &= parts.variety[a] < _PLAIN
    chosen = rim & (inside | corner)
    parts.vessel[a[chosen & ~parts.rough[a] & (parts.size[a] > 30)]] = True
    parts.join(a[chosen], b[chosen])


def _join_halves(parts: Parts) -> None:
    """In a cloud nothing is known to hide anything, so a vessel's sides are paired by shape."""
    shells = np.flatnonzero((parts.lid < 0.2) & (parts.size > 30) & (parts.height > 0.02))
    a, b = (shells[side] for side in np.triu_indices(len(shells), 1))
    width, gap = np.maximum(parts.width[a], parts.width[b]), _gap(parts, a, b)
    both = np.maximum(parts.high[a], parts.high[b]) - np.minimum(parts.low[a], parts.low[b])
    same = _share_rim(parts, a, b) & parts.match(a, b) & (both[:, :2].max(axis=1) < 1.3 * width)
    same &= (np.minimum(parts.width[a], parts.width[b]) > 0.5 * width) & (width < 0.5)
    parts.vessel[a[same]] = True
    _join_pairs(parts, a[same], b[same], -gap[same])


def _share_rim(parts: Parts, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    slack = 0.004 + 4 * parts.noise[a] + 0.08 * np.maximum(parts.height[a], parts.height[b])
    return np.abs(parts.top[a] - parts.top[b]) < slack


def _join_recesses(parts: Parts) -> None:
    """A surface set into another part, with little outline of its own, is its floor or its lid.

    So is a thin cap that just covers an open shell.
    """
    a, b, counts = parts.seams.first, parts.seams.second, parts.seams.counts
    links = counts[:, TOUCH] + counts[:, HIDDEN]
    height, width, overhang = parts.height, parts.width, _overhang(parts, a, b)
    recess = ~parts.bulging[a] & (overhang < 0.006 + 0.24 * width[b])
    recess &= (counts[:, HIDES] < 0.5 * links) & (links > 0.8 * np.sqrt(parts.size[a]))
    recess &= (parts.top[a] < parts.top[b] + 0.003) & (parts.top[a] > parts.low[b, 2] - 0.005)
    flush = (parts.lid[a] > 0.5) & (parts.lid[b] < 0.2) & (parts.top[b] - parts.top[a] < 0.015)
    recess &= (parts.match(a, b) & (counts[:, TOUCH] > 0)) | (flush & (height[b] > 0.03))
    cap = (parts.lid[a] < 0.05) & (parts.lid[b] > 0.5) & (height[b] < 0.25 * width[b])
    cap &= (overhang < 0.012) & (width[b] < 1.15 * width[a]) & (counts[:, TOUCH] > 0)
    cap &= (parts.top[a] < parts.top[b]) & (height[b] < 0.3 * height[a])
    # Nothing could balance on a shell that closes to a neck, unless it is that bottle's top.
    top = parts.bulging[b] & (parts.lid[b] < 0.12) & ~parts.vessel[b] & (counts[:, TOUCH] > 0)
    top &= (
        (parts.size[a] < 0.2 * parts.size[b]) & (overhang < 0.012) & (parts.top[a] > parts.top[b])
    )
    top &= (parts.low[a, 2] > parts.top[b] - 0.025) & (width[a] < 0.7 * width[b])
    _join_best(parts, recess | cap | top, links)


def _join_bridged(parts: Parts, first: np.ndarray, second: np.ndarray) -> None:
    count = len(parts.size)
    pairs, votes = np.unique(
        parts.of_patch[first] * count + parts.of_patch[second], return_counts=True
    )
    a, b = np.divmod(pairs, count)
    enough = votes > 0.45 * np.sqrt(np.minimum(parts.size[a], parts.size[b]))
    printed = np.minimum(parts.variety[a], parts.variety[b]) > _PLAIN
    chosen = enough & (a != b) & (parts.match(a, b) | printed)
    parts.join(a[chosen], b[chosen])


def _join_limbs(parts: Parts) -> None:
    """Join handles, legs and other pieces of one colour, unless each could stand by itself."""
    a, b, counts = parts.seams.first, parts.seams.second, parts.seams.counts
    whole = _self_contained(parts)
    # A handle's roots may be out of sight, but nothing else hovers beside an object.
    hovers = (parts.low[a, 2] > parts.low[b, 2] + 0.008) & (parts.top[a] < parts.top[b] + 0.005)
    close = _gap(parts, a, b) < np.where(hovers, 0.025, 0.006)
    contact = counts[:, ALIKE] / np.sqrt(parts.size[a])
    same = parts.match(a, b) & ~whole[a] & (parts.size[a] <= parts.size[b])
    handle = (parts.size[a] < 0.15 * parts.size[b]) & ((contact > 0.1) | close)
    handle &= parts.variety[a] < parts.variety[b] + 2 * _PLAIN  # No plain thing has a printed one.
    plain = np.maximum(parts.variety[a], parts.variety[b]) < _PLAIN
    _join_best(parts, same & (handle | (plain & ~whole[b] & (contact > 0.7))), contact)


def _join_details(parts: Parts) -> None:
    """Tools and toys have blades, grips and dents, in any colour. What is too slight to be a thing
    of its own belongs to what it touches, unless it lies on that or both are plain."""
    a, b, counts = parts.seams.first, parts.seams.second, parts.seams.counts
    touch, alike = counts[:, TOUCH], counts[:, ALIKE] > 0.6 * counts[:, TOUCH]
    slight = (parts.thickness < 0.016) | (~parts.bulging & ~parts.vessel)
    lies_on = (_overhang(parts, a, b) < -0.005) & (parts.bulging[a] | (parts.lid[a] > 0.5))
    lies_on &= (parts.top[a] > parts.top[b] + 0.002) | parts.hollow[b] | parts.vessel[b]
    beside = (
        (parts.width[a] > 0.05) & ~slight[b] & ~alike & (parts.low[a, 2] < parts.low[b, 2] + 0.005)
    )
    varied = np.maximum(parts.variety[a], parts.variety[b]) > _PLAIN / 2
    detail = slight[a] & ~lies_on & ~beside & varied
    # Two printed things seldom have the same colours all along their seam.
    printed = (parts.variety[b] > _PLAIN) & alike & (touch > 0.3 * np.sqrt(parts.size[a]))
    printed &= (parts.thickness[a] < 0.045) & (parts.variety[a] > _PLAIN)
    small = (parts.size[a] <= parts.size[b]) & (parts.width[b] < 0.25)
    _join_best(parts, (detail | printed) & small & (touch > 0) & (parts.noise[a] < FINE), touch)


def _self_contained(parts: Parts) -> np.ndarray:
    boxy = parts.bulging & (parts.lid > 0.2)
    return (parts.thickness > 0.016 + 8 * parts.noise) & (parts.vessel | boxy)


def _join_splinters(parts: Parts) -> None:
    """A surface at a grazing angle falls apart into strips, which lie in their object's box."""
    loose = (parts.rough | ~parts.bulging | (parts.size < 40)) & ~_self_contained(parts)
    small, large = np.flatnonzero(loose & (parts.clearance > 1.4)), np.flatnonzero(parts.size > 60)
    if not len(small) or not len(large):
        return
    low, high = parts.low[small, None], parts.high[small, None]
    outside = np.maximum(parts.low[large] - low, high - parts.high[large])
    outside[..., 2] = high[..., 2] - parts.top[large]  # a steep side runs down from a top
    margin = 0.012 + 4 * parts.noise[small, None] + 0.05 * parts.width[large]
    margin += 0.02 * (parts.vessel[large] & (low[..., 2] > parts.low[large, 2] + 0.008))  # handles
    near = (outside.max(axis=2) < margin) & (high[..., 2] > parts.low[large, 2] - 0.1)
    rows, columns = np.nonzero(near & (parts.size[small, None] < 0.3 * parts.size[large]))
    a, b = small[rows], large[columns]
    # At such an angle a surface mirrors its surroundings, so a hovering strip may be any colour.
    strip = ~parts.bulging[a] & (parts.lid[a] < 0.1) & (parts.size[a] < 0.04 * parts.size[b])
    strip &= (parts.low[a, 2] > parts.low[b, 2] + 0.03) & (parts.top[a] < parts.top[b])
    same = parts.match(a, b) | (strip & parts.bulging[b] & ~parts.vessel[b])
    a, b = a[same], b[same]
    reach = 0.025 + 8 * parts.noise[a]
    near = _comes_near(parts.points, parts.labels, parts.low[a], parts.high[a], b, reach)
    _join_pairs(parts, a[near], b[near], -parts.width[b[near]])


@kernel
def _comes_near(
    points: np.ndarray,
    labels: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    owners: np.ndarray,
    reach: np.ndarray,
) -> np.ndarray:
    """Whether each owner has a point within reach of a box, or not far above it."""
    near = np.zeros(len(owners), np.bool_)
    for k in range(len(owners)):
        for i in range(0, len(points), 3):
            if labels[i] == owners[k]:
                gap = max(low[k, 2] - points[i, 2], points[i, 2] - high[k, 2] - 0.08)
                for c in range(2):
                    gap = max(gap, low[k, c] - points[i, c], points[i, c] - high[k, c])
                if gap < reach[k]:
                    near[k] = True
                    break
    return near
