"""Writes a file whole or not at all."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, shared: bool = False) -> Iterator[Path]:
    """Gives a hidden file to write, which takes the place of `path` if the block ends well.

    The next writer takes over a draft that a killed one left. If several may write at once, say
    `shared`: each then has its own.
    """
    draft = path.with_name(f".{uuid.uuid4() if shared else path.name}.draft")
    try:
        draft.touch()
        usual = draft.stat().st_mode
        yield draft
        if draft.stat().st_mode != usual:  # safetensors makes files that only their owner can read.
            draft.chmod(usual)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
