"""A part of any recording as timed frames, thinned to a rate before they are decoded."""

from __future__ import annotations

import logging
import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from leo_ros.errors import InputError
from leo_ros.sensors import files
from leo_ros.sensors.bags import Bag
from leo_ros.sensors.capture import Capture
from leo_ros.sensors.discovery import Choice
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.storage import Storage

log = logging.getLogger(__name__)
_Offer = tuple[float, Capture | Frame]


class Played(NamedTuple):
    time: float
    """Seconds from the start of the recording."""
    frame: Frame
    reading: float
    """Seconds that it took to read, with the frames skipped before it."""
    decoding: float


class Playback(ExitStack):
    """A context manager, and an iterable of `Played`.

    A frame that cannot be decoded is left out, as a node would leave it out, unless all are so.
    """

    def __init__(
        self,
        path: Path,
        choice: Choice = Choice(),  # noqa: B008 (it is frozen)
        start: float = 0.0,
        end: float = math.inf,
        rate: float = math.inf,
    ) -> None:
        super().__init__()
        self.path, self.start, self.end, self.rate = path, start, end, rate
        self.bag: Bag | None = None
        self.notes: list[str] = []
        self.duration = 0.0
        """Of the whole recording. For files, it is known once they have been played."""
        self.offered = self.lost = 0
        """Frames from `start` to `end`, and those of them that were unusable."""
        if files.is_bag(path):
            with files.reading(path), ExitStack() as opening:
                self.bag = Bag(opening.enter_context(Storage(path)), choice)
                self.push(opening.pop_all())
            self.duration, self.notes = self.bag.duration, self.bag.storage.notes
        else:
            self._frames = files.read(path, **vars(choice))

    def note(self, text: str) -> None:
        self.notes.append(text)
        log.warning("%s", text)

    def __iter__(self) -> Generator[Played, None, None]:
        if self.bag is None:
            yield from self._play(self._offer_files())
        else:
            with files.reading(self.path):
                yield from self._play(self._offer_bag(self.bag))

    def _play(self, offers: Iterator[_Offer]) -> Iterator[Played]:
        taken: tuple[float, float] | None = None
        problem, began = "", perf_counter()
        for (time, source), last in _flag_last(offers):
            stamp = source.stamp or 0.0
            if taken and not last:
                gap = stamp - taken[1] if stamp > taken[1] else time - taken[0]
                if 0 <= gap < 0.9 / self.rate:  # The tenth allows for jitter.
                    continue
            read = perf_counter()
            try:
                frame = source if isinstance(source, Frame) else source.decode().frame
            except InputError as error:
                self.lost, problem = self.lost + 1, str(error)
                continue
            taken = time, stamp
            yield Played(time, frame, read - began, perf_counter() - read)
            began = perf_counter()
        problem = problem or (self.bag.problem if self.bag else "")
        if taken is None:
            problem += "; --color-topic none does without colour" * ("not registered" in problem)
            empty = f"there is none from {self.start:g} s on; it is {self.duration:.1f} s long"
            raise InputError("; ".join([*self.notes, f"no frame can be made: {problem or empty}"]))
        if self.lost:
            self.note(f"{self.lost} of {self.offered} frames are unusable: {problem}")

    def _offer_bag(self, bag: Bag) -> Iterator[_Offer]:
        for offer in bag.captures(self.start, self.end):
            self.offered += 1
            yield offer
        self.offered, self.lost = bag.seen, self.lost + bag.seen - self.offered

    def _offer_files(self) -> Iterator[_Offer]:
        """Frames without stamps count as a second apart."""
        time, before = -1.0, math.inf
        for frame in self._frames:
            stamp = math.inf if frame.stamp is None else frame.stamp
            time = self.duration = time + (stamp - before if before < stamp < math.inf else 1)
            before = stamp
            if self.start <= time <= self.end:
                self.offered += 1
                yield time, frame


def _flag_last(offers: Iterator[_Offer]) -> Iterator[tuple[_Offer, bool]]:
    offer = next(offers, None)
    while offer:
        following = next(offers, None)
        yield offer, following is None
        offer = following
