"""PCD and PLY files to points and colours."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from leo_ros.errors import InputError
from leo_ros.sensors import checks

Cloud = tuple[np.ndarray, np.ndarray | None]
HEADER_BYTES = 65536
MAX_BYTES = 4 * 10**9
MAX_VALUES = 10_000
"""Of one point of a PCD file. PCL's longest descriptors have about 2,000."""
_LZF_RATIO = 100
"""More than LZF can compress by."""
_PLY_TYPES = {
    1: b"char uchar int8 uint8",
    2: b"short ushort int16 uint16",
    4: b"int uint float int32 uint32 float32",
    8: b"double float64",
}
_PLY_SIZES = {name: size for size, names in _PLY_TYPES.items() for name in names.split()}


def from_records(records: np.ndarray) -> Cloud:
    """Points and colours of a structured array with PCL's field names, as PointCloud2 has too."""
    names = records.dtype.names or ()
    if not {"x", "y", "z"} <= set(names):
        raise InputError(f"the cloud has no x, y and z fields, only: {', '.join(names)}")
    xyz = np.stack([records[axis] for axis in "xyz"], axis=-1)
    for name in ("rgb", "rgba"):
        if name in names and records.dtype[name].itemsize == 4:
            # Whatever type the field claims, its four bytes are 0xAARRGGBB.
            packed = records[name].view(records.dtype[name].byteorder + "u4").astype("<u4")
            return xyz, packed[..., None].view(np.uint8)[..., 2::-1]
    for channels in (("r", "g", "b"), ("red", "green", "blue")):
        if set(channels) <= set(names):
            return xyz, np.stack([records[name] for name in channels], axis=-1)
    return xyz, None


def read_pcd(path: Path) -> Cloud:
    """The points as stored. VIEWPOINT is a hint for viewers, not a pose, and is not applied."""
    from pypcd4 import PointCloud

    _stated_points(path, rb"^POINTS\s+(\d+)")
    # The library refuses the version numbers before 0.7, whose layout is the same.
    data = re.sub(rb"(?m)^VERSION.*\n", b"", checks.content(path, MAX_BYTES), count=1)
    count = _check_pcd(data)
    if re.search(rb"(?m)^DATA\s+ascii", data[:HEADER_BYTES]):
        data = b"\n".join(map(b" ".join, _retyped([line.split() for line in data.splitlines()])))
    cloud = PointCloud.from_fileobj(io.BytesIO(data))  # type: ignore[arg-type]
    records = _complete(np.atleast_1d(cloud.pc_data), count)
    grid = cloud.metadata.height, cloud.metadata.width
    return from_records(records.reshape(grid) if grid[0] * grid[1] == count else records)


def read_ply(path: Path) -> Cloud:
    """The vertices of a cloud or a mesh."""
    from trimesh.exchange.ply import load_ply

    count = _stated_points(path, rb"^element\s+vertex\s+(\d+)")
    file = io.BytesIO(_only_vertices(checks.content(path, MAX_BYTES), count))
    mesh = load_ply(file, fix_texture=False, skip_materials=True)
    vertices, colors = mesh.get("vertices", np.empty((0, 3))), mesh.get("vertex_colors")
    if any(values is not None and values.dtype == object for values in (vertices, colors)):
        raise InputError("damaged or truncated: a vertex lacks some of its values")
    if colors is not None and colors.dtype.kind == "u" and colors.max(initial=0) > 255:
        colors = colors >> 8  # Converted from LAS, which has 16 bits.
    return _complete(vertices, count), colors


def _check_pcd(data: bytes) -> int:
    """The number of points. The library allocates whatever the header promises."""
    from pypcd4 import Encoding, MetaData

    if not (end := re.search(rb"(?m)^[ \t]*DATA.*\n", data[:HEADER_BYTES])):
        raise InputError("its header is truncated")
    lines = [line.strip() for line in data[: end.end()].decode().split("\n")]
    lines = [line for line in lines if line and line[0] != "#"]
    if len(lines) > 10:  # The library would take the rest for points.
        raise InputError("damaged: its header has more lines than PCD has keys")
    stated = MetaData.parse_header(lines)
    checks.size(stated.points, "the cloud")
    if sum(stated.count) > MAX_VALUES:
        raise InputError(f"a point has {sum(stated.count):,} values; the limit is {MAX_VALUES:,}")
    promised = stated.points * stated.build_dtype().itemsize
    if stated.data not in (Encoding.ASCII, Encoding.BINARY):
        promised = max(promised, int.from_bytes(data[end.end() + 4 : end.end() + 8], "little"))
    if promised > _LZF_RATIO * len(data):
        raise InputError(f"damaged or truncated: its header promises {promised:,} bytes")
    return stated.points


def _retyped(lines: list[list[bytes]]) -> list[list[bytes]]:
    """Some writers declare `rgb` a float, as it is in memory, and print it as an integer."""
    start = next(at for at, line in enumerate(lines) if line[:1] == [b"DATA"]) + 1
    header = {line[0]: line for line in lines[:start] if line}
    if b"rgb" in (fields := header.get(b"FIELDS", [])):
        at = fields.index(b"rgb")
        column = sum(map(int, header[b"COUNT"][1:at])) if b"COUNT" in header else at - 1
        if all(line[column].isdigit() for line in lines[start:] if len(line) > column):
            header[b"TYPE"][at] = b"U"
    return lines


def _only_vertices(data: bytes, count: int) -> bytes:
    """The library refuses binary faces of mixed sizes, and any byte after the last element."""
    if not (end := re.search(rb"(?m)^end_header\r?\n", data[:HEADER_BYTES])):
        return data
    preamble, first, *_ = re.split(rb"(?m)^(?=element\s)", data[: end.start()])
    sizes = [_PLY_SIZES.get(kind, 0) for kind in re.findall(rb"(?m)^property\s+(\w+)", first)]
    if b"format binary" not in preamble or first.split()[1] != b"vertex" or not all(sizes):
        return data
    return b"".join(
        [preamble, first, memoryview(data)[end.start() : end.end() + count * sum(sizes)]]
    )


def _stated_points(path: Path, pattern: bytes) -> int:
    with path.open("rb") as file:
        found = re.search(pattern, file.read(HEADER_BYTES), re.MULTILINE)
    if not found:
        raise InputError(f"not a {path.suffix[1:].upper()} file, or its header is truncated")
    checks.size(int(found[1]), "the cloud")
    return int(found[1])


def _complete(rows: np.ndarray, count: int) -> np.ndarray:
    if len(rows) != count:
        raise InputError(f"damaged or truncated: it holds {len(rows)} points, not {count}")
    return rows


READERS: dict[str, Callable[[Path], Cloud]] = {".pcd": read_pcd, ".ply": read_ply}
