"""Searching a simulated house with the shipped weights, and keeping its map."""

import json
import zipfile
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scenes import scene_of, thing

import leo_ros
from leo_ros.evaluation.navigation import MAX_STEPS, reached, set_goal
from leo_ros.perception.occupancy import BLOCKED, FREE, UNKNOWN, Floor
from leo_ros.perception.scene import Scene
from leo_ros.sim.house import make_house
from leo_ros.sim.outing import drive
from leo_ros.sim.plan_view import beside, draw_plan
from leo_ros.sim.rover import RADIUS, Rover
from leo_ros.skills import driving
from leo_ros.skills.rooms import belonging
from leo_ros.skills.search import Unreachable


@pytest.fixture(scope="module")
def outing(loaded, tmp_path_factory):
    (agent := loaded).reset()
    house = make_house(1000)
    name, text, start, _ = set_goal(house, np.random.default_rng([1000, 0]))
    rover = Rover(house, start)
    stages = [x.stage for x in islice(drive(agent, rover, agent.search(text, RADIUS)), MAX_STEPS)]
    agent.save(file := tmp_path_factory.mktemp("maps") / "house.map")
    return name, rover, stages, file, agent.scene(), agent.floor()


def test_it_finds_furniture_in_an_unseen_house(outing):
    name, rover, stages, *_ = outing
    assert stages[-1] == "arrived"
    assert reached(rover, name)
    assert rover.collisions == 0


def test_a_drive_is_drawn_from_above(outing):
    _, rover, _, _, scene, floor = outing
    trail, extent = np.array(rover.trail), np.array([(0, 0), rover.house.size])
    plan = draw_plan(floor, scene, trail, None, extent, 200)
    x, y = (trail[0, :2] * 200 / extent[1, 1]).round().astype(int)
    assert plan[200 - y, x, 2] > 1.5 * plan[200 - y, x, 0]  # The trail is blue.
    assert beside(plan, rover.render()[0].rgb).shape == (200, plan.shape[1] + 200, 3)


def test_a_saved_map_comes_back_whole_and_mapping_goes_on(outing):
    _, rover, _, file, scene, floor = outing
    other = leo_ros.Agent()
    other.load(file)
    other.warm_up(perception=False, model=False)
    loaded = other.scene(look=False)
    assert len(scene.objects) > 3
    for old, new in zip(scene.objects, loaded.objects, strict=True):
        assert (old.id, old.label, old.color) == (new.id, new.label, new.color)
        assert np.allclose([old.center, old.size], [new.center, new.size])
    assert np.array_equal(other.floor().cells, floor.cells)
    assert np.allclose(other.floor().origin, floor.origin)
    other.observe(rover.render()[0])
    assert {item.id for item in scene.objects} <= {item.id for item in other.objects}


def test_a_bad_map_file_is_named_and_changes_nothing(agent, outing, tmp_path):
    good, bad = outing[3], tmp_path / "bad.map"
    agent.load(good)
    before = [item.id for item in agent.objects]
    header = json.dumps({"format": "leo_ros.map", "version": 2}).encode()
    np.savez(tmp_path / "newer", header=np.frombuffer(header, np.uint8))
    np.savez(tmp_path / "pickled", header=np.array([{}]))
    cases = {b"": "damaged", good.read_bytes()[:-999]: "damaged", b"notes": "not a map"}
    cases[(tmp_path / "newer.npz").read_bytes()] = "leo_ros.map 2"
    cases[(tmp_path / "pickled.npz").read_bytes()] = "not a map"
    for content, cause in cases.items():
        bad.write_bytes(content)
        with pytest.raises(leo_ros.InputError, match=cause):
            agent.load(bad)
    assert [item.id for item in agent.objects] == before


def test_a_wild_pose_changes_nothing(agent, outing):
    agent.load(outing[3])
    before, frame = agent.scene(look=False), outing[1].render()[0]
    far = driving.matrix(np.array([500.0, 0, 0])) @ frame.camera_to_world
    with pytest.raises(leo_ros.InputError, match="400 m"):
        agent.observe(replace(frame, camera_to_world=far))
    after = agent.scene(look=False)
    assert np.array_equal(after.viewpoint, before.viewpoint)
    assert [item.id for item in after.objects] == [item.id for item in before.objects]


