"""Finds a model's files, on disk or on the Hugging Face hub."""

from __future__ import annotations

from pathlib import Path

from leo_ros.errors import ModelError
from leo_ros.models.specs import HUB


def locate(source: str, *patterns: str, download: bool = True) -> Path:
    """The local path of `source`. Of a hub folder, only the files matching `patterns` come."""
    if not source.startswith(HUB):
        if not Path(source).exists():
            raise ModelError(f"{source} does not exist. A name on the hub starts with {HUB}.")
        return Path(source)
    from huggingface_hub import hf_hub_download, snapshot_download

    address = source.removeprefix(HUB)
    kind = "dataset" if address.startswith("datasets/") else "model"
    parts = address.removeprefix("datasets/").strip("/").split("/")
    repo, _, revision = "/".join(parts[:2]).partition("@")
    inside = "/".join(parts[2:])
    where = {"repo_type": kind, "revision": revision or None, "local_files_only": not download}
    try:
        if inside and not patterns:
            return Path(hf_hub_download(repo, inside, **where))  # type: ignore[call-overload]
        wanted = [str(Path(inside, pattern)) for pattern in patterns or ["pytorch_model.bin"]]
        return Path(snapshot_download(repo, allow_patterns=wanted, **where), inside)  # type: ignore[call-overload]
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise ModelError(f"Cannot get {source}: {error}") from error


def member(source: str, name: str) -> Path:
    """The file `name` of a folder."""
    path = locate(source, name) / name
    if not path.is_file():
        raise ModelError(f"{source} has no {name}.")
    return path
