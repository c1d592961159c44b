"""Labels the perception node's map in the background."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from leo_ros.agent import Agent
from leo_ros.models import hardware, runtime
from leo_ros.nodes.base import ERROR, OK, WARN, BaseNode, Health, Worker
from leo_ros.perception.scene import SceneObject

RETRY_SECONDS = 10.0


class Labeller:
    """In clutter, new views come faster than SigLIP embeds them. So it gets what the map leaves.

    `done` is called after each attempt.
    """

    def __init__(
        self, node: BaseNode, agent: Agent, period: float, done: Callable[[], None]
    ) -> None:
        self.labelled: dict[int, SceneObject] = {}
        self.error = ""
        self._node, self._agent, self._done, self._ready = node, agent, done, False
        self._lock = threading.Lock()
        agent.recogniser.model.threads = max(hardware.cpu_threads() - 1, 1)
        self._worker: Worker[None] = Worker(node, self._label, period, nice=7)

    def request(self) -> None:
        self._worker.submit(None)

    def forget(self) -> None:
        """For a new map, whose ids mean other objects. A pass that is under way is discarded."""
        with self._lock:
            self.labelled = {}

    def health(self) -> Health:
        figures = {"objects": len(self.labelled), **runtime.in_use}
        if self.error:
            return ERROR, self.error, figures
        return (OK, "ready", figures) if self._ready else (WARN, "loading", figures)

    def _label(self, _: None) -> None:
        before = self.labelled
        try:
            if not self._ready:
                self._agent.warm_up(perception=True, model=False)
                self._ready = True
            labelled = {thing.id: thing for thing in self._agent.scene().objects}
        except Exception as error:
            self.error = self._node.explain(error)
            self._done()
            time.sleep(RETRY_SECONDS)
            self.request()
            return
        with self._lock:
            if self.labelled is before:
                self.labelled = labelled
        self.error = ""
        self._done()
