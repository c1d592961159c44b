"""Things that a user taught by example, and their file beside the weights."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
from scipy.special import logit

from leo_ros.drafts import replacing
from leo_ros.errors import ModelError
from leo_ros.models import siglip
from leo_ros.models.recognition import Recogniser, listed_ending
from leo_ros.perception.scene import SceneObject
from leo_ros.perception.vocabulary import plural, vocabulary, words

FILE, FORMAT = "things.safetensors", "1"
_SURE = logit(0.9)
_LEEWAY = 1.3
"""How much longer or shorter than every example a thing may be."""
_CLEAR = 5.0
"""In logits, as `Recogniser.match` gives them."""


@dataclass(frozen=True, eq=False)
class Thing:
    examples: np.ndarray
    """(N, WIDTH) SigLIP embeddings."""
    probe: np.ndarray
    """Weights, then the bias, of a logistic regression against the things that lay beside it."""
    limits: np.ndarray
    """The least and most of its longest side, and the least cosine to some example."""

    def score(self, item: SceneObject) -> float:
        """Above 0 if the object is this thing."""
        least, most, cosine = self.limits
        if item.embedding is None or not least / _LEEWAY < item.size.max() < most * _LEEWAY:
            return -np.inf
        if (self.examples @ item.embedding).max() < cosine:
            return -np.inf
        return float(self.probe[:-1] @ item.embedding + self.probe[-1] - _SURE)


def save(folder: Path, things: dict[str, Thing]) -> None:
    tensors = {
        f"{number}.{key}": np.asarray(x, np.float32)
        for number, thing in enumerate(things.values())
        for key, x in vars(thing).items()
    }
    header = {"format": FORMAT, "names": json.dumps(list(things))}
    with replacing(folder / FILE) as draft:
        draft.write_bytes(safetensors.numpy.save(tensors, header))


def load(folder: Path) -> dict[str, Thing]:
    """By name. Weights that were not taught any have no such file."""
    if not (path := folder / FILE).exists():
        return {}
    try:
        with safetensors.safe_open(path, "np") as file:
            header = file.metadata()
            if header["format"] != FORMAT:
                raise ModelError(f"{path} has format {header['format']}; this release reads 1.")
            found = {
                str(name): Thing(
                    file.get_tensor(f"{number}.examples").reshape(-1, siglip.WIDTH),
                    file.get_tensor(f"{number}.probe").reshape(siglip.WIDTH + 1),
                    file.get_tensor(f"{number}.limits").reshape(3),
                )
                for number, name in enumerate(json.loads(header["names"]))
            }
    except ModelError:
        raise
    except Exception as error:  # safetensors, NumPy and json each fail in several ways.
        raise ModelError(f"{path} is damaged: {error}") from error
    for name, thing in found.items():
        if not (words(name) and all(x.size and np.isfinite(x).all() for x in vars(thing).values())):
            raise ModelError(f"{path} is damaged: {name[:80]!r} is empty, or holds NaN.")
    return found


class TaughtRecogniser(Recogniser):
    """A taught thing's name is its label. A name that SigLIP knows still fits what it did."""

    def __init__(self, model: siglip.Siglip, things: dict[str, Thing]) -> None:
        super().__init__(model)
        self.things = things
        self._forms = {form: name for name in things for form in (plural(name), name)}

    def knows(self, name: str) -> bool:
        return name in self._forms or super().knows(name)

    def spans(self, said: list[str]) -> list[slice]:
        """Where a sentence has taught names."""
        return [
            slice(start, start + len(name))
            for name in map(words, self._forms)
            for start in range(len(said))
            if said[start : start + len(name)] == name
        ]

    def fits(self, name: str, objects: Sequence[SceneObject]) -> np.ndarray:
        if self._is_new(name):
            return np.array([item.label == self._forms[name] for item in objects], bool)
        # "Ana's mug" is still a mug.
        plain = [
            replace(item, label=listed_ending(item.label)) if self._is_new(item.label) else item
            for item in objects
        ]
        return super().fits(name, plain)

    def meant(self, name: str, objects: Sequence[SceneObject]) -> np.ndarray:
        return self.fits(name, objects) if name in self._forms else super().meant(name, objects)

    def match(self, name: str, objects: Sequence[SceneObject]) -> np.ndarray:
        if self._is_new(name):
            return np.where(self.fits(name, objects), _CLEAR, -_CLEAR)
        return super().match(name, objects)

    def _is_new(self, name: str) -> bool:
        return name in self._forms and name not in vocabulary().names

    def _labels(self, objects: Sequence[SceneObject]) -> list[str]:
        labels = super()._labels(objects)
        for index, item in enumerate(objects if self.things else ()):
            score, name = max((thing.score(item), name) for name, thing in self.things.items())
            labels[index] = name if score > 0 else labels[index]
        return labels
