"""Every encoder that a profile runs, in torch and ready to export. No 7B weights are read."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

from leo_ros.models import checkpoints, siglip_export
from leo_ros.models.export import Graph
from leo_ros.models.leo import encoders, loading, nano_weights
from leo_ros.models.leo.config import PointNetConfig, SceneConfig
from leo_ros.models.leo.scene_encoder import SceneEncoder
from leo_ros.models.shapellm.encoder import read_recon, recon_graph
from leo_ros.models.specs import Profile


def graphs(
    profile: Profile, convnext: str | None = None, reconpp: str | None = None
) -> dict[str, Callable[[], Graph]]:
    """A loader for each encoder's name. The two sources add to, or replace, the profile's."""
    nano = cache(partial(nano_weights.load, profile.acting))
    found: dict[str, Callable[[], Graph]] = {
        "siglip-image": partial(siglip_export.graph, "image"),
        "siglip-text": partial(siglip_export.graph, "text"),
        "nano-pointnet": lambda: encoders.pointnet_graph(nano().pointnet, nano().config.pointnet),
        "nano-spatial": lambda: encoders.scene_graph(nano().pcd_encoder, nano().config.scene),
    }
    if leo := profile.scene_model:
        found["leo-pointnet"] = partial(_pointnet, leo.pointnet)
        found["leo-spatial"] = partial(_spatial, leo.checkpoint)
        convnext = convnext or leo.image_encoder
    if convnext:
        found["convnext"] = partial(_convnext, convnext)
    if source := reconpp or (profile.object_model and profile.object_model.encoder):
        found["recon"] = lambda: recon_graph(read_recon(source))
    return found


def _pointnet(source: str) -> Graph:
    module = loading.pointnet(checkpoints.read(source), source)
    return encoders.pointnet_graph(module, PointNetConfig())


def _spatial(source: str) -> Graph:
    weights = checkpoints.split(checkpoints.read(source), "pcd_encoder.")[0]
    module = checkpoints.fill(SceneEncoder(SceneConfig()), weights, source, "pcd_encoder.")
    return encoders.scene_graph(module, SceneConfig())


def _convnext(source: str) -> Graph:
    return encoders.image_graph(loading.image_encoder(checkpoints.read(source), source))
