"""The errors that unfray raises. Each says what happened and what to do."""

from enum import StrEnum

__all__ = [
    "ConfigError",
    "Fault",
    "InputError",
    "ModelError",
    "StoreError",
    "ThreadBusyError",
    "ToolError",
    "UnfrayError",
]


class UnfrayError(Exception):
    """The base of every error that unfray raises."""


class ConfigError(UnfrayError, ValueError):
    """A setting or an argument cannot work."""


class InputError(UnfrayError, ValueError):
    """A message, an attachment or a decision cannot be read."""


class ToolError(UnfrayError):
    """A tool refuses a call. The model reads the text and may try again."""


class StoreError(UnfrayError):
    """The database cannot be used, or does not hold what was asked for."""


class StoreConflict(StoreError):
    """The database works, but the thread as it stands does not allow what was asked."""


class ThreadBusyError(UnfrayError):
    """Waiting for the thread would never end, because the caller itself holds it."""


class Fault(StrEnum):
    """Why a model call failed."""

    AUTH = "auth"
    CONNECTION = "connection"
    EMPTY = "empty"
    FORMAT = "format"
    INTERNAL = "internal"
    MEDIA = "media"
    MODERATION = "moderation"
    NOT_FOUND = "not_found"
    NO_TOOL_PARSER = "no_tool_parser"
    OVERFLOW = "overflow"
    QUOTA = "quota"
    RATE_LIMIT = "rate_limit"
    REQUEST = "request"
    SERVER = "server"
    TIMEOUT = "timeout"


class ModelError(UnfrayError):
    """The model gave no reply, for the reason in `fault`. The thread stays usable."""

    def __init__(self, message: str, fault: Fault = Fault.SERVER) -> None:
        super().__init__(message)
        self.fault = fault


def missing_extra(feature: str, extra: str) -> ConfigError:
    return ConfigError(
        f"{feature} needs the {extra} extra. In the checkout, run scripts/setup {extra}; "
        f"or for an environment of your own, pip install '.[{extra}]'"
    )
