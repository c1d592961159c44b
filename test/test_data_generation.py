"""Training text that a model writes, from a mock server and from small local models."""

import base64
import io
import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from model_fixtures import small_scene
from PIL import Image

from leo_ros.models.shapellm import boxes
from leo_ros_training.datasets import generated
from leo_ros_training.datasets.graphs import Graph, Node
from leo_ros_training.generation import chat, prompts, scenes
from leo_ros_training.generation import command as generation
from leo_ros_training.generation.prompts import Exchange
from leo_ros_training.generation.refinement import Refiner

pytest_plugins = ["dataset_fixtures"]

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LABELS = ("chair", "office chair", "couch", "ironing board")
GRAPH = Graph("", {i: Node(label) for i, label in enumerate(LABELS, 1)}, ())
QUESTIONS = (
    "Question: How many chairs are in the room?\nThoughts: chair-2, bed-3\nAnswer: 5\n"
    "Question: Where is the lamp?\nThoughts: none\nAnswer: unknown\n"
    "Question: Where is the chair?\nThoughts: chair-2, sofa-4\nAnswer: left of sofa-4"
)


@pytest.fixture
def write(command, server, tmp_path):
    options = "--out", tmp_path / "out", "--model", "mock", "--server", server.url
    return lambda task, *words: command("generate", task, *options, *words)


@pytest.mark.parametrize(
    ("question", "raw", "refined"),
    [
        ("How many chairs are in the room?", "3", "two"),
        ("How many chairs are there?", "I see 3 of them.", "There are two chairs in the room."),
        ("How many red chairs are there?", "one", "one"),
        ("How many chairs are by the wall?", "one", "one"),
        ("Hello.", "Hi. There are 3 sofas in the room.", "Hi. There is one sofa in the room."),
        ("Is there a mirror in the room?", "yes", "no"),
        ("Is there a mirror on the wall?", "Yes, it is.", "No, there are no mirrors in the room."),
        ("Is there a sofa?", "yes", "yes"),
        ("Is there a place to sit?", "yes", "yes"),
        ("Is there an ironing board in the room?", "no", "yes"),
        ("Can you find a chair?", "I can't find one.", "Yes, there are two chairs in the room."),
        ("Is there a chair on the couch?", "no", "no"),
        ("What is it made of?", "unknown", None),
        ("And a tap?", "There is no mention of it in the scene graph.", None),
        ("Where is it?", "behind couch-3", "behind couch"),
        ("Where is it?", "behind chair-1", None),
    ],
)
def test_refinement(question, raw, refined):
    refine = Refiner(GRAPH, [*LABELS, "mirror"], lambda text: text.replace("-3", ""))
    result = refine(Exchange(question, "", raw), short=not raw.endswith("."))
    assert (result and result.answer) == refined


@pytest.mark.parametrize("rewritten", ["How many chairs are here.", "Is it beside a sofa?", ""])
def test_a_rewrite_that_says_something_else_is_dropped(rewritten):
    refine = Refiner(GRAPH, LABELS, lambda _: rewritten)
    assert refine(Exchange("How many chair-1 are here?", "", "two")) is None


@pytest.mark.parametrize("brief", [*prompts.SCENES.values(), prompts.PARTS])
def test_each_worked_example_is_read_and_a_cut_off_answer_is_not(brief):
    ((_, example),) = brief.examples
    whole = prompts.exchanges(brief, chat.Reply(example, True))
    assert len(whole) == (example.count(f"{brief.keys[0]}:") if brief.keys else 1)
    assert prompts.exchanges(brief, chat.Reply(example[:-2], False)) == whole[:-1]


def test_replies_in_markdown_are_read():
    reply = chat.Reply("Sure!\n\n1. **Question:** Why?\n   **Answer**: So.\nAnswer: stray", True)
    assert prompts.exchanges(prompts.VIEWS, reply) == [("Why?", "", "So.")]


