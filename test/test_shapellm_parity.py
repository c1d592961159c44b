"""ShapeLLM and ReCon++ against the outputs of their authors' code."""

import json

import numpy as np
import pytest
import torch
from parity_vectors import assert_close, filled, keys, tensors, vectors, weights
from transformers import LlamaConfig

from leo_ros.evaluation import gapartnet
from leo_ros.models import llm, points
from leo_ros.models.shapellm import inputs, loading, losses
from leo_ros.models.shapellm.config import ReconConfig
from leo_ros.models.shapellm.encoder import PointEncoder
from leo_ros.models.shapellm.recon import Recon

pytest_plugins = ["model_fixtures"]

TOLERANCE = 3e-5
SMALL = ReconConfig(width=96, depth=3, heads=4, decoder_depth=2, groups=64)


@pytest.fixture(scope="module")
def recon():
    return filled(Recon(SMALL))


def test_parity_normalisation():
    v = vectors("shapellm/grouping")
    for raw, expected in zip(v["small_raw"], v["small_points"], strict=True):
        assert_close(inputs.prepare(raw[:, :3], raw[:, 3:], SMALL).rows, expected, TOLERANCE)


@pytest.mark.parametrize("case", ["small", "full", "origin"])
def test_parity_grouping(case):
    v = vectors("shapellm/grouping")
    clouds, (_, groups, size) = v[f"{case}_points"], v[f"{case}_knn_index"].shape
    chosen = points.farthest_points(clouds, groups)
    nearest = points.nearest_points(clouds, chosen, size)
    np.testing.assert_array_equal(chosen, v[f"{case}_fps_index"])
    np.testing.assert_array_equal(np.sort(nearest), v[f"{case}_knn_index"])
    patches, centres = inputs.group(clouds, ReconConfig(groups=groups, group_size=size))
    assert_close(centres, v[f"{case}_centres"], TOLERANCE)
    if case != "full":
        by_index = np.take_along_axis(patches, np.argsort(nearest)[..., None], 2)
        assert_close(by_index, v[f"{case}_groups"], TOLERANCE)


@pytest.mark.parametrize("engine", ["torch", "onnx"])
def test_parity_encoder(recon, engine, model_cache):
    v = vectors("shapellm/encoder")
    grouped = inputs.group(v["points"], SMALL)
    assert_close(recon.model.embed(*tensors(grouped[0])), v["patch_tokens"], TOLERANCE)
    onnx = engine == "onnx"
    outputs = PointEncoder(recon).session(*grouped) if onnx else recon(*tensors(*grouped))
    names = ("pos", "local", "global", "image_embed", "text_embed")
    for name, output in zip(names, outputs, strict=True):
        assert_close(output, v[name], TOLERANCE)


def test_parity_zero_shot(recon, model_cache):
    v = vectors("shapellm/encoder")
    shapes = v["image_embed"].mean(1) + 0.5 * v["text_embed"].mean(1)
    expected = shapes @ shapes[0] / np.linalg.norm(shapes, axis=1)
    cloud = v["points"][0]
    scores = PointEncoder(recon).classify(cloud[:, :3] * 3 + 1, cloud[:, 3:], 7 * shapes)
    assert_close(scores, expected, TOLERANCE)


def test_parity_projector_and_llm():
    v, listed = vectors("shapellm/projector"), keys("shapellm")["vectors"]
    config = LlamaConfig(**listed["llm"]["config"] | listed["projector"]["config"])
    stored = weights(listed["llm"]["keys"] | listed["projector"]["keys"])
    place = llm.Placement(torch.device("cpu"), torch.float32, 32)
    projector, model = loading.projector_and_llm(config, stored, place, "vectors")
    tokens = projector(*tensors(v["pos"], v["local"], v["global"]))
    assert_close(tokens, v["point_tokens"], TOLERANCE)
    for ids, spliced, expected in zip(v["input_ids"], tokens, v["last_logits"], strict=True):
        at = list(ids).index(-200)
        before, after = map(model.get_input_embeddings(), tensors(ids[:at], ids[at + 1 :]))
        logits = model(inputs_embeds=torch.cat([before, spliced, after])[None]).logits
        assert_close(logits[0, -1], expected, TOLERANCE)


def test_parity_pretraining(recon):
    v = vectors("shapellm/pretrain")
    patches, centres, hidden = tensors(*inputs.group(v["points"], SMALL), v["mask"])
    rebuilt, image, text = recon.masked(patches, centres, hidden)
    assert_close(rebuilt, v["rebuilt"], TOLERANCE)
    reconstruct = losses.reconstruction(rebuilt, patches[hidden])
    assert float(reconstruct) == pytest.approx(v["loss_reconstruct"], rel=1e-5)
    views, captions = tensors(v["image_teacher"], v["text_teacher"])
    contrast = losses.distillation(image, views) + losses.distillation(text, captions)
    assert float(contrast) == pytest.approx(v["loss_contrast"], rel=1e-5)


def test_parity_box_scores():
    v = vectors("shapellm/boxes")
    ious = np.array(list(map(gapartnet.hull_iou, v["pred"], v["truth"])))
    assert_close(ious, v["iou"], 1e-9)
    np.testing.assert_array_equal(ious > gapartnet.HIT, v["hit"])
    truths = [np.array(json.loads(text)) for text in v["case_truth_json"]]
    scores = list(map(gapartnet.accuracy, v["case_answer"], truths, v["case_category"]))
    np.testing.assert_array_equal(scores, v["case_accuracy"])
    expected = dict(zip(v["summary_name"], v["summary_accuracy"], strict=True))
    assert gapartnet.summary(scores, v["case_category"]) == expected
