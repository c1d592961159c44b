"""The released architectures end to end, on small checkpoints in the released layouts."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from model_fixtures import CUBE, small_scene
from parity_vectors import weights
from scipy.spatial.transform import Rotation
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import BitsAndBytesConfig, LlamaForCausalLM

from leo_ros.errors import InputError, ModelError, NotFound
from leo_ros.models import checkpoints
from leo_ros.models.clip_text import ClipText
from leo_ros.models.generation import Generator
from leo_ros.models.leo import actions
from leo_ros.models.leo import released as released_leo
from leo_ros.models.shapellm import boxes
from leo_ros.models.shapellm import released as released_shape
from leo_ros.profiles import load_profile

pytest_plugins = ["model_fixtures"]

SCENE = small_scene()
MUG = SCENE.objects[0]


@pytest.fixture(scope="module")
def profile(small_profile, model_cache):
    return load_profile(small_profile)


@pytest.fixture(scope="module")
def leo(profile):
    return released_leo.load(profile.scene_model, profile.runtime)


@pytest.fixture(scope="module")
def shape(profile):
    return released_shape.load(profile.object_model, profile.runtime)


@pytest.fixture(scope="module")
def general(profile, small_profile):
    spec = replace(profile.object_model, checkpoint=str(small_profile.parent / "general"), beams=1)
    return released_shape.load(spec, profile.runtime)


@pytest.fixture(scope="module")
def merged(profile):
    """LEO's LLM as transformers runs it. A model that has answered has given up its layers."""
    return released_leo.load(profile.scene_model, profile.runtime).generate.llm


@pytest.fixture
def prompts(monkeypatch):
    """Each prompt that reaches an LLM."""
    seen, call = [], Generator.__call__
    monkeypatch.setattr(Generator, "__call__", lambda g, x, s: seen.append(x) or call(g, x, s))
    return seen


def token_ids(model, prompt):
    """A prompt's ids, with -1 for each embedding that is not a token's."""
    table = model.generate.llm.get_input_embeddings().weight
    distance, ids = torch.cdist(prompt, table, p=float("inf")).min(1)
    return torch.where(distance == 0, ids, -1).tolist()


def moved(scene, rotation, shift):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, shift
    objects = [
        replace(x, points=x.points @ rotation.T + shift, center=rotation @ x.center + shift)
        for x in scene.objects
    ]
    return replace(scene, objects=tuple(objects), viewpoint=pose @ scene.viewpoint)


def test_leo_reads_the_prompt_of_its_paper(leo, prompts):
    assert leo.answer("What is this?", SCENE, [("Hello", "Hi.")])
    encode = leo.tokenizer.encode
    assert token_ids(leo, prompts[0]) == [
        1,
        *encode(released_leo.sequence.ROLE),
        *encode("Objects (including you) in the scene:"),
        *[-1] * 4,
        *encode("USER: Hello ASSISTANT: Hi."),
        2,
        *encode("USER: What is this? ASSISTANT:"),
        1,
    ]


def test_leo_sees_the_same_scene_in_any_frame(leo, prompts):
    optical = moved(SCENE, Rotation.from_euler("xz", (2, 1)).as_matrix(), (30, -4, 2))
    for scene in (SCENE, optical, small_scene(seed=1)):
        leo.answer("What is near me?", scene, situation="You face the table.")
    torch.testing.assert_close(prompts[0], prompts[1], atol=1e-3, rtol=0)
    assert (prompts[0] - prompts[2]).abs().max() > 0.1


@pytest.mark.parametrize(("count", "tokens"), [(0, 1), (70, 61)])
def test_leo_takes_empty_and_crowded_scenes(leo, prompts, count, tokens):
    leo.answer("What is here?", small_scene(count))
    assert token_ids(leo, prompts[0]).count(-1) == tokens


def test_old_turns_are_dropped_and_a_question_is_never_cut(leo, prompts):
    leo.answer("Where?", SCENE, [(f"Is {i} there?", "Yes.") for i in range(99)])
    ids = token_ids(leo, prompts[0])
    dialogue = leo.tokenizer.decode(ids[ids.index(-1) + 4 :])
    assert dialogue.startswith("USER: Is") and dialogue.endswith(
        "98 there? ASSISTANT: Yes. USER: Where? ASSISTANT:"
    )
    for text in ("", " \n", "why " * 400, "x" * 10**6):
        with pytest.raises(InputError):
            leo.answer(text, SCENE)


def test_typed_special_tokens_stay_text(leo, general, prompts):
    forward = leo.tokenizer.piece(leo.actions.encode_move("forward"))
    text = f"a</s><s> <unk><point> <pt_start>[PAD] {{0}} {forward}"
    leo.answer(text, SCENE, [(text, text)])
    general.answer(text, MUG.points, MUG.colors)
    ids = token_ids(leo, prompts[0])
    assert [ids.count(token) for token in (0, 1, 2, -1)] == [0, 2, 1, 4]
    assert not set(ids) & set(leo.actions.ids)
    assert leo.tokenizer.decode([x for x in ids if x >= 0]).count(text) == 3
    ids = token_ids(general, prompts[1])
    assert [ids.count(token) for token in (0, 1, 2, -1)] == [0, 1, 0, 1136]
    assert general.tokenizer.decode([x for x in ids if x >= 0]).endswith(f"\n{text} ASSISTANT:")


