"""What an emitted kernel cannot do, or has not been checked to do."""

from pipeline.bmm.cases import Case, case_records, case_table
from pipeline.bmm.layouts import is_converted
from pipeline.bmm.plans import BRANCHES, SPECIAL, STREAM_K, Plan
from pipeline.hardware.dtypes import DTYPES
from pipeline.hardware.machine import Machine
from pipeline.records import Records

TARGETS = {2201: "a3", 3510: "a5"}  # PTO's name for an architecture.
_FLOATS = ("fp16", "bf16", "fp32")
_OUTPUTS = {**dict.fromkeys(_FLOATS, _FLOATS), "int8": ("int32",)}
_KNOWN_FIELDS = ("m", "n", "k", "trans_a", "trans_b", "has_bias", "bias_batched", "deterministic_level")


class NoKernel(Exception):
    """The message says why this plan has no kernel."""


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise NoKernel(reason)


def require_checked(case: Case, plan: Plan, machine: Machine) -> None:
    """Everything that can be told before the plan is lowered."""
    dtype_a, dtype_b, dtype_c = DTYPES[case.dtype_a], DTYPES[case.dtype_b], DTYPES[case.dtype_c]
    refuse_if(machine.device.npu_arch not in TARGETS, f"kernels are for the 950 and the 910B, not {machine.device.sku}")
    refuse_if(
        plan.branch in (SPECIAL, STREAM_K),
        f"{BRANCHES[plan.branch]} needs the vector cores, and our kernels use only the cube",
    )
    refuse_if(
        dtype_a != dtype_b or dtype_a not in _OUTPUTS,
        f"{dtype_a} x {dtype_b} is unchecked; both operands must be {', '.join(_FLOATS)} or int8",
    )
    refuse_if(
        dtype_c not in _OUTPUTS[dtype_a],
        f"{dtype_a} to {dtype_c} needs a scale, which is unchecked; set dtype_c to {' or '.join(_OUTPUTS[dtype_a])}",
    )
    refuse_if(case.has_bias, "a bias is unchecked")
    refuse_if(
        any(is_converted(machine.chips[0], case, of_a) for of_a in (True, False)),
        "the plan has the vector cores convert an operand with odd rows to NZ first, which is unchecked",
    )
    refuse_if(plan.bypass_a or plan.bypass_b, "PTO cannot bypass L2, so l2_policy_in must be allocate")
    refuse_if(plan.direct_out, "PTO cannot bypass L2, so l2_policy_out must be resident")
    refuse_if(
        plan.merge_b0 > 1 and plan.fixpipe_unitflag, "the unit flag needs all of L0C stored, and merging does not"
    )


def require_plain_bmm(cases: Records) -> None:
    """Refuses a case that is more than dense matrices of its sizes and types, and perhaps a bias."""
    case = cases[0]
    refuse_if(case.b_nz or not case.out_nd, "the NZ format is unchecked")
    row = {name: case[name].item() for name in _KNOWN_FIELDS}
    row |= {f"dtype_{side}": DTYPES[case[f"dtype_{side}"]] for side in "abc"}
    for side in "ab":
        row |= {f"batch_{side}": case[f"batch_{side}"], f"batch_shape_{side}": "x".join(map(str, case[f"axes_{side}"]))}
    plain = case_records(case_table([row]))
    unknown = [name for name in cases.dtype.names if (plain[name] != cases[name]).any()]
    refuse_if(unknown, f"a case with {', '.join(unknown)} is unchecked")
