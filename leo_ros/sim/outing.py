"""The agent driving in a simulated house. It is given rendered frames and odometry alone."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from leo_ros.agent import Agent
from leo_ros.sim.rover import RADIUS, Rover
from leo_ros.skills import driving
from leo_ros.skills.driving import Driver, Limits
from leo_ros.skills.search import Decision, Search
from leo_ros.skills.token_search import TokenSearch

LIMITS = Limits(radius=RADIUS)
STEP, TURN = 0.25, np.radians(30)
"""A frame is taken, and a step counted, after this much way or turning."""
_TICK, _PATIENCE = 0.05, 40


def drive(agent: Agent, rover: Rover, search: Search | TokenSearch) -> Iterator[Decision]:
    """One decision for each step, until the robot has arrived. Raises NotFound."""
    driver = Driver(LIMITS)
    while True:
        agent.observe(rover.render()[0])
        floor = agent.floor()
        decision = search.decide(agent.scene(), floor, rover.odometry)
        yield decision
        if decision.stage == "arrived":
            return
        done = 0.0
        for _ in range(_PATIENCE):
            forward, turn = driver.steer(rover.odometry, decision.route, floor, _TICK)
            rover.drive(forward, turn, _TICK)
            done += _TICK * max(forward / STEP, abs(turn) / TURN)
            if done >= 1 or driving.arrived(rover.odometry, decision.route):
                break
