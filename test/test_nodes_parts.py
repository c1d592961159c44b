"""Parts over DDS: grounding and opening, with each node in its own process."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

from dataclasses import replace

import numpy as np
from test_nodes_arm import ARM_IN_MAP, FAST, REAL_TIME, Rig
from test_opening import cupboard, parts_of
from visualization_msgs.msg import MarkerArray

from leo_ros.msg import Status
from leo_ros.nodes import arm_messages, convert, part_messages
from leo_ros.nodes.base import latched
from leo_ros.perception.oriented import iou
from leo_ros.sim.openings import chest
from leo_ros.skills import holds

pytestmark = pytest.mark.ros


def test_parts_survive_their_messages():
    parts = parts_of(cupboard().opened([0, 0.1, 0.4]), lambda p: replace(p, grasp=holds.grasp(p)))
    again = part_messages.read(part_messages.write(parts))
    for old, new in zip(parts, again, strict=True):
        assert (new.category, new.motion, new.object_id) == (old.category, old.motion, 1)
        assert new.corners == pytest.approx(old.corners)
        assert new.joint.by(-new.joint.opened) == pytest.approx(old.joint.by(-old.joint.opened))
        assert new.grasp.position == pytest.approx(old.grasp.position)
    assert [part.parent for part in again] == [None, again[0], None, again[2]]
    assert part_messages.write(parts[1:2])[0].parent == -1


def test_the_nodes_find_and_open_a_drawer():
    top, handle = chest().world.piece().parts[-2:]
    with Rig.running() as rig:
        shown = []
        rig.node.create_subscription(MarkerArray, "leo/part_markers", shown.append, latched())
        rig.begin(FAST, "chest")
        assert rig.scene.header.frame_id == "odom" and ARM_IN_MAP[:3, 3].any()

        reply = convert.require(rig.ground("the handle of the top drawer"))
        (found,) = part_messages.read(reply.parts)
        assert reply.header.frame_id == "world" and iou(found.corners, handle.corners) > 0.25
        assert found.motion == "slide" and found.axis @ top.axis > np.cos(np.radians(10))
        assert handle.box.contains(found.grasp.position, 0.01)
        rig.until(lambda: shown and len(shown[-1].markers) > 1, "the markers")
        assert {"boxes", "joints", "grasps"} < {marker.ns for marker in shown[-1].markers}
        assert len(rig.ground("the drawers").parts) == 3
        assert rig.ground("the buttons").status.code == Status.NOT_FOUND
        assert rig.ground(" ").status.code == Status.INVALID_INPUT
        counted = rig.ask("How many drawers does it have?", object_id=found.object_id)
        assert "3" in counted.answer or "three" in counted.answer

        vague = rig.manipulate("open the drawer")
        assert (vague.status.code, vague.steps) == (Status.AMBIGUOUS, 0)
        result = convert.require(rig.manipulate("open the top drawer"))
        action = arm_messages.read_action(result)
        assert (action.primitive, result.held_id) == ("open", 0)
        assert action.path[-1].position == pytest.approx(action.place.position)
        rig.until(lambda: rig.last["leo/sim/episode"].reward == 1, "the true reward", 20)

        rig.begin(REAL_TIME, "chest")
        stages = []
        goal = rig.send_goal("open the top drawer", feedback=lambda f: stages.append(f.stage))
        ended = goal.get_result_async()
        rig.until(lambda: "open" in stages or ended.done(), "the pull")
        rig.stop()
        stopped = rig.result(ended, "the goal's result").result
        assert stopped.status.code == Status.STOPPED and stopped.held_id
        rig.resume()
        rig.after(0.5)
        assert rig.last["leo/held"].jointed and rig.last["leo/arm/state"].moving
        convert.require(rig.put_back())
        rig.until(lambda: not rig.last["leo/arm/state"].moving, "the arm's rest", 20)
