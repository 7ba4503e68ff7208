"""The exercises of "Four bits, and a scale for every block"."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gemmbook import ops
from gemmbook.exercises import exercise, expect, require
from gemmbook.exercises.checks import require_a_store
from gemmbook.exercises.instructions import require_a_fence, traced
from gemmbook.ops.quantize.formats import E2M1, FORMATS
from gemmbook.plan.elements import E4M3
from gemmbook.runtime import Kernel, TensorMap


@exercise(
    "The block wants a scale of 20 / 6. Round that up to a power of two, 2^n, which is stored as n + 127.",
    "Divide both values by the scale. Both are then ties, and go to the pattern that ends in 0.",
    "The sign is a pattern's top bit. The first value has the low four bits of the byte.",
)
def by_hand(stored: dict[str, int]) -> str:
    q, _ = ops.quantize(np.array([[20, -5]], np.float32), "mxfp4", device="emulator")
    scale, values = int(q.scales.flat[0]), int(q.codes.flat[0])
    is_swapped = stored == {"scale": scale, "values": values % 16 * 16 + values // 16}
    require(not is_swapped, "Both patterns are right. But which half of the byte does the first value take?")
    expect(stored, {"scale": scale, "values": values}, "the byte of the")
    return "They now stand for 16 and −4. Each has lost a fifth, which is as bad as a normal E2M1 value gets."


@exercise(
    "A tile has 512 bytes, for 128 rows by 4 blocks of 16. All the tiles of the first 128 rows come first.",
    "The value is in block 18, which is block 2 of tile 4. Its row is number 72 of the second 128.",
    "Within a tile, scale j of row i is byte 16 * (i % 32) + 4 * (i // 32) + j.",
)
def find_a_scale(byte: int) -> str:
    x = np.zeros((256, 512), np.float32)
    x[200, 300] = 1
    expect(byte, int(ops.quantize(x, "nvfp4", device="emulator")[0].scales.argmax()), "the byte")
    return "A kernel that read the scales in row-major order would raise no fault. It would just be wrong."


@exercise(
    "There are four tiles of C. A stage is 256 values deep, so each tile takes two.",
    "A stage has 128 bytes of values for each of its rows and columns, and a scale for every 8 bytes.",
)
def narrower_tile(loaded: int) -> str:
    a, b = (ops.quantize(np.ones((256, 512), np.float32), "nvfp4", device="emulator")[0] for _ in "ab")
    trace = ops.trace("nvfp4_matmul", a.codes, b.codes, a.scales, b.scales, kernel="block_scaled(BN=128)")
    expect(loaded, trace.bulk_bytes, "the bytes")
    return "That is a third more than the wider tile loads."


@exercise(
    "Try more than one scale for each block. Round the block with each, and keep the best.",
    "Two are enough: one that brings the largest value to 6, and one that brings it to 4.",
)
def better_scales(choose: Callable[[np.ndarray], Any]) -> str:
    blocks = np.random.default_rng(35).standard_normal((4096, 16), np.float32)
    scales = choose(blocks.copy())
    require(
        isinstance(scales, np.ndarray) and (scales.dtype, scales.shape) == (E4M3, (len(blocks), 1)),
        "Return an array of float8_e4m3fn, with one column, and a row for each block.",
    )
    scales = scales.astype(np.float32)
    require((scales > 0).all(), "Every scale must be a number above zero.")
    rounded = (blocks / scales).astype(E2M1).astype(np.float32) * scales
    error = np.linalg.norm(rounded - blocks) / np.linalg.norm(blocks)
    require(error < 0.089, f"The error is {error:.1%}.")
    return f"The error is {error:.1%}. For weights, which are rounded only once, the search is well worth it."


@exercise(
    "Start from `copy_tile`. Each operand has four scale tiles, and thread t can fill in line t of them all.",
    "Allocate 256 columns: 128 for the accumulators, and four for each tile. One thread loads both boxes "
    "into two `Panel`s each, waits, and then makes two copies and one product for each 64 values of k.",
    "A descriptor counts 16-bit elements, so product i starts at k = 16 * i. After the commit has arrived, "
    "`tmem_load_rows` gives each thread 32 columns of its own row.",
)
def blank_page(kernel: Kernel) -> str:
    require_a_store(kernel)
    rng, c = np.random.default_rng(35), np.full((128, 128), np.nan, np.float32)
    codes = rng.integers(0, 256, (2, 128, 128), np.uint8)
    scales = rng.choice([0.5, 1, 1.5, 2], (2, 128, 16)).astype(E4M3).view(np.uint8)
    maps = [TensorMap(each, (128, 128), swizzle=128) for each in codes]
    trace = traced(kernel, 1, 128, (*maps, *scales, c), "on one tile")
    tiles = scales.reshape(2, 1, 4, 32, 4, 4).swapaxes(2, 4).reshape(2, 1, 4, 512)
    a, b = map(FORMATS["nvfp4"].values, codes, tiles)
    wrong = int((c != a @ b.T).sum())
    require(
        not wrong,
        f"{wrong:,} of the {c.size:,} elements of C are wrong. Are the scales folded into tiles, and does "
        "each product get the tiles of its own 64 values of k, with A's first?",
    )
    require(
        trace.tensor_flops >= 2 * c.size * 256 and "block_scale" in kernel.ptx,
        "It is right, but the tensor cores must make all the products, and apply the scales.",
    )
    require_a_fence(kernel)
    return "That is the whole path: from plain scales to tiles, to tensor memory, and into the product."
