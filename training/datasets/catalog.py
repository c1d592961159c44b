"""Every dataset by name, and the check of a data folder."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from leo_ros.errors import InputError
from leo_ros.schema import unknown
from leo_ros_training.datasets import acting, graphs, language, shapes
from leo_ros_training.datasets.files import Missing
from leo_ros_training.datasets.instructions import benchmark, conversations, gapartnet_assets
from leo_ros_training.datasets.samples import Samples


class Dataset(NamedTuple):
    read: Callable[..., Samples[Any]]
    splits: tuple[str, ...] = ("train",)
    proposals: bool = False
    """Whether it can be read with Mask3D's objects."""


_VAL, _TEST = ("train", "val"), ("train", "test")
DATASETS = {
    "cap3d": Dataset(language.cap3d, _VAL),
    "nr3d": Dataset(partial(language.referit3d, kind="nr3d")),
    "sr3d+": Dataset(partial(language.referit3d, kind="sr3d+")),
    "scanscribe": Dataset(language.scanscribe),
    "3rscan-objects": Dataset(language.rscan_objects),
    "3rscan-scenes": Dataset(language.rscan_scenes, _VAL),
    "scan2cap": Dataset(language.scan2cap, _VAL, True),
    "scanqa": Dataset(language.scanqa, _VAL, True),
    "sqa3d": Dataset(language.sqa3d, (*_VAL, "test"), True),
    "3rscan-questions": Dataset(language.rscan_questions, _VAL),
    "3rscan-dialogues": Dataset(language.rscan_dialogues, _VAL),
    "3rscan-plans": Dataset(language.rscan_plans, _VAL),
    "objnav": Dataset(acting.navigation, _VAL),
    "cliport": Dataset(acting.cliport, _VAL),
    "3dssg": Dataset(graphs.ssg, ("all",)),
    "openshape": Dataset(shapes.openshape),
    **{
        f"openshape-{name}": Dataset(partial(shapes.zero_shot, name=name), ("test",))
        for name in ("lvis", "modelnet40", "scanobjectnn")
    },
    "modelnet40": Dataset(shapes.modelnet40, _TEST),
    "modelnet40-few-shot": Dataset(shapes.few_shot, _TEST),
    **{
        f"scanobjectnn-{name}": Dataset(partial(shapes.scanobjectnn, variant=name), _TEST)
        for name in shapes.SCANNED_FILES
    },
    **{
        f"shapellm-{name}": Dataset(partial(conversations, name=file, clouds=clouds))
        for name, file, clouds in (
            ("align", "cap3d_objaverse_785k.json", "cap3d_pcs"),
            ("general", "cap3d_objaverse_sft_45k.json", "cap3d_pcs"),
            ("parts", "gapartnet_sft_27k_openai.json", "gapartnet_pcs"),
        )
    },
    "gapartnet-questions": Dataset(
        partial(benchmark, name="gapartnet", clouds="shapellm/gapartnet_pcs"), ("test",)
    ),
    "gapartnet-assets": Dataset(gapartnet_assets, ("all",)),
    "mm-vet": Dataset(
        partial(benchmark, name="3d-mm-vet", clouds="eval/3d-mm-vet/points"), ("test",)
    ),
}


def _dataset(name: str) -> Dataset:
    if name not in DATASETS:
        raise InputError(unknown("dataset", name, DATASETS))
    return DATASETS[name]


def load(name: str, root: Path, split: str = "train", **options: Any) -> Samples[Any]:
    """The options are `proposals=True`, and for few-shot `ways`, `shots` and `fold`."""
    dataset = _dataset(name)
    if split not in dataset.splits:
        raise InputError(unknown(f"split of {name}", split, dataset.splits))
    return dataset.read(root, split, **options)


class Finding(NamedTuple):
    dataset: str
    split: str
    state: str
    """ready, missing or unusable."""
    samples: int
    message: str


def check(root: Path, names: Sequence[str] = ()) -> Iterator[Finding]:
    """Reads each index, looks for every file that it names, and reads the first sample."""
    for name, dataset in {name: _dataset(name) for name in names or DATASETS}.items():
        for split in dataset.splits:
            options = {"proposals": True} if dataset.proposals and split != "train" else {}
            count, state, message = 0, "ready", ""
            try:
                count = len(samples := load(name, root, split, **options))
                samples.complete()[0]
            except InputError as error:
                state, message = "missing" if isinstance(error, Missing) else "unusable", str(error)
            yield Finding(name, split, state, count, message)
