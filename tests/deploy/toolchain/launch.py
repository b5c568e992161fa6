"""Builds a kernel through PTODSL and launches it on the files a, b and c of a folder. It may abort."""

import runpy
import sys
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    module = runpy.run_path(str(folder / "kernel.py"))
    arrays = [*(np.memmap(folder / name) for name in "abc"), np.array(module["TABLE"], np.int32)]
    module["kernel"].compile()[module["CORES"], 0](*(array.ctypes.data for array in arrays))
