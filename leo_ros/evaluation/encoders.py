"""Each encoder at the papers' size, on ONNX Runtime beside torch eager in fp32.

SigLIP has its real weights. The others have random ones, which take the same time.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from tqdm import tqdm

from leo_ros.evaluation.timing import race
from leo_ros.models import export, hardware, llm, siglip_export
from leo_ros.models.cache import cache_root
from leo_ros.models.export import Graph
from leo_ros.models.leo import encoders
from leo_ros.models.leo.config import ImageConfig, PointNetConfig, SceneConfig
from leo_ros.models.leo.image_encoder import ImageEncoder
from leo_ros.models.leo.pointnet import PointNet
from leo_ros.models.leo.scene_encoder import SceneEncoder
from leo_ros.models.runtime import RuntimeSettings, Session
from leo_ros.models.shapellm.config import LARGE
from leo_ros.models.shapellm.encoder import recon_graph
from leo_ros.models.shapellm.recon import Recon
from leo_ros.models.siglip import Siglip
from leo_ros.profiles import load_profile

RANDOM: dict[str, Callable[[], Graph]] = {
    "pointnet": lambda: encoders.pointnet_graph(PointNet(PointNetConfig()), PointNetConfig()),
    "spatial": lambda: encoders.scene_graph(SceneEncoder(SceneConfig()), SceneConfig()),
    "convnext": lambda: encoders.image_graph(ImageEncoder(ImageConfig())),
    "recon": lambda: recon_graph(Recon(LARGE)),
}


def benchmark(episodes: int = 5, profile: str = "nano") -> dict[str, float]:
    """For each encoder: `_ms` and `_torch_ms` an input, their `_ratio`, and relative `_error`."""
    settings = load_profile(profile).runtime
    torch.set_num_threads(hardware.cpu_threads())
    figures: dict[str, float] = {}
    for name in tqdm(["siglip_image", "siglip_text", *RANDOM], "encoders", disable=None):
        if name in RANDOM:
            measured = measure_random(name, settings, episodes)
        else:
            kind = name.removeprefix("siglip_")
            tower = Siglip(settings).tower(kind)
            measured = _compare(siglip_export.graph(kind), tower, settings, episodes)
        figures |= {f"{name}_{key}": value for key, value in measured.items()}
    return figures


def measure_random(name: str, settings: RuntimeSettings, rounds: int) -> dict[str, float]:
    torch.manual_seed(0)
    graph = RANDOM[name]()
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_root()) as folder:  # /tmp may be too small.
        export.write(graph, Path(folder))
        return _compare(graph, Session(Path(folder), settings), settings, rounds)


@torch.inference_mode()
def _compare(
    graph: Graph, session: Session, settings: RuntimeSettings, rounds: int
) -> dict[str, float]:
    device = llm.placement(settings, 32, torch.float32).device
    module, arrays = graph.module.eval().to(device), list(graph.inputs.values())

    def eager() -> object:
        result = module(*(torch.from_numpy(array).to(device) for array in arrays))
        return [x.cpu() for x in (result if isinstance(result, tuple) else [result])]

    ms = race({"ms": lambda: session(*arrays), "torch_ms": eager}, rounds)
    ms = {name: value / len(arrays[0]) for name, value in ms.items()}
    return ms | {"ratio": ms["torch_ms"] / ms["ms"], "error": session.error()}
