"""The readers of `rosbags`, made to unpack no more of a chunk than its header states."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

from rosbags import rosbag1
from rosbags.rosbag2.storage_mcap import McapReader

from leo_ros.errors import InputError
from leo_ros.sensors import salvage
from leo_ros.sensors.salvage import Entry


class Ros1(rosbag1.Reader):
    def read_chunk(self) -> Any:
        assert self.bio
        start, header = self.bio.tell(), salvage.ros1_header(self.bio)
        self.bio.seek(start)
        size = int.from_bytes(header["size"], "little")
        unpack = partial(salvage.inflate, compression=header["compression"], size=size)
        return super().read_chunk()._replace(decompressor=unpack)

    def entries(self, ids: set[int], since: int) -> Iterator[Entry]:
        wanted = [connection for connection in self.connections if connection.id in ids]
        return ((each.id, time, data) for each, time, data in self.messages(wanted, since))


class Mcap(McapReader):
    """It reads the index alone; `salvage` reads the chunks."""

    def meta_scan(self) -> None:
        raise InputError("it has no index")

    def entries(self, file: BinaryIO, ids: set[int], since: int) -> Iterator[Entry]:
        def read(chunk: Any) -> Iterator[tuple[int, int, Entry | None]]:
            yield chunk.message_start_time, 0, None  # So a chunk is read only when it is due.
            file.seek(chunk.chunk_start_offset)
            found = list(salvage.mcap_record(file, {}))
            if len(found) < sum(chunk.channel_count.values()):
                raise InputError("a chunk lacks messages that its index lists")
            for entry in sorted(found, key=lambda entry: entry[1]):
                if entry[0] in ids and entry[1] >= since:
                    yield entry[1], chunk.chunk_start_offset, entry

        chunks = [
            read(chunk)
            for chunk in self.chunks
            if since <= chunk.message_end_time and any(map(chunk.channel_count.get, ids))
        ]
        return (entry for *_, entry in heapq.merge(*chunks, key=lambda item: item[:2]) if entry)
