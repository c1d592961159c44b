"""Groups of patches on their way to being objects, and the measures that decide their joins."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import components, kernel, summarize
from leo_ros.perception.segmentation.patches import Patches
from leo_ros.perception.segmentation.seams import find_seams
from leo_ros.perception.segmentation.surfels import Surfels


class Parts:
    """Every array has one row for each part. Positions are in levelled axes, with z up."""

    def __init__(
        self, surfels: Surfels, patches: Patches, clearance: np.ndarray, level: np.ndarray
    ) -> None:
        """Start with one part for each patch."""
        values = _features(surfels.points, surfels.colors, patches.noise, level.astype(np.float32))
        values[:, 9] = np.minimum(clearance, 10)
        sizes, mean, low, high = summarize(patches.labels, values, len(patches.planes))
        self.speck = patches.speck
        self.points = values[:, :3]
        """One row for each surfel."""
        self.patch_normals = patches.planes[:, :3] @ level.T
        self.of_patch = np.arange(len(sizes))
        self.vessel = np.zeros(len(sizes), bool)
        self.seams = find_seams(surfels, patches)
        self._patch_labels, self._sizes, self._heights = patches.labels, sizes, mean[:, 2]
        flat = self.patch_normals.any(axis=1)
        self._sums = np.column_stack([np.ones(len(sizes)), mean, flat, 0 * sizes]) * sizes[:, None]
        self.low, self.high = low[:, :3].copy(), high[:, :3].copy()
        self._measure()

    @property
    def labels(self) -> np.ndarray:
        """The part of each surfel."""
        return self.of_patch[self._patch_labels]

    @property
    def facet(self) -> np.ndarray:
        """The size of the largest flat patch."""
        largest = np.zeros(len(self.size), np.int64)
        np.maximum.at(largest, self.of_patch, self._sizes)
        return largest

    def join(self, first: np.ndarray, second: np.ndarray) -> None:
        """Merge each pair of parts. All parts are numbered afresh."""
        if len(first):
            self.regroup(components(len(self.vessel), first, second))

    def regroup(self, groups: np.ndarray, hollowness: np.ndarray | float = 0.0) -> None:
        """Merge the parts that share a group. `hollowness` is that of the seams closed."""
        self._sums[:, -1] += hollowness
        self.of_patch = groups[self.of_patch]
        self.vessel = np.bincount(groups, self.vessel) > 0
        self.seams = self.seams.between(groups)
        self._sums, self.low, self.high = _combine(groups, self._sums, self.low, self.high)
        self._measure()

    def _measure(self) -> None:
        sums = self._sums
        self.size = sums[:, 0]
        mean = sums / self.size[:, None]
        self.centre, self.noise, self.tint = mean[:, 1:4], mean[:, 4], mean[:, 5:8]
        self.shade = mean[:, 8]
        """Logarithm of the brightness."""
        self.variety = np.sqrt((mean[:, 9] - (self.tint**2).sum(axis=1)).clip(0))
        """Deviation of the tint: small for anything painted in one colour."""
        self.clearance = mean[:, 10]
        self.rough = mean[:, 11] < 0.5
        self.top = self.high[:, 2]
        x, y, self.height = (self.high - self.low).T
        self.width, self.thickness = np.maximum(x, y), np.minimum(np.minimum(x, y), self.height)
        hollowness = sums[:, 12] / np.sqrt(self.size)
        self.hollow = hollowness > 0.6
        """Like the inside of a vessel."""
        self.bulging = hollowness < np.where(self.height < 0.2 * self.width, -1.3, -0.6)
        """Like the outside of a solid. A part that is neither is a bare sheet."""
        lid = self._heights > (self.top - 0.3 * self.height - 0.007)[self.of_patch]
        lid &= self.patch_normals[:, 2] > 0.94
        self.lid = np.bincount(self.of_patch, self._sizes * lid) / self.size
        """The share that is a level top."""

    def match(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether parts are of one colour on the whole."""
        # The mean of a large part says little about the light on a small piece of it.
        leeway = np.where(self.size[a] < 0.04 * self.size[b], 1.7, 1.0)
        slack = 0.07 * leeway + 0.5 * np.maximum(self.variety[a], self.variety[b])
        close = np.abs(self.tint[a] - self.tint[b]).sum(axis=1) < slack
        return close & (np.abs(self.shade[a] - self.shade[b]) < 0.7 * leeway)


@kernel
def _features(
    points: np.ndarray, colors: np.ndarray, noise: np.ndarray, level: np.ndarray
) -> np.ndarray:
    values = np.empty((len(points), 10), np.float32)
    for i in range(len(points)):
        total = np.float32(45) + colors[i, 0] + colors[i, 1] + colors[i, 2]
        values[i, 3], values[i, 7], values[i, 8] = noise[i], np.log(total), 0
        for c in range(3):
            values[i, c] = (
                level[c, 0] * points[i, 0] + level[c, 1] * points[i, 1] + level[c, 2] * points[i, 2]
            )
            values[i, 4 + c] = (colors[i, c] + np.float32(15)) / total
            values[i, 8] += values[i, 4 + c] ** 2
    return values


@kernel
def _combine(groups: np.ndarray, sums: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple:
    count = groups.max() + 1
    total = np.zeros((count, sums.shape[1]))
    least, most = np.full((count, 3), np.inf), np.full((count, 3), -np.inf)
    for i in range(len(groups)):
        k = groups[i]
        for c in range(sums.shape[1]):
            total[k, c] += sums[i, c]
        for c in range(3):
            least[k, c], most[k, c] = min(least[k, c], low[i, c]), max(most[k, c], high[i, c])
    return total, least, most
