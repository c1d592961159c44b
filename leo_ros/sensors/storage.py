"""The messages in a bag's files, whatever their format and however the recording ended."""

from __future__ import annotations

import logging
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from leo_ros.errors import InputError
from leo_ros.sensors import indexed, salvage
from leo_ros.sensors.bag_files import bag_files
from leo_ros.sensors.salvage import Channel, Entry, zstd

log = logging.getLogger(__name__)
_MCAP, _ROS1, _SQLITE = b"\x89MCAP0\r\n", b"#ROSBAG V2.0\n", b"SQLite format 3\0"
_ZSTD = b"\x28\xb5\x2f\xfd"
_BLOCK = 1 << 20
_CUT = "{} is truncated or damaged; it is read as far as it goes"
_Read = Callable[[set[int], int], Iterator[Entry]]


@dataclass(frozen=True)
class _Part:
    """One file. Times are nanoseconds."""

    channels: dict[int, Channel]
    counts: dict[int, int]
    start: int
    end: int
    read: _Read
    """The messages of some channels, from a time on."""


class Storage(ExitStack):
    """A context manager. It never writes in the bag's folder."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.notes: list[str] = []
        """What is amiss with the files. Each is logged too."""
        self._parts: dict[Path, _Part] = {}
        try:
            files, missing = bag_files(path)
            for name in missing:
                self.note(f"{name} is listed in metadata.yaml, but is missing")
            for file in files:
                self._open(file)
        except BaseException:
            self.close()
            raise
        self.counts: Counter[Channel] = Counter()
        for part in self._parts.values():
            for id in filter(part.counts.get, part.channels):
                self.counts[part.channels[id]] += part.counts[id]
        used = [part for part in self._parts.values() if any(part.counts.values())]
        self.start = min((part.start for part in used), default=0)
        self.end = max((part.end for part in used), default=0)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            log.warning("%s", text)

    def messages(
        self, topics: Collection[str], since: int = 0
    ) -> Iterator[tuple[Channel, int, bytes]]:
        for file, part in sorted(self._parts.items(), key=lambda item: item[1].end):
            ids = {id for id, channel in part.channels.items() if channel.topic in topics}
            if ids and part.end >= since:
                for id, time, data in self._read(file, ids, since):
                    # A serialised ROS 2 message starts with a zero, so this is unambiguous.
                    packed = part.channels[id].encoding == "cdr" and data[:4] == _ZSTD
                    yield part.channels[id], time, _unzipped(data) if packed else data

    def _read(self, file: Path, ids: set[int], since: int) -> Iterator[Entry]:
        try:
            for entry in self._parts[file].read(ids, since):
                yield entry
                since = entry[1] + 1
        except Exception:  # The libraries raise all kinds of errors on a damaged file.
            self.note(f"{file.name} is damaged; what cannot be read is left out")
            self._parts[file] = _scan(self.enter_context(salvage.Written(file)))
            yield from self._parts[file].read(ids, since)

    def _open(self, original: Path) -> None:
        file = self._unpacked(original)
        with file.open("rb") as stream:
            magic = stream.read(16)
        openers = {_MCAP: self._mcap, _ROS1: self._ros1, _SQLITE: self._sqlite}
        if not (opener := next((openers[key] for key in openers if magic.startswith(key)), None)):
            cause = "is not an MCAP, sqlite3 or ROS 1 (2.0) file" if any(magic) else "is empty"
            return self.note(f"{original.name} {cause}")
        try:
            self._parts[file] = opener(file)
        except Exception as error:
            if "encryption" in str(error):
                raise InputError(str(error)) from error
            self._parts[file] = _scan(self.enter_context(salvage.Written(file)))
            with file.open("rb") as stream:
                stream.seek(-len(_MCAP), 2)
                if stream.read() != _MCAP:  # Else it is whole, and only lacks an index.
                    self.note(_CUT.format(file.name))

    def _unpacked(self, file: Path) -> Path:
        """A temporary copy of what is compressed as a whole, or partly in SQLite's log."""
        journal = file.with_name(f"{file.name}-wal")
        if file.suffix != ".zstd" and not (journal.exists() and journal.stat().st_size):
            return file
        copy = Path(self.enter_context(TemporaryDirectory(prefix="leo-")), file.name)
        if file.suffix == ".zstd":
            with zstd.open(file) as source, copy.open("wb") as target:
                try:
                    while block := source.read1(_BLOCK):
                        target.write(block)
                except (EOFError, zstd.ZstdError):
                    self.note(_CUT.format(file.name))
            return copy
        for source_file in (file, journal):
            shutil.copyfile(source_file, copy.with_name(source_file.name))
        with closing(sqlite3.connect(copy)) as database, suppress(sqlite3.DatabaseError):
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return copy

    def _mcap(self, file: Path) -> _Part:
        reader = indexed.Mcap(file)
        reader.open()
        self.callback(reader.close)
        if not any(chunk.channel_count for chunk in reader.chunks):
            raise InputError("it has no index")
        read = partial(reader.entries, self.enter_context(salvage.Written(file)))
        return _indexed(reader, reader.metadata.start_time, reader.metadata.end_time, read)

    def _ros1(self, file: Path) -> _Part:
        reader = self.enter_context(indexed.Ros1(file))
        return _indexed(reader, reader.start_time, reader.end_time, reader.entries)

    def _sqlite(self, file: Path) -> _Part:
        address = f"{file.absolute().as_uri()}?immutable=1"
        database = sqlite3.connect(address, uri=True, check_same_thread=False)
        self.callback(database.close)
        views = "type = 'view' AND lower(name) IN ('topics', 'messages')"
        if database.execute(f"SELECT 1 FROM sqlite_master WHERE {views}").fetchone():
            raise InputError("its tables are queries, which may never end")
        topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
        channels = {id: Channel.of(*names) for id, *names in topics}
        spans = database.execute(
            "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY 1"
        ).fetchall()

        def read(ids: set[int], since: int) -> Iterator[Entry]:
            return database.execute(
                "SELECT topic_id, timestamp, data FROM messages WHERE timestamp >= ? "
                f"AND topic_id IN ({', '.join('?' * len(ids))}) ORDER BY timestamp, id",
                [since, *ids],
            )

        times = [time for span in spans for time in span[2:]] or [0]
        return _Part(channels, {id: n for id, n, _, _ in spans}, min(times), max(times), read)


