"""The paper's action tokens, as nano writes them."""

import numpy as np
import pytest

import leo_ros
from leo_ros.models.leo import token_head
from leo_ros.models.leo.actions import NOWHERE, PIXEL, TablePose
from leo_ros.sim.tasks import make_episode
from leo_ros.sim.trial import play
from leo_ros.skills.grips import NoGrip


@pytest.fixture(scope="module")
def agent():
    return leo_ros.Agent("nano-tokens")


def test_the_history_is_the_last_four_steps_padded_in_front():
    steps = [(TablePose(0.3 + 0.05 * i, 0.1, 0), TablePose(0.5, -0.2, i)) for i in range(6)]
    spelt = [token_head.spell(step) for step in steps]
    assert token_head.history(steps) == [token for step in spelt[2:] for token in step]
    assert token_head.history(steps[:1]) == 3 * token_head.spell((NOWHERE, NOWHERE)) + spelt[0]


def test_it_fills_a_bowl_with_poses_on_its_bins(agent):
    episode = make_episode("bowls", "unseen", 1000)
    ((_, result),) = play(agent, episode)
    assert episode.reward() == 1
    bins = np.array([pose.position[:2] for x in result.actions for pose in (x.pick, x.place)])
    assert np.allclose(bins / PIXEL, np.round(bins / PIXEL), atol=1e-3)


def test_it_refuses_what_it_was_not_trained_for(agent):
    episode = make_episode("bowls", "unseen", 1000)
    agent.reset()
    agent.observe(episode.world.render(episode.camera)[0])
    with pytest.raises(NoGrip, match="token head"):
        agent.act(episode.instruction().replace(" in ", " left of "))
