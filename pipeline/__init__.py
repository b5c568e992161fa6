"""npupipe: model, simulate, diagnose and calibrate batched matmul on Ascend NPUs."""

__version__ = "0.1.0"
