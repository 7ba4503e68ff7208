"""What chapters 11, 13 and 14 say about the recordings, and about the compiled code."""

import json
from pathlib import Path

import numpy as np
from claims import NOISE, about, claim, level, recorded

import gemmbook as gb
from gemmbook.gpus import H100
from gemmbook.views.cute_checks import atom_instructions

SQUARE, RAGGED_IN, RAGGED_OUT, RAGGED = (16384, 16384), (16384, 16385), (16383, 16384), (16383, 16385)
COPIES = "cute_copy", "cute_tiled_copy", "cute_predicated", "cute_tma", "vectorized"
PIPELINES = "mma_pipelined", "cute_pipelined"


def copy(kernel, shape=SQUARE):
    return recorded(kernel, shape, op="copy")


def transpose(kernel, shape=SQUARE, dtype="float32"):
    return recorded(kernel, shape, dtype, op="transpose")


def near(one, other, within):
    return abs(one / other - 1) < within


def test_the_first_transposes():
    naive, shared, swizzled, tiled = (
        transpose(name).ms for name in ("cute_naive", "cute_shared", "cute_swizzled", "tiled")
    )
    claim(11, "No transpose can hope to beat that", min(swizzled, tiled) > copy("vectorized").ms)
    claim(11, "Scattered stores cost the most, and bank conflicts come next", naive > shared > 1.2 * swizzled)
    claim(11, "runs at nearly the speed of a copy", level(copy("vectorized").ms / swizzled))
    claim(11, "The CuTe kernel keeps up with the one by hand", swizzled < NOISE * tiled)


def test_the_copies():
    claim(13, "all within a few per cent", all(near(copy(name).share, 1, 0.05) for name in COPIES))
    kept = {name: copy(name).ms / copy(name, RAGGED).ms for name in COPIES}
    claim(13, "about two thirds of its speed", 0.28 < kept["cute_tiled_copy"] < 0.39)
    claim(13, "`cute_predicated` doesn't notice", near(kept["cute_predicated"], 1, 0.03))
    claim(13, "`cute_tma` loses a few per cent", 0.92 < kept["cute_tma"] < 1)


def test_the_transposes_in_between():
    staged = [transpose(name).ms for name in ("cute_padded", "cute_swizzled", "tiled")]
    claim(13, "one shared tile is as good as another", max(staged) < NOISE * min(staged))
    claim(13, "within a few per cent of the plain copy", near(max(staged), copy("vectorized").ms, 0.08))
    claim(13, "it is a little *slower*", 1 < transpose("cute_vectorized").ms / min(staged) < 1.2)
    gather = transpose("cute_gather").ms
    claim(13, "`cute_gather` is four times as fast", round(transpose("cute_naive").ms / gather) == 4)
    claim(13, "It even beats `cute_shared`", gather < transpose("cute_shared").ms)


def test_ragged_rows():
    def lost(kernel, shape):
        return 1 - transpose(kernel).ms / transpose(kernel, shape).ms

    tie = near(transpose("tiled", RAGGED_IN).ms, transpose("shifted", RAGGED_IN).ms, 0.04)
    ahead = all(transpose("shifted", each).ms < transpose("tiled", each).ms for each in (RAGGED_OUT, RAGGED))
    claim(13, "Both predictions hold", tie and ahead)
    few = all(0 < lost(name, RAGGED_IN) < 0.08 for name in ("tiled", "shifted"))
    claim(13, "Ragged input costs each kernel a few per cent", few)
    claim(13, "costs `tiled` a sixth of its speed", about(lost("tiled", RAGGED_OUT), 1 / 6))
    geam = 1 - transpose("tiled").baseline_ms / transpose("tiled", RAGGED_OUT).baseline_ms
    claim(13, "and `geam` about as much", about(geam, lost("tiled", RAGGED_OUT)))
    claim(13, "runs as if the rows were whole", abs(lost("shifted", RAGGED_OUT)) < 0.04)

    whole, fixed = (transpose("tiled", shape, "float16").ms for shape in (SQUARE, RAGGED))
    claim(13, "a fixed tile suffers all the more", 1 - whole / fixed > lost("tiled", RAGGED))
    claim(
        13, "The rule wins most of that back", transpose("auto", RAGGED, "float16").ms < (whole + fixed) / 2
    )


def test_the_matmuls():
    pairs = ("cute_naive", "coalesced"), ("cute_tiled", "registers_2d")
    claim(14, "neither CuTe kernel is slower", all(recorded(a).ms < 1.02 * recorded(b).ms for a, b in pairs))
    swizzled, mma, ours, cute = (
        recorded(name, 4096, "float16", "float32").ms for name in ("mma_swizzled", "cute_mma", *PIPELINES)
    )
    claim(14, "`cute_mma` is ahead of `mma_swizzled`", mma < swizzled)
    claim(14, "CuTe is clearly behind", cute > NOISE * ours)
    claim(14, "Its ring gains it much less than ours gained us", mma / cute - 1 < (swizzled / ours - 1) / 2)


def test_what_the_pipelines_cost():
    def step(kernel):
        short, long = (
            gb.trace(
                "matmul", np.ones((256, k), "f2"), np.ones((k, 128), "f2"), kernel=kernel, out_dtype="f4"
            )
            for k in (64, 128)
        )
        return long.instructions - short.instructions

    claim(14, "CuTe's has more instructions around them", step("cute_pipelined") > step("mma_pipelined"))
    types = {"INPUT": "half", "OUTPUT": "float"}
    ours, cute = (gb.step("matmul", name).variant(types).compile(H100.arch).program() for name in PIPELINES)
    alike = near(cute.registers, ours.registers, 0.1) and not cute.spill_bytes
    claim(14, "about as many registers as our own indices did, and spills none", alike)

    counters = json.loads((Path(__file__).parents[2] / "hardware/recorded/counters.json").read_text())
    ours, cute = (counters[f"matmul {name} float16 integers"]["launches"][0] for name in PIPELINES)
    more = cute["wavefronts"] - cute["ideal"] > ours["wavefronts"] - ours["ideal"] > 0
    claim(14, "more for CuTe's than for ours", more)


def test_the_hopper_atoms_are_the_instructions_that_the_chapter_names():
    shown = atom_instructions("matmul", "cute_hopper", "float16", "float32").text
    named = "wgmma.fence", "wgmma.mma_async.sync.aligned.m64n256k16", "cp.async.bulk.tensor.2d.global"
    claim(14, "Those are the instructions of our hand-written kernels", all(each in shown for each in named))
    claim(14, "There is no `stmatrix`", "stmatrix" not in shown)


def test_cute_on_hopper():
    names = "cute_hopper", "persistent", "overlapped", "cute_pipelined"
    *hoppers, older = (recorded(name, 4096, "float16", "float32").share for name in names)
    claim(14, "it is level with cuBLAS, as they are", all(map(level, hoppers)))
    claim(14, "more than half as fast again as `cute_pipelined`", hoppers[0] > 1.5 * older)
