"""Which sample each slot of each step gets. It follows from the seed, in any process."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from leo_ros.errors import InputError
from leo_ros_training.datasets import catalog, generated
from leo_ros_training.datasets.samples import Samples, SceneSample
from leo_ros_training.papers.settings import LeoSettings, Settings
from leo_ros_training.stage import Batch

Ready = TypeVar("Ready")
TRIES = 5
"""A faulty record gives way to the next. This many in a row stop the run."""
SCENE_LENGTH = 140
"""What a scan's objects add to a sample, in characters of text."""
log = logging.getLogger(__name__)


def read(settings: Settings, root: Path | None) -> dict[str, Samples[Any]]:
    """The recipe's datasets at their shares. Each file that they need is there."""
    sets = {}
    for name, share in settings.mix.items():
        samples = catalog.load(name, required(root), catalog.DATASETS[name].splits[0])
        sets[name] = portion(samples, share, settings.optimiser.seed)
    for folder in settings.folders:
        sets[str(folder)] = samples = generated.load(folder, root).complete()
        if isinstance(samples[0], SceneSample) != isinstance(settings, LeoSettings):
            raise InputError(
                f"{folder} is for the other model: LEO takes scenes, ShapeLLM objects."
            )
    return sets


def required(root: Path | None) -> Path:
    if root is None or not root.is_dir():
        raise InputError("Give the datasets' folder with --data. docs/datasets.md has its layout.")
    return root


def portion(samples: Samples[Any], share: float, seed: int) -> Samples[Any]:
    """Whole repeats, and then a random part."""
    repeats, rest = divmod(max(round(share * len(samples)), 1), max(len(samples), 1))
    rows = [*samples.rows] * repeats + [*samples.some(rest, seed).rows]
    return Samples(samples.load, rows).complete()


def length(value: Any) -> int:
    """About how many characters the sample of a row has, without opening its files."""
    if isinstance(value, SceneSample):
        said = value.instruction, value.history, value.answers[:1], value.situations[0]
        return SCENE_LENGTH + length(said)
    if isinstance(value, tuple | list):
        return sum(map(length, value))
    return len(value) if isinstance(value, str) else 0


class Feed(Generic[Ready]):
    """Shuffles all datasets together, anew in each epoch, and prepares samples a step ahead.

    Length grouping sorts within a step, so it changes the micro-batches and not the gradient.
    """

    def __init__(
        self,
        sets: Mapping[str, Samples[Any]],
        settings: Settings,
        prepare: Callable[[Any, np.random.Generator], Ready],
    ) -> None:
        self.counts = {name: len(samples) for name, samples in sets.items()}
        self._sets, self._settings, self._prepare = list(sets.values()), settings, prepare
        self._starts = np.cumsum([0, *self.counts.values()])
        self.size = int(self._starts[-1])
        schedule = settings.optimiser
        self.steps = schedule.steps or math.ceil(schedule.epochs * self.size / schedule.batch)
        self._order, self.drawn = lru_cache(2)(self._shuffled), lru_cache(2)(self._drawn)
        self._pool = ThreadPoolExecutor(settings.speed.workers)
        self._ahead: dict[tuple[int, range], list[Future[Ready]]] = {}

    def __call__(self, batch: Batch) -> list[Ready]:
        own = self._ahead.pop((batch.step, batch.slots), None) or self._start(batch)
        if batch.step + 1 < self.steps:
            self._ahead[batch.step + 1, batch.slots] = self._start(
                replace(batch, step=batch.step + 1)
            )
        return [future.result() for future in own]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _start(self, batch: Batch) -> list[Future[Ready]]:
        drawn = self.drawn(batch.step)
        return [self._pool.submit(self._ready, *drawn[slot]) for slot in batch.slots]

    def _shuffled(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._settings.optimiser.seed, epoch]).permutation(self.size)

    def _drawn(self, step: int) -> list[tuple[int, Samples[Any], int]]:
        """For each slot: how many samples the run drew before it, its dataset and its index."""
        batch, drawn = self._settings.optimiser.batch, []
        for count in range(step * batch, (step + 1) * batch):
            index = int(self._order(count // self.size)[count % self.size])
            which = int(np.searchsorted(self._starts, index, "right")) - 1
            drawn.append((count, self._sets[which], index - int(self._starts[which])))
        if self._settings.speed.group_lengths:
            drawn.sort(key=lambda x: -length(x[1].rows[x[2]]))
        return drawn

    def _ready(self, count: int, samples: Samples[Any], index: int, tries: int = TRIES) -> Ready:
        rng = np.random.default_rng([self._settings.optimiser.seed, count, 1])
        try:
            return self._prepare(samples[index % len(samples)], rng)
        except InputError as error:
            if tries == 1:
                raise
            log.warning("A sample is left out: %s", error)
            return self._ready(count, samples, index + 1, tries - 1)
