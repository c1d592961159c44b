"""ShapeLLM's pipelines: questions from four views of a mesh, and questions about parts."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from leo_ros.errors import InputError
from leo_ros.models.shapellm import boxes
from leo_ros.perception.vocabulary import plural
from leo_ros.sim import articulated
from leo_ros.sim.camera import Camera, Model, Stage, Texture, look_at
from leo_ros.sim.shapes import Mesh
from leo_ros_training.datasets import instructions
from leo_ros_training.datasets.files import opened
from leo_ros_training.datasets.samples import ObjectSample
from leo_ros_training.generation import prompts
from leo_ros_training.generation.chat import Chat
from leo_ros_training.generation.journal import Job, Record
from leo_ros_training.generation.scenes import ask

MESHES = (".obj", ".glb", ".gltf")
VIEW = 336
_EYES = ((-2.8, 0, 1.1), (0, -2.8, 1.1), (2.8, 0, 1.1), (0, 2.8, 1.1))


def staged(path: Path) -> Stage:
    """A mesh in the unit sphere, with z up. glTF has y up; an OBJ is taken as it is."""
    import trimesh

    with opened(path):
        scene: Any = trimesh.load_scene(path)
        meshes = [x for x in scene.dump() if len(getattr(x, "faces", ()))]
        if not meshes:
            raise InputError("it holds no triangles")
        axes = np.eye(3) if path.suffix.lower() == ".obj" else [[1, 0, 0], [0, 0, 1], [0, -1, 0]]
        middle, radius = scene.bounds.mean(0), np.linalg.norm(scene.extents) / 2
        models = [
            Model(Mesh((x.vertices - middle) / radius @ axes, np.array(x.faces)), _paint(x.visual))
            for x in meshes
        ]
    return Stage(models, shadows=False)


def _paint(visual: Any) -> Any:
    material = getattr(visual, "material", visual)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is None or visual.uv is None:
        return tuple(material.main_color[:3])
    return Texture(np.array(visual.uv), np.array(image.convert("RGB")))


def views(stage: Stage) -> list[np.ndarray]:
    images = []
    for eye in _EYES:
        frame, _ = Camera(look_at(eye, (0, 0, 0)), VIEW, VIEW, 0.72).capture(stage)
        assert frame.rgb is not None
        images.append(np.where(np.isfinite(frame.xyz[..., 2:]), frame.rgb, np.uint8(255)))
    return images


def cloud(stage: Stage, rng: np.random.Generator) -> np.ndarray:
    """(N, 6): where rays from all round first meet the mesh, and its paint there from 0 to 1."""
    corners = np.concatenate([model.mesh.vertices for model in stage.models])
    aims = rng.uniform(corners.min(0), corners.max(0), (4 * instructions.POINTS, 3))
    ways = rng.normal(size=aims.shape)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    rays = np.hstack([aims - 2.5 * ways, ways]).astype(np.float32)
    depth, _, _, paint = stage.trace(rays)
    rows = np.hstack([rays[:, :3] + rays[:, 3:] * depth[:, None], paint / 255])
    return rows[depth > 0][: instructions.POINTS]


def _saved(out: Path, name: str, rows: np.ndarray) -> str:
    (out / "clouds").mkdir(exist_ok=True)
    np.save(out / (file := f"clouds/{name}.npy"), rows.astype(np.float32))
    return file


def view_jobs(meshes: Path, out: Path, tokens: int) -> Iterator[tuple[str, Job]]:
    def write(name: str, chat: Chat, rng: np.random.Generator) -> Record:
        stage = staged(meshes / name)
        aspects = "\n".join(f"{i}. {aspect}" for i, aspect in enumerate(prompts.ASPECTS, 1))
        reply = ask(chat, prompts.VIEWS, aspects, rng, tokens, views(stage))
        written = dict.fromkeys(prompts.exchanges(prompts.VIEWS, reply))
        samples = [{"question": x.question, "answer": x.answer} for x in written]
        file = _saved(out, f"{Path(name).stem}-{zlib.crc32(name.encode()):08x}", cloud(stage, rng))
        return {"cloud": file, "raw": reply.text, "samples": samples, "refined": {}}

    found = (x for x in sorted(meshes.rglob("[!.]*")) if x.suffix.lower() in MESHES)
    for name in (path.relative_to(meshes).as_posix() for path in found):
        yield name, partial(write, name)


def part_jobs(data: Path | None, count: int, out: Path, tokens: int) -> Iterator[tuple[str, Job]]:
    """On GAPartNet's assets in `data`, or else on `count` pieces of generated furniture."""

    def write(
        read: Callable[[], ObjectSample], label: str, chat: Chat, rng: np.random.Generator
    ) -> Record:
        sample = read()
        assert sample.boxes is not None and sample.colors is not None
        parts = f"{len(sample.boxes)} {label if len(sample.boxes) == 1 else plural(label)}"
        reply = ask(chat, prompts.PARTS, f"Object: {sample.category}\nParts: {parts}", rng, tokens)
        written = dict.fromkeys(prompts.exchanges(prompts.PARTS, reply))
        where = boxes.write(sample.boxes)
        samples = [
            {"question": x.question, "answer": x.answer.replace(prompts.BOX, where)}
            for x in written
            if x.answer.count(prompts.BOX) == 1
            and label in x.answer.lower()
            and prompts.BOX not in x.question
            and not boxes.BOX.search(x.answer)
        ]
        file = _saved(out, sample.id, np.hstack([sample.points, sample.colors]))
        refined = {"unusable": len(written) - len(samples)}
        return {"cloud": file, "raw": reply.text, "samples": samples, "refined": refined}

    def generated(number: int, chat: Chat, rng: np.random.Generator) -> Record:
        thing = articulated.make(rng)
        while not thing.parts:
            thing = articulated.make(rng)
        thing = articulated.ajar(thing, rng)
        label = str(rng.choice(sorted({part.label for part in thing.parts})))
        return write(partial(instructions.about_parts, str(number), thing, label), label, chat, rng)

    if data is None:
        yield from ((str(number), partial(generated, number)) for number in range(count))
        return
    assets = instructions.gapartnet_assets(data, "all")
    for i, (path, label) in enumerate(assets.rows):
        yield f"{path.parent.name}|{label}", partial(write, partial(assets.__getitem__, i), label)
