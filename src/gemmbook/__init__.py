"""GPU matrix multiplication, step by step: kernels that run with or without a GPU."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from gemmbook.errors import (
    CompileError,
    CompileWarning,
    DeviceError,
    GemmbookError,
    KernelFault,
    RangeError,
    UnsupportedInstruction,
    WorkLimitError,
)

if TYPE_CHECKING:
    from gemmbook.checker import check
    from gemmbook.frontends.emulation import emulate
    from gemmbook.magic import load_ipython_extension
    from gemmbook.ops import estimate, explain, kernels, step, trace, traces
    from gemmbook.ops.adamw import adamw, adamw_factors
    from gemmbook.ops.attention import attention
    from gemmbook.ops.copy import copy
    from gemmbook.ops.cross_entropy import cross_entropy
    from gemmbook.ops.embedding import embedding
    from gemmbook.ops.grouped_matmul import grouped_matmul
    from gemmbook.ops.layer_norm import layer_norm
    from gemmbook.ops.matmul import matmul
    from gemmbook.ops.pack_weights import PackedWeights, pack_weights
    from gemmbook.ops.problem import Problem
    from gemmbook.ops.quantize import BlockScaled, quantize
    from gemmbook.ops.rms_norm import rms_norm
    from gemmbook.ops.rope import rope
    from gemmbook.ops.scaled_matmul import scaled_matmul
    from gemmbook.ops.softmax import softmax
    from gemmbook.ops.swiglu import swiglu
    from gemmbook.ops.transpose import transpose
    from gemmbook.runtime import Kernel, TensorMap, synchronize

__all__ = [
    "BlockScaled",
    "CompileError",
    "CompileWarning",
    "DeviceError",
    "GemmbookError",
    "Kernel",
    "KernelFault",
    "PackedWeights",
    "Problem",
    "RangeError",
    "TensorMap",
    "UnsupportedInstruction",
    "WorkLimitError",
    "adamw",
    "adamw_factors",
    "attention",
    "check",
    "copy",
    "cross_entropy",
    "embedding",
    "emulate",
    "estimate",
    "explain",
    "grouped_matmul",
    "kernels",
    "layer_norm",
    "load_ipython_extension",
    "matmul",
    "pack_weights",
    "quantize",
    "rms_norm",
    "rope",
    "scaled_matmul",
    "softmax",
    "step",
    "swiglu",
    "synchronize",
    "trace",
    "traces",
    "transpose",
]

# Each name is imported when it is first used, so that `gemmbook.emulator` loads no vendor library.
_HOMES = {"check": "checker", "emulate": "frontends.emulation", "load_ipython_extension": "magic"}
_HOMES |= dict.fromkeys(["Kernel", "TensorMap", "synchronize"], "runtime")


def __getattr__(name: str) -> Any:
    if name in __all__:
        globals()[name] = getattr(import_module(f"gemmbook.{_HOMES.get(name, 'ops')}"), name)
        return globals()[name]
    if name.isidentifier() and not name.startswith("_") and find_spec(f"gemmbook.{name}"):
        return import_module(f"gemmbook.{name}")
    raise AttributeError(f"module 'gemmbook' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if (_ipython := sys.modules.get("IPython")) and (_shell := _ipython.get_ipython()):
    import_module("gemmbook.magic").load_ipython_extension(_shell)
