"""The perception node's map file: what is loaded, and that nothing is lost."""

import numpy as np
import pytest

from leo_ros import Agent, InputError
from leo_ros.nodes.map_store import MapStore
from leo_ros.sim.house import make_house
from leo_ros.sim.rover import Rover

HOUSE = make_house(1000)
MIDDLE = HOUSE.rooms[0].mean(axis=0)


def view(heading, odometry=None):
    rover = Rover(HOUSE, np.array([*MIDDLE, heading]))
    rover.odometry = rover.pose if odometry is None else np.array(odometry, float)
    return rover.render()[0]


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    agent, path = Agent(), tmp_path_factory.mktemp("map") / "home.map"
    for heading in np.arange(0, 6.2, 0.7):
        agent.observe(view(heading))
    agent.save(path)
    return path.read_bytes()


def started(path, content):
    path.write_bytes(content)
    store = MapStore(agent := Agent(), str(path))
    store.start()
    return store, agent


def test_a_map_is_only_built_on_if_the_camera_agrees_with_it(tmp_path, content):
    store, _ = started(tmp_path / "home.map", content)
    for odometry in ((0, 0, 0), (*MIDDLE, 2.0), (*MIDDLE + 0.5, 1.0), (30, 30, 0)):
        with pytest.raises(InputError, match="odometry has probably restarted"):
            store.admit(view(1.0, odometry))
    store.admit(view(1.0))


def test_a_reset_puts_the_file_aside(tmp_path, content):
    for name in ("home.map.1", "home.map.2"):
        store, agent = started(tmp_path / "home.map", content)
        assert agent.floor().cells.any()
        assert name in store.reset()
        assert (tmp_path / name).read_bytes() == content
        assert not agent.floor().cells.size
        assert not MapStore(agent, str(tmp_path / "home.map")).start()


@pytest.mark.parametrize("damage", ["cut", "inside", "foreign"])
def test_a_damaged_file_is_never_overwritten(tmp_path, content, damage):
    half = len(content) // 2
    inside = content[:half] + bytes(500) + content[half + 500 :]
    damaged = {"cut": content[:half], "inside": inside, "foreign": b"notes"}[damage]
    store, agent = started(path := tmp_path / "home.map", damaged)
    agent.observe(view(0))
    store.note_change()
    store.sync()
    with pytest.raises(InputError, match="damaged"):
        store.save("")
    assert "not being saved" in store.error
    assert path.read_bytes() == damaged
    store.save(str(tmp_path / "other.map"))


def test_a_save_that_failed_is_tried_again(tmp_path):
    store = MapStore(agent := Agent(), str(tmp_path / "absent" / "home.map"))
    agent.observe(view(0))
    store.note_change()
    store.sync()
    assert "cannot be written" in store.error
    (tmp_path / "absent").mkdir()
    store.sync()
    assert (store.error, store.path.exists()) == ("", True)
