"""Replays a quantised case's stage on the vector cores."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pipeline.bmm.cases import PER_TENSOR, PER_TOKEN, Case
from pipeline.bmm.formats import l1_bytes, scales_output
from pipeline.hardware.dtypes import ACCUMULATOR_BYTES, DTYPE_BYTES
from pipeline.sim import places
from pipeline.sim.replay.hazards import Loaded, ReplayError, SubCore


class Scales(NamedTuple):
    """Powers of two, so that they add no rounding of their own."""

    weights: np.ndarray  # [N, 1], for B.
    rows: np.ndarray  # [batch, M, 1] and [N], for the output.
    columns: np.ndarray


def random_scales(case: Case, random: np.random.Generator | None) -> Scales:
    """All 1 without `random`, and where the case has no such scale."""

    def drawn(wanted: bool, *shape: int) -> np.ndarray:
        return 0.5 ** random.integers(0, 6, shape) if wanted and random else np.broadcast_to(1.0, shape)

    return Scales(
        drawn(case.narrow_weights and DTYPE_BYTES[case.dtype_a] == 2, case.n, 1).astype(np.float32),
        drawn(case.scale_kind == PER_TOKEN, case.batch, case.m, 1),
        drawn(scales_output(case) and case.scale_kind != PER_TENSOR, case.n),
    )


class VectorStage:
    """Each method runs one place's instruction on a sub-core of a team."""

    def __init__(self, case: Case, scales: Scales, scaled: Callable[[Any, np.ndarray], np.ndarray]) -> None:
        self.case, self.scales, self.scaled = case, scales, scaled
        self.handlers = {
            places.LOAD_SUMS: self._load_sums,
            places.SCALE_SUMS: self._scale,
            places.WIDEN_WEIGHTS: self._widen,
            places.WEIGHTS_TO_WORKSPACE: self._store_weights,
            places.WEIGHTS_TO_L1: self._store_weights,
            places.LOAD_WIDENED: self._take_weights,
            places.AWAIT_WIDENED: self._take_weights,
        }

    def hand_over(self, cube: SubCore, step: Any, values: np.ndarray) -> None:
        for vector, half in zip(cube.team[1:], np.array_split(values, 2, axis=1), strict=True):
            if step.place == places.TILE_TO_UB:
                cube.write(("UB sums", 0, 0), half, half.size * ACCUMULATOR_BYTES, vector)
            else:
                cube.write(("the workspace", step.slot, 0), half, 0, vector)

    def _load_sums(self, vector: SubCore, step: Any, box: Any) -> None:
        half = vector.read(("the workspace", step.source, 0))
        vector.write(("UB sums", 0, 0), half, half.size * ACCUMULATOR_BYTES)

    def _scale(self, vector: SubCore, step: Any, box: Any) -> None:
        sums = vector.read(("UB sums", 0, 0))
        if sums.shape != (box.batches, box.rows, box.columns):
            raise ReplayError("finds another tile in UB")
        size = DTYPE_BYTES[self.case.dtype_c] % ACCUMULATOR_BYTES
        vector.write(("UB output", 0, 0), self.scaled(box, sums), sums.size * size)

    def _widen(self, vector: SubCore, step: Any, box: Any) -> None:
        loaded = vector.read(("UB B", step.source, 0))
        values = loaded.values * self.scales.weights[box.column : box.column + box.columns]
        size = values.size * DTYPE_BYTES[self.case.dtype_a]
        vector.write(("UB output", step.slot, 0), loaded._replace(values=values), size)

    def _store_weights(self, vector: SubCore, step: Any, box: Any) -> None:
        vector.write(("the widened B", step.slot, 0), vector.read(("UB output", step.source, 0)), 0)

    def _take_weights(self, cube: SubCore, step: Any, box: Any) -> None:
        upper, lower = self.widened_halves(cube, step.source)
        _, columns, k = upper.values.shape
        follows = (box.column + columns, step.k0) if self.case.trans_b else (box.column, step.k0 + k)
        if (upper.start, upper.k0, lower.start, lower.k0) != (box.column, step.k0, *follows):
            raise ReplayError("finds another chunk of the widened B")
        whole = upper._replace(values=np.concatenate([upper.values, lower.values], axis=1 if self.case.trans_b else 2))
        cube.write(("L1 B", step.slot, 0), whole, l1_bytes(self.case, False, box.columns, step.k))

    def widened_halves(self, cube: SubCore, slot: int) -> list[Loaded]:
        return [cube.read(("the widened B", slot, 0), vector) for vector in cube.team[1:]]
