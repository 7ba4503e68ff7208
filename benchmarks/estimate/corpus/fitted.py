"""The families that the model was developed on."""

from typing import Any

import numpy as np

import gemmbook as gb
from benchmarks.estimate.corpus.families import Launches, fitted, over, over_square, steps
from benchmarks.estimate.launches import Data, OpCall, floats, integers
from benchmarks.estimate.launches import KernelLaunch as K
from gemmbook.measure.case import Case


@fitted(1000, 1 << 18, 1 << 21, 1 << 25)
def elementwise(n: int) -> Launches:
    job, args = f"add {n}", (floats(n), floats(n), Data(n), n)
    for threads in 32, 256, 1024:
        yield K(job, "plain", *over(n, threads), args)
    for blocks in (1, 32, 1056) if n < 1 << 25 else (132, 1056):
        yield K(job, "grid_stride", blocks, 256, args)
    yield K(job, "plain", *over(n), args, 100_000)
    yield K(job, "chunks", *over(-(-n // 16)), args)
    yield K(job, "by_fours", *over(n // 4), args)


@fitted(1 << 17, 1 << 21)
def strided(n: int) -> Launches:
    for stride in 2, 8, 33:
        job = f"{n} at stride {stride}"
        yield K(f"load {job}", "strided_load", *over(n), (floats(n * stride), Data(n), n, stride))
        yield K(f"store {job}", "strided_store", *over(n), (floats(n), Data(n * stride), n, stride))
    for name in "structs", "arrays":
        yield K(f"move {n}", name, *over(n), (floats(6 * n), n))


@fitted(1 << 10, 1 << 16, 1 << 21, 1 << 26)
def scattered(size: int) -> Launches:
    n = min(1 << 22, 1024 * size)
    for name in "gather", "scatter", "scatter_add":
        yield K(f"{name} in {size}", name, *over(n), (floats(size), integers(n, size), floats(n), n))


@fitted(500, 2048, 5000)
def transposes(n: int) -> Launches:
    job, args = f"transpose {n}", (floats(n * n), Data(n * n), n)
    for name in "read_rows", "write_rows":
        for block in (32, 8), (16, 16), (256, 1):
            yield K(job, name, *over_square(n, *block), args)
    for name in "tiles<0>", "tiles<1>":
        yield K(job, name, over_square(n, 32, 32)[0], (32, 8), args)


@fitted(1 << 14, 1 << 20, 1 << 24)
def sums(n: int) -> Launches:
    job, args = f"sum {n}", (floats(n), Data(1), n)
    for name in "interleaved", "halving", "shuffles", *["all_atomic"] * (n <= 1 << 20):
        yield K(job, name, *over(n), args)
    for blocks in 4, 528:
        yield K(job, "shuffles", blocks, 256, args)
    if n <= 1 << 14:
        yield K(job, "serial", 1, 1, args)


@fitted(4, 256, 4096)
def histograms(bins: int) -> Launches:
    n = min(1 << 22, bins << 18)
    job, x = f"{bins} bins", integers(n, bins)
    yield K(job, "in_global", *over(n), (x, Data(bins, "int32"), n, bins))
    for blocks in 264, 4096:
        yield K(job, "in_shared<int>", blocks, 256, (x, Data(bins, "int32"), n, bins))
    yield K(job, "in_shared<float>", 264, 256, (x, Data(bins), n, bins))


@fitted((2048, 1000), (1 << 20, 64))
def maths(size: tuple[int, int]) -> Launches:
    n, turns = size
    names = "multiply multiply_by_double divide divide_doubles root sine fast_sine power exp_doubles modulo"
    for name in names.split():
        job = name.removeprefix("fast_").split("_")[0]
        yield K(f"{job} {n}", name, *over(n, 128), (floats(n), Data(n), n, turns))


@fitted(1 << 13, 1 << 21)
def divergent(n: int) -> Launches:
    yield K(f"collatz {n}", "collatz", *over(n), (integers(n, 100_000), Data(n, "int32"), n))
    for together in 1, 16, 32:
        yield K(f"{n} in runs of {together}", "four_ways", *over(n), (floats(n), Data(n), n, together))


@fitted(1 << 12, 1 << 17)
def local_arrays(n: int) -> Launches:
    for length in 16, 64:
        args = floats(n * length), Data(n * length), n
        yield K(f"sort {n}×{length}", f"insertion_sort<{length}>", *over(n, 128), args)
    for length in 16, 200:
        args = floats(n * length), Data(n * length), n, length
        yield K(f"sums {n}×{length}", f"reversed_sums<{length}>", *over(n, 128), args)


@fitted((512, 512), (4096, 4096), (100_000, 100), (64, 20_000))
def matvec(size: tuple[int, int]) -> Launches:
    m, n = size
    job, args = f"matvec {m}×{n}", (floats(m * n), floats(n), Data(m), m, n)
    yield K(job, "thread_a_row", *over(m, 128), args)
    yield K(job, "sum_in_memory", *over(m, 128), args)
    yield K(job, "warp_a_row", *over(32 * m), args)


@fitted(512, 4096)
def stencils(n: int) -> Launches:
    for block in (32, 8), (8, 8), (1, 64):
        yield K(f"five {n}", "five_points<float>", *over_square(n, *block), (floats(n * n), Data(n * n), n))
    args = floats(n * n, "float64"), Data(n * n, "float64"), n
    yield K(f"five {n}", "five_points<double>", *over_square(n, 32, 8), args)
    for radius in 1, 5:
        yield K(f"box {radius} {n}", "box", *over_square(n, 16, 16), (floats(n * n), Data(n * n), n, radius))


@fitted(256, 1024, 2048, (4096, 4096, 512))
def float_matmuls(shape: Any) -> Launches:
    names = "naive coalesced tiled tiled_bt registers_1d registers_2d vectorized conflict_free warp_tiled"
    yield from steps("matmul", shape, "float32", f"{names} prefetched double_buffered")
    yield OpCall(Case.of("matmul", shape), gb.step("matmul", "conflict_free").with_parameters(BM=256, BK=16))


@fitted(512, 2048, 4096, (256, 4096, 4096))
def tensor_matmuls(shape: Any) -> Launches:
    names = "wmma wmma_shared mma mma_swizzled mma_pipelined tma_wgmma warp_specialized persistent overlapped"
    yield from steps("matmul", shape, "float16", names)


@fitted((4096, 1024), (64, 32768))
def softmaxes(shape: Any) -> Launches:
    yield from steps("softmax", shape, "float32", "naive atomic tree shuffle online split")


@fitted(4, 512, 16384)
def scans(rows: int) -> Launches:
    job, args = f"scan {rows}", (floats(rows * 1024), Data(rows * 1024), rows)
    yield K(job, "thread_a_row", *over(rows, 64), args)
    for name, threads in ("doubling", 1024), ("up_and_down", 512), ("warp_a_row", 32):
        yield K(job, name, rows, threads, args)


@fitted(1024, 8192, 32768)
def gravity(n: int) -> Launches:
    for name in "exact<float>", "exact<double>", "in_tiles":
        yield K(f"gravity {n}", name, *over(n, 128), (floats(4 * n), Data(4 * n), n))


@fitted(64, 200, 384)
def volumes(n: int) -> Launches:
    job, args = f"volume {n}", (floats(n**3), Data(n**3), n)
    for block in (8, 8, 8), (64, 2, 2), (2, 8, 16):
        yield K(job, "thread_a_cell", tuple(-(-n // side) for side in block), block, args)
    yield K(job, "thread_a_column", *over_square(n, 32, 4), args)


@fitted(1 << 14, 1 << 22)
def searches(n: int) -> Launches:
    for length in 1000, 4 * n:
        table = Data(length, "int32", lambda length=length: np.arange(length))
        args = table, integers(n, length), Data(n, "int32"), n, length
        yield K(f"{n} keys in {length}", "bisect", *over(n), args)
    yield K(f"keep {n}", "keep_positive", *over(n), (floats(n), Data(n), Data(1, "uint32"), n))
    yield K(f"sort {n}", "bitonic", n // 512, 512, (floats(n), Data(n), n))
    few = min(n // 8, 30_000)
    yield K(f"rank {few}", "rank_sort", *over(few), (floats(few), Data(few), few))


@fitted(1 << 12, 1 << 20, 1 << 25)
def reuse(size: int) -> Launches:
    n, tail = 1 << 19, (size - 1, 64)
    for name in "sweep", "hashed":
        yield K(f"{name} in {size}", name, *over(n), (floats(size), Data(n), *tail))
    yield K(f"chase in {size}", "chase", 32, 64, (integers(size, size), Data(2048, "int32"), size - 1, 500))


@fitted((16384, 768, 50_000), (200_000, 32, 100))
def embeddings(size: tuple[int, int, int]) -> Launches:
    n, width, words = size
    job, args = f"embed {size}", (floats(words * width), integers(n, words), floats(n * width), n, width)
    yield K(job, "thread_a_token", *over(n), args)
    yield K(job, "thread_a_value", *over(n * width), args)
    yield K(f"{job}, backward", "backward", n, min(width, 256), args)


@fitted(1 << 15, 1 << 22)
def extremes(n: int) -> Launches:
    job, args = f"largest of {n}", (floats(n), Data(1, "int32"), n)
    for name in "every_thread", *["swap_loop"] * (n < 1 << 20):
        yield K(job, name, *over(n), args)
    yield K(job, "through_shared", 264, 256, args)
    for kind, dtype in ("float", "float32"), ("double", "float64"):
        args = floats(n, dtype), floats(n, dtype), Data(1, dtype), n
        for name in "dot_in_shared", "dot_by_warps":
            yield K(f"dot of {n} {kind}s", f"{name}<{kind}>", *over(n), args)


@fitted(20_000, 1_000_000)
def whole_numbers(n: int) -> Launches:
    args = integers(n, 10**9), Data(n, "int32"), n
    yield K(f"primes below {n}", "is_prime", *over(n), args[1:])
    yield K(f"{n} divisors", "euclid", *over(n), args)
    yield K(f"{n} inverses", "modular_power", *over(n), (*args, 10**9 + 7))
    yield K(f"{n} codes", "hamming", *over(n), args)


@fitted(4096, 1 << 22)
def orbits(n: int) -> Launches:
    for kind, dtype in ("float", "float32"), ("double", "float64"):
        yield K(f"{n} pendulums", f"pendulum<{kind}>", *over(n), (Data(n, dtype), n, 100))
    for name in "gelu", "gelu_in_doubles":
        yield K(f"gelu {n}", name, *over(n), (floats(n), Data(n), n))
    blocks = min(n // 1024, 1000)
    yield K("quadrature", "quadrature", blocks, 128, (Data(blocks * 128, "float64"), 10_000_000))


@fitted(1, 300)
def halves(turns: int) -> Launches:
    n = 1 << 24
    job, args = f"{turns} turns in float16", (floats(n, "float16"), Data(n, "float16"), n, turns)
    yield K(job, "singly", *over(n), args)
    yield K(job, "in_pairs", *over(n // 2), args)


@fitted(1 << 13, 1 << 18)
def registers(n: int) -> Launches:
    for name in "filters<256, 1>", "filters<1024, 2>":
        yield K(f"{n} filters", name, *over(n), (floats(64 * n), Data(n), n, 64))
    for name in "own_histogram", "edit_distance":
        yield K(f"{name} of {n}", name, *over(n, 128), (integers(64 * n, 64), Data(n, "int32"), n, 64))


@fitted(8, 1024)
def lookups(entries: int) -> Launches:
    n = 1 << 22
    for name in "from_constant", "from_shared":
        yield K(f"look up among {entries}", name, *over(n), (integers(n, entries), Data(n), n))
    yield K(f"degree {entries}", "polynomial", *over(n), (floats(n), Data(n), n, entries))


@fitted(256, 4096)
def distances(n: int) -> Launches:
    for name in "direct", "staged<0>", "staged<1>":
        yield K(f"distances of {n}", name, *over_square(n, 32, 32), (floats(32 * n), Data(n * n), n))


@fitted(512, 2048)
def uneven(n: int) -> Launches:
    square = floats(n * n), floats(n * n), Data(n * n), n
    yield K(f"triangles of {n}", "triangular_matmul", *over_square(n, 16, 16), square)
    yield K(
        f"prefixes of {16 * n}", "sum_of_all_before", *over(16 * n), (floats(16 * n), Data(16 * n), 16 * n)
    )
    rows = 64 * n
    starts = np.cumsum(np.random.default_rng(2).lognormal(3, 1, rows + 1).astype(int))
    job = f"{rows} segments"
    args = Data(rows + 1, "int32", lambda: starts), floats(int(starts[-1])), Data(rows), rows
    yield K(job, "thread_a_segment", *over(rows), args)
    yield K(job, "warp_a_segment", *over(32 * rows), args)


@fitted(512, 2048)
def fragments(n: int) -> Launches:
    job, args = f"fragments of {n}", (floats(n * n, "float16"), floats(n * n, "float16"), Data(n * n), n)
    for tiles in 1, 4:
        yield K(job, f"unstaged<{tiles}>", (n // 16 // tiles, n // 64 // tiles), (32, 4), args)
    yield K(job, "by_hand", (n // 8, n // 64), (32, 4), args)
    for pad in 0, 8:
        yield K(job, f"staged<{pad}>", (n // 64, n // 64), 512, args)


@fitted(128, 1024)
def pipelines(blocks: int) -> Launches:
    n = 1 << 24
    for stages in 1, 4:
        yield K("smooth", f"smooth<{stages}>", blocks, 256, (floats(n), Data(blocks * 256), n // 1024))
    yield K(
        "cluster histogram", "cluster_histogram", blocks, 512, (integers(n, 8192), Data(8192, "int32"), n)
    )
    n = 16 * blocks * blocks
    yield K(f"exchange {n}", "cluster_exchange", *over(n), (floats(n), Data(n)))


@fitted(1 << 17, 1 << 23)
def waiting(n: int) -> Launches:
    counter = Data(1, "uint32")
    args = integers(n, 100), Data(n, "int32"), Data(n // 256, "uint64"), counter
    for back, each in ("true", 1), ("true", 8), ("false", 8):
        yield K(f"scan {n}", f"scan<{back}, {each}>", n // 256 // each, 256, args)
    for blocks in 132, 528:
        yield K(
            f"diffuse {n // 4}",
            "diffuse",
            blocks,
            256,
            (floats(n // 4), Data(n // 4), n // 4, 50),
            cooperative=True,
        )
    yield K(f"last block of {n}", "last_block_sums", 512, 256, (floats(n), Data(513), counter, n))
    blocks = n >> 13
    yield K(f"lock of {blocks}", "under_a_lock", blocks, 32, (floats(32 * blocks), Data(1), Data(1, "int32")))


@fitted((2, 16), (64, 56))
def layers(size: tuple[int, int]) -> Launches:
    images, side = size
    n = images * 32 * side * side
    yield K(f"convolve {size}", "convolution", *over(n), (floats(n), floats(32 * 32 * 9), Data(n), side))
    yield K(f"pool {size}", "max_pool", *over(n // 4), (floats(n), Data(n // 4), side))
    yield K(f"permute {size}", "channels_last", *over(n), (floats(n), Data(n), side))
    yield K(f"adam {n}", "adam", *over(n), (floats(n), floats(n), Data(n), Data(n), 10))


@fitted(512, 4096)
def pixels(n: int) -> Launches:
    cells, args = (integers(n * n, 2, "uint8"), Data(n * n, "uint8"), n), (floats(n * n), Data(n * n))
    for block in (32, 8), (1, 64):
        yield K(f"life {n}", "life", *over_square(n, *block), cells)
    yield K(f"rotate {n}", "rotate", *over_square(n, 16, 16), (*args, n, 1.0))
    yield K(f"reverse {n}", "reverse_bits", *over(n * n), (*args, 2 * n.bit_length() - 2))
    for blocks in 8, 2048:
        yield K(f"fill {n}", "fill", blocks, 256, (args[1], n * n))


@fitted(1, 16)
def long_blocks(size: int) -> Launches:
    rows, n = 1000 * size, size << 20
    yield K(
        f"queue of {rows}",
        "from_a_queue",
        528,
        256,
        (floats(2048 * rows), Data(2048 * rows), Data(1, "uint32"), rows),
    )
    yield K(f"softmax of {n}", "one_block_softmax", 1, 1024, (floats(n), Data(n), n))
    bins = 64 * size * size
    yield K(f"swap in {bins}", "add_by_swapping", 128, 256, (floats(1 << 15), Data(bins, "int32"), bins))
    n = 512 * size
    yield K(f"odd and even {n}", "odd_even_sort", 1, 256, (floats(n), Data(n), n))


@fitted((1, 8, 512, 64, 512), (4, 16, 1024, 64, 1024), (2, 16, 2048, 128, 2048))
def attentions(shape: Any) -> Launches:
    yield from steps("attention", shape, "float16", "unfused flash flash_mma flash_wgmma flash_pingpong")
    yield from steps("attention", shape, "float16", "flash_mma flash_pingpong", causal=True)


@fitted((700, 900), (3500, 4500))
def flat(size: tuple[int, int]) -> Launches:
    n = size[0] * size[1]
    for name in "scatter", "gather":
        yield K(f"flat transpose {size}", name, *over(n), (floats(n), Data(n), *size))
    yield K(f"flat row sums {size}", "row_sums", *over(n), (floats(n), Data(size[0]), *size))


@fitted(1 << 18)
def values(n: int) -> Launches:
    for what, x in ("normal numbers", floats(n)), ("zeros", Data(n)):
        yield K(f"divide {what}", "quotients", *over(n), (x, Data(n), 64))
    for keys in 2, 1000:
        yield K(f"match among {keys}", "peers", *over(n), (integers(n, keys), Data(n, "int32"), 64))


@fitted((8192, 768), (32, 16384), (2048, 8192))
def layer_norms(shape: Any) -> Launches:
    for dtype in "float32", "float16":
        yield from steps("layer_norm", shape, dtype, "two_pass in_registers")


@fitted(256, 2048)
def physics(side: int) -> Launches:
    n, square = side * side, over_square(side, 16, 16)
    yield K(f"spheres {side}", "trace_spheres", *square, (floats(400), Data(n), side))
    doubles = floats(n, "float64"), Data(n, "float64")
    yield K(f"wave {side}", "wave", *square, (*doubles, side))
    yield K(f"deposit {n // 2}", "deposit", *over(n // 2), (floats(n), Data(n // 16), side // 4))
    yield K(f"{n // 64} systems", "thomas", *over(n // 64, 64), (*doubles, n // 64))
