"""Names runs, batches and inputs by what determines them."""

import hashlib


def short_hash(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
