"""Exports, their cache, and the choice of provider.

The GPU tests run the real graphs on the CPU behind a stand-in for ONNX Runtime's GPU build. They
check what is asked of TensorRT and what follows from its replies, not TensorRT itself.
"""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch

from leo_ros.errors import ModelError
from leo_ros.models import cache, export, hardware, runtime
from leo_ros.models.runtime import CPU, CUDA, TENSORRT, RuntimeSettings


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LEO_CACHE", str(tmp_path))


def graph(seed=0, module=None):
    torch.manual_seed(seed)
    examples = {"x": np.random.default_rng(0).random((2, 3, 4), np.float32)}
    ranges = {"batch": (1, 2, 4), "n": (1, 3, 9)}
    module = module or torch.nn.Linear(4, 4)
    return export.Graph("small", module, examples, ("y",), ranges, {"x": {1: "n"}, "y": {1: "n"}})


def test_any_batch_runs_and_new_weights_get_a_new_export():
    x = np.random.default_rng(1).random((11, 7, 4), np.float32)
    for seed in (0, 1, 0):
        session = export.session(graph(seed), RuntimeSettings("cpu"))
        expected = graph(seed).module(torch.from_numpy(x)).detach()
        np.testing.assert_allclose(session(x)[0], expected, atol=1e-6)
    assert len(list(session.folder.parent.glob("small-*"))) == 2
    assert runtime.in_use["small"] == f"{CPU} fp32"


def test_an_export_that_differs_from_torch_is_not_kept(tmp_path):
    class Untraceable(torch.nn.Module):
        def forward(self, x):
            return x + float(x.sum())

    with pytest.raises(ModelError, match="differs from torch"):
        export.session(graph(module=Untraceable()))
    assert not list(tmp_path.glob("onnx/small-*"))


def test_running_a_model_leaves_no_telemetry(tmp_path):
    folder, home = export.session(graph()).folder, tmp_path / "home"
    home.mkdir()
    kept = {key: os.environ[key] for key in ("PATH", "PYTHONPATH") if key in os.environ}
    load = (
        "import os, pathlib, sys; from leo_ros.models.runtime import Session; "
        "Session(pathlib.Path(sys.argv[1])); print(os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    command = [sys.executable, "-c", load, folder]
    assert subprocess.check_output(command, env=kept | {"HOME": str(home)}).split() == [b"1"]
    assert not list(home.rglob("*onnxruntime*"))


def test_a_damaged_export_is_named():
    folder = export.session(graph()).folder
    (folder / "model.onnx").write_bytes(b"cut")
    with pytest.raises(ModelError, match=f"{folder.name}.*Delete it"):
        export.session(graph())


def test_processes_that_start_together_build_once(tmp_path):
    script = (
        "import os, time; from leo_ros.models.cache import cached\n"
        "def build(d): time.sleep(0.5); (d / str(os.getpid())).touch(); print('built')\n"
        "assert len(os.listdir(cached('m', build))) == 1"
    )
    (tmp_path / "onnx/.m.draft").mkdir(parents=True)
    (tmp_path / "onnx/.m.draft/left by a killed process").touch()
    command, root = [sys.executable, "-c", script], Path(cache.__file__).parents[2]
    children = [subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) for _ in range(3)]
    assert b"".join(child.communicate()[0] for child in children) == b"built\n"
    assert [child.returncode for child in children] == [0, 0, 0]


@pytest.fixture
def gpu(monkeypatch):
    state = SimpleNamespace(starts=[TENSORRT, CUDA, CPU], fp16_gain=1.0, asked=[], version=100300)

    class StandIn(onnxruntime.InferenceSession):
        def __init__(self, path, options, chain):
            super().__init__(path, options, [CPU])
            given = dict(entry for entry in chain if entry != CPU)
            self.names = [name for name in (*given, CPU) if name in state.starts]
            self.trt = given.get(TENSORRT, {})
            if TENSORRT in self.names:
                state.asked.append(self.trt)
                engine = Path(self.trt["trt_engine_cache_path"], "model.engine")
                if engine.exists() and engine.read_text() != "sound":
                    self.names.remove(TENSORRT)
                else:
                    engine.write_text("sound")

        def get_providers(self):
            return self.names

        def run(self, *arguments):
            gain = state.fp16_gain if self.trt.get("trt_fp16_enable") else 1
            return [gain * output for output in super().run(*arguments)]

    monkeypatch.setattr(onnxruntime, "InferenceSession", StandIn)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(hardware, "gpu_name", lambda: "Orin")
    monkeypatch.setattr(hardware, "tensorrt_version", lambda: state.version)
    return state


def test_tensorrt_comes_first_with_profiles_and_keyed_engines(gpu, monkeypatch):
    session = export.session(graph())
    assert (session.provider, session.precision) == (TENSORRT, "fp16")
    shapes = [gpu.asked[0][f"trt_profile_{bound}_shapes"] for bound in ("min", "opt", "max")]
    assert shapes == ["x:1x1x4", "x:2x3x4", "x:4x9x4"]
    export.session(graph())
    export.session(graph(seed=1))
    export.session(graph(), RuntimeSettings(fp16=False))
    for change in ((hardware, "gpu_name", lambda: "H100"), (onnxruntime, "__version__", "9")):
        monkeypatch.setattr(*change)
        export.session(graph())
    gpu.version += 100
    export.session(graph())
    paths = [options["trt_engine_cache_path"] for options in gpu.asked]
    assert paths[0] == paths[1] and len(set(paths)) == len(paths) - 1 == 6


@pytest.mark.parametrize("gain", [1.1, np.nan])
def test_inexact_fp16_gives_way_to_fp32(gpu, gain):
    gpu.fp16_gain = gain
    session = export.session(graph())
    assert (session.provider, session.precision) == (TENSORRT, "fp32")
    assert session.error() < 1e-6


def test_a_damaged_engine_is_rebuilt(gpu):
    export.session(graph())
    Path(gpu.asked[0]["trt_engine_cache_path"], "model.engine").write_text("cut")
    assert export.session(graph()).provider == TENSORRT


def test_a_gpu_profile_never_slides_to_the_cpu(gpu, monkeypatch, caplog):
    gpu.starts = [CUDA, CPU]
    assert export.session(graph(), RuntimeSettings("gpu")).provider == CUDA
    with pytest.raises(ModelError, match="could only start CUDA"):
        export.session(graph(), RuntimeSettings("tensorrt"))
    gpu.starts = [CPU]
    with pytest.raises(ModelError, match="could only start CPU"):
        export.session(graph(), RuntimeSettings("gpu"))
    assert export.session(graph()).provider == CPU
    assert f"small runs on {CPU}" in caplog.text
    gpu.version = None
    with pytest.raises(ModelError, match="TensorRT 10 is not installed"):
        export.session(graph(), RuntimeSettings("tensorrt"))
    monkeypatch.setattr(hardware, "gpu_name", lambda: None)
    with pytest.raises(ModelError, match="no CUDA device"):
        export.session(graph(), RuntimeSettings("gpu"))


@pytest.mark.skipif("LEO_FULL_SIZE" not in os.environ, reason="takes 6 GB; set LEO_FULL_SIZE=1")
def test_recon_large_at_10000_points_agrees_with_torch():
    from leo_ros.evaluation.encoders import measure_random

    assert measure_random("recon", RuntimeSettings("cpu"), rounds=1)["recon_error"] < 1e-5
