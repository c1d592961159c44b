"""What the subcommands share."""

from __future__ import annotations

import argparse
import atexit
import gc
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from leo_ros.errors import Ambiguous, InputError, LeoError, ModelError, NotFound

if TYPE_CHECKING:
    import numpy as np

    from leo_ros.agent import Agent, Answer
    from leo_ros.perception.oriented import Pose
    from leo_ros.perception.parts import Part
    from leo_ros.perception.scene import Scene
    from leo_ros.sensors.frame import Frame
    from leo_ros.skills.manipulation import Action

ROS_MODULES = ("rclpy", "tf2_msgs", "leo_ros.msg", "builtin_interfaces", "diagnostic_msgs")
EXIT_CODES = {Ambiguous: 4, InputError: 2, NotFound: 3, ModelError: 5, LeoError: 1, OSError: 1}
CAMERA_OPTIONS = {
    "depth_topic": "a depth image",
    "color_topic": "its colour image, or 'none'",
    "cloud_topic": "a PointCloud2, in place of images",
    "depth_info_topic": "the depth's CameraInfo",
    "color_info_topic": "the colour's CameraInfo",
    "world_frame": "the map's frame, with z up, or 'none' for the sensor's",
}


class Output(NamedTuple):
    """What a subcommand prints with and without --json, and its exit code."""

    value: Any = None
    text: str = ""
    code: int = 0


def load(module: str) -> ModuleType:
    """Imports a module that may need ROS or an extra, and says so if that is missing."""
    try:
        return import_module(module)
    except ImportError as error:
        name = error.name or ""
        if name == "leo_ros" or name.startswith(ROS_MODULES) or name.endswith("_msgs"):
            raise LeoError(
                f"this needs ROS 2 and the built package ({error}). Use ./leo in a checkout, or "
                "source the workspace in which colcon built leo_ros"
            ) from error
        raise LeoError(f"{error}; the extras sim and train may provide it") from error


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def output_path(*suffixes: str) -> Callable[[str], Path]:
    """A file to write. It is checked before the work starts, not after it."""

    def checked(text: str) -> Path:
        path = user_path(text)
        if path.suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"must end in {' or '.join(suffixes)}")
        if not path.parent.is_dir():
            raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
        return path

    return checked


picture_path = output_path(".png", ".jpg", ".jpeg")


def add_profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", default="nano", help="a name or a file (default: nano)")


def camera_choice(args: argparse.Namespace) -> dict[str, str]:
    return {name: getattr(args, name) for name in CAMERA_OPTIONS if getattr(args, name)}


def add_recording(parser: argparse.ArgumentParser, picture: bool = True) -> None:
    parser.add_argument(
        "path", metavar="PATH", help="a frame folder, a folder of them, a cloud file or a bag"
    )
    add_profile(parser)
    camera = parser.add_argument_group("a bag's camera, where it is not found by itself")
    for name, about in CAMERA_OPTIONS.items():
        camera.add_argument(f"--{name.replace('_', '-')}", metavar="NAME", help=about)
    if picture:
        parser.add_argument(
            "--out", type=picture_path, metavar="FILE", help="save a picture of the result"
        )


class Recording:
    """An Agent that has observed every frame under `args.path`."""

    def __init__(self, args: argparse.Namespace) -> None:
        from tqdm import tqdm

        from leo_ros.agent import Agent
        from leo_ros.sensors.files import read

        frames = read(args.path, **camera_choice(args))
        self.agent: Agent = Agent(args.profile)
        self._out: Path | None = getattr(args, "out", None)
        for frame in tqdm(frames, "mapping", unit=" frames", leave=False, delay=1, disable=None):
            self._last: tuple[Frame, np.ndarray] = frame, self.agent.observe(frame)

    def get_ready(self) -> None:
        """Labels the objects while the model loads."""
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as aside:
            labelling = aside.submit(self.agent.scene)
            gc.disable()  # Importing torch makes many objects, and next to no garbage.
            try:
                self.agent.nano  # noqa: B018
            finally:
                gc.enable()
            labelling.result()
        atexit.register(gc.freeze)  # Nor need they be searched before the process ends.

    def save_picture(
        self,
        scene: Scene,
        action: Action | None = None,
        caption: str = "",
        parts: Sequence[Part] = (),
    ) -> None:
        """Of the last frame, if --out asks for one. Parts are drawn in place of the objects."""
        if self._out:
            from PIL import Image

            from leo_ros.perception.overlay import draw

            frame, ids = self._last
            picture = draw(frame, ids * (not parts), scene, action, caption, parts)
            Image.fromarray(picture).save(self._out)


