"""LEO against the outputs of its authors' code."""

import numpy as np
import pytest
import torch
from parity_vectors import assert_close, filled, keys, tensors, vectors, weights
from transformers import LlamaConfig, LlamaForCausalLM

from leo_ros.models import llm, points
from leo_ros.models.generation import Generator, Search
from leo_ros.models.leo import adapters, encoders, inputs, loading, sequence
from leo_ros.models.leo.config import LeoConfig, PointNetConfig, SceneConfig
from leo_ros.models.leo.model import Leo
from leo_ros.models.leo.pointnet import PointNet
from leo_ros.models.leo.scene_encoder import SceneEncoder, fourier, pairwise

pytest_plugins = ["model_fixtures"]

TOLERANCE = 1e-4
BOS, EOS = 1, 2


@pytest.fixture(scope="module")
def pointnet():
    return filled(PointNet(PointNetConfig()), "pcd_encoder.obj_encoder.pcd_net.")


@pytest.fixture(scope="module")
def scene(pointnet):
    """The scene vectors, with the scene encoder's arguments."""
    v = vectors("leo/scene")
    grouped = inputs.group(v["obj_fts"].reshape(-1, 1024, 6), PointNetConfig())
    pose = np.concatenate([v["anchor_locs"], v["anchor_orientation"]], -1)
    features = pointnet(*tensors(*grouped)).view(2, 60, -1)
    return v | {"arguments": (features, *tensors(v["obj_locs"], v["obj_masks"], pose))}


def test_parity_preprocess():
    v = vectors("leo/preprocess")
    for i, instance in enumerate(np.unique(v["instance"][v["instance"] >= 0])):
        xyz, rgb = v["xyz"][v["instance"] == instance], v["rgb"][v["instance"] == instance]
        cloud = inputs.object_cloud(xyz, rgb, v["sample_idx"][i])
        assert_close(cloud, v["out_obj_fts"][i], TOLERANCE)
        assert_close(inputs.object_location(xyz), v["out_obj_locs"][i], TOLERANCE)
    assert i == 2


def test_parity_pointnet(pointnet):
    v = vectors("leo/pointnet")
    grouped = inputs.group(v["obj_fts"], PointNetConfig())
    stages = []
    hooks = [
        s.register_forward_hook(lambda *call: stages.append(call[2])) for s in pointnet.encoder
    ]
    assert_close(pointnet(*tensors(*grouped)), v["out_features"], TOLERANCE)
    for hook in hooks:
        hook.remove()
    xyz = v["obj_fts"][..., :3]
    for stage in (1, 2):
        xyz = points.gather(xyz, grouped[2 * stage - 1])
        assert_close(xyz, v[f"out_centres{stage}"], TOLERANCE)
        np.testing.assert_array_equal(grouped[2 * stage], v[f"out_ball{stage}"])
        assert_close(stages[stage - 1].transpose(1, 2), v[f"out_sa{stage}"], TOLERANCE)


def test_parity_scene_encoder(scene):
    encoder = filled(SceneEncoder(SceneConfig()), "pcd_encoder.")
    *objects, pose = scene["arguments"]
    real = scene["out_token_mask"]
    np.testing.assert_array_equal(real[:, 1:], scene["obj_masks"])
    first = []
    encoder.spatial_encoder[0].register_forward_pre_hook(lambda _, given: first.append(given[0]))
    assert_close(encoder(*objects, pose)[real], scene["out_tokens_pose"][real], TOLERANCE)
    assert_close(first[0][real], scene["out_layer0_input"][real], TOLERANCE)
    no_pose = torch.from_numpy(inputs.NO_POSE).expand(2, 7)
    assert_close(encoder(*objects, no_pose)[real], scene["out_tokens_nopose"][real], TOLERANCE)
    assert_close(fourier(pose[:, 3:]), scene["out_fourier"], TOLERANCE)
    centres = torch.cat([pose[:, None, :3], objects[1][..., :3]], 1)
    assert_close(pairwise(centres), scene["out_pairwise"], TOLERANCE)


@pytest.fixture(scope="module")
def tiny():
    """The tiny LLaMA's configuration, its own weights, and a checkpoint on top of it."""
    listed = keys("leo")
    released = listed["released"]["align.pth"]["keys"]
    scene_keys = {key: shape for key, shape in released.items() if key.startswith("pcd_encoder.")}
    stored = weights(listed["tiny_model"]["keys"] | scene_keys)
    prefix = "llm_model.base_model.model."
    frozen = [key for key in stored if key.startswith(prefix) and "lora_" not in key]
    base = {key.removeprefix(prefix): stored.pop(key) for key in frozen}
    return LlamaConfig(**listed["tiny_model"]["llama_config"]), base, stored


