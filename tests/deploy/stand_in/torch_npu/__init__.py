"""Stands in for torch_npu on CPU torch, with the real one's names and signatures. Tensors stay on the CPU.

STAND_IN_CHIP is "name,cube cores". STAND_IN_TIMES is JSON that maps a run's name to the µs of its matmul kernel, or
to "hang", "crash" or "lost profile"; any other run takes 10 µs.
"""

import ctypes
import os
from types import SimpleNamespace

import torch

from torch_npu import profiler

_NAME, _CORES = os.environ.get("STAND_IN_CHIP", "Ascend910B3,20").split(",")
# The stand-in compiler's launch calls its stream with the kernel's name.
_STREAM = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(lambda name: profiler.record(name.decode()))


def _set_device(device):
    if device != 0:
        raise RuntimeError("NPU function error: c10_npu::SetDevice, error code is 107001: Invalid device ID.")


torch.Tensor.npu = lambda tensor: tensor.clone()
torch.npu = npu = SimpleNamespace(
    set_device=_set_device,
    synchronize=lambda device=None: None,
    current_stream=lambda device=None: SimpleNamespace(_as_parameter_=ctypes.cast(_STREAM, ctypes.c_void_p)),
    get_device_name=lambda device_name=None: _NAME,
    get_device_properties=lambda device_name=None: SimpleNamespace(
        name=_NAME, cube_core_num=int(_CORES), vector_core_num=2 * int(_CORES), L2_cache_size=96 << 20
    ),
    matmul=type("Matmul", (), {"__slots__": ("allow_hf32",)})(),
)

_LIBRARY = torch.library.Library("npu", "DEF")
_LIBRARY.define(
    "npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, Tensor? pertoken_scale=None, "
    "Tensor? bias=None, ScalarType? output_dtype=None) -> Tensor"
)


def _quant_matmul(x1, x2, scale, *, offset=None, pertoken_scale=None, bias=None, output_dtype=None):
    if not (x1.dtype == x2.dtype == torch.int8 and scale.dtype == torch.float32 and len(scale) in (1, x2.shape[-1])):
        raise RuntimeError("call aclnnQuantMatmulV4 failed")
    return (x1.float() @ x2.float() * scale).to(output_dtype or torch.int8)


_LIBRARY.impl("npu_quant_matmul", _quant_matmul, "CPU")
npu_quant_matmul = torch.ops.npu.npu_quant_matmul