def numbers(values: Iterable[float]) -> str:
    return " ".join(f"{round(value, 3) + 0.0:6.3f}" for value in values)


def failure_output(error: LeoError | OSError) -> Output:
    kind = next(kind for kind in EXIT_CODES if isinstance(error, kind))
    return Output({"error": kind.__name__, "message": str(error)}, str(error), EXIT_CODES[kind])


def objects_output(scene: Scene) -> Output:
    names = ("id", "label", "color", "center", "size", "orientation")
    value = [{name: getattr(thing, name) for name in names} for thing in scene.objects]
    rows = [f"{'id':>4}  {'object':24}  {f'centre in {scene.frame_id} (m)':21}  size (m)"]
    for thing in scene.objects:
        name = f"{thing.color} {thing.label}".strip()
        rows.append(f"{thing.id:4}  {name:24}  {numbers(thing.center)}  {numbers(thing.size)}")
    return Output(value, "\n".join(rows) if value else "No objects.")


def answer_output(answer: Answer) -> Output:
    value = {"text": answer.text, "object_ids": answer.object_ids, "boxes": answer.boxes}
    return Output(value, answer.text)


def action_output(action: Action | None, scene: Scene) -> Output:
    if action is None:
        return Output(None, "Nothing is left to do.")
    value = {name: getattr(action, name) for name in ("primitive", "object_id", "destination_id")}
    value["frame_id"] = scene.frame_id
    names = {thing.id: f"{thing.color} {thing.label}".strip() for thing in scene.objects}
    rows = [f"{action.primitive}, in the frame {scene.frame_id}"]
    for name, id in (("pick", action.object_id), ("place", action.destination_id)):
        value[name] = pose = getattr(action, name)
        if pose is not None:
            value[name], text = _pose(pose)
            thing = f"  {names[id]} (id {id})" if id in names else ""
            rows.append(f"  {name:5}  {text}{thing}")
    if action.path:
        value["path"] = [_pose(pose)[0] for pose in action.path]
    return Output(value, "\n".join(rows))


def parts_output(parts: Sequence[Part], frame_id: str) -> Output:
    names = (
        "label",
        "category",
        "score",
        "object_id",
        "corners",
        "size",
        "motion",
        "axis",
        "pivot",
    )
    values, rows = [], [f"{len(parts)} part{'s' * (len(parts) != 1)}, in the frame {frame_id}"]
    for number, part in enumerate(parts, 1):
        pose, placed = _pose(part.pose)
        grasp, held = (None, "none") if part.grasp is None else _pose(part.grasp)
        own = {name: getattr(part, name) for name in names}
        values.append(own | {"opened": part.joint.opened, "pose": pose, "grasp": grasp})
        pivot = "" if part.pivot is None else f"  pivot {numbers(part.pivot)}"
        opened = "" if part.motion == "fixed" else f"  opened {part.joint.opened:.2f}"
        rows += [
            f"{number} {part.label} ({part.category}), score {part.score:.2f}",
            f"  box    {placed}  size {numbers(part.size)}",
            f"  {part.motion:5}  axis {numbers(part.axis)}{pivot}{opened}",
            f"  grasp  {held}",
        ]
    return Output({"frame_id": frame_id, "parts": values}, "\n".join(rows))


def _pose(pose: Pose) -> tuple[dict[str, np.ndarray], str]:
    value = {"position": pose.position, "orientation": pose.orientation}
    return value, f"xyz {numbers(pose.position)}  xyzw {numbers(pose.orientation)}"
