"""The folder of exported models and TensorRT engines."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def cache_root() -> Path:
    return Path(os.environ.get("LEO_CACHE") or "~/.cache/leo_ros").expanduser()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """The cache's folder `name`, which `build` fills on first use.

    The folder appears whole or not at all, and a second process waits for the first.
    """
    folder = cache_root() / "onnx" / name
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{name}.lock")):
            if not folder.is_dir():
                draft = folder.with_name(f".{name}.draft")
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                build(draft)
                draft.rename(folder)
    return folder
