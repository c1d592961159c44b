"""Tallies of right and wrong."""

from __future__ import annotations

import logging
from collections import defaultdict

log = logging.getLogger(__name__)


class Scores:
    def __init__(self) -> None:
        self._results: defaultdict[str, list[bool]] = defaultdict(list)

    def add(self, name: str, right: bool, detail: object = "") -> None:
        """`detail` goes to the debug log if the result is wrong."""
        self._results[name].append(right)
        if not right and detail:
            log.debug("%s: %s", name, detail)

    def figures(self) -> dict[str, float]:
        """Each share, and under `<name>_cases` what it is a share of."""
        figures: dict[str, float] = {}
        for name, results in self._results.items():
            figures |= {name: sum(results) / len(results), f"{name}_cases": len(results)}
        return figures
