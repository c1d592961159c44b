"""Finds every part of an object in its points. Needs no torch once the head is exported."""

from __future__ import annotations

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from leo_ros.models import runtime
from leo_ros.models.cache import built_apart, digest
from leo_ros.models.hardware import cpu_threads
from leo_ros.models.runtime import RuntimeSettings, Session
from leo_ros.models.shapellm.nano import assembly, cells, fitting
from leo_ros.models.shapellm.nano.config import DENSE_FILE
from leo_ros.models.shapellm.nano.facades import Subject, mirrored
from leo_ros.models.shapellm.nano.priors import reconciled
from leo_ros.models.sources import locate
from leo_ros.perception.parts import Part

_FRONTAL = 0.008
"""A facade in which less than this faces the viewer can hold no part."""


class PartFinder:
    def __init__(self, folder: Path, settings: RuntimeSettings = runtime.DEFAULT) -> None:
        file = locate(str(folder / DENSE_FILE))
        fingerprint = digest(hashlib.sha256(file.read_bytes()).digest(), runtime.FORMAT)
        exporter = "leo_ros.models.shapellm.nano.dense"
        exported = built_apart(f"parts-{fingerprint}", "the part head", exporter, str(folder))
        self.session = Session(exported, settings, threads=1)

    def __call__(
        self, points: np.ndarray, colors: np.ndarray | None = None, eye: np.ndarray | None = None
    ) -> list[Part]:
        """Candidates, best first, among one object's (N, 3) points, z up and seen from `eye`."""
        subject = Subject(points, colors, eye)
        # A thread to a facade, as drawing one takes half as long as the head does.
        with ThreadPoolExecutor(cpu_threads()) as pool:
            found = list(chain(*pool.map(partial(self._look, subject), subject.seen)))
        return reconciled(assembly.distinct(found, subject.size), subject)

    def _look(self, subject: Subject, axes: np.ndarray) -> list[Part]:
        facade = subject.facade(axes)
        if facade.frontal <= _FRONTAL:
            return []
        output = self._run(facade.image, facade.facts)
        if not fitting.is_promising(facade, output):
            return []
        # A second opinion steadies the boxes.
        output += cells.mirrored(self._run(mirrored(facade.image), facade.facts))
        return fitting.fit(facade, output / 2, subject.middle)

    def _run(self, image: np.ndarray, facts: np.ndarray) -> np.ndarray:
        return self.session(image[None].astype(np.float32), facts[None])[0][0]
