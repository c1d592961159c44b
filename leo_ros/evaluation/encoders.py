"""Each encoder at the papers' size, on ONNX Runtime beside torch eager in fp32.

SigLIP has its real weights. The others have random ones, which take the same time.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from tqdm import tqdm

from leo_ros.evaluation.limits import floor_ms
from leo_ros.evaluation.timing import measure, versus
from leo_ros.models import export, hardware, llm, runtime, siglip_export
from leo_ros.models.cache import cache_root
from leo_ros.models.export import Graph
from leo_ros.models.leo import encoders, inputs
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
from leo_ros.sim import articulated
from leo_ros.sim.articulated import scans

RANDOM: dict[str, Callable[[], Graph]] = {
    "pointnet": lambda: encoders.pointnet_graph(PointNet(PointNetConfig()), PointNetConfig()),
    "spatial": lambda: encoders.scene_graph(SceneEncoder(SceneConfig()), SceneConfig()),
    "convnext": lambda: encoders.image_graph(ImageEncoder(ImageConfig())),
    "recon": lambda: recon_graph(Recon(LARGE)),
}
_ROUNDS = {"spatial": 3.0, "recon": 0.4}
"""Factors on `episodes`, for the quickest and the slowest."""
_FEW = 8
_REST = 0.03
"""Seconds between calls. torch's threads spin on after one, and would slow the next."""


def benchmark(episodes: int = 7, seed: int = 0, profile: str = "nano") -> dict[str, float]:
    """One image, text or cloud, or a scene of 60 objects (`_small`: 8), and the worst ratio."""
    settings = load_profile(profile).runtime
    torch.set_num_threads(hardware.cpu_threads())
    figures: dict[str, float] = {}
    for kind in ("image", "text"):
        graph, tower = siglip_export.graph(kind), Siglip(settings).tower(kind)
        arrays = [array[-1:] for array in graph.inputs.values()]
        figures |= _compare(f"siglip_{kind}", graph, tower, arrays, settings, episodes)
    figures["siglip_ratio"] = min(figures["siglip_image_ratio"], figures["siglip_text_ratio"])
    for name in tqdm(RANDOM, "encoders", disable=None):
        figures |= measure_random(name, settings, round(episodes * _ROUNDS.get(name, 1)) or 1, seed)
    return figures | {"encoder_ratio": min(x for key, x in figures.items() if "_ratio" in key)}


def measure_random(
    name: str, settings: RuntimeSettings, rounds: int, seed: int = 0
) -> dict[str, float]:
    torch.manual_seed(seed)
    graph, figures = RANDOM[name](), dict[str, float]()
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_root()) as folder:  # /tmp may be too small.
        export.write(graph, Path(folder))
        session = Session(Path(folder), settings)
        for key, arrays in _cases(name, graph, seed).items():
            figures |= _compare(key, graph, session, arrays, settings, rounds)
    return figures


def _cases(name: str, graph: Graph, seed: int) -> dict[str, Sequence[np.ndarray]]:
    arrays = list(graph.inputs.values())
    if name == "spatial":
        return {"spatial_small": [*(x[:, :_FEW] for x in arrays[:3]), arrays[3]], name: arrays}
    if name != "pointnet":
        return {name: arrays}
    # How full its balls are depends on the shapes, so these are whole objects of every kind.
    rng, config = np.random.default_rng(seed), PointNetConfig()
    things = [articulated.make(rng) for _ in range(SceneConfig.max_objects)]
    scanned = (scans.surface(thing, rng, config.points)[:2] for thing in things)
    clouds = np.array([inputs.object_cloud(*scan, np.arange(config.points)) for scan in scanned])
    return {
        "pointnet_small": inputs.group(clouds[:_FEW], config),
        name: inputs.group(clouds, config),
    }


@torch.inference_mode()
def _compare(
    name: str,
    graph: Graph,
    session: Session,
    arrays: Sequence[np.ndarray],
    settings: RuntimeSettings,
    rounds: int,
) -> dict[str, float]:
    """With `_error`, which is relative to torch, and on a CPU `_floor_ms`."""
    device = llm.placement(settings, 32, torch.float32).device
    fed = encoders.cut_balls if graph.name == "pointnet" else lambda *arrays: arrays
    step = graph.ranges["batch"][1]

    def eager(module: nn.Module, given: Sequence[np.ndarray]) -> list[np.ndarray]:
        """In batches like ours. A larger one would leave the processor's cache, and be slower."""
        results = [
            module(*(torch.from_numpy(x[i : i + step]).to(device) for x in given))
            for i in range(0, len(given[0]), step)
        ]
        pieces = zip(*(x if isinstance(x, tuple) else [x] for x in results), strict=True)
        return [torch.cat(output).cpu().numpy() for output in pieces]

    def ours() -> list[np.ndarray]:
        return session(*fed(*arrays))

    plain = partial(eager, graph.module.eval().to(device), arrays)
    times = measure({"ours": ours, "peer": plain}, rounds, partial(time.sleep, _REST))
    figures = versus(name, *times.values())
    figures[f"{name}_error"] = runtime.relative_error(ours(), plain())
    if session.provider == runtime.CPU:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            eager((graph.folded or graph.module).to(device).requires_grad_(False), fed(*arrays))
        figures[f"{name}_floor_ms"] = floor_ms(0, counter.get_total_flops(), session.precision)
    return figures
