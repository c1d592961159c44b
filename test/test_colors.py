"""Colour names under a camera whose exposure and tint are off."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from leo_ros.perception.colors import NEUTRAL, name_color, scene_gain
from leo_ros.perception.scene import SceneObject
from leo_ros.sim.tasks import COLORS


def painted(paints, log_gain=0.0):
    shade, nowhere = np.linspace(0.7, 0.95, 40)[:, None], np.zeros(3)
    pixels = ((shade * paint * np.exp(log_gain)).clip(0, 255).astype(np.uint8) for paint in paints)
    return [SceneObject(1, nowhere, nowhere, nowhere, nowhere, colors) for colors in pixels]


@given(st.floats(-0.25, 0.3), st.tuples(*[st.floats(-0.04, 0.04)] * 3))
def test_colours_keep_their_names_among_others(level, tint):
    objects = painted(COLORS.values(), level + np.array(tint))
    assert [name_color(item.colors, scene_gain(objects)) for item in objects] == list(COLORS)


def test_an_overexposed_gray_thing_is_white_only_on_its_own():
    gray, *others = painted([COLORS[x] for x in ("gray", "blue", "green", "brown", "cyan")], 0.25)
    assert name_color(gray.colors, scene_gain([gray])) == "white"
    assert name_color(gray.colors, scene_gain([gray, *others])) == "gray"


def test_a_heap_of_one_odd_paint_says_nothing_of_the_camera():
    assert scene_gain(painted([(100, 150, 210)] * 50 + [COLORS["red"]])) == NEUTRAL
