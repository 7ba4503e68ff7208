"""The exercises of "Blackwell"."""

import numpy as np

from gemmbook import ops
from gemmbook.compiler.sources import KERNELS
from gemmbook.exercises import exercise, expect, passes, require
from gemmbook.exercises.instructions import faults, in_panels, multiplies_only_with, require_a_fence, traced
from gemmbook.ops.hopper_model import ring_bytes
from gemmbook.runtime import Kernel


def _integers(*shapes: tuple[int, int]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.integers(-9, 10, shape).astype(np.float16) for shape in shapes]


@exercise(
    "Two fields change. One is N, which counts in eights.",
    "The rows of B's first panel are to be the columns of the result, so k now runs along them.",
    "N is 64, and B is K-major, so bit 16 is 0.",
)
def another_product(instruction: int) -> str:
    require(
        isinstance(instruction, int | np.integer) and 0 <= instruction < 2**32,
        "A descriptor is a number of 32 bits.",
    )
    instruction = int(instruction)
    m, n = 16 * (instruction >> 24 & 31), 8 * (instruction >> 17 & 63)
    require((m, n) == (128, 64), f"That asks for a result of {m}×{n}. M counts in sixteens, and N in eights.")
    require(instruction & 0x1FB0 == 1 << 4, "A and B are float16, which is type 0, and C is float32.")
    (a, b), c = _integers((128, 64), (64, 128)), np.empty((128, 64), np.float32)
    kernel = Kernel.from_file(KERNELS / "demos" / "one_tcgen05.cu", "one_tcgen05")
    traced(kernel, 1, 128, (in_panels(a), in_panels(b), c, 64, instruction), "with this descriptor")
    require(np.array_equal(c, a[:, :16] @ b[:, :16].T), "That is some other product. Which way does k run?")
    return "One bit has transposed B, and no byte has moved."


@exercise(
    "Which lanes of tensor memory can warp 2 reach? Which does it ask for?",
    "Warps 2, 3, 4 and 5 reach the lanes from 64, 96, 0 and 32. Between them they still reach all 128.",
    "Take the warp's first row from `warp % 4`.",
)
def wrong_rows(kernel: Kernel) -> str:
    (a, b), c = _integers((128, 64), (64, 64)), np.full((128, 64), np.nan, np.float32)
    trace = traced(kernel, 1, 192, (in_panels(a), in_panels(b), c), "on one tile")
    require(np.array_equal(c, a @ b), "There is no fault now, but the rows of C are wrong.")
    require(trace.tensor_memory_load_bytes == c.nbytes, "Each cell of tensor memory should be loaded once.")
    storers = {each.warp for each in trace.requests if (each.space, each.kind) == ("global", "store")}
    require(storers == {2, 3, 4, 5}, "It is right, but leave the epilogue to warps 2 to 5.")
    return "Any four warps in a row can be the epilogue, if each takes the lanes that it is given."


@exercise(
    "Count the blocks, and the panels of 8 KiB that each fetches in one step. There are four steps.",
    "A block fetches two panels of A in all three kernels. Of B it fetches two, four and two.",
)
def traffic(kib: dict[str, int]) -> str:
    a, b = np.zeros((512, 256), np.float16), np.zeros((256, 512), np.float16)
    names = "tma_tcgen05", "three_roles", "paired"
    expect(kib, {name: ops.trace("matmul", a, b, kernel=name).bulk_bytes / 1024 for name in names}, "kernel")
    return "Each byte of A and B is still fetched twice, once for each pair that needs it."


@exercise(
    "A stage has 64 values of k, for 128 rows of A and for this block's share of B's columns.",
    "With BN = 128, a block of a pair holds one panel of B and two of A.",
)
def deepest_ring(stages: int) -> str:
    require(stages in range(1, 33), "Give a whole number of stages, up to 32.")

    def fits(count: int) -> bool:
        try:
            ones = np.ones((8, 8), np.float16)
            ops.run("matmul", ones, ones, kernel=f"paired(BN=128, STAGES={count})", device="emulator")
        except ValueError:
            return False
        return True

    require(fits(int(stages)), f"{stages} stages need more shared memory than a block may have.")
    require(not fits(int(stages) + 1), f"{stages} stages fit, and so do more.")
    return "That is more stages than with BN = 256, but each lasts only half as long."


@exercise(
    "On its first lap round the accumulators the wait returns at once, so until then it is not missed.",
    "Which is the first tile that goes where an earlier one was?",
)
def no_handing_back(most_tiles: int) -> str:
    require(most_tiles in range(1, 9), "Give a number of tiles, from 1 to 8.")
    step = ops.step("matmul", "two_accumulators")
    reckless = Kernel(step.source.replace("acc_empty[turn.index].wait(turn.parity ^ 1);", ""), step.name)
    shared_bytes = ring_bytes(128, step.constants.BN // 2, step.constants.STAGES)

    def args(tiles: int) -> tuple[object, ...]:
        a, b = _integers((256 * tiles, 64), (64, 256))
        return in_panels(a), in_panels(b), np.empty((len(a), 256), np.float32), len(a), 256, 64

    traced(reckless, 2, 192, args(int(most_tiles)), f"on {most_tiles} tiles", shared_bytes=shared_bytes)
    require(
        faults(reckless, 2, 192, args(int(most_tiles) + 1), shared_bytes=shared_bytes),
        f"It is right on {most_tiles}, and on more tiles too.",
    )
    return "One more, and a product may overwrite a tile before the epilogue has read it."


@exercise(
    "One instruction has at most 128 rows, so each value of k needs two, with the same descriptor for B. "
    "Give each its own 64 columns of tensor memory, and allocate 128.",
    "Declare Panel a[4], b and two barriers. One thread fetches five panels, waits, starts eight products, "
    "commits and waits again, as in `tma_tcgen05`.",
    "The upper half takes a[0] and acc, and the lower half a[2] and acc + 64. At the end, call "
    "store_tile<64> for each half, then tcgen05_sync, and free the columns.",
)
def from_a_blank_page(kernel: Kernel) -> str:
    require(multiplies_only_with("tcgen05.mma", kernel), "Every product should come from tcgen05.mma.")
    steps, panel = 3, {"box": (64, 64), "swizzle": 128, "dtype": "float16"}
    maps, grid = {"A": panel, "B": panel}, "(N + 63) // 64, (M + 255) // 256"
    trace = passes(
        kernel, block=128, grid=grid, multiple_of=8, tensor_maps=maps, trace_at=(256, 64, 64 * steps)
    )
    require(
        trace.bulk_bytes == steps * 5 * 8192 and not trace.global_load_requests,
        "It is right, but A and B should come by TMA alone, and each of a block's panels once.",
    )
    require(
        trace.tensor_memory_load_bytes == 256 * 64 * 4,
        "It is right, but the accumulators should stay in tensor memory until the end, and be loaded once.",
    )
    require_a_fence(kernel)
    return "Two accumulators share every panel of B. Tensor memory's columns can hold rows of a tile too."