def test_subgraphs_follow_the_papers_rates():
    assert [scenes.rates(n)[0] for n in (9, 15, 25, 45, 65, 80)] == [1, 0.8, 0.7, 0.6, 0.5, 0.4]
    edges = tuple((i, "on", (i + 1) % 20) for i in range(20))
    graph = Graph("", dict.fromkeys(range(20), Node("box")), edges)
    part = scenes.subgraph(graph, 0.7, np.random.default_rng(0))
    assert len(part.nodes) == 14 and {id for x in part.edges for id in x[::2]} <= set(part.nodes)
    assert len(list(scenes.jobs("plans", [graph], 1))) == 3 * scenes.DRAWS


def test_questions_are_refined_marked_and_read_back(
    write, server, data_folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "for another server")
    server.reply = lambda text: "left of a sofa" if text == "left of sofa-4" else QUESTIONS
    code, made = write("questions", "--data", data_folder, "--episodes", 1)
    assert (code, made["refined"]) == (0, {"counting": 1, "negative": 1, "ids": 1})
    path, key, body = server.requests[0]
    assert (path, key, body["model"]) == ("/v1/chat/completions", None, "mock")
    line = "chair-2 (red): standing on floor-1; to the left of sofa-4"
    assert line in body["messages"][-1]["content"].splitlines()
    settings, (record,) = generated.read_run(tmp_path / "out")
    assert settings["labelled_by"] == record["labelled_by"] == "model"
    count, where = generated.load(tmp_path / "out", data_folder)
    assert (count.answers, count.relevant, len(count.objects)) == (("two",), (2,), 4)
    assert (where.answers, where.history) == (("left of a sofa",), ())


