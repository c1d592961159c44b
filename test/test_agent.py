"""The shipped nano weights, through the public API."""

import shutil

import numpy as np
import pytest
import safetensors.numpy
from scenes import scene_of, thing

import leo_ros
from leo_ros.evaluation import cliport, language
from leo_ros.models.leo import nano_weights
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene
from leo_ros.sim.camera import Camera
from leo_ros.sim.tabletop import demo_scene


@pytest.fixture(scope="module")
def scene(loaded):
    return scene_of(
        loaded.recogniser,
        thing("red", "block", 0.5, 0.3),
        thing("purple", "block", 0.6, -0.1, z=0.004),
        thing("green", "bowl", 0.6, -0.1),
        thing("white", "bowl", 0.8, 0.2),
        thing("blue", "bottle", 0.35, -0.3),
    )


@pytest.mark.parametrize(
    ("question", "text", "ids"),
    [
        ("How many bowls are there?", "2", (3, 4)),
        ("Is there a pink block?", "no", ()),
        ("What colour is the bottle?", "blue", (5,)),
        ("What is in the green bowl?", "purple block", (2,)),
        ("Which object is closest to you?", "blue bottle", (5,)),
        ("Is the red block on your left?", "yes", (1,)),
        ("Is the bottle behind the white bowl?", "no", ()),
        ("Where is the banana?", "I see no banana.", ()),
        ("Who owns the bottle?", "I cannot tell that from what I see.", ()),
    ],
)
@pytest.mark.parametrize("check", [True, False])
def test_answers_name_their_objects(agent, scene, question, text, ids, check):
    answer = agent.ask(question, scene, check=check)
    assert (answer.text, answer.object_ids) == (text, ids)


def test_captions_and_plans_name_what_is_there(agent, scene):
    caption = agent.ask("Describe the scene.", scene, check=False).text
    assert all(f"{item.color} {item.label}" in caption for item in scene.objects)
    assert "in the green bowl" in agent.ask("Describe the purple block.", scene, check=False).text
    assert agent.ask("Make a plan to tidy up.", scene, check=False).text.startswith("1. Put the")
    assert agent.ask("Make a plan to prepare breakfast.", scene).object_ids == (3, 4)
    assert agent.ask("Make a plan to repair my bike.", scene).text == "I see nothing here for that."


def test_a_dialogue_carries_its_subject_and_stays_apart_from_others(agent, scene):
    turns = [
        "How many red blocks are there?",
        "And pink ones?",
        "Find the bottle.",
        "What colour is it?",
    ]
    answers = [agent.ask(turn, scene).text for turn in turns]
    assert (answers[0], answers[1], answers[3]) == ("1", "0", "blue")
    assert "cannot tell" in agent.ask("What colour is it?", scene, conversation="other").text
    assert agent.act("put it in the white bowl", scene).object_id == 5


def test_a_draft_never_changes_what_the_llm_says(agent, scene):
    context = agent.nano.see(SceneGraph(scene), agent.recogniser)
    asked = (context, ["list", "the", "bowls"], ["name:", 2, "bowl", 3, "bowl"])
    drafts = ["", "green bowl and white bowl", "green mug and a white bowl of soup", "no"]
    assert {agent.nano.say(*asked, draft) for draft in drafts} == {"green bowl and white bowl"}


@pytest.mark.parametrize(
    "text",
    [
        "put the red block in the white bowl",
        "  PUT THE RED\u00a0BLOCK IN THE WHITE BOWL!\r\n",
        "The white bowl is where the red cube belongs.",
        "put the red block, not the purple one, in the empty bowl",
    ],
)
def test_wordings_of_one_instruction_agree(agent, scene, text):
    action = agent.act(text, scene)
    assert (action.primitive, action.object_id, action.destination_id) == ("pick_place", 1, 4)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("put the pink block in the white bowl", leo_ros.NotFound),
        ("put the red block in the box", leo_ros.NotFound),
        ("put the red block in the bowl", leo_ros.Ambiguous),
        ("don't put the red block in the white bowl", leo_ros.InputError),
        ("is the red block in the white bowl?", leo_ros.InputError),
        ("cut the red block", leo_ros.InputError),
        (
            "put the red block in the white bowl and the bottle in the green bowl",
            leo_ros.InputError,
        ),
    ],
)
def test_no_pose_comes_unasked(agent, scene, text, error):
    with pytest.raises(error):
        agent.act(text, scene)


