"""LEO and ShapeLLM for real robots."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from leo_ros.errors import Ambiguous, InputError, LeoError, ModelError, NotFound

if TYPE_CHECKING:
    from leo_ros.agent import Agent
    from leo_ros.perception.segmentation import segment
    from leo_ros.sensors.files import read
    from leo_ros.sensors.frame import Frame

# colcon installs the generated msg, srv and action modules under the same package name.
__path__ = extend_path(__path__, __name__)
__all__ = [
    "Agent",
    "Ambiguous",
    "Frame",
    "InputError",
    "LeoError",
    "ModelError",
    "NotFound",
    "read",
    "segment",
]

_LAZY = {
    "Agent": "leo_ros.agent",
    "Frame": "leo_ros.sensors.frame",
    "read": "leo_ros.sensors.files",
    "segment": "leo_ros.perception.segmentation",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