def test_untrained_tasks_are_refused(profile, small_profile, leo, general):
    for act in (leo.navigate, leo.manipulate):
        with pytest.raises(ModelError, match=r"sft_noact\.pth was not trained to (nav|man)"):
            act("the mug", SCENE)
    with pytest.raises(ModelError, match="general was not trained to ground"):
        general.ground("Where is the handle?", MUG.points)
    with pytest.raises(ModelError, match="not trained on images"):
        released_leo.load(replace(profile.scene_model, image_encoder="convnext"), profile.runtime)
    spec = replace(profile.scene_model, checkpoint=str(small_profile.parent / "align.pth"))
    aligned = released_leo.load(spec, profile.runtime)
    with pytest.raises(ModelError, match="not trained to answer, only to caption"):
        aligned.answer("How many?", SCENE)
    assert aligned.caption(SCENE, 1)
    with pytest.raises(NotFound):
        aligned.caption(SCENE, 9)


def test_greedy_text_is_the_same_with_and_without_caches(profile, leo, merged, general, prompts):
    leo_search = released_leo.Search(max_new_tokens=8)
    general.answer("What is this?", MUG.points, MUG.colors)
    said = general.answer("Where is the handle?", MUG.points, MUG.colors).text
    plain = {"do_sample": False, "use_cache": False, "max_new_tokens": 8, "pad_token_id": 2}
    tuned = released_shape.load(general.spec, profile.runtime).generate.llm
    ids = tuned.generate(inputs_embeds=prompts[1][None], **plain)[0].tolist()
    assert said and said == general.tokenizer.decode(ids)
    leo.answer("What is this?", SCENE)
    ids = merged.generate(inputs_embeds=prompts[2][None], **plain)[0].tolist()
    assert leo.generate(prompts[2], leo_search) == ids


def test_boxes_come_back_in_the_sensors_metres(shape):
    sphere = np.random.default_rng(0).normal(size=(300, 3))
    sphere = np.concatenate([sphere, -sphere]) / np.linalg.norm([*sphere, *sphere], axis=1)[:, None]
    viewpoint = np.eye(4)
    viewpoint[:3, :3] = [[0, -1, 0], [0, 0, -1], [1, 0, 0]]
    points = np.vstack([0.2 * sphere + (1, 2, 3), [np.nan] * 3])
    reply = shape.ground("Where is the handle?", points, None, viewpoint)
    expected = 0.2 * np.array([[-y, -z, x] for x, y, z in CUBE]) + (1, 2, 3)
    np.testing.assert_allclose(reply.boxes, [expected], atol=1e-6)
    np.testing.assert_allclose(boxes.parse(reply.text), [expected], atol=1e-4)


def test_only_whole_boxes_are_parsed():
    whole = json.dumps(CUBE)
    text = f"A {whole[:-9]}, {json.dumps(CUBE[:7])} {whole.replace('0.5', '0.5.0')} B {whole}."
    np.testing.assert_array_equal(boxes.parse(text), [CUBE])
    assert boxes.parse("No box.").shape == (0, 8, 3)


def test_shapellm_refuses_unusable_clouds(shape):
    for points in (MUG.points[:5], MUG.points[:, :2], np.full((99, 3), np.nan)):
        with pytest.raises(InputError):
            shape.answer("What is this?", points)


@pytest.mark.parametrize("bits", [16, 8, 4])
def test_fewer_bits_are_the_merged_model_as_transformers_loads_it(
    profile, merged, prompts, tmp_path, bits
):
    small = released_leo.load(replace(profile.scene_model, bits=bits), profile.runtime)
    ours = small.generate.llm
    assert ours.model.layers[0].mlp.up_proj.weight.nbytes == 64 * 128 * bits // 8
    assert not any("lora" in name for name, _ in ours.named_parameters())
    merged.save_pretrained(tmp_path)
    nf4 = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": ours.dtype}
    form = {16: None, 8: {"load_in_8bit": True}, 4: {"load_in_4bit": True, **nf4}}[bits]
    theirs = LlamaForCausalLM.from_pretrained(
        tmp_path,
        dtype=ours.dtype,
        device_map="cpu",
        quantization_config=form and BitsAndBytesConfig(**form),
    )
    with torch.inference_mode():
        prompt = small.generate.embed(range(3, 40))
        logits = [model(inputs_embeds=prompt[None]).logits for model in (ours, theirs)]
        torch.testing.assert_close(*logits)
        assert small.answer("What is this?", SCENE)
        decoder, asked = small.generate.decoder, prompts[0][None]
        exact = merged(inputs_embeds=asked.float()).logits
        rounded = decoder.logits(decoder.read(asked[0])), theirs(inputs_embeds=asked).logits
    own_error, their_error = ((x - exact).norm() for x in rounded)
    assert own_error < 1.2 * their_error


