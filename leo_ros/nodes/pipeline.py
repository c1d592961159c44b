"""Works on a camera's next frames while this one is finished."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from leo_ros.nodes.base import BaseNode, Worker

T = TypeVar("T")
R = TypeVar("R")
_THREADS, _DEPTH = 2, 4
_SLOW = 0.3
"""Seconds. After an item that took longer they go one at a time, as a queue would only age them."""


class Pipeline(Generic[T, R]):
    """Items are prepared side by side and finished in order. If it is full, only the newest waits.

    `worker` holds the failures of both steps.
    """

    def __init__(
        self, node: BaseNode, prepare: Callable[[T], R], finish: Callable[[R], None]
    ) -> None:
        self.seconds = 0.0
        """How long the latest item took."""
        self._prepare, self._finish, self._pool = prepare, finish, ThreadPoolExecutor(_THREADS)
        self._waiting: list[T] = []
        self._begun: deque[tuple[float, Future[R]]] = deque()
        self._lock = threading.Lock()
        self.worker: Worker[None] = Worker(node, self._finish_oldest)

    def submit(self, item: T) -> None:
        with self._lock:
            self._waiting[:] = [item]
            self._advance(wake=not self._begun)

    def _advance(self, wake: bool) -> None:
        if self._waiting and len(self._begun) < (_DEPTH if self.seconds < _SLOW else 1):
            prepared = self._pool.submit(self._prepare, self._waiting.pop())
            self._begun.append((time.monotonic(), prepared))
        if wake and self._begun:
            self.worker.submit(None)

    def _finish_oldest(self, _: None) -> None:
        began, prepared = self._begun[0]
        try:
            self._finish(prepared.result())
        finally:
            with self._lock:
                self._begun.popleft()
                self.seconds = time.monotonic() - began
                self._advance(wake=True)
