"""The recording that a subcommand works on: its arguments, its map and its picture."""

from __future__ import annotations

import argparse
import gc
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from leo_ros.cli.common import add_profile, picture_path

if TYPE_CHECKING:
    import numpy as np

    from leo_ros.agent import Agent
    from leo_ros.perception.parts import Part
    from leo_ros.perception.scene import Scene
    from leo_ros.sensors.frame import Frame
    from leo_ros.skills.manipulation import Action

CAMERA_OPTIONS = {
    "depth_topic": "a depth image",
    "color_topic": "its colour image, or 'none'",
    "cloud_topic": "a PointCloud2, in place of images",
    "depth_info_topic": "the depth's CameraInfo",
    "color_info_topic": "the colour's CameraInfo",
    "world_frame": "the map's frame, with z up, or 'none' for the sensor's",
}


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
