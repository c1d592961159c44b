"""LEO's demonstrations: object navigation in Matterport3D, and CLIPort."""

from __future__ import annotations

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from leo_ros.errors import InputError
from leo_ros.models.cache import cached, digest
from leo_ros.models.leo.actions import HISTORY, MOVES, NOWHERE, Step, TablePose
from leo_ros.models.leo.sequence import MANIPULATE, NAVIGATE, SITUATED
from leo_ros.perception.scene import SceneObject
from leo_ros_training.datasets.files import missing, opened, read_data, read_json
from leo_ros_training.datasets.language import INSTRUCTION, Scenes
from leo_ros_training.datasets.samples import Samples, SceneSample, scene_object
from leo_ros_training.datasets.scans import segmented

LONGEST_WALK = 500
HELD_OUT_HOUSES = ("17DRP5sb8fy", "5LpN3gDmAk7", "82sE5b5pLXE", "D7N2EKCX4Sj", "HxpKQynjfin")
HELD_OUT_DEMOS = 100
_HABITAT = "stop move_forward move_backward turn_left turn_right look_up look_down grab_release"
_MOVE = dict(zip(_HABITAT.split(), MOVES, strict=True))
_SEEN = ("pointcloud", "colorcloud", "segmentcloud", "colormap")


def _demos(folder: Path, pattern: str) -> list[Path]:
    if not (files := sorted(folder.glob(pattern))):
        raise missing(folder / pattern)
    return files


def navigation(root: Path, split: str) -> Scenes:
    """A sample for each step. The pose is brought into the frame of the objects."""
    folder, rows = root / INSTRUCTION / "mp3d_objnav", []
    for path in _demos(folder, "demos/*/*/demo.json"):
        demo = read_json(path)
        with opened(path):
            house, steps = demo["scene_id"], demo["agent"]
            if (house in HELD_OUT_HOUSES) == (split == "train") or len(steps) > LONGEST_WALK:
                continue
            moves = ["stop"] * HISTORY + [_MOVE[move] for _, move in steps]
            objects = folder / "mp3d_obj" / house / "objects.npy"
            for i, (at, _) in enumerate(steps):
                image = path.parent / "images" / f"{i:04}.png"
                pose = (*at["position"], *at["rotation"])
                rows.append((objects, image, demo["goal"], pose, moves[i : i + HISTORY + 1]))
    return Samples(_move, rows)


def _move(house: Path, image: Path, goal: str, pose: Any, moves: list[str]) -> SceneSample:
    with opened(image):
        # The files were written with red and blue swapped, and OpenCV swaps them back.
        if (rgb := cv2.imread(str(image))) is None:
            raise InputError("it is not an image")
    return SceneSample(
        f"{house.parent.name}|{image.parents[1].name}|{image.stem}",
        NAVIGATE.format(goal),
        objects=_house(house),
        situations=(SITUATED,),
        pose=_upright(*pose),
        image=rgb,
        past=tuple(moves[:-1]),
        action=moves[-1],
    )


def _upright(x: float, y: float, z: float, *turn: float) -> np.ndarray:
    """Habitat has y up and looks along -z. The objects have z up, and LEO looks along x."""
    a, b, c, d = turn
    # A turn about y has two zeros, so this holds whether its w comes first or last.
    half = np.arctan2(b + c, a + d) + np.pi / 4
    return np.array([x, -z, y, 0, 0, np.sin(half), np.cos(half)], np.float32)


@lru_cache(64)
def _house(path: Path) -> tuple[SceneObject, ...]:
    clouds = (np.asarray(rows, np.float32) for rows in read_data(path))
    return tuple(scene_object(i, x[:, :3], 255 * x[:, 3:6]) for i, x in enumerate(clouds) if len(x))


def cliport(root: Path, split: str) -> Scenes:
    """A sample for each step. The last of a demonstration says that it is done."""
    paths = []
    for path in _demos(root / INSTRUCTION / "cliport", "demos/*/*.pkl"):
        if not (number := path.stem.partition("-")[0]).isdigit():
            raise InputError(f"{path} is not named DEMO-SEED.pkl")
        if (int(number) < HELD_OUT_DEMOS) != (split == "train"):
            paths.append(path)
    counts = zip(paths, _lengths(paths), strict=True)
    return Samples(_pick_and_place, [(path, i) for path, count in counts for i in range(count)])


def _lengths(paths: list[Path]) -> list[int]:
    """Counting steps means reading every demonstration, so it is done once and kept."""

    def count(folder: Path) -> None:
        counting = tqdm(paths, "indexing CLIPort", leave=False, delay=1, disable=None)
        (folder / "steps.json").write_text(json.dumps([len(read_data(x)) for x in counting]))

    state = digest(*((x.resolve(), (s := x.stat()).st_size, s.st_mtime_ns) for x in paths))
    return read_json(cached(f"cliport-{state}", count, "datasets") / "steps.json")


def _pick_and_place(path: Path, index: int) -> SceneSample:
    steps = read_data(path)[: index + 1]
    actions = [_step(None)] * HISTORY + [_step(step["act"]) for step in steps]
    # The last step's own goal is a sentence that says "done".
    goal = steps[-1 if steps[-1]["act"] else -2]["info"]["lang_goal"]
    seen = {name: np.asarray(steps[-1]["obs"][name]) for name in _SEEN}
    ids = seen["segmentcloud"][:, 0]
    masks = ((id, ids == id) for id in np.unique(ids))
    return SceneSample(
        f"{path.parent.name}|{path.stem}|{index}",
        MANIPULATE.format(goal),
        objects=segmented(seen["pointcloud"], seen["colorcloud"][:, :3], masks),
        situations=(SITUATED,),
        image=seen["colormap"].astype(np.uint8),
        past=tuple(actions[-1 - HISTORY : -1]),
        action=actions[-1],
    )


def _step(action: dict[str, Any] | None) -> Step:
    if not action:
        return NOWHERE, NOWHERE
    return _table_pose(*action["pose0"]), _table_pose(*action["pose1"])


def _table_pose(position: Any, quaternion: Any) -> TablePose:
    yaw = Rotation.from_quat(np.array(quaternion, float)).as_euler("zxy")[0]
    return TablePose(float(position[0]), float(position[1]), float(yaw))
