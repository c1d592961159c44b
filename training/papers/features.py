"""What frozen encoders give, kept on disk under a hash of their weights and of their input."""

from __future__ import annotations

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import nn

from leo_ros.models.cache import cache_root

FORMAT = 1
"""Raise it when a change of code changes what an input encodes to."""
Item = TypeVar("Item")
log = logging.getLogger(__name__)


def key(*parts: Any) -> bytes:
    """Of arrays, by their contents, and of other values, by how they print."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(f"{part!r};".encode())
    return digest.digest()


@torch.no_grad()
def run(module: nn.Module, device: torch.device, *arrays: np.ndarray) -> Any:
    """In fp32 whatever the stage's precision, as at inference."""
    with torch.autocast(device.type, enabled=False):
        return module.to(device)(*(torch.from_numpy(x).to(device) for x in arrays))


class Cache(Generic[Item]):
    """One SQLite file for each encoder, which processes and threads share.

    Keys are taken after augmentation, so a feature is never that of another input. A file that has
    reached its limit takes nothing more. One that fails costs time, and never the run.
    """

    def __init__(
        self,
        name: str,
        module: nn.Module,
        limit_gb: float,
        encode: Callable[[list[Item]], np.ndarray],
        dtype: DTypeLike = np.float32,
    ) -> None:
        """`encode` gives a row for each item."""
        weights = (x.cpu().numpy() for x in module.state_dict().values())
        identity = key(FORMAT, getattr(module, "config", None), *weights).hex()[:16]
        self.path = cache_root() / "features" / f"{name}-{identity}.sqlite"
        self._limit, self._encode, self._dtype = limit_gb * 1e9, encode, dtype
        self._warned = False

    def __call__(self, items: Sequence[tuple[bytes, Item]]) -> list[np.ndarray]:
        """The flat features of each (key, item). The key must cover all that `encode` uses."""
        wanted = dict(items)
        found: dict[bytes, bytes] = {}

        def read(db: sqlite3.Connection) -> None:
            db.execute("BEGIN")
            for name in wanted:
                found.update(db.execute("SELECT key, value FROM features WHERE key = ?", (name,)))

        def write(db: sqlite3.Connection) -> None:
            if self.path.stat().st_size < self._limit:
                db.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", fresh.items())

        self._transaction(read)
        if absent := [name for name in wanted if name not in found]:
            rows: np.ndarray = self._encode([wanted[name] for name in absent]).astype(self._dtype)
            fresh = {name: row.tobytes() for name, row in zip(absent, rows, strict=True)}
            self._transaction(write)
            found |= fresh
        return [np.frombuffer(found[name], self._dtype) for name, _ in items]

    def _transaction(self, work: Callable[[sqlite3.Connection], None]) -> None:
        if not self._limit:
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=30)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")
                work(db)
        except (sqlite3.Error, OSError) as error:
            if not self._warned:
                log.warning("The cache %s failed (%s), so features are computed.", self.path, error)
            self._warned = True
