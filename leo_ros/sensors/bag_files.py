"""Which files make up a bag."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

import yaml

from leo_ros.errors import InputError
from leo_ros.sensors import checks

MAX_METADATA = 4 * 10**6
_NAME = re.compile(r"(?is)(.*?)(_[\d-]{19})?(_\d+)?\.(mcap|db3|bag)(\.zstd|\.active)?")
"""The parts of a split bag differ in their number, and under ROS 1 in their date."""


def looks_like_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").exists() or bool(_parts(path))
    return path.exists() and (path.name == "metadata.yaml" or bool(_NAME.fullmatch(path.name)))


def bag_files(path: Path) -> tuple[list[Path], list[str]]:
    """The files, and the names of any that are missing.

    metadata.yaml is not needed, as a crash leaves none. It only says which files belong.
    """
    if not path.is_dir():
        return bag_files(path.parent) if path.name == "metadata.yaml" else ([path], [])
    parts, listed = _parts(path), []
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
        # This loader leaves every value text, and expands no merge keys.
        content = yaml.load(checks.content(path / "metadata.yaml", MAX_METADATA), yaml.BaseLoader)
        about = content["rosbag2_bagfile_information"]
        listed = [Path(name).name.removesuffix(".zstd") for name in about["relative_file_paths"]]
    # A player leaves a plain copy beside each compressed file. It sorts first.
    files = {file.name.removesuffix(".zstd"): file for file in reversed(parts)}
    if len(set(parts.values())) > 1:
        if not files.keys() & listed:
            listing = ", ".join(sorted(files)[:20])
            raise InputError(f"it holds several bags; name one of {listing}")
        files = {name: file for name, file in files.items() if name in listed}
    if not files:
        raise InputError("there is no .mcap, .db3 or .bag file in it")
    return sorted(files.values()), [name for name in listed if name not in files]


def _parts(folder: Path) -> dict[Path, str]:
    """Each file, with the recording that its name says it is of."""
    matches = {file: _NAME.fullmatch(file.name) for file in sorted(folder.glob("[!.]*"))}
    return {
        file: found[1] if found[3] else file.name.removesuffix(".zstd")
        for file, found in matches.items()
        if found and file.is_file()
    }
