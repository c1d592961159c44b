"""SigLIP's image and text embeddings, on ONNX Runtime. Needs no torch once exported."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from leo_ros.errors import InputError
from leo_ros.models import runtime
from leo_ros.models.cache import built_apart, digest
from leo_ros.models.hardware import lacks_vnni
from leo_ros.models.runtime import RuntimeSettings, Session

NAME = "google/siglip-base-patch16-224"
REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
SIZE = 224
WIDTH = 768
TOKENS = 64


def tokenize(tokenizer_file: Path, texts: Sequence[str]) -> np.ndarray:
    return _encode(_tokenizer(tokenizer_file), texts)


def _tokenizer(file: Path) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(file))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS, pad_id=1, pad_token="</s>")
    return tokenizer


def _encode(tokenizer: Any, texts: Sequence[str]) -> np.ndarray:
    # SigLIP drops punctuation, but tokenizer.json keeps these, and with them "</s>".
    plain = (text.translate(str.maketrans("", "", "</>")) for text in texts)
    return np.array([tokenizer.encode(text).ids for text in plain], np.int64)


class Siglip:
    """Each tower loads on first use. The very first use downloads and exports it."""

    def __init__(self, settings: RuntimeSettings = runtime.DEFAULT) -> None:
        self.settings = settings
        self.threads: int | None = None
        """How many share a call to a tower that is loaded from now on; by default all."""
        self._towers: dict[str, Session] = {}
        self._tokenizer: Any = None
        self._lock = threading.Lock()

    def images(self, images: np.ndarray) -> np.ndarray:
        """(N, 224, 224, 3) uint8 RGB to (N, 768) unit vectors."""
        if not len(images):
            return np.zeros((0, WIDTH), np.float32)
        if images.shape[1:] != (SIZE, SIZE, 3) or images.dtype != np.uint8:
            raise InputError(f"Expected (N, 224, 224, 3) uint8, got {images.shape} {images.dtype}.")
        return self.tower("image")(images.astype(np.float32))[0]

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """N texts, cut at 64 tokens, to (N, 768) unit vectors."""
        if not len(texts):
            return np.zeros((0, WIDTH), np.float32)
        tower = self.tower("text")
        self._tokenizer = self._tokenizer or _tokenizer(tower.folder / "tokenizer.json")
        return tower(_encode(self._tokenizer, texts))[0]

    def tower(self, kind: str) -> Session:
        """The session of the "image" or the "text" tower."""
        with self._lock:
            if kind not in self._towers:
                on_cpu = runtime.providers(self.settings)[0] == runtime.CPU
                precision = "int8" if self.settings.int8 and on_cpu else "fp32"
                recipe = [REVISION, runtime.RECIPE, runtime.FORMAT]
                recipe += ["without VNNI"] * (precision == "int8" and lacks_vnni())
                name = f"siglip-{kind}-{precision}-{digest(*recipe)}"
                exporter = "leo_ros.models.siglip_export"
                folder = built_apart(name, f"the {kind} tower of {NAME}", exporter, kind, precision)
                self._towers[kind] = Session(folder, self.settings, self.threads)
            return self._towers[kind]
