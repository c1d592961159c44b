"""Faults while an arm or a base is moving."""

from __future__ import annotations

import signal
from collections.abc import Callable
from functools import partial

import psutil
from std_srvs.srv import SetBool

from leo_ros.msg import Status
from leo_ros.nodes.faults.rigs import MovingRig, require, require_status

_CAUSES = {
    "perception": ("the scene is stale", "no publisher on leo/scene"),
    "agent": ("heartbeat",),
    "simulator": ("no arm node",),
    "drive": ("no base node",),
    "house": ("no usable",),
}
"""What the other nodes say when that one has died."""


def faults(*own_nodes: str) -> dict[str, Callable[[MovingRig], None]]:
    """For a robot with these nodes beside perception and the agent."""
    return {
        "second_goal": second_goal,
        "camera_lost": camera_lost,
        **{f"{name}_killed": partial(killed, name) for name in ("perception", "agent", *own_nodes)},
        "ctrl_c": ctrl_c,
    }


def second_goal(rig: MovingRig) -> None:
    """It is refused, the first goes on, and the second is not begun afterwards."""
    first = rig.set_to_work()
    require_status(rig.finish(rig.send()), Status.BUSY)
    first.cancel_goal_async()
    require_status(rig.finish(first), Status.CANCELED, Status.OK)
    rig.await_rest()


def camera_lost(rig: MovingRig) -> None:
    handle = rig.set_to_work()
    rig.call(SetBool, "leo/sim/camera", data=False)
    require_status(rig.finish(handle), Status.STALE_SCENE, Status.STALE_SENSOR)
    rig.await_rest()
    rig.await_diagnosis("no message has arrived")
    rig.call(SetBool, "leo/sim/camera", data=True)


def killed(name: str, rig: MovingRig) -> None:
    """The goal ends, the robot stops, and the node's successor does not take the goal up."""
    handle = rig.set_to_work()
    rig.kill(name)
    if name != "agent":
        status = rig.finish(handle).status
        require(status.code not in (Status.OK, Status.INTERNAL_ERROR), f"the goal ended {status}")
    if name not in ("simulator", "house"):  # Those are the robot.
        rig.await_rest()
    rig.await_diagnosis(*_CAUSES[name])
    rig.start(name)


def ctrl_c(rig: MovingRig) -> None:
    rig.set_to_work()
    nodes, rig.processes.running = rig.processes.running, {}
    processes = [psutil.Process(node.pid) for node in nodes.values()]
    processes += [child for process in processes for child in process.children(recursive=True)]
    for node in nodes.values():
        node.send_signal(signal.SIGINT)
    ended, left = psutil.wait_procs(processes, 30)
    for process in left:
        process.kill()
    require(not left, f"{len(left)} processes are left")
    require(not any(process.returncode for process in ended), "a node ended with an error")
    rig.require_quiet_logs(*nodes)
