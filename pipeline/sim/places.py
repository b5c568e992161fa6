"""The places of the loop nest, which give instructions their `pc`, and the flags between pipes."""

from typing import NamedTuple

import numpy as np

# What the engine does with an instruction. The first four are transfers through L2.
READ, READ_SLICES, WRITE_TILE, WRITE_UB, TO_L0A, TO_L0B, TO_BIAS_TABLE, CUBE, VECTOR, VECTOR_SUM, NO_WORK = range(11)
TO_UB, TO_L1, SCALE, WIDEN = range(NO_WORK + 1, NO_WORK + 5)  # Those of a quantised case's vector stage.
ACTIONS = WIDEN + 1
A, B, BIAS = range(3)


class Place(NamedTuple):
    label: str
    pipe: str
    op: str
    action: int = NO_WORK
    src_mem: str = ""
    dst_mem: str = ""
    operand: int = -1


PLACES: list[Place] = []


def _place(place: Place) -> int:
    PLACES.append(place)
    return len(PLACES) - 1


def _l1_load(label: str, operand: int) -> int:
    op = "MOV_SRC_TO_DST_ALIGNv2" if operand == BIAS else "MOV_OUT_TO_L1_MULTI_ND2NZ"
    return _place(Place(label, "MTE2", op, READ, "GM", "L1", operand))


def _ub_load(label: str, operand: int) -> int:
    return _place(Place(label, "MTE2", "MOV_SRC_TO_DST_ALIGNv2", READ, "GM", "UB", operand))


# Stored events hold these numbers in their pc, so a new place goes at the end.
LAUNCH = _place(Place("launch", "SCALAR", "LAUNCH"))
ISSUE = _place(Place("issue the instructions", "SCALAR", "SCALAR_ISSUE"))
LOAD_CORE_A = _l1_load("core: load A", A)
LOAD_CORE_B = _l1_load("core: load B", B)
LOAD_ITEM_A = _l1_load("item: load A", A)
LOAD_BIAS = _l1_load("item: load the bias", BIAS)
LOAD_ITEM_B = _l1_load("item: load B", B)
MOVE_BIAS = _place(Place("tile: bias to the bias table", "MTE1", "MOV_L1_TO_BT", TO_BIAS_TABLE, "L1", "BT", BIAS))
LOAD_CHUNK_A = _l1_load("K chunk: load A", A)
LOAD_CHUNK_B = _l1_load("K chunk: load B", B)
MOVE_A = _place(Place("K step: A to L0A", "MTE1", "LOAD_2Dv2", TO_L0A, "L1", "L0A", A))
MOVE_B = _place(Place("K step: B to L0B", "MTE1", "LOAD_2Dv2", TO_L0B, "L1", "L0B", B))
MMAD = _place(Place("K step: multiply", "CUBE", "MMAD", CUBE))
STORE_TILE = _place(Place("tile: write the output", "FIXP", "FIX_L0C_TO_DST", WRITE_TILE, "L0C", "GM"))
STORE_SLICE = _place(Place("tile: write the partial sum", "FIXP", "FIX_L0C_TO_DST", WRITE_TILE, "L0C", "GM"))
AWAIT_SLICE = _place(Place("reduce: await the cube core", "MTE2", "WAIT_INTRA_BLOCK"))
LOAD_SLICES = _place(Place("reduce: load the partial sums", "MTE2", "MOV_SRC_TO_DST_ALIGNv2", READ_SLICES, "GM", "UB"))
ADD_SLICE = _place(Place("reduce: add a partial sum", "VECTOR", "RV_VADD", VECTOR_SUM))
STORE_SUM = _place(Place("reduce: write the output", "MTE3", "MOV_SRC_TO_DST_ALIGNv2", WRITE_UB, "UB", "GM"))
LOAD_UB_A = _ub_load("vector item: load A", A)
LOAD_UB_BIAS = _ub_load("vector item: load the bias", BIAS)
LOAD_UB_B = _ub_load("vector item: load B", B)
MULTIPLY = _place(Place("vector item: multiply", "VECTOR", "RV_VMUL", VECTOR))
FILL = _place(Place("vector item: fill", "VECTOR", "RV_VDUP", VECTOR))
STORE_UB = _place(Place("vector item: write the output", "MTE3", "MOV_SRC_TO_DST_ALIGNv2", WRITE_UB, "UB", "GM"))
FINISH = _place(Place("end: the last store completes", "SCALAR", "BAR"))
_FIX, _MOVE = "FIX_L0C_TO_DST", "MOV_SRC_TO_DST_ALIGNv2"
TILE_TO_WORKSPACE = _place(Place("tile: write the sums to the workspace", "FIXP", _FIX, WRITE_TILE, "L0C", "GM"))
TILE_TO_UB = _place(Place("tile: write the sums to UB", "FIXP", _FIX, TO_UB, "L0C", "UB"))
LOAD_SUMS = _place(Place("scale: load the sums", "MTE2", _MOVE, READ_SLICES, "GM", "UB"))
SCALE_SUMS = _place(Place("scale: multiply and cast", "VECTOR", "RV_VMUL", SCALE))
STORE_SCALED = _place(Place("scale: write the output", "MTE3", _MOVE, WRITE_UB, "UB", "GM"))
LOAD_WEIGHTS = _ub_load("widen: load B", B)
WIDEN_WEIGHTS = _place(Place("widen: cast and multiply", "VECTOR", "RV_VMUL", WIDEN))
WEIGHTS_TO_WORKSPACE = _place(Place("widen: write B to the workspace", "MTE3", _MOVE, WRITE_UB, "UB", "GM"))
WEIGHTS_TO_L1 = _place(Place("widen: write B to L1", "MTE3", _MOVE, TO_L1, "UB", "L1"))
LOAD_WIDENED = _place(Place("K chunk: load the widened B", "MTE2", _MOVE, READ_SLICES, "GM", "L1"))
AWAIT_WIDENED = _place(Place("K chunk: await the widened B", "MTE2", "WAIT_INTRA_BLOCK"))

