"""Textured meshes from a folder, prepared for the simulator."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial import ConvexHull, QhullError

from leo_ros.errors import InputError
from leo_ros.sim.camera import Texture
from leo_ros.sim.shapes import Mesh
from leo_ros.skills.poses import plane_axes

_SUFFIXES = (".obj", ".glb", ".gltf")
_PIECES = 8
_TEXELS = 512


@dataclass(frozen=True, eq=False)
class Scan:
    """Centred on its box, with its long side along x."""

    mesh: Mesh
    texture: Texture
    size: np.ndarray
    hulls: tuple[np.ndarray, ...]
    """Vertices of the convex pieces that stand for it in collisions."""
    volume: float


def find_scans(folder: Path) -> list[tuple[str, Path]]:
    """(name, file) for each mesh in the folder, and for the first in each of its subfolders.

    The name is that of the file or subfolder, unless `index.json` maps that to {"name": ...}.
    """
    if not folder.is_dir():
        raise InputError(f"There is no folder of meshes at {folder}.")
    index = folder / "index.json"
    try:
        entries = json.loads(index.read_bytes()) if index.exists() else {}
        names = {key: str(entry["name"]) for key, entry in entries.items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f'{index} must map each mesh to {{"name": ...}}: {error!r}') from error
    found = []
    for entry in sorted(folder.iterdir()):
        key, files = (entry.name, entry.rglob("*")) if entry.is_dir() else (entry.stem, [entry])
        meshes = [f for f in files if f.suffix.lower() in _SUFFIXES and f.name[0] != "."]
        if meshes and not key.startswith((".", "__")):
            found.append((names.get(key, re.sub(r"[_\s-]+", " ", key).lower()), min(meshes)))
    if not found:
        raise InputError(f"{folder} holds no {', '.join(_SUFFIXES)} mesh.")
    return found


@cache
def load_scan(file: Path, longest: float) -> Scan:
    """Reads a mesh in metres, z up (glTF: y up), and shrinks it if a side exceeds `longest`."""
    import trimesh

    try:
        loaded = trimesh.load(file, force="mesh", process=False)
        vertices, triangles = np.array(loaded.vertices), np.array(loaded.faces)  # type: ignore[attr-defined]
        ConvexHull(vertices)
    except (ValueError, IndexError, KeyError, QhullError) as error:
        raise InputError(f"{file} is not a solid mesh: {str(error)[:100]}") from error
    material = getattr(loaded.visual, "material", None)  # type: ignore[attr-defined]
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    uv = getattr(loaded.visual, "uv", None)  # type: ignore[attr-defined]
    if image is None or uv is None:
        raise InputError(f"{file} has no texture.")
    if file.suffix.lower() != ".obj":
        vertices = vertices[:, [0, 2, 1]] * (1, -1, 1)
    _, (length, width), angle = cv2.minAreaRect(vertices[:, :2].astype(np.float32))
    vertices[:, :2] = vertices[:, :2] @ plane_axes(np.radians(angle + 90 * (width > length)))
    vertices -= (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    vertices *= min(1.0, longest / np.ptp(vertices, axis=0).max())
    corners, hull = vertices[triangles], ConvexHull(vertices)
    volume = min(abs(np.linalg.det(corners).sum()) / 6, hull.volume)
    hulls = [vertices[hull.vertices]]
    if volume < 0.7 * hull.volume and len(triangles) > 50 * _PIECES:
        labels = kmeans2(corners.mean(axis=1), _PIECES, minit="++", seed=0)[1]
        pieces = [corners[labels == label].reshape(-1, 3) for label in np.unique(labels)]
        thick = [piece for piece in pieces if np.linalg.eigvalsh(np.cov(piece.T))[0] > 1e-8]
        hulls = [piece[ConvexHull(piece).vertices] for piece in thick] or hulls
    # Texels far finer than a pixel would alias.
    image = image.convert("RGB").reduce(max(max(image.size) // _TEXELS, 1))
    texture = Texture(np.array(uv, np.float32), np.asarray(image))
    return Scan(Mesh(vertices, triangles), texture, np.ptp(vertices, axis=0), tuple(hulls), volume)
