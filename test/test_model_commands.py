"""`leo export`, `leo doctor` and `leo ask` on the small checkpoints."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import trimesh

from leo_ros.cli.main import main
from leo_ros.models.shapellm import boxes

pytest_plugins = ["model_fixtures"]

TENSORRT_TAKES = set(
    re.findall(
        r"\w+",
        """Add Cast Clip Concat Constant ConstantOfShape Conv Cos Div Equal Expand Flatten Gather
        Gelu Gemm Identity LayerNormalization Log MatMul Mod Mul Pad Pow Range ReduceL2 ReduceMax
        ReduceMean ReduceSum Relu Reshape Shape Sigmoid Sin Slice Softmax Split Sqrt Squeeze Sub
        Tanh Tile Transpose Unsqueeze Where""",
    )
)
"""The operators that we use, each listed as supported by TensorRT 10's ONNX parser."""


@pytest.fixture
def leo(capsys):
    def run(*arguments):
        code = main([*map(str, arguments), "--json"])
        return code, json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def doctor(leo, monkeypatch):
    monkeypatch.setattr("leo_ros.cli.doctor._published_preset", lambda prefix: None)
    return lambda profile: leo("doctor", "--profile", profile)


def test_export_writes_every_encoder_for_tensorrt(leo, small_profile, tmp_path):
    convnext = small_profile.parent / "convnext.safetensors"
    code, results = leo(
        "export", "--profile", small_profile, "--out", tmp_path, "--convnext", convnext
    )
    assert code == 0
    assert sorted(results) == sorted(path.name for path in tmp_path.iterdir()) == [
        "convnext", "leo-pointnet", "leo-spatial", "nano-pointnet", "nano-spatial", "recon",
        "siglip-image", "siglip-text",
    ]  # fmt: skip
    for name, result in results.items():
        assert result["error"] < 1e-5, name
        assert {node.op_type for node in onnx.load(result["path"]).graph.node} <= TENSORRT_TAKES
        Path(result["path"]).unlink()
    assert leo("export", "leo-spatial", "--profile", small_profile, "--out", tmp_path)[0] == 0


def test_export_leaves_other_folders_alone(leo, tmp_path):
    (tmp_path / "siglip-text").mkdir()
    assert "is not an export" in leo("export", "--out", tmp_path)[1]["message"]
    assert "has siglip-image" in leo("export", "recon", "--out", tmp_path)[1]["message"]


def test_doctor_passes_a_sound_profile_and_names_a_missing_file(doctor, small_profile, tmp_path):
    code, results = doctor(small_profile)
    assert code == 0 and results["object_model memory"]["status"] == "ok"
    assert "CPUExecutionProvider" in results["providers"]["message"]
    (tmp_path / "moved.yaml").write_text(small_profile.read_text())
    code, results = doctor(tmp_path / "moved.yaml")
    assert code == 1 and "vicuna does not exist" in results["scene_model.llm"]["message"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_doctor_fails_a_gpu_profile_without_a_gpu(doctor):
    code, results = doctor("workstation")
    assert code == 1 and results["GPU"]["status"] == results["providers"]["status"] == "fail"


def test_a_cloud_file_is_asked_about(leo, small_profile, model_cache, tmp_path):
    centre = np.array([2, 1, 0.5])
    ball = trimesh.creation.icosphere(4, 0.2).vertices + centre
    trimesh.PointCloud(ball).export(tmp_path / "ball.ply")
    arguments = ("--object", "whole", "--profile", small_profile)
    code, answer = leo("ask", tmp_path / "ball.ply", "Where is the handle?", *arguments)
    assert code == 0, answer
    (corners,) = boxes.parse(answer["text"])
    radii = np.sort(np.linalg.norm(corners - centre, axis=1))
    np.testing.assert_allclose(radii, 0.2 * np.sqrt([0.5] * 4 + [0.75] * 4), atol=1e-3)
