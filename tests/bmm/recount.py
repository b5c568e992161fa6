"""The chip's limits, counted again from a result's columns and the vendor's figures. It uses nothing of the product."""

import numpy as np

BITS = {"fp16": 16, "bf16": 16, "fp32": 32, "hf32": 32, "fp8": 8, "fp8_e5m2": 8, "hif8": 8, "int8": 8, "fp4": 4}
BITS["int4"] = 4
# An operand's block in elements, by its bits: side and K where K is contiguous, and otherwise.
BLOCKS = {32: (16, 8, 16, 16), 16: (16, 16, 16, 16), 8: (16, 32, 32, 32), 4: (16, 64, 64, 64)}
FP8 = ("fp8", "fp8_e5m2")
PAIRS = {2201: [(name, name) for name in ("int8", "fp16", "bf16", "fp32", "hf32")]}
PAIRS[3510] = [*PAIRS[2201], ("hif8", "hif8"), ("fp4", "fp4"), *((a, b) for a in FP8 for b in FP8)]
SCALE_COLUMNS, BIAS_COLUMNS = {2201: 256, 3510: 512}, {2201: 256, 3510: 1024}
OUTPUT_STRIDE = {2201: 65535, 3510: 2**32 - 1}


def up(values, unit):
    return np.ceil(values / unit) * unit


class Operand:
    def __init__(self, row, side, tile, item, whole):
        dtype, words = row[f"dtype_{side}"], np.char.split(row["resident"], "+")
        self.bits = np.array([BITS[name] for name in dtype])
        self.along_k = ~row["trans_a"] if side == "a" else row["trans_b"]
        blocks = np.array([BLOCKS[bits] for bits in self.bits])
        self.side_unit, self.k_unit = np.where(self.along_k, blocks.T[:2], blocks.T[2:])
        self.mx = (dtype == "fp4") | ((row["scale_kind"] == "mx") & np.isin(dtype, FP8))
        self.k_unit = np.where(self.mx, 64, self.k_unit)
        kept, full = (np.array([name in held for held in words]) for name in (side, f"{side}_full"))
        other_streams = np.array([len(held) == 1 for held in words])
        usual = np.where(kept & other_streams, np.minimum(row["l1_stages"], 2), row["l1_stages"])
        self.slots = np.where(full, 1, np.where(row[f"l1_stages_{side}"] > 0, row[f"l1_stages_{side}"], usual))
        # A partly broadcast operand counts one matrix, which is the least that it can take.
        own = (row[f"batch_{side}"] == row["batch"]) & ~full
        self.matrices = np.where(own, row["group"], 1)
        self.extent = np.where(full, whole, np.where(kept, item, tile))
        self.depth = np.where(full, row["k"], np.where(kept, row["single_core_k"], row["chunk"]))

    def bytes(self, extent, depth):
        return up(extent, self.side_unit) * up(depth, self.k_unit) * self.bits / 8

    def in_l1(self, extent):
        return self.bytes(extent, self.depth) + self.mx * extent * 2 * np.ceil(self.depth / 64)

    def load_fits(self):
        rows, columns = np.where(self.along_k, (self.extent, self.depth), (self.depth, self.extent))
        return (self.matrices <= 4095) & (rows <= 16384) & (columns / np.where(self.bits == 4, 2, 1) <= 65535)


