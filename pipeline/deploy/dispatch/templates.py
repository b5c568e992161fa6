"""A template is a plan with no shape: limits and wishes, which `clipping.py` turns into a plan for any shape."""

from collections.abc import Mapping

import numpy as np

from pipeline.deploy.dispatch.clipping import HOLD_A, HOLD_B, HOLD_BOTH

NEVER_WHOLE = 101
# The values that each field may take. The first is that of the plainest template.
LADDERS: dict[str, tuple[int, ...]] = {
    "tile_m": (256, 16, 32, 48, 64, 96, 128, 160, 192, 224, 320, 384, 512),
    "tile_n": (1024, 64, 128, 192, 256, 320, 384, 512, 768),
    "l0c_stages": (1, 2),
    "narrowest": (64, 16, 32, 128, 256, 1024),
    "item_cost": (16, 0, 64, 256),
    "row_cost": (25, 0, 60, 150),
    "align_n": (16, 32, 64, 128, 256),
    "whole_from": (NEVER_WHOLE, 50, 70, 80, 87, 93, 100),
    "merge": (1, 2, 3, 4, 8, 16),
    "group": (1, 2, 4, 8, 16, 64),
    "hold": (0, HOLD_A, HOLD_B, HOLD_BOTH),
    "slice_k": (0, 128, 256, 512, 1024, 2048),
    "slice_rounds": (1, 2, 3, 4, 5),
    "tail_slice_k": (0, 128, 256, 512, 1024, 2048),
    "cut_tail": (0, 1, 2),
    "even_cores": (0, 1),
    "k_l1": (256, 32, 64, 128, 192, 512, 1024),
    "chunk_kb": (32, 0, 16, 64, 128, 256),
    "align_k": (16, 64, 128, 256),
    "base_k": (256, 16, 32, 64, 128),
    "l1_stages": (4, 2, 3),
    "bypass": (0, 1, 2),
}
FIELDS = tuple(LADDERS)
SWITCHES = ("whole_from", "merge", "hold", "slice_k", "tail_slice_k", "cut_tail", "even_cores", "bypass")
PLAIN = np.array([values[0] for values in LADDERS.values()])
STOCK = np.zeros_like(PLAIN)  # Stands for "keep the stock plan".
_REACH = 2  # Steps along a ladder in one change.


def starting_templates(count: int) -> np.ndarray:
    """A row for each: the plainest with random changes, most often of its switches."""
    random = np.random.default_rng(0)
    drawn = np.transpose([random.choice(values, count) for values in LADDERS.values()])
    often = np.isin(FIELDS, SWITCHES)
    return np.where(random.random(drawn.shape) < np.where(often, 0.85, 0.4), drawn, PLAIN)


def neighbours(template: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The templates that differ from this one in one field, and that field. The plain value is always in reach."""
    fields, values = [], []
    for field, ladder in enumerate(LADDERS.values()):
        steps = sorted(ladder)
        place = steps.index(template[field])
        near = sorted({*steps[max(place - _REACH, 0) : place + _REACH + 1], ladder[0]} - {template[field]})
        fields += [field] * len(near)
        values += near
    changed = np.tile(template, (len(fields), 1))
    changed[np.arange(len(fields)), fields] = values
    return changed, np.array(fields)


def summary(template: Mapping[str, int] | None) -> str:
    """What sets a template apart, in words."""
    if template is None:
        return "keep the stock plan"
    by_batch = template["whole_from"] < NEVER_WHOLE
    parts = {
        f"tiles up to {template['tile_m']}x{template['tile_n']}": True,
        "whole matrices" + f" if {template['whole_from']}% busy" * bool(template["whole_from"]): by_batch,
        f"merge {template['merge']}": by_batch and template["merge"] > 1,
        f"hold {template['group']} of A and B": by_batch and template["hold"] == HOLD_BOTH,
        "hold A": template["hold"] == HOLD_A,
        "hold B": template["hold"] == HOLD_B,
        "slice K": template["slice_k"],
        "slice tail": template["tail_slice_k"],
        "cut tail": template["cut_tail"],
        "even cores": template["even_cores"],
        "bypass L2": template["bypass"],
    }
    return ", ".join(text for text, applies in parts.items() if applies)
