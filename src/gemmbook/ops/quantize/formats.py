"""The block-scaled formats, and how a matrix in one lies in memory: `block_formats.cuh` in kernels/include.

A line is a row of A or a column of B, and runs along k.
"""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops import validation
from gemmbook.plan import packing
from gemmbook.plan.elements import E4M3, FLOAT32, arithmetic_types
from gemmbook.plan.launches import Call, Plan, Pointing
from gemmbook.plan.operands import View, ceil_div
from gemmbook.plan.variants import Variant
from gemmbook.runtime.arrays import Layout

BYTE, E2M1, E8M0 = map(np.dtype, (np.uint8, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu))
BAND, TILE_BLOCKS = 128, 4  # a tile has the scales of so many lines, and of so many blocks in each
TILE_BYTES = BAND * TILE_BLOCKS
FOLDER = KERNELS / "block_scaled"
_THREADS, _RUN = 256, 8  # of dequantize_first.cu


class Format(NamedTuple):
    """Each `block` neighbouring values in a line share a scale."""

    name: str
    value_type: np.dtype
    scale_type: np.dtype
    block: int

    @property
    def bits(self) -> int:
        return int(ml_dtypes.finfo(self.value_type).bits)

    @property
    def block_bytes(self) -> int:
        return self.block * self.bits // 8

    @property
    def has_tensor_scale(self) -> bool:
        """E8M0 scales need none, since they have the range of float32."""
        return self.scale_type != E8M0

    def types(self, dtype: np.dtype, out_dtype: np.dtype) -> dict[str, object]:
        return {**arithmetic_types(dtype, out_dtype), "FORMAT": self.name.upper()}

    def shapes(self, lines: int, depth: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Those of the codes and of the scales."""
        tiles = ceil_div(depth, TILE_BLOCKS * self.block)
        return (lines, tiles * TILE_BLOCKS * self.block_bytes), (ceil_div(lines, BAND), tiles, TILE_BYTES)

    def padded_depth(self, codes: tuple[int, ...]) -> int:
        """The values in a line, for codes of this shape."""
        return codes[-1] * 8 // self.bits

    def check(self, name: str, codes: Layout, scales: Layout, depth: int | None = None) -> None:
        """Refuse arrays that cannot hold a matrix in this format."""
        if codes.dtype != BYTE or scales.dtype != BYTE:
            raise TypeError(f"{name}'s codes and scales must be {BYTE}; got {codes.dtype} and {scales.dtype}")
        if len(codes.shape) != 2 or 0 in codes.shape:
            raise ValueError(
                f"{name}'s codes must be a matrix that is not empty; got the shape {codes.shape}"
            )
        lines, depth = codes.shape[0], self.padded_depth(codes.shape) if depth is None else depth
        validation.check_sides(name, (lines, depth))
        if (codes.shape, scales.shape) != (wanted := self.shapes(lines, depth)):
            raise ValueError(
                f"{lines} lines of {depth} {self.name} values have codes of shape {wanted[0]} and scales of "
                f"shape {wanted[1]}; {name} has {codes.shape} and {scales.shape}"
            )

    def check_bytes(self, codes: Any, scales: Any, depth: int) -> None:
        """Refuse what would make the tensor cores' product differ from that of the matrix's own values."""
        whole, bits = divmod(depth * self.bits, 8)
        if codes[:, whole + 1 :].any() or (codes[:, whole : whole + 1] >> bits).any():
            raise ValueError(f"the codes after a line's {depth} values are padding, and must be zero")
        if self.has_tensor_scale and (scales >> 7).any():
            raise ValueError(f"{self.name} scales have no sign, so every byte must be below 128")
        nan = 127 if self.has_tensor_scale else 255
        in_last_tile = (ceil_div(depth, self.block) - 1) % TILE_BLOCKS + 1
        if (scales[:, -1].reshape(-1, TILE_BLOCKS)[:, in_last_tile:] == nan).any():
            raise ValueError(f"the scales after a line's {depth} values are padding, and must not be NaN")

    def values(self, codes: Any, scales: Any) -> Any:
        """Each line in float64, padding included. The arrays are NumPy's or CuPy's."""
        codes, (bands, tiles, _) = codes.astype(np.int32), scales.shape
        if self.bits == 4:
            codes = np.stack([codes & 15, codes >> 4], -1).reshape(len(codes), -1)
        by_line = scales.astype(np.int32).reshape(bands, tiles, 32, 4, TILE_BLOCKS).transpose(0, 3, 2, 1, 4)
        factors = _decoded(by_line.reshape(bands * BAND, -1)[: len(codes)], self.scale_type)
        return _decoded(codes, self.value_type) * factors.repeat(self.block, 1)


def _decoded(codes: Any, dtype: np.dtype) -> Any:
    with np.errstate(invalid="ignore"):
        every = np.arange(256, dtype=BYTE).view(dtype).astype(np.float64)
    return np.asarray(every, like=codes)[codes]


FORMATS = {
    each.name: each
    for each in (
        Format("mxfp8", E4M3, E8M0, 32),
        Format("mxfp4", E2M1, E8M0, 32),
        Format("nvfp4", E2M1, E4M3, 16),
    )
}


class StoredMatrix(NamedTuple):
    """A block-scaled matrix as a plan sees it, in arrays that a kernel can read."""

    format: Format
    codes: View
    scales: View
    depth: int

    @classmethod
    def of(cls, plan: Plan, format: Format, codes: View, scales: View, depth: int) -> "StoredMatrix":
        codes, scales = (
            view.reshaped(view.shape)
            if view.is_dense() and view.is_aligned(16)
            else packing.dense_copy(plan, view)
            for view in (codes, scales)
        )
        return cls(format, codes, scales, depth)

    @property
    def lines(self) -> int:
        return self.codes.shape[0]

    def struct(self) -> Pointing:
        fields = np.array([0, 0, self.lines, self.depth, self.scales.shape[1]], np.int64)
        return Pointing({"codes": self.codes, "scales": self.scales}, fields.view(np.uint8))

    def dequantize(self, plan: Plan, to: View, main: bool = False) -> None:
        """Write the lines to the rows of a matrix, each of which has no gaps."""
        variant = Variant.of(FOLDER / "dequantize_first.cu", self.format.types(FLOAT32, to.dtype))
        grid = (ceil_div(self.lines * ceil_div(self.depth, _RUN), _THREADS),)
        plan.calls.append(Call(variant, grid, (_THREADS,), (self.struct(), to, to.strides[0]), main=main))
