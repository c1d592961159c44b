"""Bags as recorders, players and power losses leave them."""

import bz2
import shutil
import sqlite3
import struct
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import sensor_messages as build
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from leo_ros import InputError, read
from leo_ros.sensors import bags, storage
from leo_ros.sensors.salvage import zstd

FRAMES = 24
NOISE = np.random.default_rng(0).integers(0, 256, build.SHAPE, np.uint16)


def records(frames=range(FRAMES)):
    """Noise keeps the frames from compressing away."""
    for n in frames:
        depth = build.image(np.roll(NOISE, n) + np.uint16(1000 + n), "16UC1", 1 + n / 10)
        yield "/depth/camera_info", n, build.info()
        yield "/depth/image_raw", n, depth


def write(path, kind, frames=range(FRAMES)):
    """Returns the one file that holds the messages."""
    plugin, _, mode = kind.partition("-")
    if plugin == "ROS1":
        path.mkdir(exist_ok=True)
        writer, store = rosbag1.Writer(path / f"{path.name}.bag"), bags.typestore("ros1")
        writer.chunk_threshold = 30_000
        if mode:
            writer.set_compression(writer.CompressionFormat[mode])
    else:
        writer, store = Writer(path, version=9, storage_plugin=StoragePlugin[plugin]), build.STORE
        if mode:
            writer.set_compression(CompressionMode[mode], CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, n, message in records(frames):
            name = message.__msgtype__
            data = build.STORE.serialize_cdr(message, name)
            data = build.STORE.cdr_to_ros1(data, name) if plugin == "ROS1" else data
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=store)
            writer.write(connections[topic], 10**9 + n * 10**8, data)
    (file,) = path.glob(f"{path.name}*")
    return file


def numbers(path):
    """Of the frames that are read, each of which must be whole."""
    found = []
    for frame in read(path):
        found.append(n := round(10 * (frame.stamp - 1)))
        assert (np.rint(1000 * frame.depth) == np.roll(NOISE, n) + 1000 + n).all()
    return found


KINDS = (
    *("MCAP", "MCAP-STORAGE", "MCAP-MESSAGE", "MCAP-FILE"),
    *("SQLITE3", "SQLITE3-MESSAGE", "SQLITE3-FILE", "ROS1", "ROS1-LZ4", "ROS1-BZ2"),
)


@pytest.mark.parametrize("kind", KINDS)
def test_a_split_bag_is_read_in_order_without_its_metadata(tmp_path, kind):
    (whole := tmp_path / "a #1? 100%").mkdir()
    for part in range(3):
        file = write(tmp_path / f"run_{8 + part}", kind, range(8 * part, 8 * part + 8))
        file.rename(whole / file.name)
    assert numbers(whole) == list(range(FRAMES))


@pytest.mark.parametrize("kind", KINDS)
def test_a_bag_that_is_cut_short_gives_its_first_frames(tmp_path, kind, caplog):
    frames = range(8 * FRAMES)  # zstd gives back only whole blocks of 128 kB.
    file = write(tmp_path / "run", kind, frames)
    assert numbers(file.parent) == numbers(file) == list(frames) and not caplog.text
    (file.parent / "metadata.yaml").unlink(missing_ok=True)
    file.write_bytes(cut := file.read_bytes()[: int(0.6 * file.stat().st_size)])
    found = numbers(file.parent)
    assert found == list(range(len(found))) and 0.45 < len(found) / len(frames) < 0.65
    assert "truncated" in caplog.text
    assert [*file.parent.iterdir()] == [file] and file.read_bytes() == cut


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    kinds = "MCAP", "MCAP-STORAGE", "SQLITE3", "ROS1", "ROS1-LZ4"
    return [write(tmp_path_factory.mktemp("x") / "run", kind, range(6)) for kind in kinds]


