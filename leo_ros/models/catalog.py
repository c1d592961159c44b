"""Turns a profile into loaded models, which take turns in memory when they do not fit together."""

from __future__ import annotations

import gc
import importlib
import logging
import threading
import weakref
from collections.abc import Callable
from typing import Any

from leo_ros.models.hardware import NotEnoughMemory
from leo_ros.models.specs import LeoSpec, Profile, ShapeSpec

log = logging.getLogger(__name__)
_lock = threading.RLock()
_residents: weakref.WeakSet[Resident] = weakref.WeakSet()


class Resident:
    """Has a model's methods. Calls run one at a time, and reload the model if it had to leave."""

    def __init__(self, name: str, load: Callable[[], Any]) -> None:
        self.name, self._load = name, load
        self._model: Any = None
        with _lock:
            _residents.add(self)
            self._loaded()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)

        def call(*args: Any, **kwargs: Any) -> Any:
            with _lock:
                return getattr(self._loaded(), method)(*args, **kwargs)

        return call

    def _loaded(self) -> Any:
        while self._model is None:
            try:
                self._model = self._load()
            except NotEnoughMemory:
                other = next((r for r in _residents if r._model is not None), None)
                if other is None:
                    raise
                log.warning("Unloading %s to make room for %s.", other.name, self.name)
                other._model = None
                gc.collect()
        return self._model


def scene_model(profile: Profile) -> Resident | None:
    """A `leo.released.ReleasedLeo`, or None if nano does the talking."""
    return _resident("leo", profile.scene_model, profile)


def object_model(profile: Profile) -> Resident | None:
    """A `shapellm.released.ReleasedShapeLLM`, or None if the profile has none."""
    return _resident("shapellm", profile.object_model, profile)


def _resident(package: str, spec: LeoSpec | ShapeSpec | None, profile: Profile) -> Resident | None:
    if spec is None:
        return None
    released = importlib.import_module(f"leo_ros.models.{package}.released")
    return Resident(spec.checkpoint, lambda: released.load(spec, profile.runtime))