def test_a_run_resumes_to_the_same_file(write, server, data_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("LEO_API_KEY", "secret")
    answers = iter([503, "A room.", "A room.", 401])
    server.reply = lambda _: next(answers, "A room.")
    words, records = ("scene-captions", "--data", data_folder), tmp_path / "out/records.jsonl"
    code, failure = write(*words)
    assert code == 5 and "LEO_API_KEY" in failure["message"]
    assert write(*words)[1]["resumed"] == 2 and server.requests[3] == server.requests[4]
    whole = records.read_bytes()
    records.write_bytes(whole[:-20])
    assert write(*words)[1]["resumed"] == 3 and records.read_bytes() == whole
    assert "begun with the seed 0" in write(*words, "--seed", 1)[1]["message"]
    assert server.requests[0][1] == "Bearer secret" and records.read_bytes() == whole
    assert not any(b"secret" in x.read_bytes() for x in records.parent.iterdir())


@pytest.mark.parametrize(
    ("task", "instruction"),
    [
        ("scene-captions", "Describe this scene."),
        ("object-captions", "Produce a description"),
        ("dialogues", "Is there enough light"),
        ("plans", "Plan for the task: get the desk"),
    ],
)
def test_a_mapped_scene_serves_as_a_graph(write, server, tmp_path, monkeypatch, task, instruction):
    scene = small_scene()
    scene = replace(scene, objects=tuple(replace(x, label="mug") for x in scene.objects))
    monkeypatch.setattr(generation, "mapped", lambda _: scene)
    server.reply = lambda _: prompts.SCENES[task].examples[0][1]
    assert write(task, "--recording", tmp_path, "--episodes", 1)[0] == 0
    assert "mug-1: " in server.requests[0][2]["messages"][-1]["content"]
    sample = generated.load(tmp_path / "out")[-1]
    assert sample.instruction.startswith(instruction) and len(sample.objects) == 3
    assert len(sample.history) == (task == "dialogues")


@pytest.mark.parametrize("assets", [True, False])
def test_part_questions_get_their_boxes_from_geometry(write, server, data_folder, tmp_path, assets):
    server.reply = lambda text: (
        f"Question: Where?\nAnswer: The {text.split()[-1]}: [BOX].\nQuestion: And?\nAnswer: There."
    )
    code, made = write("part-questions", "--episodes", 1, *["--data", data_folder] * assets)
    assert (code, made["samples"], made["refined"]) == (0, 1, {"unusable": 1})
    (sample,) = generated.load(tmp_path / "out")
    centre = boxes.parse(sample.turns[0][1])[0].mean(0)
    assert np.linalg.norm(sample.points - centre, axis=1).min() < 0.2


@pytest.fixture
def meshes(tmp_path):
    """A red post, upright as glTF has it."""
    post = trimesh.creation.box((1, 4, 2))
    paint = Image.new("RGB", (2, 2), (200, 0, 0))
    post.visual = trimesh.visual.TextureVisuals(np.zeros((8, 2)), image=paint)
    (tmp_path / "meshes").mkdir()
    post.export(tmp_path / "meshes/post.glb")
    return tmp_path / "meshes"


def test_object_questions_come_from_four_views(write, server, meshes, tmp_path):
    server.reply = lambda _: "".join(f"Question: {i}?\nAnswer: {i}.\n" for i in range(6))
    assert write("object-questions", "--meshes", meshes)[1]["samples"] == 6
    *images, asked = server.requests[0][2]["messages"][-1]["content"]
    assert len(images) == 4 and len(asked["text"].splitlines()) == 6
    for part in images:
        png = base64.b64decode(part["image_url"]["url"].partition(",")[2])
        image = np.array(Image.open(io.BytesIO(png)))
        assert image[168, 168, 0] > 100 > image[168, 168, 1] and image[[0, -1]].min() == 255
    sample = generated.load(tmp_path / "out")[0]
    size = np.ptp(sample.points, axis=0)
    assert size / size[0] == pytest.approx([1, 2, 4], abs=0.01) and len(sample.points) == 10_000
    assert sample.colors[0] == pytest.approx([200 / 255, 0, 0])


def test_a_local_language_model_writes(command, data_folder, tmp_path):
    words = "--data", data_folder, "--episodes", 1, "--tokens", 3, "--model", SMALL
    code, made = command("generate", "object-captions", "--out", tmp_path, *words)
    assert (code, made["samples"]) == (1, 0)  # Three tokens cut the caption off.
    assert json.loads((tmp_path / "records.jsonl").read_text())["raw"].strip()


def test_a_local_vision_model_is_shown_the_views(tmp_path):
    import transformers as hf
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({"?": 0, "<image>": 1, "a": 2}, "?"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    hf.LlavaProcessor(
        hf.CLIPImageProcessorPil(size={"shortest_edge": 8}, crop_size=8),
        hf.PreTrainedTokenizerFast(tokenizer_object=words, additional_special_tokens=["<image>"]),
        patch_size=4,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template="{% for m in messages %}{% for x in m.content %}"
        "{{ x.text if x.type == 'text' else '<image>' }} {% endfor %}{% endfor %}",
    ).save_pretrained(tmp_path)
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(image_size=8, patch_size=4, **sizes),
        text_config=hf.LlamaConfig(vocab_size=3, eos_token_id=None, **sizes),
        image_token_index=1,
    )
    hf.LlavaForConditionalGeneration(config).save_pretrained(tmp_path)
    model, shown = chat.connect(str(tmp_path), images=True), []
    tower = model._model.model.vision_tower
    tower.register_forward_hook(lambda _, __, out: shown.append(len(out.last_hidden_state)))
    reply = model(chat.conversation("a", (), "a", [np.zeros((8, 8, 3), np.uint8)] * 4), 0, 1)
    assert shown == [4] and not reply.whole


def test_wrong_options_are_refused_before_anything_is_written(
    write, command, data_folder, tmp_path
):
    for words, cause in [
        (["questions"], "takes --data or --recording"),
        (["questions", "--data", tmp_path], "3dssg.github.io"),
        (["object-questions", "--meshes", tmp_path], "holds nothing"),
        (["bowls"], "takes no --model"),
    ]:
        code, failure = write(*words)
        assert code == 2 and cause in failure["message"] and not (tmp_path / "out").exists()
    assert (
        "other files" in write("plans", "--data", data_folder, "--out", data_folder)[1]["message"]
    )
    assert "needs --model" in command("generate", "plans", "--out", tmp_path)[1]["message"]
