"""PTO kernels, in a folder that times them beside the stock operator."""

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import CASES
from pipeline.bmm.stock.limits import listed
from pipeline.deploy.export.target import Conversion, Rendering, Request
from pipeline.deploy.kernel.emit import emit_kernel
from pipeline.deploy.kernel.nearest import nearest_plans
from pipeline.deploy.kernel.refusals import NoKernel
from pipeline.deploy.run_folder import RunFolder

_GIVEN_UP = {
    "bypassing L2": ("bypass_a", "bypass_b", "direct_out"),
    "one load for all batches of A": ("apart_a",),
    "one load for all batches of B": ("apart_b",),
    "the unit flag": ("fixpipe_unitflag",),
}


def convert(request: Request) -> Conversion:
    plans, refusals = nearest_plans(request.cases, request.plans), np.full(len(request.plans), "", object)
    for row in range(len(plans)):
        try:
            emit_kernel(request.cases[row : row + 1], plans[row : row + 1], request.machine)
        except NoKernel as refusal:
            refusals[row] = str(refusal)
    masks = np.zeros(len(plans), np.int64)
    for bit, fields in enumerate(_GIVEN_UP.values()):
        masks |= (plans[list(fields)] != request.plans[list(fields)]) << bit
    return Conversion(plans, listed(masks, tuple(_GIVEN_UP)), refusals)


def render(request: Request, rows: pa.Table) -> Rendering:
    folder = RunFolder()
    runs = folder.add(rows, request.machine)
    each_case = np.sort(np.unique(request.cases, return_index=True)[1])
    names = [name for name in (*CASES.arrow.names, "family") if name in rows.column_names]
    folder.add(rows.select(names).take(each_case), request.machine)
    files = {path: content.decode() for path, content in folder.contents().items()}
    return Rendering(files, [f"kernels/{name}.py" for name in runs["kernel"].to_pylist()], runs["run"].to_pylist())
