"""The exercises of "Hopper"."""

import math

import numpy as np

from gemmbook import ops
from gemmbook.errors import KernelFault
from gemmbook.exercises import exercise, expect, passes, require
from gemmbook.exercises.instructions import (
    Interrupted,
    faults,
    in_panels,
    library_headers,
    multiplies_only_with,
    traced,
)
from gemmbook.runtime import Kernel, TensorMap

_FETCH = """
#include "half_types.cuh"
#include "tma.cuh"

__global__ void fetch(const __grid_constant__ TensorMap map, half* out) {
  __shared__ __align__(1024) half tile[8 * 32];
  __shared__ Mbarrier landed;
  landed.init(1);
  publish_mbarriers();
  landed.arrive_and_expect(sizeof(tile));
  tma_load(tile, map, 0, 0, landed);
  landed.wait(0);
  for (int i = 0; i < 8 * 32; i++) out[i] = tile[i];
}"""

_ONE_WGMMA = """
#include "fragment.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

__global__ void one_wgmma(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B, float* C,
                          unsigned long long for_a, unsigned long long for_b) {
  __shared__ Panel a, b[2];
  __shared__ Mbarrier landed;
  if (threadIdx.x == 0) {
    landed.init(1);
    publish_mbarriers();
    landed.arrive_and_expect(sizeof(a) + sizeof(b));
    tma_load(&a, A, 0, 0, landed);
    for (int p = 0; p < 2; p++) tma_load(&b[p], B, 0, 64 * p, landed);
  }
  __syncthreads();
  landed.wait(0);
  float acc[64] = {};
  wgmma_fence();
  wgmma(acc, for_a + shared_address(&a) / 16, for_b + shared_address(b) / 16, true);
  wgmma_commit();
  wgmma_finish(acc);
#pragma unroll
  for (int j = 0; j < 16; j++) store_fragment(C, 64, 128, threadIdx.x / 32 * 16, 8 * j, &acc[4 * j]);
}"""


