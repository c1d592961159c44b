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
    "faults": "leo_ros.nodes.faults:evaluate",
    "teaching": "leo_ros_training.studies.teaching:evaluate",
    "scaling": "leo_ros_training.studies.scaling:evaluate",
    "scan2cap": "leo_ros_training.metrics.scenes:scan2cap",
    "scanqa": "leo_ros_training.metrics.scenes:scanqa",
    "sqa3d": "leo_ros_training.metrics.scenes:sqa3d",
    "cap3d": "leo_ros_training.metrics.scenes:cap3d",
    "3rscan-scenes": "leo_ros_training.metrics.scenes:rscan_scenes",
    "3rscan-questions": "leo_ros_training.metrics.scenes:rscan_questions",
    "3rscan-dialogues": "leo_ros_training.metrics.scenes:rscan_dialogues",
    "3rscan-plans": "leo_ros_training.metrics.scenes:rscan_plans",
    "zero-shot": "leo_ros_training.metrics.shapes:zero_shot",
    "few-shot": "leo_ros_training.metrics.shapes:few_shot",
    "linear-probe": "leo_ros_training.metrics.shapes:linear_probe",
    "classification": "leo_ros_training.metrics.shapes:fine_tuned",
    "gapartnet-questions": "leo_ros_training.metrics.objects:part_boxes",
    "mm-vet": "leo_ros_training.metrics.objects:mm_vet",
}

BENCHES: dict[str, str] = {
    "limits": "leo_ros.evaluation.limits:benchmark",
    "segmentation": "leo_ros.evaluation.segmentation:benchmark",
    "mapping": "leo_ros.evaluation.mapping:benchmark",
    "agent": "leo_ros.evaluation.agent_speed:benchmark",
    "replay": "leo_ros.evaluation.replay.speed:benchmark",
    "parts": "leo_ros.evaluation.parts:benchmark",
    "scaling": "leo_ros.evaluation.scaling:benchmark",
    "cli": "leo_ros.evaluation.commands:benchmark",
    "nodes": "leo_ros.nodes.latency:benchmark",
    "base": "leo_ros.nodes.ticks:benchmark",
    "grouping": "leo_ros.evaluation.grouping:benchmark",
    "tokens": "leo_ros.evaluation.token_rate:benchmark",
    "encoders": "leo_ros.evaluation.encoders:benchmark",
    "generation": "leo_ros.evaluation.generation:benchmark",
    "training": "leo_ros_training.papers.speed:benchmark",
}
ON_REQUEST: tuple[str, ...] = ("training",)
"""Rows of `BENCHES` that take too long for plain `leo bench`, or need more than it has."""
