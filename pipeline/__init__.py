"""npupipe: model, simulate, diagnose and calibrate batched matmul on Ascend NPUs."""

from importlib import import_module
from typing import Any

from pipeline.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "connect", "dispatch", "experiment", "export"]
__all__ += ["analyze", "calibrate", "compare", "diagnose", "evaluate", "ingest", "recommend", "sweep", "verify"]


def __getattr__(name: str) -> Any:
    """Each function loads on first use, from the module of its name in api/."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"pipeline.api.{name}"), name)
