"""Launching the kernels that prepare an operand a line at a time: `Lines` in kernels/include."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops.matmul import operands, workload
from gemmbook.ops.matmul.product import Product
from gemmbook.plan.elements import carrier_type
from gemmbook.plan.launches import Arguments, Call, Plan
from gemmbook.plan.operands import View, ceil_div, round_up
from gemmbook.plan.variants import Variant

_THREADS = 512
_PART_STEP = 256  # elements
_LEAST_EACH = 32  # elements for each thread, in a part of a line
_BLOCKS_AN_SM = 8  # which is two waves


def support(name: str, types: Mapping[str, object] = {}, **constants: int) -> Variant:
    return Variant.of(KERNELS / "support" / f"{name}.cu", types, constants)


def _sharing(source: View) -> tuple[bool, int]:
    """Whether neighbouring threads go along a line, and how many threads share one."""
    (lines, length), (line_stride, k_stride) = source.shape[-2:], source.strides[-2:]
    if lines > 1 and abs(k_stride) > abs(line_stride):
        return False, 32  # a warp reads 16 lines' worth
    return True, min(max(1 << (length // 16).bit_length(), 8), 128 if lines > 1 else _THREADS)


def parts_of_a_line(plan: Plan, source: View) -> int:
    """Into how many parts to cut each line, so that a few long ones can fill the GPU."""
    (*batch, lines, length), threads, sms = source.shape, _sharing(source)[1], plan.device.multiprocessors
    blocks = math.prod(batch) * ceil_div(lines * threads, _THREADS)
    most = length // (threads * _LEAST_EACH) if blocks <= sms else 1
    return max(min(_BLOCKS_AN_SM * sms // blocks, most), 1)


def for_each_line(
    plan: Plan,
    variant: Variant,
    source: View,
    target: View,
    more: Callable[[View], Arguments] = lambda scales: (),
    scales: View | None = None,
    main: bool = False,
    parts: int = 1,
    part_stride: int = 0,
) -> None:
    """The lines lie along the last axis. `more` gives any further arguments, from the first of `scales`.

    Each of a line's `parts` gets a block, whose target is `part_stride` further on than the last one's.
    """
    if parts > 1:
        variant = variant._replace(types=(*variant.types, ("PART_STEP", _PART_STEP)))
    whole = Product.of(source, scales or source, target, 1.0, 0.0, merge=False)
    for piece in whole.pieces(workload.MAX_BATCH_AXES):
        length, (line_stride, k_stride) = piece.a.shape[1], piece.a.strides
        along_k, threads_a_line = _sharing(piece.a)
        in_block = _THREADS // threads_a_line
        aligned = (
            k_stride == 1 and not operands.by_columns(piece.a) and operands.starts_aligned(piece, "a", 16)
        )
        piece = replace(piece, b=replace(piece.b, shape=(length, 1)))
        cut = workload.Cut(in_block, 1, _PART_STEP if parts > 1 else length, parts)
        fields = np.array([line_stride, k_stride, in_block.bit_length() - 1, along_k, aligned], np.int64)
        work = workload.encode(piece, cut, c_aligned=False, split_stride=part_stride)
        struct = np.concatenate([work, fields.view(np.uint8)])
        args = (piece.a, piece.c, struct, *more(piece.b))
        plan.calls.append(Call(variant, (cut.count(piece),), (_THREADS,), args, main=main))


def rewritten(
    plan: Plan, product: Product, variant: Variant, dtype: np.dtype, length: int, pitch: int, parts: int = 1
) -> Product:
    """The product with what a kernel makes of A: lines of `length` elements, `pitch` apart."""
    whole = product.whole("a")
    copy = replace(plan.scratch((*whole.shape[:-1], pitch), dtype), shape=(*whole.shape[:-1], length))
    for_each_line(plan, variant, whole, copy, parts=parts)
    return product.with_whole("a", copy)


def k_major(plan: Plan, product: Product, suits: Callable[[Product], bool]) -> Product:
    """The product with k along A's stored rows. It is packed, unless that is so and it `suits` the kernel."""
    if not operands.by_columns(product.a) and suits(product):
        return product
    dtype, k = product.a.dtype, product.shape[2]
    variant = support("pack_lines", carrier_type(dtype))
    pitch = round_up(k, (128 if k > 512 else 16) // dtype.itemsize)
    return rewritten(plan, product, variant, dtype, k, pitch, parts_of_a_line(plan, product.whole("a")))
