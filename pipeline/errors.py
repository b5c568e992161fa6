"""The error that users see."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the cause; the command exits with 2."""


class AuditError(RuntimeError):
    """The results of an analysis contradict each other, so none of them is kept."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suffix for an error message that names the closest known word, or nothing."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" (did you mean {by_lower[close[0]]}?)" if close else ""
