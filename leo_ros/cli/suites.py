"""What `leo eval` and `leo bench` run.

Each row names a function that returns a flat dict of figures. It is given whichever of `episodes`,
`seed`, `data` and `profile` the user set and its signature has.
"""

EVALS = {
    "memory": "leo_ros.nodes.memory:evaluate",
}

BENCHES: dict[str, str] = {}
