"""Chapter 9's sentences about speed."""

import re
from itertools import pairwise

from claims import CHAPTERS, NOISE, claim, level, prose, recorded

SHORT = 4096, 4096, 512


def share(kernel, shape=4096):
    return recorded(kernel, shape, "bfloat16").share


def gain(kernel, over, shape=4096):
    return share(kernel, shape) / share(over, shape)


def test_the_first_kernel():
    claim(9, "about as fast as the last chapter's best", 0.85 < gain("tma_wgmma", "mma_pipelined") < 1.15)
    there = recorded("mma_pipelined", 4096, "float16", "float32").share
    claim(9, "That kernel was faster in the last chapter", there > share("mma_pipelined"))


def test_the_ring():
    ladder = ["mma_pipelined", "tma_wgmma", "warp_specialized", "persistent", "clustered", "overlapped"]
    steps = {new: share(new) - share(old) for old, new in pairwise(ladder)}
    claim(9, "This is the largest step in the chapter", max(steps, key=steps.get) == "warp_specialized")
    depth = share("warp_specialized") - share("warp_specialized(STAGES=2)")
    claim(9, "the depth of the ring is most of it", depth > steps["warp_specialized"] / 2)
    most = steps["warp_specialized"] + steps["overlapped"] > 0.5 * sum(steps.values())
    claim(9, "The ring and the epilogue brought most of the gain", most)


def test_persistence_and_the_order_of_the_tiles():
    plain, unordered, ordered = "warp_specialized", "persistent(GROUP=1)", "persistent"
    claim(9, "persistence gains a few per cent at most", level(gain(unordered, plain)))
    claim(
        9, "the order of the tiles nothing that we can measure", 1 / NOISE < gain(ordered, unordered) < NOISE
    )
    claim(9, "At 8192 both help", gain(unordered, plain, 8192) > 1)
    claim(9, "the order of the tiles pays on large products", gain(ordered, unordered, 8192) > 1)
    spread = max(recorded(kernel, 8192, "bfloat16").spread for kernel in (plain, ordered))
    claim(9, "together they gain more than the spread", gain(ordered, plain, 8192) > 1 + spread)


def test_multicast():
    tie = 1 / NOISE < gain("clustered", "persistent") < NOISE
    claim(9, "it makes no difference that we can measure", tie)
    claim(9, "multicast, brought nothing that we could measure", tie)


def test_the_epilogue():
    earlier = [share(kernel, SHORT) for kernel in ("warp_specialized", "persistent", "clustered")]
    claim(9, "the three earlier kernels are all far behind cuBLAS", max(earlier) < 0.7)
    claim(9, "makes up the whole distance", share("overlapped", SHORT) * NOISE > 1)
    in_float32 = recorded("clustered", 4096, "float16", "float32").share
    claim(9, "`clustered` is already about level with cuBLAS", level(in_float32))


def test_the_race():
    claim(9, "level with cuBLAS, to within a few per cent", level(share("overlapped")))
    row = recorded("overlapped", 4096, "bfloat16")
    claim(9, "Both are well short of the 989", 2 * 4096**3 / min(row.ms, row.baseline_ms) / 1e9 < 0.9 * 989)


def test_the_instructions_in_its_tables_are_those_of_the_headers():
    headers = "".join(
        path.read_text(encoding="utf-8") for path in CHAPTERS.parent.glob("kernels/include/**/*.cuh")
    )
    named = re.findall(r"`((?:wgmma|stmatrix|cp|fence)\.[\w.:]+)", prose(9))
    assert len(named) > 8 and not [name for name in named if name not in headers]
