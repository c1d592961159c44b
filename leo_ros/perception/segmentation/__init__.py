"""Class-agnostic instances from geometry and colour. docs/perception.md describes the method."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leo_ros.perception.lattice import Raster
from leo_ros.perception.pinhole import Pinhole, find_pinhole
from leo_ros.perception.segmentation.background import keep_objects
from leo_ros.perception.segmentation.blades import add_blades
from leo_ros.perception.segmentation.clearance import SURE, locate
from leo_ros.perception.segmentation.cloud import Cloud, open_sides
from leo_ros.perception.segmentation.grid import Grid
from leo_ros.perception.segmentation.marks import find_marks
from leo_ros.perception.segmentation.paints import split_paints
from leo_ros.perception.segmentation.parts import Parts
from leo_ros.perception.segmentation.patches import find_patches
from leo_ros.perception.segmentation.planes import Planes, find_planes
from leo_ros.perception.segmentation.rooms import Room, find_room
from leo_ros.perception.segmentation.seams import find_bridges
from leo_ros.perception.segmentation.solids import join_convex
from leo_ros.perception.segmentation.structure import Structure, find_structure
from leo_ros.perception.segmentation.surfels import Surfels
from leo_ros.perception.segmentation.wholes import FINE, join_wholes
from leo_ros.sensors.frame import Frame


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The instances of a frame and what was learned on the way, all in the sensor's frame."""

    ids: np.ndarray
    structure: Structure
    camera: Pinhole | None
    room: Room | None = None


def segment(frame: Frame, ignore: np.ndarray | None = None) -> np.ndarray:
    """Instance ids from 1, of `frame.shape`; 0 is background and support.

    `ignore` is a boolean mask of the same shape, such as the robot's own body.
    """
    raster = Raster(frame)
    return raster.restore(analyse(raster.frame, ignore=raster.mask("ignore", ignore)).ids)


def analyse(
    frame: Frame,
    masks: np.ndarray | None = None,
    ignore: np.ndarray | None = None,
    floor: float | None = None,
) -> Segmentation:
    """Find a frame's supports and instances. `masks` are instance ids to use instead.

    `floor` is the height of the floor, if earlier frames have shown a room.
    """
    if ignore is not None:
        ignore = ignore != 0
    camera = find_pinhole(frame)
    if masks is None and (room := find_room(frame, camera, ignore, floor)):
        return Segmentation(room.ids, Structure(room.level, [], [], False), camera, room)
    source = Grid(frame, camera, ignore) if camera else Cloud(frame, ignore)
    surfels, pose = source.surfels, frame.camera_to_world
    planes = find_planes(surfels)
    structure = find_structure(surfels, planes, None if pose is None else pose[2, :3])
    if masks is not None:
        used = (masks > 0) & frame.valid & (True if ignore is None else ~ignore)
        ids = np.zeros(frame.shape, np.int32)
        ids[used] = np.unique(masks[used], return_inverse=True)[1] + 1
        return Segmentation(ids, structure, camera)
    origin = np.zeros(3) if structure.level[2, 2] > 0.999 else None
    if pose is not None:
        origin = -pose[:3, 3] @ pose[:3, :3]
    return Segmentation(
        source.spread(_label(surfels, planes, structure, origin)), structure, camera
    )


def _label(
    surfels: Surfels, planes: Planes, structure: Structure, origin: np.ndarray | None
) -> np.ndarray:
    owner, clearance = locate(surfels, structure, planes.roughness)
    raised = owner < 0
    support = ~raised & (owner < (1 if structure.on_table else len(structure.supports)))
    noisy = planes.roughness * planes.spacing > FINE
    flat, marks, floors, flanks = find_marks(surfels, support, raised, clearance, noisy)
    raised[flat[floors | flanks]] = True
    # In noisy depth a tray's floor or a blade is level with the table. Colour vouches for them.
    clearance[flat[floors]], clearance[flat[flanks]] = 0.8 * SURE, 1.1 * SURE
    index = np.flatnonzero(raised)
    labels = np.zeros(len(owner), np.int32)
    if len(index):
        labels[index] = _objects(surfels.select(index), clearance[index], planes, structure, origin)
    labels[flat[marks >= 0]] = labels.max(initial=0) + 1 + marks[marks >= 0]
    if noisy:
        add_blades(surfels, labels, support, clearance)
    return labels


def _objects(
    surfels: Surfels,
    clearance: np.ndarray,
    planes: Planes,
    structure: Structure,
    origin: np.ndarray | None,
) -> np.ndarray:
    """Labels from 1 for the surfels that stand clear of the structure; 0 for those of no object."""
    if surfels.camera:
        outward = surfels.camera.eye.astype(np.float32) - surfels.points
    else:
        outward = open_sides(surfels, structure.level)
    patches = find_patches(surfels, outward, planes)
    parts = Parts(surfels, patches, clearance, structure.level)
    join_convex(parts)
    if surfels.camera or structure.supports:
        join_wholes(parts, find_bridges(surfels, patches) if surfels.camera else None)
    else:  # a scan of things with no scene round them: whatever is connected is one
        parts.join(parts.seams.first, parts.seams.second)
    keep = keep_objects(surfels, parts, clearance, structure, origin)
    return split_paints(surfels, parts, (keep * np.cumsum(keep))[parts.labels])
