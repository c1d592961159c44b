"""The folder of exported models and TensorRT engines."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from leo_ros.errors import ModelError


def cache_root() -> Path:
    return Path(os.environ.get("LEO_CACHE") or "~/.cache/leo_ros").expanduser()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def cached(name: str, build: Callable[[Path], object], shelf: str = "onnx") -> Path:
    """The cache's folder `name`, which `build` fills on first use.

    The folder appears whole or not at all, and a second process waits for the first.
    """
    folder = cache_root() / shelf / name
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


def built_apart(name: str, what: str, module: str, *arguments: str) -> Path:
    """As `cached`, filled by that module's `main(*arguments, folder)`.

    It runs in a child process, which takes torch and its peak memory with it when it ends.
    """

    def build(folder: Path) -> None:
        print(f"Preparing {what}, once.", file=sys.stderr)
        start = f"import sys; sys.path[:] = {sys.path!r}; from {module} import main; "
        start += "main(*sys.argv[1:])"
        command = [sys.executable, "-c", start, *arguments, str(folder)]
        child = subprocess.run(command, capture_output=True, text=True)
        if child.returncode:
            cause = child.stderr.strip().splitlines()[-1:] or [f"exit status {child.returncode}"]
            raise ModelError(f"Cannot prepare {what}: {cause[0]}")

    return cached(name, build)
