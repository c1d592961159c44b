"""Faults of the disk and the network. Only copies of the user's files are ever damaged."""

from __future__ import annotations

import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import yaml
from huggingface_hub.constants import HF_HUB_CACHE

from leo_ros.models.cache import cache_root
from leo_ros.msg import Status
from leo_ros.nodes.faults.rigs import CameraRig, require, require_status
from leo_ros.perception import archive
from leo_ros.profiles import load_profile
from leo_ros.srv import MapFile


def full_disk(rig: CameraRig) -> None:
    """A limit on the size of its files stands in for the disk: each write fails part-way."""
    process = psutil.Process(rig.processes.running["perception"].pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (rig.map_file.stat().st_size // 2, usual[1]))
    rig.await_diagnosis("cannot be written")
    require_status(rig.call(MapFile, "leo/save_map"), Status.INVALID_INPUT)
    require(archive.load(rig.map_file)[0].objects, "the saved map is gone")
    require(not list(rig.folder.glob(".*")), "a draft of the map is left behind")
    rig.require_work()
    process.rlimit(psutil.RLIMIT_FSIZE, usual)


def damaged_map(rig: CameraRig) -> None:
    rig.kill("perception")
    with _cut_short(rig.map_file):
        damaged = rig.map_file.read_bytes()
        rig.start("perception")
        rig.await_diagnosis("is damaged")
        rig.until(lambda: rig.is_well("leo_perception: labels"), "labels")
        rig.require_work()
        require(rig.map_file.read_bytes() == damaged, "the damaged map was overwritten")
    require_status(rig.call(MapFile, "leo/load_map"), Status.OK)


def damaged_weights(rig: CameraRig) -> None:
    weights = rig.folder / "weights"
    shutil.copytree(load_profile(rig.arguments["profile"]).acting, weights)
    (profile := rig.folder / "damaged.yaml").write_text(yaml.safe_dump({"acting": "weights"}))
    rig.kill("agent")
    with _cut_short(weights / "nano.safetensors"):
        rig.start("agent", profile=str(profile))
        _require_no_model(rig, "nano.safetensors is damaged")
    rig.require_answers()


def damaged_engine(rig: CameraRig) -> None:
    """Of an exported encoder. Deleting it is the cure that the diagnostic gives."""
    exports = _link(cache_root() / "onnx", rig.folder / "cache/onnx", "*")
    copies = list(exports.glob("pointnet-*"))
    for link in copies:
        source = link.resolve()
        link.unlink()
        (shutil.copytree(source, link) / "model.onnx").write_bytes(b"\x08\x09\x12")
    rig.kill("agent")
    rig.start("agent", {"LEO_CACHE": str(exports.parent)})
    _require_no_model(rig, "Delete it to export again")
    for folder in copies:
        shutil.rmtree(folder)
    rig.require_answers()


def no_network_with_models(rig: CameraRig) -> None:
    with _no_network() as environment:
        _restart(rig, environment)
        rig.await_health()


def no_network_and_no_models(rig: CameraRig) -> None:
    """The models then arrive, as when they are copied from another machine."""
    cache, hub = rig.folder / "empty", rig.folder / "hub"
    with _no_network() as environment:
        _restart(rig, environment | {"LEO_CACHE": str(cache), "HF_HUB_CACHE": str(hub)})
        rig.await_diagnosis("Cannot prepare the text tower")
        rig.require_refusal(Status.MODEL_ERROR)
        _link(Path(HF_HUB_CACHE), hub, "models--*")
        _link(cache_root() / "onnx", cache / "onnx", "*")
        rig.until(lambda: rig.is_well("leo_perception: labels"), "labels")
        rig.require_answers()


def _require_no_model(rig: CameraRig, cause: str) -> None:
    rig.await_diagnosis(cause)
    rig.require_refusal(Status.MODEL_ERROR)


def _restart(rig: CameraRig, environment: dict[str, str]) -> None:
    for name in ("perception", "agent"):
        rig.kill(name)
        rig.start(name, environment)


@contextmanager
def _cut_short(file: Path) -> Iterator[None]:
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    yield
    file.write_bytes(whole)


@contextmanager
def _no_network() -> Iterator[dict[str, str]]:
    """An environment whose model hub is a local port of ours that refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{held.getsockname()[1]}", "no_proxy": "127.0.0.1"}


def _link(source: Path, target: Path, pattern: str) -> Path:
    target.mkdir(parents=True, exist_ok=True)
    for folder in source.glob(pattern):
        if not folder.name.startswith("."):
            shutil.rmtree(target / folder.name, ignore_errors=True)
            (target / folder.name).symlink_to(folder)
    return target


FAULTS = (
    full_disk, damaged_map, damaged_weights, damaged_engine, no_network_with_models,
    no_network_and_no_models,
)  # fmt: skip