def _scan(stream: BinaryIO) -> _Part:
    """Reads the file once, to index it by blocks of about a megabyte."""
    magic = stream.read(16)
    offset, parse = (
        (len(_MCAP), salvage.mcap_record) if magic.startswith(_MCAP)
        else (len(_ROS1), salvage.ros1_record) if magic.startswith(_ROS1)
        else (0, salvage.sqlite_page)
    )  # fmt: skip
    declared: salvage.Declared = {}

    def block(start: int) -> tuple[list[Entry], int | None]:
        entries: list[Entry] = []
        stream.seek(start)
        held = 0
        try:
            while max(stream.tell() - start, held) < _BLOCK:
                for entry in parse(stream, declared):
                    entries.append(entry)
                    held += len(entry[2]) + 1
        except EOFError:
            return entries, None
        return entries, stream.tell()

    index = []
    counts: Counter[int] = Counter()
    at: int | None = offset
    while (start := at) is not None:
        entries, at = block(start)
        if entries:
            ids, times, _ = zip(*entries, strict=True)
            index.append((min(times), max(times), start, set(ids)))
            counts.update(ids)

    def read(ids: set[int], since: int) -> Iterator[Entry]:
        for _, last, start, held in index:
            if last >= since and held & ids:
                wanted = (e for e in block(start)[0] if e[0] in ids and e[1] >= since)
                yield from sorted(wanted, key=lambda entry: entry[1])

    channels = {id: each for id, each in declared.items() if isinstance(each, Channel)}
    span = [time for first, last, _, _ in index for time in (first, last)] or [0]
    return _Part(channels, counts, min(span), max(span), read)


def _unzipped(data: bytes) -> bytes:
    """Empty if it is damaged or too large; that message is then left out."""
    try:
        size = zstd.get_frame_info(data).decompressed_size
    except zstd.ZstdError:
        return b""
    return salvage.inflate(data, b"zstd", salvage.MAX_RECORD if size is None else size)


def _indexed(reader: indexed.Mcap | indexed.Ros1, start: int, end: int, read: _Read) -> _Part:
    channels = {
        c.id: Channel.of(c.topic, c.msgtype, getattr(c.ext, "serialization_format", "ros1"))
        for c in reader.connections
    }
    return _Part(channels, {c.id: c.msgcount for c in reader.connections}, start, end - 1, read)
