"""Other people's articulated objects, in the generator's form. They serve for scoring only."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.perception.oriented import Box, rigid, transform
from leo_ros.perception.parts import LABELS, Joint, Part
from leo_ros.sim.articulated.model import Articulated, Solid
from leo_ros.sim.shapes import Mesh

_CATEGORY = {label: category for category, label in reversed(LABELS.items())}
ANNOTATION = "link_annotation_gapartnet.json"


def modelled(folder: Path) -> Iterator[Articulated]:
    """The MuJoCo models of `data/articulated`: their visible geoms, at joint position 0."""
    import mujoco

    labels = yaml.safe_load(Path(__file__).with_name("modelled_parts.yaml").read_bytes())
    for file in sorted(folder.glob("*/*/model.xml")):
        model = mujoco.MjModel.from_xml_path(str(file))
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        solids = {}
        for geom in np.flatnonzero((model.geom_group < 3) & (model.geom_type > 1)).tolist():
            material = model.geom_matid[geom]
            paint = model.geom_rgba[geom] if material < 0 else model.mat_rgba[material]
            red, green, blue, _ = 255 * paint.clip(0, 1)
            vertices, triangles = _geom(model, geom)
            vertices = vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
            solids[geom] = Solid(
                Mesh(vertices, triangles), (int(red), int(green), int(blue)), 0, -1
            )
        parts = []
        for label, joint, *geoms in labels.get(file.parent.name, ()):
            box = Box.around(np.concatenate([solids[g].mesh.vertices for g in geoms]), np.eye(3))
            slides = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
            moves = Joint("slide" if slides else "hinge", data.xaxis[joint], data.xanchor[joint])
            parts.append(Part(_CATEGORY[label], box, moves))
        yield _thing(file.parent.name, list(solids.values()), parts)


def _geom(model: Any, geom: int) -> Mesh:
    from trimesh import creation

    size, kind = model.geom_size[geom], int(model.geom_type[geom])
    if kind == 7:
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        return Mesh(
            vertices, model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        )
    shape = {
        2: lambda: creation.icosphere(2, size[0]),
        3: lambda: creation.capsule(2 * size[1], size[0], (12, 12)),
        4: lambda: creation.icosphere(2).apply_scale(size),
        5: lambda: creation.cylinder(size[0], 2 * size[1]),
        6: lambda: creation.box(2 * size),
    }[kind]()
    return Mesh(shape.vertices - shape.bounds.mean(0), np.array(shape.faces))


def gapartnet(folder: Path) -> Iterator[Articulated]:
    """GAPartNet's PartNet-Mobility assets, each in a folder of its own, at rest."""
    files = sorted(folder.glob(f"*/{ANNOTATION}"))
    if not files:
        raise InputError(f"{folder} holds no GAPartNet asset: no */{ANNOTATION}")
    yield from map(asset, files)


def asset(file: Path) -> Articulated:
    """The asset that has this annotation file."""
    import trimesh

    robot = ElementTree.parse(file.with_name("mobility_annotation_gapartnet.urdf")).getroot()
    solids = []
    for link in robot.iterfind("link"):
        for visual in link.iterfind("visual"):
            pose = _link_pose(robot, link.attrib["name"]) @ _origin(visual)
            for name in (mesh.attrib["filename"] for mesh in visual.iter("mesh")):
                scene: Any = trimesh.load_scene(file.parent / name)
                for mesh in scene.dump():
                    paint = getattr(mesh.visual, "material", mesh.visual).main_color
                    placed = Mesh(transform(pose, np.array(mesh.vertices)), np.array(mesh.faces))
                    solids.append(Solid(placed, (paint[0], paint[1], paint[2]), 0, -1))
    parts = [
        Part(link["category"], Box.from_corners(np.array(link["bbox"])))
        for link in json.loads(file.read_bytes())
        if link["is_gapart"]
    ]
    return _thing(json.loads(file.with_name("meta.json").read_bytes())["model_cat"], solids, parts)


def _link_pose(robot: ElementTree.Element, link: str) -> np.ndarray:
    for joint in robot.iterfind(f"joint/child[@link='{link}']/.."):
        return _link_pose(robot, next(joint.iter("parent")).attrib["link"]) @ _origin(joint)
    return np.eye(4)


def _origin(element: ElementTree.Element) -> np.ndarray:
    given = next((origin.attrib for origin in element.iterfind("origin")), {})
    offset, angles = (np.array(given.get(key, "0 0 0").split(), float) for key in ("xyz", "rpy"))
    return rigid(Rotation.from_euler("xyz", angles).as_matrix(), offset)


def _thing(name: str, solids: list[Solid], parts: list[Part]) -> Articulated:
    return Articulated(name, tuple(solids), (), tuple(parts), (-1,) * len(parts))
