"""Small sound inputs for each decoder, each with the call that decodes any bytes in its place."""

import io
import json
import shutil
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import sensor_messages as build
from pypcd4 import Encoding, PointCloud
from test_bag_files import KINDS, write
from test_files import PCD, PLY, write_folder
from test_messages import rvl_message

import leo_ros
from leo_ros.evaluation.replay.tasks import load_tasks
from leo_ros.models import packs, siglip, things
from leo_ros.models.shapellm.config import ReconConfig
from leo_ros.models.shapellm.encoder import read_recon
from leo_ros.models.shapellm.recon import Recon
from leo_ros.nodes.description import describe_arm
from leo_ros.perception import archive
from leo_ros.perception.object_map import ObjectMap
from leo_ros.perception.occupancy import Floor, Occupancy
from leo_ros.perception.scene import SceneObject, View
from leo_ros.profiles import load_profile
from leo_ros.sensors.cameras import topics
from leo_ros.sensors.capture import Capture
from leo_ros.sim.sensor_files import load_sensor

CONFIG = Path(leo_ros.__file__).parent / "config"
RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
DEPTH, XYZ = RGB[..., 0] + np.uint16(900), RGB / np.float32(200)
TASKS = """thresholds: {overall: 90%}
tasks:
- &mug {object: mug, at: 2.5, region: {center: [0.5, 0.1], radius: 0.05}}
- {<<: *mug, count: 1}
- question: How many?
  answers: [2, "two"]
- part: the handle
  box: {center: [1, 0, 1], size: [1, 1, 1], orientation: [0, 0, 0, 1]}
"""


def cases(folder):
    """By name: the sound bytes, and a call that takes bytes."""
    groups = messages(), clouds(folder), bags(folder), maps(folder), typed(folder), weights(folder)
    return {name: (sound, decode) for group in groups for name, sound, decode in group}


def in_file(name, path, use):
    sound = path.read_bytes()

    def decode(data):
        path.write_bytes(data)
        try:
            use(path)
        finally:
            path.write_bytes(sound)

    return name, sound, decode


def read_all(path):
    for frame in leo_ros.read(path):
        assert frame.valid.any() and np.isfinite(frame.stamp or 0)
        assert frame.cloud is None or np.isfinite(frame.points).all()


def messages():
    """One message of a capture is replaced. As a node gets it, it has its type's fields."""
    lens = build.info(np.array([[9.0, 0, 4], [0, 9, 3], [0, 0, 1]]), (6, 8), d=[0.01] * 5)
    images = {"depth": build.image(DEPTH, "16UC1"), "color": build.image(RGB, "rgb8")}
    images |= {"depth_info": lens, "color_info": lens, "masks": build.image(DEPTH, "mono16")}
    shift = np.eye(4) + 0.01 * np.eye(4, k=3)

    def packed(suffix):
        data = cv2.imencode(suffix, RGB)[1].ravel()
        return replace(build.compressed(RGB, suffix[1:]), data=data)

    def decode(role, kind, data):
        try:
            message = build.STORE.deserialize_cdr(data, kind)
        except Exception:  # DDS delivers no such message.
            return
        camera, parts = ("cloud", {}) if role == "cloud" else ("sim", images)
        parts = parts | {role: message}
        Capture(topics(camera), parts, 1.0, "color", None, None, shift).decode()

    for name, role, message in [
        *((role, role, message) for role, message in images.items()),
        ("bayer", "color", build.image(RGB[..., 0], "bayer_rggb8")),
        ("yuyv", "color", build.image(RGB[..., :2], "yuyv")),
        ("jpeg", "color", packed(".jpg")),
        ("tiff", "color", packed(".tiff")),
        ("png", "depth", build.compressed(DEPTH, "32FC1; compressedDepth png")),
        ("rvl", "depth", rvl_message(DEPTH)),
        ("cloud", "cloud", build.cloud(XYZ[:2], RGB[:2])),
    ]:
        if name == "png":  # The inverse depth's scale.
            message.data = np.r_[np.float32([0, 1000, 0]).view(np.uint8), message.data[12:]]
        kind = message.__msgtype__
        sound = bytes(build.STORE.serialize_cdr(message, kind))
        yield f"message-{name}", sound, partial(decode, role, kind)


