"""Which topics make up a camera, and presets for the common drivers."""

from __future__ import annotations

from dataclasses import dataclass, replace

from leo_ros.errors import InputError

TRANSPORTS = ("/compressed", "/compressedDepth")


@dataclass(frozen=True)
class Topics:
    """Either `cloud`, or `depth` with its CameraInfo. An empty name means that there is none."""

    depth: str = ""
    depth_info: str = ""
    color: str = ""
    color_info: str = ""
    cloud: str = ""
    masks: str = ""
    self_mask: str = ""
    body_axes: bool = False
    """Images are stamped with an x-forward frame, unless its name holds "optical"."""

    @property
    def names(self) -> dict[str, str]:
        """The topic of each role that has one."""
        return {role: name for role, name in vars(self).items() if name and isinstance(name, str)}


def without_transport(image: str) -> str:
    return image.rpartition("/")[0] if image.endswith(TRANSPORTS) else image


def info_topic(image: str) -> str:
    """Where image_transport puts the CameraInfo of an image topic."""
    folder, slash, _ = without_transport(image).rpartition("/")
    return f"{folder}{slash}camera_info" if image else ""


def is_rectified(image: str) -> bool:
    """By ROS's naming: such an image follows its CameraInfo's P, and any other K and D."""
    return any({"rect", "registered"} & set(part.split("_")) for part in image.split("/")[-3:])


def _pair(prefix: str, color: str, depth: str, body_axes: bool = False) -> tuple[str, Topics]:
    return prefix, Topics(depth, info_topic(depth), color, info_topic(color), body_axes=body_axes)


PRESETS = {
    "realsense": _pair("camera/camera", "color/image_raw", "depth/image_rect_raw"),
    "realsense_aligned": _pair(
        "camera/camera", "color/image_raw", "aligned_depth_to_color/image_raw"
    ),
    "zed": _pair("zed/zed_node", "rgb/color/rect/image", "depth/depth_registered"),
    "zed_legacy": _pair("zed/zed_node", "rgb/image_rect_color", "depth/depth_registered"),
    "orbbec": _pair("camera", "color/image_raw", "depth/image_raw"),
    "azure_kinect": _pair("", "rgb/image_raw", "depth/image_raw"),
    "oak": _pair("oak", "rgb/image_raw", "stereo/image_raw"),
    "gazebo": _pair("rgbd_camera", "image", "depth_image", body_axes=True),
    "cloud": ("camera", Topics(cloud="points")),
    "sim": _pair("camera", "color/image_raw", "depth/image_raw"),
}
"""The default prefix and the topics under it, as each driver publishes them with no options."""


def topics(preset: str, prefix: str = "", **chosen: str) -> Topics:
    """A preset under another prefix or with some roles `chosen`; "none" switches a role off."""
    if preset not in PRESETS:
        raise InputError(f"unknown camera {preset!r}; the presets are {', '.join(PRESETS)}")
    default, result = PRESETS[preset]
    prefix = prefix or default
    prefix += "/" if prefix and not prefix.endswith("/") else ""
    names = {role: prefix + name for role, name in result.names.items()}
    chosen = {role: "" if name == "none" else name for role, name in chosen.items() if name}
    if chosen.get("cloud"):
        names = {}
    for role in ("color", "depth"):
        if role in chosen:
            names[f"{role}_info"] = info_topic(chosen[role])
    result = replace(Topics(body_axes=result.body_axes), **names | chosen)  # type: ignore[arg-type]
    if bool(result.cloud) == bool(result.depth) or (result.cloud and result.color):
        raise InputError("a camera is either a cloud topic, or a depth topic with optional colour")
    if (result.depth and not result.depth_info) or (result.color and not result.color_info):
        raise InputError("an image topic needs its CameraInfo; aligned images may share one")
    return result
