"""Chapter 10's sentences about speed."""

import math
import statistics

import nbformat
from claims import CHAPTERS, NOISE, about, claim, experiment, level, recorded

from gemmbook.measure.experiments.sweep import summary
from gemmbook.ops import hopper_model
from gemmbook.ops.hopper_model import producer_warps

ODD, NARROW, DEEP, SKINNY = (4096, 50257, 768), (4096, 1280, 4096), (512, 512, 16384), (16, 8192, 8192)


def row(kernel, shape):
    return recorded(kernel, shape, "float16")


def test_the_opening():
    square = 4096**3 / recorded("overlapped", 4096, "bfloat16").ms
    speeds = [math.prod(shape) / row("overlapped", shape).ms for shape in (ODD, NARROW, DEEP, SKINNY)]
    claim(10, "on every row it is far below its speed on a large square", max(speeds) < 0.7 * square)
    claim(10, "On the first, cuBLAS has fallen further still", row("overlapped", ODD).share > 1.2)
    others = [row("overlapped", shape).share for shape in (NARROW, DEEP, SKINNY)]
    claim(10, "On the other three, cuBLAS is well ahead of us", max(others) < 0.8)


def test_alignment():
    rows = {k: row("auto", (4096, 4096, k)) for k in (4096, 4097, 4098, 4100, 4104)}
    kept = {k: rows[4096].baseline_ms / each.baseline_ms for k, each in rows.items()}
    claim(10, "costs it about four fifths of its speed", about(kept[4097], 1 / 5))
    claim(10, "bring nearly all of it back", kept[4104] > 0.8)
    between = all(1.2 * kept[4097] < kept[k] < kept[4104] / 1.2 for k in (4098, 4100))
    claim(10, "The speed follows the alignment", between)
    ours = [each.ms for each in rows.values()]
    claim(10, "our own column, which hardly moves", max(ours) < 1.25 * min(ours))


def test_packing():
    odd = [row("auto", shape) for shape in ((4095, 4093, 4097), ODD)]
    eights = [row("auto", shape) for shape in ((4095, 4096, 4104), (4096, 50264, 768))]
    twins = [row("auto", shape) for shape in ((4095, 4096, 4160), (4096, 50304, 768))]
    claim(10, "some 200 µs for the product", about(twins[0].ms, 0.2))
    claim(10, "about four times as fast as cuBLAS", all(about(each.share, 4) for each in odd))
    claim(10, "it is within our estimate", odd[0].ms < twins[0].ms * NOISE + 0.045)
    claim(10, "enough to rescue cuBLAS", all(each.share < 1.3 for each in eights))
    gains = [eight.ms / twin.ms for eight, twin in zip(eights, twins, strict=True)]
    claim(10, "and yet it takes no longer", min(gains) * NOISE > 1 and statistics.mean(gains) > 0.99)
    in_place, packed = (row("auto", (4096, 4096, k)).ms for k in (4104, 4097))
    claim(10, "was no faster than K = 4097", in_place * NOISE > packed)
    padded_wins = all(twin.baseline_ms < each.ms for each, twin in zip(odd, twins, strict=True))
    claim(10, "cuBLAS on well-padded operands is faster than we are on odd ones", padded_wins)


def test_waves():
    rows = {n: row("overlapped", (4096, n, 4096)) for n in range(768, 3329, 128)}
    a_wave = [each.ms / math.ceil(n / 1024) for n, each in rows.items()]
    claim(10, "A staircase it is", max(a_wave) < 1.25 * min(a_wave))
    corners = 1152, 2176, 3200
    cut = all(row("auto", (4096, n, 4096)).ms * NOISE < rows[n].ms for n in corners)
    claim(10, '`"auto"` smooths out the steps', cut)
    claim(10, "cuBLAS smooths them too", all(rows[n].share * NOISE < 1 for n in corners))


