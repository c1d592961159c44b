"""Sets Fast DDS up for camera images. Needs no ROS."""

import os
from pathlib import Path

PROFILE = Path(__file__).parents[1] / "config" / "fastdds.xml"
VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
"""Before Kilted, and from it on."""


def allow_large_messages() -> None:
    """For what starts from now on, unless the user has configured Fast DDS."""
    if not any(map(os.environ.get, [*VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"])):
        is_older = os.environ.get("ROS_DISTRO") in ("humble", "iron", "jazzy")
        os.environ[VARIABLES[0 if is_older else 1]] = str(PROFILE)
