"""Reads bag files record by record, for those whose index is missing or damaged.

`rosbags` and SQLite refuse such a file, and the tools that mend one rewrite it and need ROS. Each
function here takes the next record from an open file, notes any topic that it declares, yields its
messages, and raises EOFError where the readable part ends.
"""

from __future__ import annotations

import bz2
import io
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_RECORD = 1 << 30
"""Bytes of one message or chunk, unpacked."""
MAX_IN_CHUNK = 1_000_000
"""Records."""
_LZ4_RATIO = 256
_DECOMPRESSORS: dict[bytes, Any] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}


class Channel(NamedTuple):
    topic: str
    kind: str
    """Such as sensor_msgs/Image."""
    encoding: str
    """Of its messages: cdr, ros1, or one that is not ROS's."""

    @classmethod
    def of(cls, topic: str, kind: str, encoding: str) -> Channel:
        return cls(topic, kind.replace("/msg/", "/"), encoding)


Entry = tuple[int, int, bytes]
"""A message: its channel's id, the nanoseconds at which it was recorded, and its bytes."""
Declared = dict[Any, Any]
"""Channels by their id."""
Parser = Callable[..., Iterator[Entry]]


class Written(io.BufferedReader):
    """A file without the zeros at its end, which a power loss leaves for what was not written."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._end = self.seek(0, io.SEEK_END)
        while self._end:
            start = self.seek(max(self._end - (1 << 20), 0))
            self._end = start + len(self.read().rstrip(b"\0"))
            if self._end > start:
                break
        self.seek(0)

    def read(self, size: int | None = -1) -> bytes:
        left = max(self._end - self.tell(), 0)
        return super().read(left if size is None or size < 0 else min(size, left))


def mcap_record(file: BinaryIO, declared: Declared, nested: bool = False) -> Iterator[Entry]:
    kind, length = _unpack(file, "<BQ")
    # Unwritten space, the footer, the end of the data, and a chunk within a chunk.
    if kind in (0, 2, 15) or (nested and kind == 6):
        raise EOFError
    # Messages and chunks are large, so their bytes come straight from the file.
    head = {5: 22, 6: 32}.get(kind, length)
    record, length = io.BytesIO(_take(file, head)), length - head
    if kind == 3:
        (id,) = _unpack(record, "<H")
        declared["schema", id] = _text(record)
    elif kind == 4:
        id, schema = _unpack(record, "<HH")
        topic = _text(record)
        declared[id] = Channel.of(topic, declared.get(("schema", schema), ""), _text(record))
    elif kind == 5:
        id, _, time, _ = _unpack(record, "<HIQQ")
        yield id, time, _take(file, length)
    elif kind == 6:
        _, _, size, checksum, named = _unpack(record, "<QQQII")
        compression, length = _take(file, named + 8)[:named], length - named - 8
        chunk = inflate(file.read(min(max(length, 0), MAX_RECORD)), compression, size)
        if len(chunk) < size or not checksum or checksum == zlib.crc32(chunk):
            yield from _within(chunk, mcap_record, declared)


def ros1_header(file: BinaryIO) -> dict[str, bytes]:
    return _fields(_sized(file))


def ros1_record(file: BinaryIO, declared: Declared, nested: bool = False) -> Iterator[Entry]:
    header, (length,) = ros1_header(file), _unpack(file, "<I")
    try:
        if header["op"] == b"\x05" and not nested:
            compression = header["compression"]
            # A chunk's lengths are filled in when it is closed.
            data = file.read(min(length, MAX_RECORD) or (compression != b"none") * (64 << 20))
            size = int.from_bytes(header["size"], "little") or 64 << 20
            yield from _within(inflate(data, compression, size), ros1_record, declared)
            return
        data, id = _take(file, length), int.from_bytes(header.get("conn", b""), "little")
        if header["op"] == b"\x07":
            declared[id] = Channel(header["topic"].decode(), _fields(data)["type"].decode(), "ros1")
        elif header["op"] == b"\x02":
            seconds, nanoseconds = struct.unpack("<II", header["time"])
            yield id, seconds * 10**9 + nanoseconds, data
    except (KeyError, ValueError, struct.error):
        raise EOFError from None


def sqlite_page(file: BinaryIO, declared: Declared) -> Iterator[Entry]:
    """The rows of a table's leaf page, which tell by their form which table they belong to."""
    start = file.tell()
    file.seek(16)
    (size,) = _unpack(file, ">H")
    size = 1 << 16 if size == 1 else size
    if size < 512:
        raise EOFError
    file.seek(start)
    page = _take(file, size)
    cells = min(int.from_bytes(page[3:5], "big"), size // 4) if page[0] == 13 else 0
    visited: set[int] = set()
    for offset in dict.fromkeys(struct.unpack_from(f">{cells}H", page, 8)):
        with suppress(EOFError):
            match _row(file, page, offset, visited):
                case [id, None, str(topic), str(kind), "cdr", *_]:
                    declared[id] = Channel.of(topic, kind, "cdr")
                case [_, None, int(id), int(time), bytes(data)]:
                    yield id, time, data
    file.seek(start + size)


def _row(file: BinaryIO, page: bytes, offset: int, visited: set[int]) -> list[Any]:
    """The row's id, then its columns. See sqlite.org/fileformat2.html, sections 1.6 and 2.1.

    An overflow page is `visited` once, so a chain of them that loops comes to an end.
    """
    cell, size = io.BytesIO(page[offset:]), len(page)
    length, id = _varint(cell), _varint(cell)
    most, least = size - 35, (size - 12) * 32 // 255 - 23
    local = length if length <= most else least + (length - least) % (size - 4)
    record = io.BytesIO()
    record.write(_take(cell, local if local <= most else least))
    link = cell.read(4)
    while record.tell() < length:
        number = int.from_bytes(link, "big")
        if length > MAX_RECORD or not number or number in visited:
            raise EOFError
        visited.add(number)
        file.seek((number - 1) * size)
        link = _take(file, 4)
        record.write(_take(file, size - 4))
    record.seek(0)
    end, kinds = _varint(record), []
    while record.tell() < end:
        kinds.append(_varint(record))
    columns: list[Any] = [id]
    for kind in kinds:
        if kind >= 12:
            data = _take(record, (kind - 12) // 2)
            columns.append(data.decode(errors="replace") if kind % 2 else data)
        elif 1 <= kind <= 7:
            columns.append(int.from_bytes(_take(record, (1, 2, 3, 4, 6, 8, 8)[kind - 1]), "big"))
        else:
            columns.append({8: 0, 9: 1}.get(kind))
    return columns


def _varint(file: BinaryIO) -> int:
    value = 0
    for _ in range(8):
        (byte,) = _take(file, 1)
        value = value << 7 | byte & 127
        if byte < 128:
            return value
    return value << 8 | _take(file, 1)[0]


def _within(chunk: bytes, parse: Parser, declared: Declared) -> Iterator[Entry]:
    records = io.BytesIO(chunk)
    with suppress(EOFError):
        for _ in range(MAX_IN_CHUNK):
            yield from parse(records, declared, nested=True)


def inflate(data: bytes, compression: bytes, size: int) -> bytes:
    """As much of `size` as can be had, so a chunk that is cut short keeps its first messages."""
    if compression not in _DECOMPRESSORS:
        return data
    if size > MAX_RECORD:
        return b""
    if compression == b"lz4":  # Its library allocates all that it is allowed.
        size = min(size, _LZ4_RATIO * len(data))
    try:
        return bytes(_DECOMPRESSORS[compression]().decompress(data, size))
    except (OSError, RuntimeError, zstd.ZstdError):
        return b""


def _fields(header: bytes) -> dict[str, bytes]:
    fields, file = {}, io.BytesIO(header)
    while file.tell() < len(header):
        name, _, value = _sized(file).partition(b"=")
        fields[name.decode(errors="replace")] = value
    return fields


def _take(file: BinaryIO, count: int) -> bytes:
    if not 0 <= count <= MAX_RECORD or len(data := file.read(count)) < count:
        raise EOFError
    return data


def _unpack(file: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, _take(file, struct.calcsize(layout)))


def _sized(file: BinaryIO) -> bytes:
    return _take(file, *_unpack(file, "<I"))


def _text(file: BinaryIO) -> str:
    return _sized(file).decode(errors="replace")
