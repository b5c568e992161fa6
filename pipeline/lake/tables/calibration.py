"""What `calibrate` found. Each table is for one device and one source at a time, since sources are never pooled."""

import pyarrow as pa

from pipeline.columns import Column, TableSchema

_TEXT, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
_DATA = (
    Column("device", _TEXT, "The SKU"),
    Column("source", _TEXT, "The data's: silicon, vendor_sim or embedded"),
    Column("variant", _TEXT, "The sweep's variant, if it has several"),
)
_SHAPE = (
    Column("case_id", _TEXT, "The case's name"),
    Column("batch", _COUNT, "Matrices in the output"),
    Column("m", _COUNT, "Rows of the output", "elements"),
    Column("n", _COUNT, "Columns of the output", "elements"),
    Column("k", _COUNT, "The summed dimension", "elements"),
    Column("dtype", _TEXT, "Type of A"),
)

CALIBRATION_FITS = TableSchema(
    "calibration_fits",
    "a parameter of one device, fitted on one source",
    (
        *_DATA,
        Column("parameter", _TEXT, "Its name, such as t_cmd_ns or cube_factor.fp8; values are in the name's unit"),
        Column("method", _TEXT, "The timing method that it belongs to; empty for a figure of the chip"),
        Column("assumed", _NUMBER, "Its value in the parameter set under test"),
        Column("value", _NUMBER, "The fitted value; the assumed one where it is undetermined"),
        Column("low", _NUMBER, "Lower end of its 95% interval"),
        Column("high", _NUMBER, "Upper end of its 95% interval"),
        Column("samples", _COUNT, "Instructions or timed kernels that depend on it"),
        Column("evidence", _TEXT, "events or kernels"),
        Column("status", _TEXT, "fitted or undetermined"),
        Column("verdict", _TEXT, "On the assumed value: confirmed, refuted or untested"),
        Column("theory", _NUMBER, "Its value in the parameter set theory"),
        Column("theory_verdict", _TEXT, "The same verdict on that value"),
        Column("reason", _TEXT, "Why it is undetermined, and the shapes that would settle it"),
    ),
)

CALIBRATION_RESIDUALS = TableSchema(
    "calibration_residuals",
    "a timed kernel, beside the model's time for it",
    (
        *_DATA,
        Column("method", _TEXT, "How it was timed"),
        *_SHAPE,
        Column("family", _TEXT, "The shape family of the case"),
        Column("branch", _TEXT, "The branch of the plan that was timed"),
        Column("bottleneck", _TEXT, "The model's slowest stage after the fit"),
        Column("measured_us", _NUMBER, "Its time", "µs"),
        Column("before_us", _NUMBER, "The model's time under the assumed parameters", "µs"),
        Column("fitted_us", _NUMBER, "The same under the fitted ones", "µs"),
        Column("held_out_us", _NUMBER, "The same under a fit that never saw this shape", "µs"),
        Column("error_pct", _NUMBER, "held_out_us over measured_us, less 1", "%"),
    ),
)

CALIBRATION_ERRORS = TableSchema(
    "calibration_errors",
    "the model's error on a group of timed kernels",
    (
        *_DATA,
        Column("grouping", _TEXT, "all, method, family, dtype or branch"),
        Column("name", _TEXT, "The group"),
        Column("kernels", _COUNT, "Timed kernels in it"),
        Column("before_pct", _NUMBER, "Mean absolute error under the assumed parameters", "%"),
        Column("fitted_pct", _NUMBER, "The same under the fitted ones, which have seen these kernels", "%"),
        Column("held_out_pct", _NUMBER, "The same, cross-validated", "%"),
        Column("held_out_p90_pct", _NUMBER, "Nine in ten cross-validated errors are below this", "%"),
    ),
)

CALIBRATION_STAGES = TableSchema(
    "calibration_stages",
    "a stage of the model, compared with the same pipe in traces or profiles",
    (
        *_DATA,
        Column("stage", _TEXT, "mte2, mte1, mmad, fixpipe or total"),
        Column("kernels", _COUNT, "Runs or profiled kernels that report it"),
        Column("before_pct", _NUMBER, "Median absolute error under the assumed parameters", "%"),
        Column("fitted_pct", _NUMBER, "The same under the fitted ones", "%"),
        Column("bias_pct", _NUMBER, "Median signed error under the fitted ones; above 0 the model is too slow", "%"),
    ),
)

CALIBRATION_FLIPS = TableSchema(
    "calibration_flips",
    "a case whose best plan changes with the fit",
    (
        *_DATA,
        *_SHAPE,
        Column("plan_before", _TEXT, "Branch and L0 tile of the best plan under the assumed parameters"),
        Column("plan_after", _TEXT, "The same under the fitted ones"),
        Column("before_us", _NUMBER, "The old plan's time under the fitted parameters", "µs"),
        Column("after_us", _NUMBER, "The new plan's", "µs"),
        Column("gain_pct", _NUMBER, "Time that the new plan saves", "%"),
    ),
)
