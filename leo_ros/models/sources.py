"""Finds a model's files, on disk or on the Hugging Face hub.

A hub file that is already in the hub's cache is used as it is: a robot starts without a network,
and its models do not change between two starts.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from leo_ros.errors import ModelError
from leo_ros.models.specs import HUB


def locate(source: str, *names: str, download: bool = True) -> Path:
    """The local path of the file `source`, or of the folder `source` with its files `names`."""
    if names:
        return [member(source, name, download) for name in names][-1].parent
    if not source.startswith(HUB):
        if not Path(source).exists():
            raise ModelError(f"{source} does not exist. (A name on the hub starts with {HUB}.)")
        return Path(source)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    address = source.removeprefix(HUB)
    kind = "dataset" if address.startswith("datasets/") else "model"
    parts = [part for part in address.removeprefix("datasets/").split("/") if part]
    repo, _, revision = "/".join(parts[:2]).partition("@")
    name = "/".join(parts[2:]) or "pytorch_model.bin"
    try:
        path = try_to_load_from_cache(repo, name, revision=revision or None, repo_type=kind)
        if isinstance(path, str):
            return Path(path)
        if download:
            return Path(hf_hub_download(repo, name, revision=revision or None, repo_type=kind))
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise ModelError(f"Cannot get {source}: {error}") from error
    raise ModelError(f"{source} has not been downloaded.")


def member(source: str, name: str, download: bool = True) -> Path:
    """The file `name` of a folder."""
    return locate(f"{source}/{name}", download=download)


def any_member(source: str, names: Sequence[str], download: bool = True) -> Path:
    """The first of `names` that a folder has, preferring one that needs no download."""
    for name in names:
        with suppress(ModelError):
            return member(source, name, download=False)
    cause = None
    for name in names:
        try:
            return member(source, name, download)
        except ModelError as error:
            cause = error
    raise ModelError(f"{source} has none of {', '.join(names)}. {cause}")
