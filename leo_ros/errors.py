"""The exceptions that callers are expected to handle."""


class LeoError(Exception):
    """Base of every failure that leo_ros reports on purpose."""


class InputError(LeoError, ValueError):
    """The input is unusable. The message names the cause."""


class Ambiguous(InputError):
    """Several things fit a phrase that asks for one."""


class NotFound(LeoError, LookupError):
    """The thing that was named is not in the scene."""


class ModelError(LeoError, RuntimeError):
    """A model cannot be loaded or run, or was not trained for the task."""