@settings(derandomize=True, deadline=None, max_examples=100, suppress_health_check=[*HealthCheck])
@given(st.integers(0, 4), st.integers(0, 1000), st.booleans())
def test_any_cut_gives_the_first_frames_or_an_input_error(originals, tmp_path, which, share, zeros):
    """A power loss may also leave the file its length, with zeros for what was not written."""
    data, file = originals[which].read_bytes(), tmp_path / originals[which].name
    file.write_bytes(data[: share * len(data) // 1000].ljust(zeros * len(data), b"\0"))
    try:
        found = numbers(file)
    except InputError:
        assert share < 800
    else:
        assert found == list(range(len(found)))


@pytest.mark.parametrize("compression", [b"none", b"bz2"])
def test_a_ros1_bag_that_was_never_closed(tmp_path, compression):
    """Its header points to no index, and its open chunk claims no bytes."""
    file = write(tmp_path / "run", "ROS1", range(3))
    with rosbag1.Reader(file) as reader:
        ((size, start, _),) = reader.chunks.values()
        head = reader.chunk_infos[0].pos
    data = bytearray(file.read_bytes())
    struct.pack_into("<Q", data, data.index(b"index_pos=") + 10, 0)
    fields = b"op=\x05", b"compression=" + compression, b"size=" + bytes(4)
    header = b"".join(struct.pack("<I", len(field)) + field for field in fields)
    chunk = data[start : start + size]
    chunk = bz2.compress(chunk) if compression == b"bz2" else chunk
    active = tmp_path / "run.bag.active"
    active.write_bytes(data[:head] + struct.pack("<I", len(header)) + header + bytes(4) + chunk)
    assert numbers(active) == [0, 1, 2]


def test_messages_that_are_only_in_sqlites_log(tmp_path):
    file = write(tmp_path / "run", "SQLITE3")
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        rows = database.execute("SELECT * FROM messages WHERE id > 10").fetchall()
        database.execute("DELETE FROM messages WHERE id > 10")
        database.execute("PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    before = {each: each.read_bytes() for each in crashed.iterdir()}
    assert numbers(crashed) == list(range(FRAMES))
    assert {each: each.read_bytes() for each in crashed.iterdir()} == before


def test_a_damaged_chunk_costs_only_its_own_frames(tmp_path, caplog):
    file = write(tmp_path / "run", "ROS1-BZ2")
    with rosbag1.Reader(file) as reader:
        _, start, _ = list(reader.chunks.values())[2]
    data = bytearray(file.read_bytes())
    data[start + 50 : start + 90] = bytes(40)
    file.write_bytes(data)
    assert numbers(file) == [*range(10), *range(15, FRAMES)] and "damaged" in caplog.text


def test_what_lies_beside_a_bag(tmp_path, caplog):
    file = write(tmp_path / "run", "MCAP-FILE")
    file.with_suffix("").write_bytes(zstd.decompress(file.read_bytes()))  # A player leaves this.
    shutil.copy(write(tmp_path / "other", "MCAP", range(30, 32)), file.parent)
    metadata = file.with_name("metadata.yaml")
    assert numbers(metadata) == list(range(FRAMES)) and not caplog.text
    listed = "relative_file_paths:\n"
    metadata.write_text(metadata.read_text().replace(listed, f"{listed}  - run_1.mcap\n"))
    assert numbers(file.parent) and "run_1.mcap is listed" in caplog.text
    metadata.write_text("")
    with pytest.raises(InputError, match=r"several bags; name one of other\.mcap, run\.mcap"):
        numbers(file.parent)


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (b"version", "is not an MCAP")])
def test_what_only_has_a_bags_name(tmp_path, content, cause):
    (tmp_path / "run.mcap").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        numbers(tmp_path / "run.mcap")


def test_a_message_that_cannot_be_read_is_left_out(tmp_path, caplog):
    file = write(tmp_path / "run", "SQLITE3", range(3))
    empty = replace(build.image(NOISE, "16UC1", 1.2), height=0)
    with closing(sqlite3.connect(file)) as database, database:
        for id, data in ((2, b"\0\1\0"), (6, build.STORE.serialize_cdr(empty, empty.__msgtype__))):
            database.execute("UPDATE messages SET data = ? WHERE id = ?", (bytes(data), id))
    assert numbers(file) == [1]
    assert "are damaged" in caplog.text and "1 of 2 frames are unusable" in caplog.text


def test_a_damaged_compressed_message_costs_only_its_own_frame(tmp_path, caplog):
    file = write(tmp_path / "run", "SQLITE3-MESSAGE", range(3))
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE messages SET data = substr(data, 1, 99) WHERE id = 4")
    assert numbers(file) == [0, 2] and "are damaged" in caplog.text


@pytest.mark.parametrize("name", ["realsense_depth_color.bag", "nebula_vlp16_ros2/*.db3"])
def test_real_files_read_alike_with_and_without_their_index(shared_data, name):
    (file,) = (shared_data / "bags").glob(name)
    with storage.Storage(file) as whole, file.open("rb") as stream:
        expected = [each[1:] for each in whole.messages({c.topic for c in whole.counts})]
        part = storage._scan(stream)
        assert sorted(each[1:] for each in part.read(set(part.channels), 0)) == sorted(expected)
    assert expected
