"""What chapter 15 says about the recordings, and about the compiled code."""

import io
from itertools import pairwise

import pytest
from claims import NOISE, about, claim, level, recorded
from facts import needs_tile_compiler

import gemmbook as gb
from gemmbook.measure import searches
from gemmbook.views.diagrams.tile import compiled


def share(bm, bn, load, store=7):
    """A candidate's speed in the recorded search, or None if it was not timed."""
    (search,) = searches.recorded("tile_tuned")
    wanted = {"BM": bm, "BN": bn, "LOAD_LATENCY": load, "STORE_LATENCY": store}
    (trial,) = (trial for trial in search.trials if trial.parameters == wanted)
    return trial.ms and search.heats_baseline_ms / trial.ms


def test_the_two_kernels():
    plain, tuned = (recorded(name, 4096, "float16", "float32") for name in ("tile_plain", "tile_tuned"))
    even, odd = (recorded("auto", (4096, 4096, k), "float16").baseline_ms for k in (4096, 4097))
    claim(15, "lost about four fifths of its speed", about(even / odd, 1 / 5))
    claim(15, "the plain kernel has a few per cent of cuBLAS's speed", 0.015 < plain.share < 0.06)
    claim(15, "some thirty times as fast", about(plain.ms / tuned.ms, 30))
    claim(15, "all but level with cuBLAS", level(tuned.share))
    claim(15, "about a fifth of the product's own time", about(2 * 4096**2 * 4 / 3e9 / tuned.ms, 1 / 5))


def test_the_search():
    tiles = [(bm, bn) for bm in (64, 128, 256) for bn in (64, 128, 256)][:-1]
    best = {tile: max(share(*tile, load) for load in (1, 2, 4, 7)) for tile in tiles}
    growing = all(best[a] < best[b] for a, b in pairwise([(64, 64), (64, 128), (128, 128), (128, 256)]))
    claim(15, "tends to grow with the tile, until 256×256 spills", growing and share(256, 256, 7) is None)
    leaders = sorted(tiles, key=best.get)[-2:]
    chosen = set(leaders) == {(128, 256), (256, 128)} and all(level(best[tile]) for tile in leaders)
    claim(15, "or its transpose, and come within a few per cent of cuBLAS", chosen)
    claim(15, "always costs dearly", all(share(*tile, 1) < 0.85 * best[tile] for tile in tiles))
    claim(15, "for 128×128 it is clearly worse than 4", share(128, 128, 7) < 0.98 * share(128, 128, 4))
    claim(15, "can hide the gap between the two best tiles", best[leaders[1]] < NOISE * best[leaders[0]])
    default = gb.step("matmul", "tile_tuned").constants
    claim(15, "The file's default is one of those two", (default.BM, default.BN) in leaders)


@pytest.mark.slow
@needs_tile_compiler
def test_what_the_compiler_makes():
    from elftools.elf.elffile import ELFFile

    def code(program):
        sections = ELFFile(io.BytesIO(program.cubin)).iter_sections()
        return [section.data() for section in sections if section.name.startswith(".text")]

    tuned = compiled("tile_tuned")
    claim(15, "256 threads, and the block has 128 more", tuned.threads == 384)
    claim(15, "nearly all that an SM has", tuned.static_shared_bytes > 200 * 1024)
    same = code(compiled("tile_tuned(STORE_LATENCY=1)")) == code(tuned) != []
    claim(15, "the two settings give the same machine code", same)

    small = "tile_tuned(BM=64, BN=64, LOAD_LATENCY={}, STORE_LATENCY=1)"
    rings = [round(compiled(small.format(latency)).static_shared_bytes / 1024) for latency in (1, 2, 4, 7)]
    claim(
        15,
        "So it does, until there is no more to be had",
        all(a < b and (b - a) % 16 == 0 for a, b in pairwise(rings)),
    )

    source = gb.step("matmul", "tile_tuned").source.replace("masked(acc,", "masked(ct::max(acc, 0.0f),")
    fused = compiled(gb.Kernel(source, "tile_tuned"))
    free = fused.registers <= tuned.registers and not fused.spill_bytes
    claim(15, "It takes no more registers, and spills none", free)
