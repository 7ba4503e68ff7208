"""The rule behind `kernel="auto"`: which kernel. Each kernel's cost model then chooses its tile and split."""

import numpy as np

from gemmbook.gpus import architecture
from gemmbook.ops import passes
from gemmbook.ops.matmul import launch_tiles, tile_model
from gemmbook.ops.matmul.launch_dots import DOTS, suits_dots
from gemmbook.ops.matmul.launch_hopper import suits_tma
from gemmbook.ops.matmul.operands import stored
from gemmbook.ops.matmul.product import Product
from gemmbook.ops.registry import step
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import BFLOAT16, FLOAT32
from gemmbook.plan.operands import ceil_div, round_up
from gemmbook.runtime.device import Device

_FEW_USES = 36  # multiply-adds for each element of A and B
_PAIR_TILE = 256  # `blackwell` has no smaller tile, and no split along k


def choose(device: Device, product: Product) -> Step:
    dtype: np.dtype = product.a.dtype
    gpu = architecture(device.arch)
    if suits_dots(product):
        return DOTS
    if dtype == FLOAT32 or (dtype == BFLOAT16 and not gpu.has("bfloat16")):
        if _suits_double_buffered(device, product):
            return step("matmul", "double_buffered")
        product = launch_tiles.oriented(product)
        _, name, _ = tile_model.ranked(
            ("sgemm", "gemv"), product.shape, launch_tiles.traits(product, 4), device
        )[0]
        return step("matmul", name)
    if gpu.has("tcgen05") and min(product.shape[:2]) >= _PAIR_TILE:
        blackwell = step("matmul", "blackwell")
        if passes.allows(blackwell, gpu.arch):
            return blackwell
    return step("matmul", "hopper" if gpu.has("wgmma") and not _is_best_in_place(product) else "hgemm")


def _is_best_in_place(product: Product) -> bool:
    """Whether `hopper` would have to pack a batch, or more than L2 keeps, for too little arithmetic."""
    m, n, _ = product.shape
    to_pack = [getattr(product, name) for name in "ab" if not suits_tma(product, name)]
    if not to_pack or m * n > _FEW_USES * (m + n):
        return False
    has_gaps = any(stored(view).strides[1] != 1 for view in to_pack)  # which `hgemm` would pack too
    return not has_gaps and (
        product.count > 1 or 2 * sum(view.size for view in to_pack) > tile_model.L2_BYTES
    )


def _suits_double_buffered(device: Device, product: Product) -> bool:
    """Whether the product is all that its one tile could wish for: plain, deep, and in well-filled waves."""
    (m, n, k), views = product.shape, (product.a, product.b, product.c)
    plain = all(view.dtype == FLOAT32 and view.is_dense() and view.is_aligned(16) for view in views)
    if not plain or product.batch or (product.alpha, product.beta) != (1, 0) or n % 4 or k % 4:
        return False
    places = round_up(ceil_div(m, 128) * ceil_div(n, 128), 2 * device.multiprocessors)
    return k >= 1024 and m * n >= 0.93 * places * 128**2
