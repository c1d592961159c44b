"""Objects, answers, actions and parts, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from leo_ros.cli.common import Output

if TYPE_CHECKING:
    import numpy as np

    from leo_ros.agent import Answer
    from leo_ros.perception.oriented import Pose
    from leo_ros.perception.parts import Part
    from leo_ros.perception.scene import Scene
    from leo_ros.skills.manipulation import Action


def objects_output(scene: Scene) -> Output:
    names = ("id", "label", "color", "center", "size", "orientation")
    value = [{name: getattr(thing, name) for name in names} for thing in scene.objects]
    rows = [f"{'id':>4}  {'object':24}  {f'centre in {scene.frame_id} (m)':21}  size (m)"]
    for thing in scene.objects:
        box = f"{_numbers(thing.center)}  {_numbers(thing.size)}"
        rows.append(f"{thing.id:4}  {thing.title:24}  {box}")
    return Output(value, "\n".join(rows) if value else "No objects.")


def answer_output(answer: Answer) -> Output:
    value = {"text": answer.text, "object_ids": answer.object_ids, "boxes": answer.boxes}
    return Output(value, answer.text)


def action_output(action: Action | None, scene: Scene) -> Output:
    if action is None:
        return Output(None, "Nothing is left to do.")
    value = {name: getattr(action, name) for name in ("primitive", "object_id", "destination_id")}
    value["frame_id"] = scene.frame_id
    names = {thing.id: thing.title for thing in scene.objects}
    rows = [f"{action.primitive}, in the frame {scene.frame_id}"]
    for name, id in (("pick", action.object_id), ("place", action.destination_id)):
        value[name] = pose = getattr(action, name)
        if pose is not None:
            value[name], text = _pose(pose)
            thing = f"  {names[id]} (id {id})" if id in names else ""
            rows.append(f"  {name:5}  {text}{thing}")
    if action.path:
        value["path"] = [_pose(pose)[0] for pose in action.path]
    return Output(value, "\n".join(rows))


def parts_output(parts: Sequence[Part], frame_id: str) -> Output:
    names = "label", "category", "score", "object_id", "corners", "size", "motion", "axis", "pivot"
    values, rows = [], [f"{len(parts)} part{'s' * (len(parts) != 1)}, in the frame {frame_id}"]
    for number, part in enumerate(parts, 1):
        pose, placed = _pose(part.pose)
        grasp, held = (None, "none") if part.grasp is None else _pose(part.grasp)
        own = {name: getattr(part, name) for name in names}
        values.append(own | {"opened": part.joint.opened, "pose": pose, "grasp": grasp})
        pivot = "" if part.pivot is None else f"  pivot {_numbers(part.pivot)}"
        opened = "" if part.motion == "fixed" else f"  opened {part.joint.opened:.2f}"
        rows += [
            f"{number} {part.label} ({part.category}), score {part.score:.2f}",
            f"  box    {placed}  size {_numbers(part.size)}",
            f"  {part.motion:5}  axis {_numbers(part.axis)}{pivot}{opened}",
            f"  grasp  {held}",
        ]
    return Output({"frame_id": frame_id, "parts": values}, "\n".join(rows))


def _pose(pose: Pose) -> tuple[dict[str, np.ndarray], str]:
    value = {"position": pose.position, "orientation": pose.orientation}
    return value, f"xyz {_numbers(pose.position)}  xyzw {_numbers(pose.orientation)}"


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{round(value, 3) + 0.0:6.3f}" for value in values)
