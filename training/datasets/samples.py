"""The two forms that every reader gives: a sample about a scene, and one about an object."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError, LeoError
from leo_ros.models.leo.actions import Step
from leo_ros.models.leo.inputs import NO_POSE
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros_training.datasets.files import missing

Turn = tuple[str, str]
"""What was asked, and the answer."""
Sample = TypeVar("Sample")


@dataclass(frozen=True, eq=False)
class SceneSample:
    """For LEO. Metres, in the scan's frame. Samples share their objects: do not write to them."""

    id: str
    instruction: str
    answers: tuple[str, ...] = ()
    """Any one of them is right. Empty if the answer is an `action`."""
    objects: tuple[SceneObject, ...] = ()
    """All of the scan's, in its order, with boxes along its axes. See `arranged`."""
    situations: tuple[str, ...] = ("",)
    """Wordings of what follows `sequence.ROLE`. Scoring takes the first."""
    history: tuple[Turn, ...] = ()
    pose: np.ndarray = field(default_factory=NO_POSE.copy)
    """(7,): the agent's position and quaternion."""
    target: int | None = None
    """The id of the object to describe. `arranged` puts the agent in its box."""
    relevant: tuple[int, ...] = ()
    """Ids that the annotation names. They give the answer away, so scoring must not use them."""
    image: np.ndarray | None = None
    """(H, W, 3) uint8."""
    past: tuple[str | Step, ...] = ()
    """The last `actions.HISTORY` actions, padded."""
    action: str | Step | None = None
    """One of `actions.MOVES`, or a pick and a place."""

    @property
    def scene(self) -> Scene:
        return Scene(self.objects)


@dataclass(frozen=True, eq=False)
class ObjectSample:
    """For ShapeLLM and ReCon++: `points` and `colors` are what `inputs.prepare` takes."""

    id: str
    points: np.ndarray
    """(N, 3) float32, in the unit sphere. Boxes, also those in answers, are in this frame."""
    colors: np.ndarray | None = None
    """(N, 3) float32, from 0 to 1."""
    turns: tuple[Turn, ...] = ()
    """Without the `<point>` mark."""
    category: str = ""
    label: int = -1
    """The class's number, in a set for classification."""
    boxes: np.ndarray | None = None
    """(K, 8, 3): the corners of the parts that were asked for."""
    image_features: np.ndarray | None = None
    """(V, 1280): the teacher's, of at most 13 views."""
    text_features: tuple[np.ndarray, ...] = ()
    """The teacher's, of at most 3 kinds of text. Each is (choices, 1280): train on one row."""


class Samples(Generic[Sample]):
    """Samples that are read when asked for, each as `load(*row)`. A torch DataLoader takes it."""

    def __init__(self, load: Callable[..., Sample], rows: Sequence[tuple[Any, ...]]) -> None:
        self.load, self.rows = load, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Sample:
        row = self.rows[index]
        try:
            return self.load(*row)
        except LeoError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            file = next((f" ({x})" for x in row if isinstance(x, Path)), "")
            raise InputError(f"Sample {index}{file} is not in its format: {error!r}") from error

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def some(self, count: int | None, seed: int = 0) -> Samples[Sample]:
        """At most `count`, drawn at random, in their order. None: all."""
        chosen = np.sort(np.random.default_rng(seed).permutation(len(self))[:count])
        return Samples(self.load, [self.rows[i] for i in chosen])

    def complete(self) -> Samples[Sample]:
        """Itself, if there is a sample and each file that a row names is there."""
        if not self.rows:
            raise InputError("The dataset has no samples in this split.")
        named = {x for row in self.rows for x in row if isinstance(x, Path)}
        if absent := sorted(path for path in named if not path.exists()):
            raise missing(absent[0], len(absent) - 1)
        return self


def scene_object(id: int, points: np.ndarray, colors: np.ndarray | None) -> SceneObject:
    """`colors` run from 0 to 255."""
    points = np.array(points, np.float32)
    points.flags.writeable = False
    low, high = points.min(0), points.max(0)
    colors = None if colors is None else np.rint(np.asarray(colors)).clip(0, 255).astype(np.uint8)
    return SceneObject(id, (low + high) / 2, high - low, NO_POSE[3:], points, colors)


def arranged(
    sample: SceneSample, limit: int, rng: np.random.Generator, order: str = "blind"
) -> SceneSample:
    """The sample as the model meets it, with at most `limit` objects.

    `blind` keeps those nearest to the agent, in the scan's order. `published` puts the relevant
    ones first, as the authors' evaluation does. `train` keeps the relevant ones, shuffles all,
    and turns the scan and the agent together by a random quarter turn. A demonstration is bound to
    its frame, and keeps the objects that an acting model would be given: the nearest.
    """
    objects, pose = list(sample.objects), sample.pose.copy()
    for item in (item for item in objects if item.id == sample.target):
        pose[:3] = item.center + item.size * rng.uniform(-0.5, 0.5, 3)
    if order == "blind":
        away = [(x.id != sample.target) * np.linalg.norm(x.center - pose[:3]) for x in objects]
        kept = np.sort(np.argsort(away, kind="stable")[:limit])
        return replace(sample, objects=tuple(objects[i] for i in kept), pose=pose)
    if order not in ("published", "train"):
        raise InputError(f"Unknown order '{order}'. Choose from: blind, published, train.")
    if order == "train" and sample.action is not None:
        objects = list(arranged(sample, limit, rng).objects)
    if order == "train":
        objects = [objects[i] for i in rng.permutation(len(objects))]
    rank = {id: place for place, id in enumerate(dict.fromkeys(sample.relevant))}
    objects = sorted(objects, key=lambda item: rank.get(item.id, len(rank)))[:limit]
    if order == "train":
        objects = [objects[i] for i in rng.permutation(len(objects))]
    if order == "train" and sample.action is None:
        turn = Rotation.from_euler("z", 90 * rng.integers(4), degrees=True)
        objects = [scene_object(x.id, x.points @ turn.as_matrix().T, x.colors) for x in objects]
        if not np.array_equal(pose, NO_POSE):
            pose[:3] = turn.apply(pose[:3])
            if sample.target is None:
                pose[3:] = (turn * Rotation.from_quat(pose[3:])).as_quat()
    return replace(sample, objects=tuple(objects), pose=pose)