@exercise(
    "The 128-byte swizzle XORs bits 7 to 9 of an address into bits 4 to 6. This one has a bit fewer.",
    "Bit 7 changes every 128 bytes, which is now every second row.",
)
def another_swizzle(places: list[int]) -> str:
    chunks, landed = np.tile(np.arange(32) // 8, (8, 1)).astype(np.float16), np.empty((8, 32), np.float16)
    Kernel(_FETCH, "fetch").launch(1, 1, (TensorMap(chunks, (8, 32), swizzle=64), landed), device="emulator")
    expect(places, landed[:, ::8].argmin(axis=1), "the places")
    return "That is the key `row / 2 % 4`, just as in SwizzledTile."


@exercise(
    "How many boxes does it get through before it goes wrong? What is different about the next one?",
    "wait(p) returns once the phase of parity p is over. Phase 0 stays over until phase 1 has ended too.",
    "Box number row / 8 ends the phase of that number. Wait for its parity.",
)
def second_lap(kernel: Kernel) -> str:
    rng, sums = np.random.default_rng(0), np.empty(32, np.float32)
    for boxes in 1, 2, 3, 5, 9:
        matrix = rng.integers(-9, 10, (8 * boxes, 32)).astype(np.float32)
        sums.fill(np.nan)
        launch = 1, 32, (TensorMap(matrix, (8, 32)), sums, len(matrix))
        trace = traced(kernel, *launch, f"on a matrix of {len(matrix)} rows")
        require(np.array_equal(sums, matrix.sum(0)), f"The sums of {len(matrix)} rows are wrong.")
        require(trace.bulk_bytes == matrix.nbytes, "TMA should fetch each box exactly once.")
    try:
        reuses = Interrupted(kernel, r"mbarrier\.init", boxes).trace(*launch).bulk_bytes == matrix.nbytes
    except KernelFault:
        reuses = False
    require(reuses, "It is right, but it sets up a barrier for every box. Let one go from phase to phase.")
    return "Right on one box and on several. A test of a barrier must take it round more than once."


@exercise(
    "There are four blocks, one above the other. Each reads its own rows of A.",
    "All four need the whole of B, which is read once by each cluster.",
)
def larger_clusters(kib: dict[int, int]) -> str:
    a, b = np.zeros((512, 256), np.float16), np.zeros((256, 256), np.float16)
    traces = {size: ops.trace("matmul", a, b, kernel=f"clustered(CLUSTER_M={size})") for size in (1, 2, 4)}
    expect(kib, {size: trace.bulk_bytes / 1024 for size, trace in traces.items()}, "CLUSTER_M =")
    return "The second doubling saves half as much as the first."


@exercise(
    "A is K-major, so its start moves along a row, by 2 bytes for each k. The rest of its descriptor stays.",
    "B's sixteen rows are two groups of eight, and the stride offset leads from the first to the second.",
    "A starts 48 × 2 bytes in. B starts at 0, and its second group is 32 rows of 128 bytes further on.",
)
def another_matrix(for_a: int, for_b: int) -> str:
    whole = all(isinstance(each, int) and 0 <= each < 2**64 for each in (for_a, for_b))
    require(whole, "A descriptor is a whole number of 64 bits, such as `descriptor` returns.")
    rng, c = np.random.default_rng(0), np.empty((64, 128), np.float32)
    a, b = (rng.integers(-9, 10, shape).astype(np.float16) for shape in [(64, 64), (64, 128)])
    args = in_panels(a), in_panels(b), c, for_a, for_b
    traced(Kernel(_ONE_WGMMA, "one_wgmma"), 1, 128, args, "with these descriptors")
    right = np.array_equal(c, a[:, 48:] @ np.vstack([b[:8], b[32:40]]))
    require(right, "These describe two other matrices. Try them in `multiply`, one change at a time.")
    return "No byte has moved, and the tensor cores see another matrix."


@exercise(
    "On its first lap the producer's wait returns at once, so until then it is not missed.",
    "The ring has four stages, and each holds 64 values of k.",
)
def no_wait(longest_k: int) -> str:
    require(longest_k in range(64, 1025, 64), "Give a multiple of 64, up to 1024.")
    step = ops.step("matmul", "warp_specialized")
    reckless = Kernel(step.source.replace("ring.empty[slot.index].wait(slot.parity ^ 1);", ""), step.name)
    p = step.constants
    ring_bytes = p.STAGES * (p.BM + p.BN) * 64 * 2 + 1024

    def args(k: int) -> tuple[object, ...]:
        a, b = np.ones((p.BM, k), np.float16), np.ones((k, p.BN), np.float16)
        return in_panels(a), in_panels(b), np.empty((p.BM, p.BN), np.float32), p.BM, p.BN, k

    traced(reckless, 1, 384, args(int(longest_k)), f"at K = {longest_k}", shared_bytes=ring_bytes)
    require(
        faults(reckless, 1, 384, args(int(longest_k) + 64), shared_bytes=ring_bytes),
        f"It is right at K = {longest_k}, and at a longer K too.",
    )
    return "One step more, and it refills a stage unasked. A test of a ring must go round it."


@exercise(
    "Start from `tma_load`. The instruction's name gives the number of axes, and the braces hold one "
    "coordinate for each.",
    "Coordinates go from the contiguous axis outwards: col, row, matrix. The barrier moves along, to %5.",
)
def third_axis(kernel: Kernel) -> str:
    require(
        "tma_batched.cuh" not in library_headers(kernel), "That header has the answer. Write your own asm."
    )
    require("cp.async.bulk.tensor" in kernel.ptx, "It does not ask TMA for anything yet.")
    batch = np.arange(3 * 16 * 32, dtype=np.float32).reshape(3, 16, 32)
    for matrix, row, col in (0, 0, 0), (2, 4, 8), (1, 8, 16):
        out, where = np.zeros((4, 8), np.float32), f"at matrix {matrix}, row {row}, column {col}"
        traced(kernel, 1, 32, (TensorMap(batch, (1, 4, 8)), matrix, row, col, out), where)
        right = np.array_equal(out, batch[matrix, row : row + 4, col : col + 8])
        require(right, f"The box {where} is wrong. Are the coordinates in TMA's order?")
        batch = np.random.default_rng(matrix).permutation(batch.ravel()).reshape(batch.shape)
    return "The same instruction takes up to five axes. The next chapter's batches use three."


@exercise(
    "Declare Panel a[2], b[2] and Mbarrier full[2], and set up the barriers as fetch_box does. Write a "
    "function, for thread 0 alone, that announces two panels on full[step % 2] and asks TMA for them.",
    "Fetch step 0 before the loop. On each turn, first fetch the next step, if there is one. Then wait on "
    "full[step % 2], with the parity step / 2 % 2.",
    "Fence, issue four wgmmas into float acc[32], commit and finish. End the turn with __syncthreads(), "
    "since the next one refills this stage. After the loop, warp w stores eight fragments at row 16 * w.",
)
def from_a_blank_page(kernel: Kernel) -> str:
    require(multiplies_only_with("wgmma.mma_async", kernel), "Every product should come from wgmma.")
    steps, panel = 6, {"box": (64, 64), "swizzle": 128, "dtype": "float16"}
    k, step_bytes, step_flops = 64 * steps, 2 * 64 * 64 * 2, 2 * 64**3
    maps, grid = {"A": panel, "B": panel}, "(N + 63) // 64, (M + 63) // 64"
    trace = passes(kernel, block=128, grid=grid, multiple_of=8, tensor_maps=maps, trace_at=(64, 64, k))
    require(
        trace.bulk_bytes == steps * step_bytes and not trace.global_load_requests,
        "It is right, but A and B should come by TMA alone, and each of a block's panels once.",
    )
    require(not trace.shared_load_requests, "It is right, but wgmma should read the panels where they lie.")
    a, b, c = np.ones((64, k), np.float16), np.ones((k, 64), np.float16), np.empty((64, 64), np.float32)
    for visit in range(1, steps):
        stopped = Interrupted(kernel, r"wgmma\.wait_group\.sync\.aligned\s+0\b", visit)
        so_far = stopped.trace(1, 128, (in_panels(a), in_panels(b), c, 64, 64, k))
        done = math.ceil(so_far.flops / step_flops)
        require(
            done >= steps or so_far.bulk_bytes >= (done + 1) * step_bytes,
            f"It is right, but when the tensor cores finish step {done - 1}, it has not yet asked for step "
            f"{done}. Keep TMA a step ahead.",
        )
    return "TMA, mbarriers and wgmma, with one engine always working while you wait for the other."