def broken_limits(result, device):
    """For each limit that any plan on the cube cores breaks, the rows that do."""
    row = {name.removeprefix("plan_"): result[name].to_numpy() for name in result.column_names}
    row["resident"], arch = row["resident"].astype(str), 3510 if device.npu_arch == 3510 else 2201
    # The vector cores widen such weights, so the cube's buffers hold them in the type of A.
    widened = np.array(
        [BITS[b] <= 8 and BITS[b] < BITS[a] < 32 for a, b in zip(row["dtype_a"], row["dtype_b"], strict=True)]
    )
    row["dtype_b"] = np.where(widened, row["dtype_a"], row["dtype_b"])
    row["batch"] = np.maximum(row["batch_a"], row["batch_b"])
    row["group"] = np.where(row["fold_batch"], 1, np.minimum(row["b_l1"], row["batch"]))
    row["chunk"] = np.minimum(row["k_l1"], row["single_core_k"])
    m, n = (np.minimum(row[f"base_{side}"], row[f"single_core_{side}"]) for side in "mn")
    step, merged, bias = np.minimum(row["base_k"], row["chunk"]), row["merge_b0"] > 1, row["has_bias"]
    a = Operand(row, "a", m, row["single_core_m"], row["m"] * np.where(row["fold_batch"], row["batch"], 1))
    b = Operand(row, "b", n, row["single_core_n"], row["n"])
    in_l0 = np.minimum(row["b_l0"], row["group"])
    rows = np.where(merged, row["group"] * np.where(a.along_k | (m == 1), m, up(m, a.side_unit)), m)
    columns, products = np.where(merged, row["group"] * up(n, b.side_unit), n), np.where(merged, 1, in_l0)

    integers, wide = row["dtype_a"] == "int8", np.isin(row["dtype_c"], ("fp32", "hf32", "int32"))
    wide_bias = integers | wide | (arch == 2201) & (row["dtype_c"] == "bf16")
    bias_slots, bias_rows = bias * np.minimum(row["l1_stages"], 2), np.where(row["bias_batched"], row["group"], 1)
    l1 = (
        a.slots * np.where(merged, a.in_l1(rows), a.matrices * a.in_l1(a.extent))
        + b.slots * np.where(merged, b.in_l1(columns), b.matrices * b.in_l1(b.extent))
        + bias_slots * bias_rows * up(row["single_core_n"] * np.where(wide_bias, 4, 2), 64)
    )
    unit = np.maximum(a.k_unit, b.k_unit)
    scaled = np.where(integers, ~wide, ~np.isin(row["dtype_c"], ("fp32", "hf32", "fp16", "bf16")))
    scaled = (scaled | (row["scale_kind"] == "per_channel") & ~widened) & (row["scale_kind"] != "per_tensor")
    older = (arch == 2201) & ((row["dtype_c"] == "bf16") | (row["group_sizes"] != "") & (row["dtype_c"] == "fp16"))
    on_vector_cores = (integers & older | (row["scale_kind"] == "per_token")) & ~widened
    on_vector_cores &= device.vector_core_count > device.cube_core_count
    holds = {
        "type pair": np.array([pair in PAIRS[arch] for pair in zip(row["dtype_a"], row["dtype_b"], strict=True)]),
        "Mmad size": np.maximum.reduce([rows, columns, step]) <= 4095,
        "K step": ((step == row["chunk"]) | (step % unit == 0))
        & ((row["chunk"] == row["single_core_k"]) | (row["chunk"] % unit == 0)),
        "MX slices": ~a.mx | (row["grid_k"] == 1) | (row["single_core_k"] % 64 == 0),
        "L1": l1 <= device.l1_size,
        "L0A": row["l0_stages"] * products * a.bytes(rows, step) <= device.l0a_size,
        "L0B": row["l0_stages"] * products * b.bytes(columns, step) <= device.l0b_size,
        "L0C": row["l0c_stages"] * products * up(rows, 16) * up(columns, 16) * 4 <= device.l0c_size,
        "ND2NZ": a.load_fits() & b.load_fits(),
        "scale buffer": ~scaled | on_vector_cores | (n <= SCALE_COLUMNS[arch]),
        "output stride": (in_l0 == 1) | (np.where(row["pitch_c"] > 0, 1, row["m"]) * row["n"] <= OUTPUT_STRIDE[arch]),
        "bias table": bias * np.minimum(bias_rows, in_l0) * up(n, 16) <= BIAS_COLUMNS[arch],
        "event ids": (a.slots + b.slots + bias_slots <= 8) & (row["l0_stages"] + bias <= 8) & (row["l0c_stages"] <= 8),
        "unit flag": ~(merged & row["fixpipe_unitflag"]),
    }
    cube = row["branch"] != "Special"
    return {name: np.flatnonzero(cube & ~ok).tolist() for name, ok in holds.items() if not ok[cube].all()}