@pytest.fixture(scope="module", params=["peft", "merged", "streamed"])
def leo(request, tiny, pointnet):
    """LEO as it is trained, with peft, and as the released files are loaded."""
    config, base, trained = tiny
    if request.param == "streamed":
        model = loading.trained_parts(config, trained, "vectors")
        place = llm.Placement(torch.device("cpu"), torch.float32, 32)
        model.llm_model = loading.merged_llm(config, base, trained, place, "vectors")
    else:
        llama = LlamaForCausalLM(config)
        llama.load_state_dict(base)
        model = Leo(LeoConfig(), llama)
        tuned = {name for name, weight in model.named_parameters() if weight.requires_grad}
        assert {name for name in tuned if not name.startswith("pointnet.")} == set(trained)
        if request.param == "merged":
            llama = LlamaForCausalLM(config)
            llama.load_state_dict(base)
            saved = {key: x for key, x in trained.items() if key.startswith(adapters.PREFIX)}
            adapters.merge(llama, saved, LeoConfig().lora, "vectors")
            model.llm_model = llama
        model.load_state_dict(trained, strict=False)
    model.pointnet = pointnet
    return model.eval().requires_grad_(False)


def unpadded(rows):
    return [row[row >= 0].tolist() for row in rows]


@pytest.fixture(scope="module")
def packed(leo, scene):
    v = vectors("leo/model")
    tokens = leo.scene_tokens(leo.pcd_encoder(*scene["arguments"]))
    images = leo.image_token(torch.from_numpy(v["out_image_features"]))
    columns = (
        unpadded(v["system_ids"]),
        unpadded(v["image_prefix_ids"]),
        [image if shown else None for image, shown in zip(images, v["image_mask"], strict=True)],
        unpadded(v["objects_prefix_ids"]),
        tokens,
        torch.from_numpy(scene["out_token_mask"]),
        unpadded(v["instruction_ids"]),
    )
    return v, *sequence.pack(leo.llm_model, list(map(sequence.Prompt, *columns)), BOS)


def test_parity_sequence_logits_and_loss(leo, packed):
    v, embeds, mask = packed
    np.testing.assert_array_equal(mask, v["out_attention_mask"])
    assert_close(embeds[mask], v["out_embeds"][mask], TOLERANCE)
    logits = leo.llm_model(inputs_embeds=embeds, attention_mask=mask).logits[:, -1]
    assert_close(logits, v["out_logits_train"], TOLERANCE)
    for row, real, expected in zip(embeds, mask, v["out_logits_generate"], strict=True):
        assert_close(
            leo.llm_model(inputs_embeds=row[real][None]).logits[0, -1], expected, TOLERANCE
        )
    answers = [[*answer, EOS] for answer in unpadded(v["answer_ids"])]
    loss = sequence.answer_loss(leo.llm_model, embeds, mask, answers)
    assert_close(loss, v["out_loss"], TOLERANCE)


@pytest.mark.parametrize(("name", "beams", "penalty"), [("beam", 5, 3.0), ("greedy", 1, 1.0)])
def test_parity_generation(leo, packed, name, beams, penalty):
    v, embeds, mask = packed
    generate = Generator(leo.llm_model, EOS)
    for row, real, expected in zip(embeds, mask, v[f"out_{name}_ids"], strict=True):
        ids = generate(row[real], Search(beams, 8, penalty, seen=(BOS,)))
        assert ids + [EOS] * (8 - len(ids)) == expected.tolist()


def test_parity_image_encoder():
    v, listed = vectors("leo/model"), keys("leo")["image_backbone"]
    encoder = loading.image_encoder(weights(listed["keys"], listed["fill_prefix"]), "vectors")
    images = np.stack([np.zeros((3, 224, 224), np.float32), inputs.ego_image(v["image"])])
    assert_close(encoder(*tensors(images)), v["out_image_features"], TOLERANCE)


def test_parity_on_onnx_runtime(tiny, pointnet, scene, model_cache):
    model = loading.trained_parts(tiny[0], tiny[2], "vectors")
    model.pointnet = pointnet
    fast, v = encoders.Encoders(model), vectors("leo/pointnet")
    assert_close(fast.objects(v["obj_fts"]), v["out_features"], TOLERANCE)
    real = scene["out_token_mask"]
    tokens = fast.scene(*(x.numpy() for x in scene["arguments"]))
    assert_close(tokens[real], scene["out_tokens_pose"][real], TOLERANCE)