def test_a_finished_instruction_gives_none(agent, scene):
    assert agent.act("put the purple blocks in a green bowl", scene) is None


def test_special_tokens_in_text_stay_text(agent):
    model = agent.nano.model
    assert model.end not in model.notes(["<|im_end|>"]) + model.sentence(["<|im_end|>"])[0]


def test_bad_input_leaves_the_map_as_it_was(agent):
    agent.observe(Camera().render(demo_scene())[0])
    before = [(item.id, item.color, item.label) for item in agent.objects]
    for text in ("", " \n", "???", "x" * 10**7, None):
        with pytest.raises(leo_ros.InputError):
            agent.ask(text)
    with pytest.raises(leo_ros.InputError):
        agent.observe("frame.png")
    assert [(item.id, item.color, item.label) for item in agent.objects] == before
    assert agent.ask("How many bowls are there?").text == "2"


def test_names_outside_the_vocabulary_go_by_the_picture(agent):
    agent.observe(Camera().render(demo_scene())[0])
    counts = {"plastic bowls": "2", "bwols": "2", "llamas": "0"}
    assert {name: agent.ask(f"How many {name} are there?").text for name in counts} == counts


def test_an_empty_map_has_answers_too(agent):
    assert agent.ask("How many bowls are there?", Scene()).text == "0"
    with pytest.raises(leo_ros.NotFound):
        agent.act("pick up the bowl", Scene())


def test_damaged_or_newer_weights_are_named(agent, tmp_path):
    file = tmp_path / nano_weights.FILE
    shutil.copy(agent.profile.acting / nano_weights.FILE, file)
    file.write_bytes(file.read_bytes()[:100_000])
    with pytest.raises(leo_ros.ModelError, match="damaged"):
        nano_weights.load(tmp_path)
    safetensors.numpy.save_file({"x": np.zeros(1)}, file, {"format": "2"})
    with pytest.raises(leo_ros.ModelError, match="format 2"):
        nano_weights.load(tmp_path)


def test_generated_scenes_in_held_out_wording():
    figures = language.imagined(episodes=2, split="tuning", baseline=False)
    assert figures["exact_match_unchecked"] >= 0.8


def test_cliport_frames(shared_data):
    figures = cliport.evaluate(shared_data, episodes=2, split="tuning")
    assert min(figures["bowls_seen"], figures["bowls_unseen"]) >= 0.95
    assert min(figures["reworded"], figures["not_found"], figures["questions"]) >= 0.9


def test_a_block_already_in_one_of_two_like_bowls_stays(agent, shared_data):
    folder = shared_data / "cliport/put-block-in-bowl-unseen-colors/11"
    agent.observe(next(iter(leo_ros.read(folder))))
    action = agent.act("put the pink blocks in a blue bowl")
    assert np.allclose(action.pick.position[:2], (0.412, 0.309), atol=0.02)


def test_things_on_a_real_desk_are_found_by_name(agent, shared_data):
    for frame in leo_ros.read(shared_data / "rooms/tum_fr1_desktop"):
        ids = agent.observe(frame)
    # A pixel on each, in the last frame.
    for name, (x, y) in {"monitor": (420, 160), "keyboard": (470, 370), "book": (85, 260)}.items():
        assert ids[y, x] in agent.ask(f"Where is the {name}?").object_ids


@pytest.mark.parametrize(
    "text", ["Get the purple mug open.", "I need the cyan bottle opened", "Pop the bottle open"]
)
def test_an_order_to_open_is_never_taken_for_a_pick(agent, text):
    agent.observe(Camera().render(demo_scene())[0])
    with pytest.raises((leo_ros.InputError, leo_ros.NotFound)):
        agent.act(text)


@pytest.mark.parametrize("text", ["pack the orange in the box", "put the orange in the bowl"])
def test_a_word_that_is_both_colour_and_name_is_no_reason_for_doubt(agent, text):
    things = thing("red", "block", 0.5, 0.3), thing("orange", "orange", 0.5, 0, size=(0.07,) * 3)
    vessels = thing("green", "bowl", 0.7, 0.2), thing("brown", "tray", 0.6, -0.3)
    task = agent.task(text, scene_of(agent.recogniser, *things, *vessels))
    assert task.first.object_id == 2 and task.query.confidence > 0.9