# A place has two program counters: its wait, and then its work.
FIRST_PC, PC_STEP, WORK_OFFSET = 0x1000, 8, 4
PC_LABELS = {
    FIRST_PC + PC_STEP * index + offset: place.label
    for index, place in enumerate(PLACES)
    for offset in (0, WORK_OFFSET)
}

# A cube core and a vector core each have at most one pipe of each lane.
LANES = 5
SCALAR_LANE, MOVE_LANE, LOAD_LANE, COMPUTE_LANE, STORE_LANE = range(LANES)
_LANE_OF_PIPE = {
    "SCALAR": SCALAR_LANE,
    "MTE1": MOVE_LANE,
    "MTE2": LOAD_LANE,
    "CUBE": COMPUTE_LANE,
    "VECTOR": COMPUTE_LANE,
    "FIXP": STORE_LANE,
    "MTE3": STORE_LANE,
}
LANE_AT = np.array([_LANE_OF_PIPE[place.pipe] for place in PLACES])
ACTION_AT = np.array([place.action for place in PLACES])
OPERAND_AT = np.array([place.operand for place in PLACES])

# Each flag and the pipe that sets it. A flag is first in, first out: the n-th wait takes the n-th set.
FLAGS = {
    "A_FREE": "MTE1",
    "B_FREE": "MTE1",
    "BIAS_FREE": "MTE1",
    "BIAS_TABLE_FREE": "CUBE",
    "L0_FREE": "CUBE",
    "L0C_FREE": "FIXP",
    "UB_FREE": "MTE3",
    "A_READY": "MTE2",
    "B_READY": "MTE2",
    "BIAS_READY": "MTE2",
    "L0_READY": "MTE1",
    "L0C_READY": "CUBE",
    "UB_LOADED": "MTE2",
    "UB_COMPUTED": "VECTOR",
    "SLICE_WRITTEN": "FIXP",  # Set on a cube core, and seen by each of its vector cores.
    "BARRIER": "ALL",  # Opens for every core after the last SLICE_WRITTEN.
    "TILE_READY": "FIXP",  # These two go from a cube core to both its vector cores,
    "WEIGHTS_TAKEN": "MTE1",
    "AIV0_STORED": "MTE3",  # and these two come back.
    "AIV1_STORED": "MTE3",
}
FLAG_COUNT = len(FLAGS)
A_FREE, B_FREE, BIAS_FREE, BIAS_TABLE_FREE, L0_FREE, L0C_FREE, UB_FREE = range(7)
A_READY, B_READY, BIAS_READY, L0_READY, L0C_READY, UB_LOADED, UB_COMPUTED, SLICE_WRITTEN, BARRIER = range(7, 16)
TILE_READY, WEIGHTS_TAKEN, AIV0_STORED, AIV1_STORED = range(16, FLAG_COUNT)
FROM_CUBE, FROM_VECTORS = 1 << TILE_READY | 1 << WEIGHTS_TAKEN, 1 << AIV0_STORED | 1 << AIV1_STORED

# A buffer has the number of its FREE flag, which starts with one set for each slot. An operand's L1 buffer has the
# operand's number.
BIAS_TABLE, L0, L0C, UB = BIAS_TABLE_FREE, L0_FREE, L0C_FREE, UB_FREE
BUFFERS = UB + 1