def test_among_hundreds_the_model_is_shown_what_is_asked_about(agent, monkeypatch):
    crowd = [thing("red", "block", 0.3 + i % 25 / 10, i // 25 / 10) for i in range(600)]
    far = thing("blue", "bottle", 9, 9), thing("green", "bowl", 9.2, 9)
    scene, prompts, say = scene_of(agent.recogniser, *crowd, *far), [], agent.nano.say
    monkeypatch.setattr(agent.nano, "say", lambda *x: prompts.append(x[0].prompt) or say(*x))
    assert agent.ask("What colour is the bottle?", scene, check=False).text == "blue"
    listed = [-2 - piece for piece in prompts[0] if piece < -1]
    assert (len(listed), listed[-2:]) == (24, [600, 601])
    assert agent.ask("How many blocks are there?", scene).text == "600"


def test_saving_replaces_a_map_and_nothing_else(agent, outing, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(leo_ros.InputError, match="not a map"):
        agent.save(notes)
    assert notes.read_text() == "mine"
    for _ in range(2):
        agent.save(tmp_path / "a.map")
    assert zipfile.ZipFile(tmp_path / "a.map").testzip() is None
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.map", "notes.txt"]


@pytest.mark.parametrize("text", ["don't go to the sofa", "is there a sofa?", "pick up the mug"])
def test_only_a_goal_starts_a_search(agent, text):
    with pytest.raises(leo_ros.InputError):
        agent.search(text, scene=Scene())


def two_rooms(door):
    """6 x 3 m, with a wall at x = 3 and perhaps a doorway at its far end."""
    cells = np.pad(np.full((118, 58), FREE, np.uint8), 1, constant_values=BLOCKED)
    cells[59:62] = BLOCKED
    cells[60, 1:-1] = UNKNOWN
    cells[59:62, 38:58] = FREE if door else BLOCKED
    return Floor(cells)


def teleport(search, scene, floor):
    pose = np.array([1.0, 0.6, 0.0])
    for _ in range(200):
        decision = search.decide(scene, floor, pose)
        if decision.stage == "arrived":
            return pose, decision
        pose = np.array([*decision.route.points[-1], 0])
        pose[2] = driving.bearing(pose, decision.route.facing)
    raise AssertionError("the search does not end")


def test_a_thing_behind_a_wall_is_reached_through_the_door(agent):
    scene = scene_of(agent.recogniser, thing("red", "bowl", 3.2, 0.6))
    pose, decision = teleport(agent.search("go to the bowl", RADIUS, scene), scene, two_rooms(True))
    assert pose[0] > 3.1
    assert np.linalg.norm(pose[:2] - decision.target.center[:2]) < 1


def test_a_thing_smeared_into_a_thin_wall_is_still_reached_from_its_own_side(agent):
    floor = two_rooms(True)
    floor.cells[59:62, 1:38] = np.array([[FREE], [BLOCKED + 29], [FREE]])
    scene = scene_of(agent.recogniser, thing("red", "box", 3.25, 0.6, size=(0.6, 0.4, 0.4)))
    assert teleport(agent.search("go to the box", RADIUS, scene), scene, floor)[0][0] > 3.1


def test_a_search_goes_on_while_all_that_is_mapped_is_unlabelled(agent):
    glimpsed = replace(thing("red", "object", 2, 2), id=1, colors=np.zeros((1024, 3), np.uint8))
    search = agent.search("find a sofa", RADIUS, Scene())
    assert search.decide(Scene((glimpsed,)), two_rooms(True), np.ones(3)).stage == "survey"


def blend(agent, scene, name, chance):
    """The scene's first thing, made to look like `name` with about that chance."""
    item, recogniser = scene.objects[0], agent.recogniser
    other = recogniser.label_embeddings[recogniser.labels == name][0]
    looks = (item.embedding + share * (other - item.embedding) for share in np.linspace(0, 1, 200))
    items = [replace(item, embedding=look) for look in looks]
    best = items[np.abs(recogniser.chances(name, items) - chance).argmin()]
    return replace(scene, objects=(replace(best, label=name if chance > 0.5 else item.label),))


def piece(agent, label):
    return scene_of(agent.recogniser, thing("white", label, 2, 2.5, 0.5, size=(0.6, 0.6, 0.85)))


def looks_until_the_end(search, scene):
    """The poses in which it inspects something, and how it ends."""
    pose, looks = np.array([1.0, 0.6, 0.0]), []
    for _ in range(200):
        try:
            decision = search.decide(scene, two_rooms(True), pose)
        except leo_ros.NotFound:
            return looks, "not found"
        if decision.stage == "arrived":
            return looks, "arrived"
        pose = driving.end_of(decision.route)
        looks += [pose] * (decision.stage == "inspect")
    raise AssertionError("the search does not end")


@pytest.mark.parametrize(
    ("chance", "count", "end"),
    [(0, 0, "not found"), (0.2, 2, "not found"), (0.6, 2, "arrived"), (0.95, 0, "arrived")],
)
def test_what_is_in_doubt_is_looked_at_from_two_sides_first(agent, chance, count, end):
    scene = blend(agent, piece(agent, "oven"), "washing machine", chance)
    looks, ended = looks_until_the_end(agent.search("find a washing machine", RADIUS, scene), scene)
    assert (len(looks), ended) == (count, end)
    assert all(abs(driving.bearing(pose, np.array([2, 2.5]))) < 0.01 for pose in looks)
    assert not looks or driving.apart(*looks)[1] > 0.7


def test_a_second_look_that_refutes_a_label_ends_the_approach(agent):
    doubtful = blend(agent, oven := piece(agent, "oven"), "washing machine", 0.6)
    search = agent.search("find a washing machine", RADIUS, doubtful)
    first = search.decide(doubtful, two_rooms(True), np.array([1.0, 0.6, 0.0]))
    assert (first.stage, first.target.id) == ("inspect", 1)
    assert search.decide(oven, two_rooms(True), driving.end_of(first.route)).target is None


@pytest.mark.parametrize(("name", "stage"), [("washing machine", "inspect"), ("mug", "survey")])
def test_a_nameless_obstacle_of_a_fitting_size_is_looked_at(agent, name, stage):
    floor = two_rooms(True)
    floor.cells[30:42, 40:52] = BLOCKED + 16
    assert (
        agent.search(f"find a {name}", RADIUS, Scene()).decide(Scene(), floor, np.ones(3)).stage
        == stage
    )


def test_furniture_speaks_only_for_its_own_side_of_a_wall(agent):
    scene = scene_of(agent.recogniser, thing("white", "toilet", 2.5, 0.8, 0.5, (0.6, 0.4, 0.8)))
    floor, spots = two_rooms(True), np.array([[1.5, 0.8], [3.5, 0.8]])
    floor.cells[59, :38] = BLOCKED + 29
    tub, bed = (
        belonging(name, spots, scene.objects, floor, agent.recogniser)
        for name in ("bathtub", "bed")
    )
    assert bed[0] < 1 < tub[0]
    assert (tub[1], bed[1]) == pytest.approx((1, 1))


def test_a_box_is_cut_across_for_the_goal_alone(agent):
    """Depth shows nothing of this chest, whose box closes the doorway."""
    chest = thing("red", "box", 2.6, 2.4, 0.5, size=(0.5, 0.9, 0.4))
    scene = scene_of(agent.recogniser, chest, thing("red", "bowl", 5, 0.6))
    floor, search = two_rooms(True), agent.search("find a sofa", RADIUS, scene)
    pose, spots = np.array([1.0, 0.6, 0.0]), []
    with pytest.raises(leo_ros.NotFound):
        for _ in range(200):
            spots += list((route := search.decide(scene, floor, pose).route).points)
            pose = driving.end_of(route)
    gaps = np.linalg.norm(spots - np.clip(spots, (2.35, 1.95), (2.85, 2.85)), axis=1)
    assert gaps.min() > RADIUS + 0.03
    assert teleport(agent.search("go to the bowl", RADIUS, scene), scene, floor)[0][0] > 4


def test_a_landmark_picks_among_like_things(agent):
    things = (
        thing("red", "bowl", 2, 0.6),
        thing("red", "bowl", 5, 2),
        thing("blue", "bottle", 5.15, 2),
    )
    scene = scene_of(agent.recogniser, *things)
    search = agent.search("go to the bowl next to the bottle", RADIUS, scene)
    assert teleport(search, scene, two_rooms(True))[1].target.id == 2


def test_it_says_whether_a_thing_is_absent_or_shut_away(agent):
    scene = scene_of(agent.recogniser, thing("red", "bowl", 5, 0.6))
    with pytest.raises(Unreachable, match="no way to the bowl"):
        teleport(agent.search("go to the bowl", RADIUS, scene), scene, two_rooms(False))
    with pytest.raises(leo_ros.NotFound, match="found no sofa"):
        teleport(agent.search("find a sofa", RADIUS, scene), scene, two_rooms(True))


def test_find_is_a_goal_whatever_is_mapped_but_a_question_is_none(agent):
    room = [
        thing("brown", label, 1 + n, n % 2) for n, label in enumerate(("chair", "oven", "sofa"))
    ]
    for scene in (Scene(), scene_of(agent.recogniser, *room)):
        for name in ("bed", "bin", "shelf", "plant"):
            assert agent.search(f"find a {name}", RADIUS, scene).phrase.terms[0].noun == name
        for text in ("Is there a bed?", "Do you see a bin?", "don't go to the bed"):
            with pytest.raises(leo_ros.InputError):
                agent.search(text, RADIUS, scene)
