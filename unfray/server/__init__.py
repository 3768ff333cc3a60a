"""The graphs over HTTP: LangServe's routes, the web page, and the entry points for Studio."""

from typing import TYPE_CHECKING, Any

from unfray.errors import missing_extra

if TYPE_CHECKING:
    from unfray.server.app import create_app, mount
    from unfray.server.limits import Limits

__all__ = ["Limits", "create_app", "mount"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, since Studio needs none of the serve extra."""
    if name not in __all__:
        raise AttributeError(f"module 'unfray.server' has no attribute {name!r}")
    try:
        from unfray.server import app
    except ImportError as error:
        raise missing_extra("Serving", "serve") from error
    return getattr(app, name)
