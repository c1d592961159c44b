"""Offers input past each limit under a memory cap, and prints what came of it as JSON."""

import bz2
import json
import resource
import sqlite3
import struct
import sys
import zipfile
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np
import psutil
import sensor_messages as build
from test_bag_files import write
from test_files import PCD, PLY, write_folder

import leo_ros
from leo_ros import Frame
from leo_ros.perception import archive
from leo_ros.perception.occupancy import Occupancy
from leo_ros.profiles import load_profile
from leo_ros.sensors import messages

HEADROOM, GIGABYTES = 512 << 20, 3 << 30
SMALL = np.ones((6, 8), np.uint16)
OFFERS = {}


def refused(cause):
    """The function is given a path to make its input at, and returns the call to refuse it."""
    return lambda offer: OFFERS.setdefault(offer.__name__, (cause, offer))


def reading(path):
    return lambda: list(leo_ros.read(path))


def written(path, text):
    path.write_text(text)
    return path


def sparse(path, size):
    with path.open("ab") as file:
        file.truncate(size)
    return path


def zstd_zeros():
    """100 kB that unpack to 3 GB: one frame of run-length blocks, which states that size."""
    run = 1 << 17
    blocks = [(run << 3 | 2 | last).to_bytes(3, "little") + b"\0" for last in (0, 1)]
    head = b"\x28\xb5\x2f\xfd\x80\x38" + struct.pack("<I", GIGABYTES)
    return head + blocks[0] * (GIGABYTES // run - 1) + blocks[1]


def png(side):
    data = bytearray(build.compressed(SMALL, "png").data)
    struct.pack_into(">II", data, 16, side, side)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    return bytes(data)


@refused("limit")
def depth_array(_):
    return lambda: Frame.from_rgbd(None, np.broadcast_to(1.0, (4473, 4473)), build.K)


@refused("limit")
def cloud_array(_):
    return lambda: Frame.from_cloud(np.broadcast_to(1.0, (20_000_001, 3)))


@refused("limit")
def image_message(_):
    return lambda: messages.depth(replace(build.image(SMALL, "16UC1"), width=2**31))


@refused("limit")
def cloud_message(_):
    return lambda: messages.cloud(replace(build.cloud(np.ones((2, 3))), height=2**31))


@refused("do not fit")
def cloud_field(_):
    message = build.cloud(np.ones((2, 3)))
    message.fields[0].offset = 2**31 - 1
    return lambda: messages.cloud(message)


@refused("limit")
def png_message(_):
    return lambda: messages.depth(replace(build.compressed(SMALL, "png"), data=png(9000)))


@refused("limit")
def rvl_message(_):
    data = struct.pack("<6I", 0, 0, 0, 60_000, 60_000, 0)
    return lambda: messages.depth(
        replace(build.compressed(SMALL, "compressedDepth rvl"), data=data)
    )


@refused("limit")
def png_file(path):
    (write_folder(path) / "depth.png").write_bytes(png(60_000))
    return reading(path)


@refused("limit")
def json_file(path):
    return reading(sparse(write_folder(path) / "frame.json", GIGABYTES).parent)


@refused("limit")
def ply_points(path):
    return reading(written(path.with_suffix(".ply"), PLY.replace("vertex 2", "vertex 20000001")))


@refused("limit")
def ply_bytes(path):
    return reading(sparse(written(path.with_suffix(".ply"), PLY), 2 * GIGABYTES))


@refused("limit")
def pcd_values(path):
    return reading(written(path.with_suffix(".pcd"), PCD.replace("1 1 1 1", "1 1 1 999999999")))


@refused("promises")
def pcd_compressed(path):
    head = PCD.partition("ascii")[0].encode() + b"binary_compressed\n"
    path.with_suffix(".pcd").write_bytes(head + struct.pack("<III", 4, GIGABYTES, 0))
    return reading(path.with_suffix(".pcd"))


def mcap(path, size, indexed):
    """Its one chunk is replaced by a bomb that states `size`."""
    file = write(path, "MCAP-STORAGE", range(1))
    sound, bomb = file.read_bytes(), zstd_zeros()
    start = 17 + struct.unpack_from("<Q", sound, 9)[0]
    while sound[start] != 6:
        start += 9 + struct.unpack_from("<Q", sound, start + 1)[0]
    body = struct.pack("<QQQII4sQ", 0, 2**62, size, 0, 4, b"zstd", len(bomb)) + bomb
    data = bytearray(sound[:start] + struct.pack("<BQ", 6, len(body)) + body)
    if indexed:
        (summary,) = struct.unpack_from("<Q", sound, len(sound) - 28)
        index = bytearray(sound[summary:])
        struct.pack_into("<Q", index, len(index) - 28, len(data))
        struct.pack_into("<QQ", index, index.rindex(b"zstd") + 4, len(bomb), size)
        data += index
    file.write_bytes(data)
    return reading(file)


@refused("damaged")
def mcap_chunk_that_understates(path):
    return mcap(path, 1000, indexed=True)


@refused("damaged")
def mcap_chunk(path):
    return mcap(path, GIGABYTES, indexed=False)


@refused("damaged")
def ros1_chunk(path):
    """Its one chunk is overwritten with streams that unpack to about 1 GB."""
    file = write(path, "ROS1-BZ2", range(1))
    data = bytearray(file.read_bytes())
    start = data.index(b"BZh")
    (length,) = struct.unpack_from("<I", data, start - 4)
    stream = bz2.compress(bytes(8 << 20))
    data[start : start + length] = (stream * (length // len(stream))).ljust(length, b"\0")
    file.write_bytes(data)
    return reading(file)


def altered(path, *statements):
    with closing(sqlite3.connect(file := write(path, "SQLITE3", range(1)))) as database, database:
        for statement in statements:
            database.execute(*statement)
    return file


@refused("damaged")
def zstd_message(path):
    return reading(altered(path, ("UPDATE messages SET data = ?", [zstd_zeros()])))


@refused("damaged")
def endless_query(path):
    rows = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n)"
    view = f"CREATE VIEW messages AS {rows} SELECT id, 1 topic_id, id timestamp, '' data FROM n"
    return reading(altered(path, ("PRAGMA secure_delete = 1",), ("DROP TABLE messages",), (view,)))


@refused("damaged")
def looping_pages(path):
    """A row of 1 GB, whose one overflow page is followed by itself."""
    head = (b"SQLite format 3\0" + struct.pack(">H", 512)).ljust(512, b"\1")
    length, local = bytes([0x83, 0xDC, 0xEB, 0x94, 0]), 39 + (10**9 - 39) % 508
    cell = length + b"\1" + bytes(local) + struct.pack(">I", 3)
    leaf = (struct.pack(">BHHHBH", 13, 0, 1, 0, 0, 10) + cell).ljust(512, b"\1")
    path.with_suffix(".db3").write_bytes(head + leaf + struct.pack(">I", 3).ljust(512, b"\1"))
    return reading(path.with_suffix(".db3"))


@refused("limit")
def text(_):
    return lambda: leo_ros.Agent().ask("Is it red? " * 91)


@refused("limit")
def yaml_bytes(path):
    return lambda: load_profile(sparse(path, GIGABYTES))


@refused("limit")
def yaml_aliases(path):
    lines = [f"k{n}: &a{n} [{f'*a{n - 1},' * 10}]" for n in range(1, 12)]
    return lambda: load_profile(written(path, "\n".join(["k0: &a0 x", *lines])))


def promising(path, sizes):
    with zipfile.ZipFile(path, "w") as file:
        for name, size in zip(["header", *range(len(sizes) - 1)], sizes, strict=True):
            file.writestr(f"{name}.npy", b"")
            file.getinfo(f"{name}.npy").file_size = size
    return lambda: leo_ros.Agent().load(path)


@refused("limit")
def map_bytes(path):
    return promising(path, [100] + [archive.MAX_ARRAY] * 64)


@refused("limit")
def map_array(path):
    return promising(path, [100, archive.MAX_ARRAY + 1])


@refused("400 m")
def map_extent(_):
    near, far = (np.eye(4) + x * np.eye(4, k=3) for x in (0, 401))
    (floor := Occupancy()).update(Frame.from_rgbd(None, SMALL / 1.0, build.K, near))
    return lambda: floor.update(Frame.from_rgbd(None, SMALL / 1.0, build.K, far))


def peak():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) << 10


def main(folder):
    calls = {name: offer(folder / name) for name, (_, offer) in OFFERS.items()}
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + HEADROOM,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(process_time()) + 30,) * 2)
    for name, call in calls.items():
        before, start, outcome = peak(), process_time(), "accepted"
        try:
            call()
        except Exception as error:
            outcome = f"{type(error).__name__}: {error}".replace(str(folder / name), "")
        print(json.dumps([name, outcome, peak() - before, process_time() - start]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
