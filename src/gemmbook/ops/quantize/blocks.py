"""To a block-scaled format and back. `ops/block_scaled_matmul` multiplies two such matrices."""

import math
import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Any

import ml_dtypes
import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops import validation
from gemmbook.ops.invocation import invoke
from gemmbook.ops.pytorch import uncompiled
from gemmbook.ops.quantize.formats import BAND, BYTE, FORMATS, StoredMatrix
from gemmbook.ops.quantize.scales import find_scales
from gemmbook.ops.spec import Options, Result, Spec
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import FLOAT32
from gemmbook.plan.launches import Arguments, Call, Plan
from gemmbook.plan.operands import View
from gemmbook.plan.variants import Variant
from gemmbook.runtime.arrays import Layout, describe
from gemmbook.runtime.device import Device


@dataclass(frozen=True, eq=False, repr=False)
class BlockScaled:
    """A matrix in "mxfp8", "mxfp4" or "nvfp4", as `quantize` returns it and `scaled_matmul` takes it.

    Its blocks run along `axis`, which is -1 or -2, and `depth` is the length of that axis. `codes` and
    `scales` are arrays of bytes, in the order that Blackwell's tensor cores want. With `check`, arrays
    that do not follow the format are refused. That reads them, and so waits for their GPU.
    """

    codes: Any
    scales: Any
    format: str
    depth: int
    axis: int = -1
    _: KW_ONLY
    check: InitVar[bool] = True

    def __post_init__(self, check: bool) -> None:
        # `np.load` gives back a string or a number as an array.
        vars(self).update(format=str(self.format), depth=operator.index(self.depth), axis=_axis(self.axis))
        if self.format not in FORMATS:
            raise ValueError(f"format is one of {', '.join(FORMATS)}; got {self.format!r}")
        if check:
            layouts = describe(self.codes, "codes").layout, describe(self.scales, "scales").layout
            FORMATS[self.format].check("the matrix", *layouts, self.depth)
            FORMATS[self.format].check_bytes(self.codes, self.scales, self.depth)

    def __repr__(self) -> str:
        (rows, cols), lines = self.shape, "rows" if self.axis == -1 else "columns"
        return f"<BlockScaled {rows}×{cols} {self.format}, blocks of {FORMATS[self.format].block} in {lines}>"

    @property
    def shape(self) -> tuple[int, int]:
        lines = len(self.codes)
        return (lines, self.depth) if self.axis == -1 else (self.depth, lines)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.scales.nbytes

    def dequantize(self, *, device: str | Device | None = None) -> Any:
        """Each value times its block's scale, in float32. NVFP4's second scale is not part of this."""
        options = {"format": self.format, "depth": self.depth, "axis": self.axis}
        return uncompiled(invoke)(_DEQUANTIZE, (self.codes, self.scales), (), options, device=device)


def _axis(axis: int) -> int:
    if axis not in (-2, -1, 0, 1):
        raise ValueError(f"axis is -1 for blocks in rows, or -2 for blocks in columns; got {axis!r}")
    return int(axis) % 2 - 2


def quantize_blocks(x: Any, format: str, axis: int, device: str | Device | None) -> tuple[BlockScaled, Any]:
    axis = _axis(axis)
    codes, scales, scale = uncompiled(invoke)(
        _QUANTIZE, (x,), (), {"format": format, "axis": axis}, device=device
    )
    q = BlockScaled(codes, scales, format, x.shape[axis], axis, check=False)
    return q, scale if FORMATS[format].has_tensor_scale else 1.0


class _Quantize(Spec):
    """It is not registered, since its results are bytes, which no tolerance can judge."""

    name = "quantize"
    inputs, outputs = {"x": "M K"}, {"codes": "M K", "scales": "M K", "scale": ""}

    def options(self, format: str = "nvfp4", axis: int = -1) -> Options:
        return ("format", FORMATS[format]), ("axis", axis)

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        if len(shape := inputs[0].shape) != 2 or 0 in shape:
            raise ValueError(f"in a block-scaled format, x must be a matrix that is not empty; got {shape}")
        self.check_types(inputs)
        validation.check_sides("x", shape)

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        format, axis = dict(options).values()
        shapes = format.shapes(*inputs[0].shape[:: 1 if axis == -1 else -1])
        return [*(Result(shape, BYTE) for shape in shapes), Result((), FLOAT32)]

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        (x, codes, scales, scale), (format, axis) = views, dict(options).values()
        x = x if axis == -1 else x.T
        if format.has_tensor_scale:
            limit = math.prod(float(ml_dtypes.finfo(t).max) for t in (format.value_type, format.scale_type))
            find_scales(plan, x, scale.reshaped((1, 1)), limit, whole=True)
        variant = Variant.of(KERNELS / "support" / "quantize_blocks.cu", format.types(x.dtype, FLOAT32))
        args: Arguments = x, *x.strides, scale, StoredMatrix(format, codes, scales, x.shape[1]).struct()
        plan.calls.append(Call(variant, (scales.size // BAND,), (BAND,), args, main=True))


class _Dequantize(Spec):
    name = "dequantize"
    inputs, outputs = {"codes": "M K", "scales": "M K"}, {"x": "M K"}

    def options(self, format: str = "nvfp4", depth: int = 0, axis: int = -1) -> Options:
        return ("format", FORMATS[format]), ("depth", depth), ("axis", axis)

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        format, depth, _ = dict(options).values()
        format.check("q", *inputs, depth)

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        (_, depth, axis), lines = dict(options).values(), inputs[0].shape[0]
        return [Result((lines, depth), FLOAT32) if axis == -1 else Result((depth, lines), FLOAT32, True)]

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        (codes, scales, x), (format, depth, axis) = views, dict(options).values()
        StoredMatrix.of(plan, format, codes, scales, depth).dequantize(plan, x if axis == -1 else x.T)


_QUANTIZE, _DEQUANTIZE = _Quantize(), _Dequantize()
