"""What `leo eval` and `leo bench` run.

Each row names a function that returns a flat dict of figures. It is given whichever of
`figures.OPTIONS` the user set and its signature has.
"""

EVALS = {
    "segmentation": "leo_ros.evaluation.segmentation:evaluate",
    "mapping": "leo_ros.evaluation.mapping:evaluate",
    "rooms": "leo_ros.evaluation.rooms:evaluate",
    "cliport": "leo_ros.evaluation.cliport:evaluate",
    "actions": "leo_ros.evaluation.actions:evaluate",
    "manipulation": "leo_ros.evaluation.manipulation:evaluate",
    "grasping": "leo_ros.evaluation.grasping:evaluate",
    "opening": "leo_ros.evaluation.opening:evaluate",
    "navigation": "leo_ros.evaluation.navigation:evaluate",
    "questions": "leo_ros.evaluation.language:rendered",
    "language": "leo_ros.evaluation.language:imagined",
    "robustness": "leo_ros.evaluation.robustness:evaluate",
    "parts": "leo_ros.evaluation.parts:evaluate",
    "gapartnet": "leo_ros.evaluation.parts:on_gapartnet",
    "shapes": "leo_ros.evaluation.shape_names:evaluate",
    "memory": "leo_ros.nodes.memory:evaluate",
}

BENCHES: dict[str, str] = {
    "segmentation": "leo_ros.evaluation.segmentation:benchmark",
    "mapping": "leo_ros.evaluation.mapping:benchmark",
    "agent": "leo_ros.evaluation.agent_speed:benchmark",
    "replay": "leo_ros.evaluation.replay.speed:benchmark",
    "parts": "leo_ros.evaluation.parts:benchmark",
    "nodes": "leo_ros.nodes.latency:benchmark",
    "encoders": "leo_ros.evaluation.encoders:benchmark",
    "generation": "leo_ros.evaluation.generation:benchmark",
}
