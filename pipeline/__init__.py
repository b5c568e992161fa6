"""npupipe: model, simulate, diagnose and calibrate batched matmul on Ascend NPUs."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.api import connect, recommend
    from pipeline.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "connect", "recommend"]


def __getattr__(name: str) -> Any:
    """The API loads on first use, because every command imports this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pipeline import api

    return getattr(api, name)
