"""Grounding, poses and the answer check, from queries written out by hand: no LLM takes part."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import TABLE, moved, scene_of, thing
from scipy.spatial.transform import Rotation

from leo_ros import Ambiguous, NotFound
from leo_ros.models.leo.query import Phrase, Query, Term
from leo_ros.models.recognition import Recogniser, is_hollow
from leo_ros.models.siglip import Siglip
from leo_ros.perception.colors import PAINTS, name_color
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.vocabulary import vocabulary, words
from leo_ros.skills import facts
from leo_ros.skills.check import checked
from leo_ros.skills.dialogue import Conversations, Memory
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.manipulation import next_action

RECOGNISER = Recogniser(Siglip())
seeded = settings(max_examples=25, deadline=None, derandomize=True)


def phrase(noun, color=None, **rest):
    return Phrase((Term(noun, (color,) if color else ()),), **rest)


def grounder(*things):
    return Grounder(SceneGraph(scene_of(RECOGNISER, *things)), RECOGNISER)


@pytest.fixture(scope="module")
def table():
    return grounder(
        thing("red", "block", 0.5, 0.3),
        thing("red", "block", 0.6, 0.0, z=0.004),
        thing("green", "bowl", 0.6, 0.0),
        thing("green", "bowl", 0.8, -0.3),
        thing("blue", "block", 0.4, -0.2),
        thing("yellow", "banana", 0.4, -0.2, z=0.04),
        thing("cyan", "square", 0.9, 0.3),
    )


BOWLS = (Term("bowl"),)


@pytest.mark.parametrize(
    ("asked", "ids"),
    [
        (phrase("cubes"), [1, 2, 5]),
        (phrase("blocks", "crimson"), [1, 2]),
        (phrase("blocks", "light blue"), [5]),
        (phrase("red blocks"), [1, 2]),
        (phrase("fruit"), [6]),
        (phrase("things", "green"), [3, 4]),
        (phrase("hammer"), []),
        (phrase("llama"), []),
        (Phrase((Term("blocks", not_colors=("red",)),)), [5]),
        (phrase("block", relation="in", anchors=BOWLS), [2]),
        (phrase("block", relation="not_in", anchors=BOWLS), [1, 5]),
        (phrase("thing", relation="under", anchors=(Term("banana"),)), [5]),
        (phrase("block", relation="left"), [1]),
        (phrase("bowl", relation="left", anchors=(Term("banana"),)), [3]),
        (phrase("bowl", relation="empty"), [4]),
        (phrase("bowl", relation="farthest"), [4]),
        (phrase("block", relation="rightmost"), [5]),
        (phrase("bowl", relation="between", anchors=(Term("banana"), Term("square"))), [3]),
    ],
)
def test_a_phrase_finds_its_objects(table, asked, ids):
    assert (table.every(asked) + 1).tolist() == ids


def test_a_superlative_is_settled_before_the_colour_is_tried(table):
    assert not len(table.confirm(phrase("block", "red", relation="nearest")))
    assert len(table.confirm(phrase("block", "blue", relation="nearest")))


def test_the_graph_tells_in_from_on(table):
    assert {(2, "in", 3), (6, "on", 5)} <= set(table.graph.edges())


def test_a_block_goes_to_the_empty_bowl_and_one_in_a_bowl_stays(table):
    action = next_action(
        Query("put", phrase("blocks", "red", quantity="all"), phrase("bowl")), table
    )
    assert (action.primitive, action.object_id, action.destination_id) == ("pick_place", 1, 4)
    assert action.pick.position == pytest.approx([0.5, 0.3, TABLE + 0.04], abs=0.005)
    assert action.place.position[:2] == pytest.approx([0.8, -0.3], abs=0.005)
    assert 0.04 < action.place.position[2] - TABLE < 0.06
    assert Rotation.from_quat(action.pick.orientation).apply([0, 0, 1]) == pytest.approx([0, 0, -1])


def test_nothing_is_left_once_all_are_in():
    done = grounder(thing("red", "block", 0.6, 0, z=0.004), thing("green", "bowl", 0.6, 0))
    assert next_action(Query("put", phrase("block"), phrase("bowl")), done) is None


@pytest.mark.parametrize(
    ("query", "error"),
    [
        (Query("put", phrase("block"), phrase("bowl")), Ambiguous),
        (Query("put", phrase("block", "pink"), phrase("bowl")), NotFound),
        (Query("put", phrase("block", "blue"), phrase("bowl", "red")), NotFound),
        (Query("put", phrase("banana"), phrase("banana")), NotFound),
        (Query("put", phrase("banana")), NotFound),
        (Query("put", Phrase(), phrase("bowl")), NotFound),
        (Query("pick", Phrase((Term(pronoun=True),))), NotFound),
        (Query("pick", Phrase((Term("banana"), Term("apple")), quantity="all")), NotFound),
    ],
)
def test_an_unclear_instruction_gives_no_pose(table, query, error):
    with pytest.raises(error):
        next_action(query, table)


def test_a_push_heads_into_a_mark_but_never_into_a_wall(table):
    push = Query("push", phrase("blocks", "red", quantity="all"), phrase("square"))
    action = next_action(push, table)
    assert action.primitive == "push"
    assert action.place.position[:2] == pytest.approx([0.9, 0.3], abs=0.03)
    assert next_action(replace(push, target=phrase("bowl")), table).primitive == "pick_place"


@pytest.mark.parametrize("placement", ["left", "right", "front", "behind", "near", "on"])
def test_doing_a_move_completes_its_instruction(placement):
    start = [thing("red", "block", 0.3, 0.5), thing("green", "box", 0.7, 0, size=(0.1, 0.1, 0.1))]
    query = Query("put", phrase("block"), phrase("box"), placement)
    action = next_action(query, grounder(*start))
    x, y, z = start[0].center + action.place.position - action.pick.position
    assert (
        next_action(query, grounder(thing("red", "block", x, y, z - 0.02 - TABLE), start[1]))
        is None
    )


@seeded
@given(st.integers(0, 2**31))
def test_poses_follow_the_frame_that_the_scene_is_given_in(seed):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.random(None, seed).as_matrix()
    pose[:3, 3] = np.random.default_rng(seed).uniform(-5, 5, 3)
    scene = scene_of(RECOGNISER, thing("red", "block", 0.5, 0.3), thing("green", "bowl", 0.6, 0))
    query = Query("put", phrase("block"), phrase("bowl"))
    plain, other = (
        next_action(query, Grounder(SceneGraph(s), RECOGNISER)) for s in (scene, moved(scene, pose))
    )
    assert other.place.position == pytest.approx(pose[:3] @ [*plain.place.position, 1], abs=1e-3)
    assert Rotation.from_quat(other.pick.orientation).apply([0, 0, -1]) == pytest.approx(
        pose[:3, 2]
    )


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        ("A red block lies in a green bowl, 80 cm away, straight ahead.", True),
        ("The red block is in the green mug, 80 cm away straight ahead.", False),
        ("The blue block is in the green bowl, 80 cm away straight ahead.", False),
        ("The red block is in the green bowl, 8 cm away straight ahead.", False),
        ("", False),
    ],
)
def test_the_check_keeps_other_wording_but_no_other_claim(answer, kept):
    known = facts.Facts([], "The red block is in the green bowl, 80 cm away straight ahead.")
    assert checked(answer, known) == (answer if kept else known.statement)


def test_without_colour_the_answer_is_that_it_cannot_tell():
    scene = scene_of(RECOGNISER, thing("", "block", 0.5, 0))
    blind = replace(scene, objects=(replace(scene.objects[0], embedding=None, label="object"),))
    for asked in (phrase("blocks"), phrase("things", "red")):
        found = facts.gather(
            Query("count", asked), Grounder(SceneGraph(blind), RECOGNISER), ["flat"]
        )
        assert found.statement.startswith("I cannot tell")


def test_a_fragment_repeats_a_question_but_never_a_motion():
    fragment = Query("same", phrase("", "blue"))
    counted = Memory(Query("count", phrase("blocks", "red")))
    assert counted.complete(fragment) == Query("count", phrase("blocks", "blue"))
    assert (
        Memory(Query("put", phrase("block"), phrase("bowl"))).complete(fragment).intent == "unknown"
    )


def test_old_conversations_are_dropped():
    conversations = Conversations()
    for number in range(1000):
        conversations[str(number)] = Memory(ids=(number,))
    assert (conversations["0"].ids, conversations["999"].ids) == ((), (999,))


@seeded
@given(st.sampled_from(["red", "green", "blue", "yellow", "purple", "cyan"]), st.floats(0.7, 1))
def test_shade_does_not_change_a_colour_name(color, light):
    pixels = np.array(PAINTS[color][0]) * np.linspace(0.6, 1, 50)[:, None] * light
    assert name_color(pixels.astype(np.uint8)) == color


def test_depth_tells_a_bowl_from_a_solid():
    assert [is_hollow(thing("", x, 1, 0)) for x in ("bowl", "block", "bottle")] == [
        True,
        False,
        False,
    ]


def test_every_name_leads_to_labels():
    known = vocabulary()
    assert set().union(
        *known.names.values(), known.hollow, known.thinner_than, known.taller_than, known.common
    ) == {*known.sizes}


@seeded
@given(st.text(max_size=40))
def test_case_and_spacing_do_not_change_the_words(text):
    assert words(f"  PUT\u00a0the\t{text}\r\n") == ["put", "the", *words(f" {text}")]
