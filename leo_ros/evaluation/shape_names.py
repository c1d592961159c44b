"""Zero-shot naming of scanned objects by the small ReCon++, against SigLIP's text embeddings."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from leo_ros.agent import Agent
from leo_ros.sim.scans import find_scans


def evaluate(data: Path, seed: int = 0, profile: str = "nano") -> dict[str, float]:
    import trimesh

    agent, named = Agent(profile), find_scans(data / "meshes" / "ycb")
    names = sorted({name for name, _ in named})
    classes, ranks = np.array([agent.recogniser.text(name) for name in names]), []
    for name, file in named:
        mesh = trimesh.load_mesh(file)
        points, _, colors = trimesh.sample.sample_surface(mesh, 4096, sample_color=True, seed=seed)
        scores = agent.inspector.runner.encoder.classify(points, colors[:, :3], classes)
        ranks.append(int((scores > scores[names.index(name)]).sum()))
    shares = {f"top{k}": float(np.mean(np.array(ranks) < k)) for k in (1, 3, 5)}
    return shares | {"chance": 1 / len(names), "objects": len(ranks)}
