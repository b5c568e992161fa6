"""A table that a Python caller gives in place of a file."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class GivenTable:
    name: str  # Stands where a file's path would, in messages and in the lake.
    table: Any  # An Arrow table.

    def __str__(self) -> str:
        return self.name