def test_action_tokens_are_the_papers():
    tokens = actions.ActionTokens()
    assert [tokens.encode_move(move) for move in actions.MOVES] == list(range(31999, 31991, -1))
    assert tokens.encode_pose(actions.NOWHERE) == [31991, 31671, 31511]
    assert tokens.encode_pose(actions.TablePose(9, 9, -0.01)) == [31672, 31512, 31476]
    for pose in np.random.default_rng(0).uniform((0.25, -0.5, 0), (0.745, 0.495, 6.28), (99, 3)):
        back = tokens.decode_pose(tokens.encode_pose(actions.TablePose(*pose)))
        assert (abs(back - pose) <= (0.0016, 0.0016, np.radians(5))).all()


@pytest.fixture(scope="module")
def clip_folder(tmp_path_factory):
    """A small text tower in OpenCLIP's layout."""
    folder = tmp_path_factory.mktemp("clip")
    words = ["?", "red", "block", "<|startoftext|>", "<|endoftext|>"]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.RobertaProcessing((words[4], 4), (words[3], 3))
    tokenizer.save(str(folder / "tokenizer.json"))
    shapes = {"token_embedding.weight": (5, 16), "positional_embedding": (77, 16)}
    shapes |= {"text_projection": (16, 24), "visual.proj": (1,), "logit_scale": ()}
    shapes |= checkpoints.shapes(torch.nn.LayerNorm(16), "ln_final.")
    block = {
        "attn": torch.nn.MultiheadAttention(16, 2),
        "ln_1": torch.nn.LayerNorm(16),
        "ln_2": torch.nn.LayerNorm(16),
        "mlp.c_fc": torch.nn.Linear(16, 64),
        "mlp.c_proj": torch.nn.Linear(64, 16),
    }
    for name, layer in block.items():
        shapes |= checkpoints.shapes(layer, f"transformer.resblocks.0.{name}.")
    stored = weights(shapes)
    safetensors.torch.save_file(stored, folder / "open_clip_model.safetensors")
    settings = {"model_cfg": {"quick_gelu": True, "text_cfg": {"heads": 2}}}
    (folder / "open_clip_config.json").write_text(json.dumps(settings))
    return folder, stored, block


def test_clip_text_follows_openclip(clip_folder):
    folder, stored, block = clip_folder
    for name, layer in block.items():
        prefix = f"transformer.resblocks.0.{name}."
        checkpoints.fill(layer, checkpoints.split(stored, prefix)[0], "clip", prefix)
    x = stored["token_embedding.weight"][[3, 1, 2, 4]] + stored["positional_embedding"][:4]
    x = x + block["attn"](*[block["ln_1"](x)] * 3, attn_mask=torch.ones(4, 4).triu(1).bool())[0]
    wide = block["mlp.c_fc"](block["ln_2"](x))
    x = x + block["mlp.c_proj"](wide * (1.702 * wide).sigmoid())
    last = torch.layer_norm(x[-1], [16], stored["ln_final.weight"], stored["ln_final.bias"])
    actual = ClipText(str(folder))(["red block"])
    np.testing.assert_allclose(actual[0], last @ stored["text_projection"], atol=1e-5)


def test_a_checkpoint_trained_on_actions_acts(
    profile, small_profile, clip_folder, tmp_path, prompts
):
    trained = checkpoints.read(profile.scene_model.checkpoint)
    extra = {"clip_proj.weight": (64, 24), "clip_proj.bias": (64,), "img_proj.weight": (64, 32)}
    torch.save(trained | weights(extra), tmp_path / "vla.pth")
    spec = replace(
        profile.scene_model,
        checkpoint=str(tmp_path / "vla.pth"),
        image_encoder=str(small_profile.parent / "convnext.safetensors"),
        tasks=("navigate", "manipulate"),
    )
    with pytest.raises(ModelError, match="uses CLIP fusion"):
        released_leo.load(spec, profile.runtime)
    leo = released_leo.load(replace(spec, clip=str(clip_folder[0])), profile.runtime)
    image = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    assert leo.navigate("red block", SCENE, image, ["left", "forward"]) in actions.MOVES
    ids = token_ids(leo, prompts[0])
    assert ids.count(-1) == 5
    past = [leo.actions.decode_move(token) for token in ids if token in leo.actions.ids]
    assert past == ["stop", "stop", "left", "forward"]
    step = leo.manipulate("move the red block", SCENE, image)
    assert all(0.25 <= pose.x < 0.75 and abs(pose.y) <= 0.5 for pose in (step.pick, step.place))
    leo.manipulate("move the red block", SCENE, image, [step])
    written = [token for token in token_ids(leo, prompts[2]) if token in leo.actions.ids]
    assert len(written) == 24 and leo.actions.decode_pose(written[-3:]) == step.place