def test_the_swap():
    shape = 200, 4608, 3584
    kernels = "hopper(BM=128, BN=128, CLUSTER_M=2)", "hopper(BM=128, BN=72, CLUSTER_M=1, SWAP=1)", "auto"
    plain, swapped, auto = (recorded(kernel, shape, "bfloat16").share for kernel in kernels)
    claim(10, "The swap wins", swapped > plain)
    claim(10, '`"auto"` does at least as well', auto * NOISE > swapped)


def test_the_split():
    times = {s: row(f"hopper(BM=64, BN=128, CLUSTER_M=2, SPLITS={s})", DEEP).ms for s in (1, 2, 4, 8, 16)}
    claim(10, "Four it is", times[4] < NOISE * min(times.values()))


def test_skinny_products():
    rows = [row("auto", (m, 8192, 8192)) for m in (16, 128)]
    claim(10, "little longer than it takes to read $B$", all(each.ms < 1.3 * 0.045 for each in rows))
    claim(10, "cuBLAS is held to the same limit", all(level(each.share) for each in rows))
    claim(10, "there are 128 jobs", SKINNY[1] // 64 == 128)


def test_the_floor():
    cells = nbformat.read(CHAPTERS / "10_awkward_shapes.ipynb", as_version=4).cells
    names = {"math": math, "SMS": 132}
    exec(next(cell.source for cell in cells if cell.source.startswith("def floor_us")), names)
    reached = {}
    for shape in NARROW, DEEP, SKINNY:
        (m, n, k), best = shape, hopper_model.choose(*shape, 132)
        fixed = names["floor_us"](m, n, k, 128, 256)
        chosen = names["floor_us"](*best.sides(m, n), k, best.BM, best.BN, best.SPLITS * best.CLUSTER_K)
        slow, fast = (1000 * row(kernel, shape).ms for kernel in ("overlapped", "auto"))
        claim(10, "No measured time is below its floor", fixed < NOISE * slow and chosen < NOISE * fast)
        claim(10, "the lower floor belongs to the faster kernel", chosen < fixed and fast < slow)
        reached[shape] = fixed / slow, chosen / fast
    claim(10, "the floor is nearly the whole time", min(reached[DEEP][0], reached[SKINNY][0]) > 0.8)
    claim(10, "the floor can be well short of the time", min(*reached[NARROW], reached[DEEP][1]) < 0.8)


def test_the_scoreboard():
    means = {name: mean for name, mean, *_ in summary(experiment("sweep"))}
    claim(10, "far ahead where the rows are unaligned", means.pop("bfloat16, unaligned rows") > 2)
    claim(
        10,
        "a little ahead of cuBLAS",
        1 < statistics.geometric_mean(means.values()) < 1.25 and min(means.values()) > 1 / NOISE,
    )


def test_the_readme_has_the_sweeps_figures():
    readme = (CHAPTERS.parent / "README.md").read_text(encoding="utf-8")
    for name, mean, worst, _ in summary(experiment("sweep")):
        assert f"| {name} | {mean:.2f} | {worst:.2f} |" in readme


def test_the_producers():
    def times(tile, shape):
        kernels = [f"hopper({tile}, CLUSTER_M=1, PRODUCERS={warps})" for warps in (1, 4)]
        return [1000 * recorded(kernel, shape, "bfloat16").ms for kernel in kernels]

    small, large = times("BM=64, BN=32", (256, 512, 4096)), times("BM=128, BN=128", (1280, 1536, 384))
    claim(10, "four warps gain little if anything", 1 / NOISE < small[0] / small[1] < 1.15)
    claim(10, "a single warp wins", large[0] < large[1])
    claim(10, "The second gap is under a microsecond", large[1] - large[0] < 1)
    claim(10, "may take only five", about(large[0], 5))
    claim(
        10,
        "a large tile one warp, and a small one two",
        [producer_warps(128, 128), producer_warps(64, 32, True)] == [1, 2],
    )
