"""LEO's encoders on ONNX Runtime."""

from __future__ import annotations

import numpy as np

from leo_ros.models import export
from leo_ros.models.export import Graph
from leo_ros.models.leo import inputs
from leo_ros.models.leo.config import PointNetConfig, SceneConfig
from leo_ros.models.leo.folded import FoldedPointNet, folded_scene_encoder
from leo_ros.models.leo.image_encoder import ImageEncoder
from leo_ros.models.leo.model import Leo
from leo_ros.models.leo.pointnet import PointNet
from leo_ros.models.leo.scene_encoder import SceneEncoder
from leo_ros.models.runtime import DEFAULT, RuntimeSettings


def pointnet_graph(module: PointNet, config: PointNetConfig) -> Graph:
    rng = np.random.default_rng(0)
    clouds = rng.uniform(-1, 1, (8, config.points, 6)).astype(np.float32)
    clouds[..., :3] /= np.linalg.norm(clouds[..., :3], axis=-1, keepdims=True)
    stages = range(len(config.centres))
    names = ["clouds", *(f"{kind}{i}" for i in stages for kind in ("centres", "balls"))]
    examples = dict(zip(names, inputs.group(clouds, config), strict=True))
    ranges = {f"members{i}": (1, size, size) for i, size in enumerate(config.neighbours)}
    return Graph(
        "pointnet",
        module,
        examples,
        ("features",),
        {"batch": (1, 8, max(8192 // config.points, 8)), **ranges},
        {f"balls{i}": {2: f"members{i}"} for i in stages},
        folded=FoldedPointNet(module),
    )


def cut_balls(clouds: np.ndarray, *groups: np.ndarray) -> list[np.ndarray]:
    """Cuts the balls to the fullest one's size. The rest repeats a member, to no effect."""
    arguments = [clouds]
    for centres, balls in zip(groups[::2], groups[1::2], strict=True):
        size = balls.shape[2]
        while size > 1 and np.array_equal(balls[..., size - 1], balls[..., 0]):
            size -= 1
        arguments += [centres, balls[..., :size]]
    return arguments


def scene_graph(module: SceneEncoder, config: SceneConfig) -> Graph:
    rng, count = np.random.default_rng(0), min(config.max_objects, 60)
    examples = {
        "features": rng.normal(size=(1, count, config.features)).astype(np.float32),
        "locations": rng.uniform(0, 3, (1, count, 6)).astype(np.float32),
        "mask": np.arange(count)[None] < count - 1,
        "pose": inputs.NO_POSE[None],
    }
    ranges = {"batch": (1, 1, 1), "objects": (1, count, config.max_objects)}
    axes = {name: {1: "objects"} for name in ("features", "locations", "mask")}
    axes["tokens"], folded = {1: "slots"}, folded_scene_encoder(module)
    # The 1e-10 that keeps an object's distance to itself from 0 is 0 in fp16.
    return Graph("spatial-transformer", module, examples, ("tokens",), ranges, axes, False, folded)


def image_graph(module: ImageEncoder) -> Graph:
    image = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    examples = {"images": inputs.ego_image(image)[None]}
    return Graph("convnext", module, examples, ("features",), {"batch": (1, 1, 1)})


class Encoders:
    """The PointNet++ and the Spatial Transformer of a loaded `Leo`, which must be on the CPU."""

    def __init__(self, leo: Leo, settings: RuntimeSettings = DEFAULT) -> None:
        self.config = config = leo.config
        self.pointnet = export.session(pointnet_graph(leo.pointnet, config.pointnet), settings)
        self.spatial = export.session(scene_graph(leo.pcd_encoder, config.scene), settings)

    def objects(self, clouds: np.ndarray) -> np.ndarray:
        """(N, points, 6) from `inputs.object_cloud` to (N, width)."""
        if not len(clouds):
            return np.zeros((0, self.config.pointnet.width), np.float32)
        return self.pointnet(*cut_balls(*inputs.group(clouds, self.config.pointnet)))[0]

    def scene(
        self, features: np.ndarray, locations: np.ndarray, mask: np.ndarray, pose: np.ndarray
    ) -> np.ndarray:
        """The same arguments and result as `SceneEncoder.forward`."""
        features, locations, pose = (np.asarray(x, np.float32) for x in (features, locations, pose))
        return self.spatial(features, locations, mask, pose)[0]
