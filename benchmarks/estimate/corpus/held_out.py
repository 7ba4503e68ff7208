"""The families that test the model. Before you change it to suit one, move that to the fitted ones."""

from typing import Any

import numpy as np

from benchmarks.estimate.corpus.families import Launches, held_out, over, over_square, steps
from benchmarks.estimate.launches import Data, floats, integers
from benchmarks.estimate.launches import KernelLaunch as K


@held_out(256, 1024, 4096)
def convolutions(n: int) -> Launches:
    args = floats(n * n), floats(128), Data(n * n)
    for name, block in ("direct", (16, 16)), ("direct", (4, 32)), ("with_halo", (16, 16)):
        yield K(f"7×7 {n}", name, *over_square(n, *block), (*args, n))
    for taps in 5, 101:
        yield K(f"{taps} taps {n}", "filter", *over(n * n), (*args, n * n, taps))


@held_out((10_000, 8), (500_000, 8), (50_000, 150))
def sparse(size: tuple[int, int]) -> Launches:
    m, mean = size
    starts = np.cumsum([0, *np.random.default_rng(2).integers(0, 2 * mean + 1, m)])
    count = int(starts[-1])
    args = Data(m + 1, "int32", lambda: starts), integers(count, m), floats(count), floats(m), Data(m), m
    yield K(f"{m} rows of {mean}", "thread_a_row", *over(m), args)
    yield K(f"{m} rows of {mean}", "warp_a_row", *over(32 * m), args)


@held_out(512, 4096)
def images(n: int) -> Launches:
    args = integers(3 * n * n, 256, "uint8"), Data(n * n, "uint8"), n
    for name in "grey", "grey_by_columns":
        for block in (16, 16), (32, 32):
            yield K(f"grey {n}", name, *over_square(n, *block), args)
    for name in "mandelbrot<float>", "mandelbrot<double>":
        yield K(f"mandelbrot {n}", name, *over_square(n, 16, 16), (Data(n * n, "int32"), n))


@held_out(10_000, 500_000)
def clustering(n: int) -> Launches:
    points = floats(16 * n)
    for name in "nearest<true>", "nearest<false>":
        yield K(f"label {n}", name, *over(n), (points, floats(512), Data(n, "int32"), n))
    for name, threads in ("thread_a_point", n), ("thread_a_coordinate", 16 * n):
        yield K(f"add up {n}", name, *over(threads), (points, integers(n, 32), Data(512), n))


@held_out(1 << 14, 1 << 22)
def finance(n: int) -> Launches:
    for name in "black_scholes<float>", "black_scholes<double>":
        yield K(f"options {n}", name, *over(n), (floats(n), floats(n), Data(n), n))
    for name in "darts<true>", "darts<false>":
        yield K(f"darts {n}", name, *over(n // 16), (Data(1, "int32"), 200))


@held_out((1000, 1000), (8192, 4096), (50_000, 64))
def columns(size: tuple[int, int]) -> Launches:
    m, n = size
    job, args = f"columns {m}×{n}", (floats(m * n), Data(n), m, n)
    yield K(job, "thread_a_column", *over(n, 128), args)
    yield K(job, "block_a_column", n, 256, args)
    yield K(job, "bands", (-(-n // 64), -(-m // 32)), 64, args)


@held_out((100_000, 4), (2000, 16), (40_000, 16))
def small_matrices(size: tuple[int, int]) -> Launches:
    count, side = size
    n = count * side * side
    job, args = f"{count} of {side}×{side}", (floats(n), floats(n), Data(n), count, side)
    yield K(job, "thread_a_product", *over(count, 128), args)
    yield K(job, "block_a_product", count, (side, side), args)


@held_out((768, 3072, 768), (3000, 3000, 3000), (16, 4096, 4096))
def other_matmuls(shape: Any) -> Launches:
    yield from steps("matmul", shape, "float32", "hoisted two_stage sgemm")
    yield from steps("matmul", shape, "float16", "mma_turing hgemm clustered hopper")


@held_out((30_000, 8), (1_000_000, 16))
def graphs(size: tuple[int, int]) -> Launches:
    n, degree = size
    job, edges = f"ranks of {n}", integers(n * degree, n)
    yield K(job, "pull_ranks", *over(n), (edges, floats(n), Data(n), *size))
    yield K(job, "push_ranks", *over(n * degree), (edges, floats(n), Data(n), *size))
    yield K(f"frontier of {n}", "frontier", *over(n), (edges, integers(n, 8), Data(n, "int32"), *size))
    n = 8 * degree**2
    for block in (32, 8), (4, 32):
        args = integers(n * n, 99), Data(n * n, "int32"), n, 7
        yield K(f"paths of {n}", "through_one_vertex", *over_square(n, *block), args)


@held_out(64, 16384)
def signals(blocks: int) -> Launches:
    n = 256 * blocks
    for name in "by_definition", "butterflies":
        yield K(f"{blocks} transforms", name, blocks, 256, (floats(2 * n), Data(2 * n)))
    yield K(f"means of {n}", "running_mean", blocks, 256, (floats(n), Data(n), n, 50))
    yield K(f"medians of {n}", "median_of_nine", blocks, 256, (floats(n), Data(n), n))


@held_out(1 << 18, 1 << 24)
def texts(n: int) -> Launches:
    text = integers(n, 4, "uint8")
    yield K(f"matches in {n}", "count_matches", *over(n), (text, Data(1, "int32"), n))
    yield K(f"checksums of {n}", "checksums", *over(n // 64, 128), (text, Data(n // 64, "int32"), n))
    for blocks in 16, 1024:
        yield K(f"pairs in {n}", "count_pairs", blocks, 256, (text, Data(16, "int32"), n))
    yield K(f"complement of {n}", "complement", *over(n, 512), (text, Data(n, "uint8"), n))


@held_out(128, 8192)
def decoders(rows: int) -> Launches:
    n = 2048 * rows
    for name in "rms_by_block", "rms_by_everyone":
        yield K(f"rms of {rows}", name, rows, 256, (floats(n), Data(n)))
    yield K(f"rotate {rows} rows", "rotary", *over(n // 2), (floats(n), Data(n)))
    args = integers(n // 8, 1 << 32, "uint32"), floats(2048), Data(rows)
    yield K(f"{rows} rows of four bits", "four_bit_matvec", rows // 4, (32, 4), args)
    yield K(f"places of {rows}", "largest_place", *over(rows, 64), (floats(n), Data(rows, "int32")))
