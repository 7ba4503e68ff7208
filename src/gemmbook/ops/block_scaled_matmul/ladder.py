"""The two ways to multiply block-scaled matrices: on any GPU, and on Blackwell's own instruction."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.gpus import first_with
from gemmbook.ops.hopper_model import ring_bytes
from gemmbook.ops.matmul import MATMUL, workload
from gemmbook.ops.matmul.product import Product, fits_float32
from gemmbook.ops.quantize.formats import BAND, BYTE, FOLDER, TILE_BLOCKS, TILE_BYTES, StoredMatrix
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import BFLOAT16, FLOAT16, FLOAT32, arithmetic_types
from gemmbook.plan.launches import Arguments, Call, Mapped, Plan, Pointing
from gemmbook.plan.operands import View, ceil_div
from gemmbook.plan.variants import Variant

_STAGE_BYTES = 128  # of each line
_THREADS, _EACH = 256, 8  # of apply_scales.cu


class TensorScales(NamedTuple):
    """For each operand, an array of one element, or else None and a number."""

    arrays: dict[str, View | None]
    numbers: tuple[float, float]

    def struct(self) -> Pointing:
        return Pointing(self.arrays, np.array([0] * 4 + [*self.numbers], np.float32).view(np.uint8))


def _dequantize_first(
    plan: Plan, step: Step, a: StoredMatrix, b: StoredMatrix, c: View, scales: TensorScales
) -> None:
    left, right = (plan.scratch((each.lines, each.depth), BFLOAT16) for each in (a, b))
    a.dequantize(plan, left, main=True)
    b.dequantize(plan, right)
    alpha = scales.numbers[0] * scales.numbers[1]
    if alpha and fits_float32(alpha) and not any(scales.arrays.values()):
        return MATMUL.launch(plan, None, Product(left, right.T, c, alpha))
    sums = plan.scratch(c.shape, FLOAT32)
    MATMUL.launch(plan, None, Product(left, right.T, sums))
    variant = Variant.of(KERNELS / "support" / "apply_scales.cu", arithmetic_types(FLOAT32, c.dtype))
    args: Arguments = sums, scales.struct(), c, *c.strides, *c.shape
    plan.calls.append(Call(variant, (ceil_div(c.size, _EACH * _THREADS),), (_THREADS,), args))


def _scale_tiles(matrix: StoredMatrix, lines: int, tiles: int) -> Mapped:
    """A box has at most 256 elements a side, so the map takes a tile's bytes four at a time."""
    words = replace(matrix.scales, dtype=np.dtype(np.uint32))
    row = TILE_BYTES // words.dtype.itemsize
    return Mapped.of(words.reshaped((*words.shape[:2], row)), (lines // BAND, tiles, row), swizzle=0)


def _block_scaled(
    plan: Plan, step: Step, a: StoredMatrix, b: StoredMatrix, c: View, scales: TensorScales
) -> None:
    p, product = step.constants, Product(a.codes, b.codes.T, c)
    if p.BN not in (BAND, 2 * BAND):
        raise ValueError(f"BN is 128 or 256, since B's scales come in tiles of 128 columns; got {p.BN}")
    cut, tiles = workload.Cut(BAND, p.BN, _STAGE_BYTES), _STAGE_BYTES // (TILE_BLOCKS * a.format.block_bytes)
    sides = (a, BAND), (b, p.BN)
    args: Arguments = (
        *(Mapped.of(matrix.codes, (lines, _STAGE_BYTES)) for matrix, lines in sides),
        *(_scale_tiles(matrix, lines, tiles) for matrix, lines in sides),
        c,
        workload.encode(product, cut, c_aligned=workload.stores_vectors(product, 2)),
        scales.struct(),
    )
    shared = ring_bytes(BAND, p.BN, p.STAGES) + p.STAGES * tiles * TILE_BLOCKS * (BAND + p.BN)
    variant = step.variant(a.format.types(FLOAT16, c.dtype))  # which makes a panel's rows 128 bytes long
    plan.calls.append(Call(variant, (cut.count(product),), (192,), args, shared, main=True))


def steps(op: str) -> tuple[Step, ...]:
    # fmt: off
    return (
        Step(op, "dequantize_first", "simt", "Widen both operands, for an ordinary matmul", (BYTE,),
             _dequantize_first, folder=FOLDER),
        Step(op, "block_scaled", "blackwell", "The tensor cores apply each block's scale", (BYTE,),
             _block_scaled, first_with("tcgen05"), {"BN": (128, 256), "STAGES": (3, 4)}, folder=FOLDER),
    )
    # fmt: on