def clouds(folder):
    for name, content in {
        "text.pcd": PCD.encode(),
        "text.ply": PLY.encode(),
        "binary.ply": PLY.partition("0.5")[0].replace("ascii", "binary_little_endian").encode()
        + 2 * (XYZ[0, 0].tobytes() + bytes(3)),
    }.items():
        (folder / name).write_bytes(content)
        yield in_file(name, folder / name, read_all)
    for encoding in (Encoding.BINARY, Encoding.BINARY_COMPRESSED):
        path = folder / f"{encoding.value}.pcd"
        PointCloud.from_xyz_points(np.tile(XYZ[0], (4, 1))).save(path, encoding)
        yield in_file(path.name, path, read_all)
    frame = write_folder(folder / "frame", timestamp=1.5, camera_to_world=np.eye(4).tolist())
    for path in sorted(frame.iterdir()):
        yield in_file(path.name, path, lambda file: read_all(file.parent))


def bags(folder):
    for kind in KINDS:
        yield in_file(kind, path := write(folder / kind, kind, range(2)), read_all)
        if kind in ("MCAP-STORAGE", "SQLITE3", "ROS1", "ROS1-LZ4"):
            path = path.with_name(f"cut{path.suffix}")
            whole = write(folder / f"{kind}-cut", kind, range(8)).read_bytes()
            path.write_bytes(whole[:-40])
            yield in_file(f"{kind}-cut", path, read_all)
    metadata = folder / "MCAP" / "metadata.yaml"
    yield in_file(metadata.name, metadata, read_all)


def write_map(path):
    points, colors = XYZ.reshape(-1, 3), RGB.reshape(-1, 3)
    view = View(RGB[:, :6], RGB[:, :6, 0] > 99)
    shot = archive.SavedView(view, 9.0, points[0], points, colors, np.ones(siglip.WIDTH, "f"))
    item = archive.SavedObject(1, points, colors, points, np.eye(3), 0.0, None, [shot])
    saved = archive.SavedObjects([item], 1, "map", True, np.eye(4), None)
    archive.save(path, saved, Floor(RGB[..., 0] % 4, np.zeros(2)))
    return path


def with_member(path, member, data):
    """The bytes of a map in which one member is replaced, under a right checksum."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(out := io.BytesIO(), "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, data if name == member else old.read(name))
    return out.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def use_map(path):
    saved, floor = archive.load(path)
    (objects := ObjectMap()).restore(saved)
    assert all(np.isfinite(item.center).all() for item in objects.scene().objects)
    Occupancy(floor).update(leo_ros.Frame.from_rgbd(None, DEPTH / 1000, build.K, np.eye(4)))


def maps(folder):
    yield (whole := in_file("map", path := write_map(folder / "a.map"), use_map))

    def decode(member, data):
        content = npy(np.frombuffer(data, np.uint8)) if member == "header.npy" else data
        whole[2](with_member(path, member, content))

    with np.load(path) as members:
        header = members["header"].tobytes()
        content = json.loads(header)
        named = content["map"]["objects"][0] | content["floor"]
        sound = {x: named[x]["array"] for x in ("points", "level", "cells", "origin")}
        sound = {x: (f"{name}.npy", npy(members[name])) for x, name in sound.items()}
    for name, (member, data) in (sound | {"header": ("header.npy", header)}).items():
        yield f"map-{name}", data, partial(decode, member)


def typed(folder):
    (tasks := folder / "tasks.yaml").write_text(TASKS)
    yield in_file(tasks.name, tasks, load_tasks)
    for name, use in {
        "profiles/workstation.yaml": load_profile,
        "sensors/real.yaml": load_sensor,
        "robots/panda.yaml": lambda file: describe_arm(str(file), {}),
    }.items():
        path = Path(shutil.copy(CONFIG / name, folder))
        yield in_file(path.name, path, use)


def use_things(path):
    ones = np.ones(siglip.WIDTH)
    item = SceneObject(1, ones[:3], ones[:3], ones[:4], XYZ[0], embedding=ones)
    for thing in things.load(path.parent).values():
        assert not np.isnan(thing.score(item))


def weights(folder):
    ones = np.ones(siglip.WIDTH + 1)
    things.save(folder, {"dongle": things.Thing(ones[None, 1:], ones, ones[:3])})
    yield in_file("things", folder / things.FILE, use_things)
    config = ReconConfig(4, 1, 1, 1, 64, 4, 2, 1, 1, 4, patch_width=4)
    packs.write(path := folder / "recon.safetensors", Recon(config).state_dict(), config)
    yield (whole := in_file("pack", path, lambda file: read_recon(str(file))))
    tensors = Recon(config).state_dict()

    def decode(data):
        header = {"format": packs.FORMAT, "config": data.decode(errors="replace")}
        whole[2](packs.safetensors.torch.save(tensors, header))

    yield "pack-config", json.dumps(vars(config)).encode(), decode
