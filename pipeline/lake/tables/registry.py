"""Every table of the lake: the events, and each TableSchema in a module of this package."""

import pkgutil
from importlib import import_module

from pipeline.bmm.cases import CASES
from pipeline.columns import TableSchema
from pipeline.events import EVENTS
from pipeline.lake import tables


def _declared() -> dict[str, TableSchema]:
    names = (module.name for module in pkgutil.iter_modules(tables.__path__) if module.name != "registry")
    values = (value for name in names for value in vars(import_module(f"{tables.__name__}.{name}")).values())
    # Modules import CASES for its columns; it is not stored on its own.
    found = {value.name: value for value in values if isinstance(value, TableSchema) and value is not CASES}
    return dict(sorted((found | {EVENTS.name: EVENTS}).items()))


TABLES = _declared()
