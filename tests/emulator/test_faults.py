"""Each kind of mistake is reported with its line, its block and thread, and what to do about it."""

import re
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmbook as gb
from gemmbook.emulator import watchdog

N = 128


def kernel(body):
    source = f"""#include "cp_async.cuh"
    #include "mbarrier.cuh"
    extern __shared__ int dynamic[];
    __constant__ int table[64] = {{1}};
    __global__ void k(const int* in, int* out, int n) {{
      __shared__ alignas(16) int s[64], other[64];
      int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
      {body}
    }}"""
    return gb.Kernel(source, "k")


def arguments(n=N):
    return np.arange(N, dtype=np.int32), np.zeros(N, np.int32), n


def fault_of(body, n=N):
    """What two blocks of 64 threads raise. It must be on a line marked `// here`, and quote that line."""
    broken = kernel(body)
    with pytest.raises(gb.KernelFault) as caught:
        broken.launch(2, 64, arguments(n), shared_bytes=256, device="emulator")
    fault = caught.value
    line = broken.source.splitlines()[fault.line - 1].strip()
    assert line.endswith("// here"), fault
    for part in line, f"line {fault.line}", f"block {fault.block}", f"thread {fault.thread}":
        assert part in str(fault)
    return fault


def check(fault, kind, block, thread, words):
    assert (fault.kind, fault.block, fault.thread) == (kind, (block, 0, 0), (thread, 0, 0)), fault
    assert re.search(words, str(fault), re.DOTALL), fault


FILLED = "s[t] = other[t] = dynamic[t] = t; __syncthreads();\n"


@pytest.mark.parametrize(
    ("body", "block", "thread", "words"),
    [
        ("out[i] = in[i + 1];", 1, 63, "reads 4 bytes .* `in`.*element 128 of 128.*bounds check"),
        ("out[i] = in[i - 1];", 0, 0, "element -1 of 128"),
        ("out[i + 1] = 1;", 1, 63, "writes 4 bytes .* `out`"),
        ("atomicAdd(&out[i + 1], 1);", 1, 63, "`out`"),
        ("out[i] = table[t + 1];", 0, 63, "`table`"),
        ("out[i] = *(int*)(size_t)in[0];", 0, 0, "in no array.*null"),
        (FILLED + "out[i] = s[t + 1] + other[t];", 0, 63, "byte 256 of `s`, which has 256 bytes"),
        (FILLED + "out[i] = s[t] + other[t - 1];", 0, 0, "byte -4 of `other`"),
        ("dynamic[t + 1] = t;", 0, 63, "`dynamic`.*shared_bytes"),
        ("cp_async(&s[t % 16 * 4], &in[4 * t], t < 33);", 0, 32, "`in`"),
        ("int a[8]; for (int j = 0; j < 8; j++) a[j] = in[j];\nout[i] = a[in[i] % 9];", 0, 8, "local"),
    ],
)
def test_out_of_bounds_by_one_element(body, block, thread, words):
    check(fault_of(f"{body}  // here"), "out-of-bounds", block, thread, words)


@pytest.mark.parametrize(
    ("body", "thread", "multiple"),
    [
        ("int4 v = *(const int4*)&in[t]; out[i] = v.x + v.y + v.z + v.w;", 1, 16),
        ("((int2*)&out[1])[t / 2] = make_int2(t, n);", 0, 8),
        (FILLED + "out[i] = *(long long*)&s[t / 2] >> t;", 2, 8),
        ("if (t < 8) cp_async(&s[4 * t], &in[6 * t], true);", 1, 16),
    ],
)
def test_misaligned(body, thread, multiple):
    check(fault_of(f"{body}  // here"), "misaligned", 0, thread, f"must be a multiple of {multiple}")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("s[t] = in[i];\nout[i] = s[63 - t];", "between writing shared memory and reading"),
        ("s[t] = in[i];\nout[i] = s[t ^ 1];", r"thread \(1, 0, 0\) wrote on line 8"),
        ("s[t] = in[i]; __syncwarp();\nout[i] = s[t ^ 32];", r"thread \(32, 0, 0\) wrote"),
        ("s[t] = in[i]; if (t % 32 < 16) __syncwarp(0xFFFF);\nout[i] = s[t % 16 + t / 32 * 32];", "`s`"),
        (FILLED + "out[i] = s[t ^ 1];\ns[t] = n;", "between the read and this write"),
        ("s[t / 2] = t; __syncthreads(); out[i] = s[0];", "two threads compute the same index"),
        (FILLED + "s[0] += 1; __syncthreads(); out[i] = s[0];", "`s`"),
        (FILLED + "atomicAdd(&s[0], 1);\nout[i] = s[0];", "missing __syncthreads"),
        ("if (t == 0) s[0] = 0;\natomicAdd(&s[0], 1);", "missing __syncthreads"),
        ("s[t] = in[i];\nout[i] = t == 5 ? s[0] : n;", "missing __syncthreads"),
        (FILLED + "volatile int* v = s;\nif (t < 16) v[t] += v[t + 16], v[t] += v[t + 8];", "__syncwarp"),
        ("volatile int* v = s; v[t] = t;\nout[i] = v[t ^ 32];", "missing __syncthreads"),
        ('s[t] = t; if (t < 32) asm volatile("bar.sync 1, 32;" ::: "memory");\nout[i] = s[63 - t];', "`s`"),
    ],
)
def test_races(body, words):
    fault = fault_of(f"{body}  // here")
    assert fault.kind == "race"
    assert re.search(words, str(fault))


@pytest.mark.parametrize("writer", [0, 1, 63])
def test_a_read_unordered_with_a_write_is_a_race_whichever_ran_first(writer):
    read, write = "out[i] = s[n];  // here\n", f"if (t == {writer}) s[n] = in[i];  // here\n"
    for body in read + write, write + read:
        fault = fault_of(body, n=3)
        assert fault.kind == "race"
        assert read.strip() in str(fault)
        assert write.strip() in str(fault)


@pytest.mark.parametrize(
    ("body", "block", "thread", "byte"),
    [
        ("if (i < 100) s[t] = in[i]; __syncthreads();\nout[i] = s[63 - t];", 1, 0, 252),
        ("atomicAdd(&s[t % 4], 1);", 0, 0, 0),
        ("dynamic[t] += in[i];", 0, 0, 0),
        ("if (t < 9) s[t] = t; __syncthreads();\nout[i] = t == 7 ? s[9] : n;", 0, 7, 36),
        ("((short*)s)[2 * t] = t; __syncthreads();\nout[i] = s[t] + 1;", 0, 0, 2),
        ("if (t) s[t] = t; __syncthreads();\nout[i] = in[s[t] - 1];", 0, 0, 0),
    ],
)
def test_reads_of_shared_memory_that_nothing_wrote(body, block, thread, byte):
    check(fault_of(f"{body}  // here"), "uninitialized", block, thread, f"byte {byte} .*nothing has written")


RIM = """if (t) s[t] = in[i];
__syncthreads();
int left = s[max(t - 1, 0)] * n;
"""


@pytest.mark.parametrize(
    "body",
    [
        "other[t] = left; __syncthreads();\nif (t > 2) out[i] = other[t - 1];",
        "left += __shfl_down_sync(~0u, left, 1);\nif (t > 2) out[i] = left;",
    ],
)
def test_unwritten_shared_memory_may_be_read_if_the_value_is_dropped(body):
    right, (x, out, n), expected = kernel(RIM + body), arguments(), arguments()
    right.launch(2, 64, expected, device="emulator", ignore={"uninitialized"})
    assert right.trace(2, 64, (x, out, n)).shared_wavefronts > 0
    assert out.any() and (out == expected[1]).all()


@given(st.integers(0, 6))
def test_a_rim_of_unwritten_shared_memory_is_a_fault_exactly_when_it_spreads_to_the_result(steps):
    spreading = kernel("""int x = in[i];
    for (int step = 0; step < n; step++) {
      if (t) s[t] = x;
      __syncthreads();
      x += s[max(t - 1, 0)];
      __syncthreads();
    }
    if (t > 3) out[i] = x;""")
    with pytest.raises(gb.KernelFault, match="nothing has written") if steps > 3 else nullcontext():
        spreading.launch(2, 64, arguments(steps), device="emulator")


def test_the_unwritten_read_that_is_named_is_the_one_that_matters():
    harmless = RIM + "left += __shfl_down_sync(~0u, left, 1);\nif (t > 2) out[i] = left;\n"
    fault = fault_of(harmless + "int y = dynamic[t] + n;  // here\n__syncthreads(); out[i] += y;")
    assert fault.kind == "uninitialized"
    assert f"line {fault.line + 1} stores" in str(fault)


OPERATIONS = st.lists(st.tuples(st.sampled_from("rrww|:"), st.sampled_from([0, 0, 1, 32])), max_size=6)
INTERPRETER = """s[t] = t; __syncthreads();
for (int j = 0; j < n; j++) {
  int what = in[2 * j], place = t ^ in[2 * j + 1];
  if (what == 'r') out[i] += s[place];
  if (what == 'w') s[place] = 64 * (j + 1) + t;
  if (what == '|') __syncthreads();
  if (what == ':') __syncwarp();
}"""


@given(OPERATIONS)
def test_races_are_exactly_the_conflicts_that_no_barrier_separates(operations):
    def conflict(first, second):
        (a, here), (b, there) = operations[first], operations[second]
        between = {what for what, _ in operations[first:second]}
        ordered = here == there or "|" in between or (":" in between and here ^ there < 32)
        return {a, b} in ({"w"}, {"r", "w"}) and not ordered

    program = np.array([(ord(what), place) for what, place in [*operations, ("-", 0)]], np.int32)
    try:
        kernel(INTERPRETER).launch(2, 64, (program, np.zeros(N, np.int32), len(program)), device="emulator")
        found = None
    except gb.KernelFault as fault:
        found = fault.kind
    racy = any(conflict(first, second) for second in range(len(operations)) for first in range(second))
    assert found == ("race" if racy else None)


BARRIER = "__shared__ Mbarrier b; if (t == 0) b.init(64); __syncthreads();\n"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('asm volatile("bar.sync 1, 96;");', "barrier 1, which 64 of 96 threads have reached"),
        ('asm volatile("bar.sync %0, 64;" :: "r"(t / 32));', "32 of 64 threads"),
        (BARRIER + "if (t) b.arrive();\nb.wait(0);", "phase 0 has had 63 of 64 arrivals"),
        (BARRIER + "b.arrive_and_expect(2);\nb.wait(0);", "still expects 128 bytes"),
        (BARRIER + "b.arrive(); __syncthreads();\nb.wait(1);", "phase 1 .* parity"),
    ],
)
def test_deadlocks(body, words):
    check(fault_of(f"{body}  // here"), "hang", 0, 0, f"Deadlock.*{words}")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "WINDOW_SECONDS", 0.02)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("body", "block", "thread"),
    [
        ("for (int k = 0; k < n; k += in[i] != 70) out[i] += in[k];", 1, 6),
        ("for (unsigned k = n; k >= 0; k--) out[i] += in[k % 8];", 0, 0),
        ("for (unsigned k = 1; k != in[64]; k += 2) out[i] += in[k % 8];", 0, 0),
        (
            "for (int k = 0; k < n; k *= 2) for (int j = 0; j < n / 16; j++) out[i]++, __syncthreads();",
            0,
            0,
        ),
        ("for (int k = 0; k < n; k += in[0]) if ((t = t * 69069 + 1) < 0) out[i]++;", 0, 0),
        ("for (float x = in[i]; __syncthreads_or(x != 3);) x = x / 2 + 1;", 0, 0),
        ("for (float x = in[1]; x > 1e-6f; x *= 1.0001f) out[i] = x;", 0, 0),
        ("for (int k = 0; k != in[65]; k = (k + 2) % n) out[i] += in[k];", 0, 0),
        ("while (!*(volatile int*)out);", 0, 0),
        ("while (atomicCAS(out, 0, 1));", 0, 1),
    ],
)
def test_endless_loops(body, block, thread):
    check(fault_of(f"{body}  // here"), "hang", block, thread, "no closer to its end")


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for (int k = 0; k < 40 * n; k++) out[i] += in[k % 2];", 20 * N),
        ("for (int j = 0; j < n; j++) for (int k = n / 4; k > 0; k--) out[i] += in[k % 2];", 16 * N),
        ("for (float x = 1; x > 1.0f / n; x *= 0.999f) out[i] += in[1];", 4850),
    ],
)
def test_a_long_loop_is_not_a_hang(body, expected):
    args = arguments()
    kernel(body).launch(2, 64, args, device="emulator")
    np.testing.assert_array_equal(args[1], expected)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    "loop",
    [
        "while (__syncthreads_or(fabsf(x) + fabsf(y) > 0.01f)) TURN;",
        "do { TURN; __syncthreads(); s[0] = 0; __syncthreads();"
        "if (fabsf(x) + fabsf(y) > 0.01f) s[0] = 1; __syncthreads(); } while (s[0]);",
        "for (int k = 0; k < 2000000000; k++) { TURN; if (x * x + y * y < 1e-4f) break; }",
    ],
    ids=["by a vote", "by a flag", "under a far bound"],
)
def test_a_loop_that_spirals_in_is_not_a_hang(loop):
    args, turn = arguments(), "x -= y / 2, y = (y + x / 2) * 0.997f"
    body = f"float x = in[1], y = 0; {loop.replace('TURN', turn)} out[i] = 1 + (x > 0.01f);"
    kernel(body).launch(2, 64, args, device="emulator")
    np.testing.assert_array_equal(args[1], 1)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(("size", "turns"), [("(40 * n)", 40 * N - 1), ("5000", 4999), ("4096u", 4095)])
def test_a_walk_round_a_ring_is_not_a_hang(size, turns):
    args = arguments()
    body = f"for (int k = i + 1; k != i; k = (k + 1) % {size}) atomicAdd(&out[i], 1);"
    kernel(body).launch(2, 64, args, device="emulator")
    np.testing.assert_array_equal(args[1], turns)


def test_positions_have_three_dimensions():
    source = """__global__ void k(int* out) {
      out[blockIdx.y == 2 && blockIdx.z == 1 && threadIdx.x == 1 && threadIdx.y == 4 && threadIdx.z == 2] = 0;
    }"""
    with pytest.raises(gb.KernelFault) as caught:
        gb.Kernel(source, "k").trace((1, 3, 2), (3, 5, 7), (np.zeros(1, np.int32),))
    assert (caught.value.line, caught.value.block, caught.value.thread) == (2, (0, 2, 1), (1, 4, 2))


def test_a_kernel_still_runs_after_a_fault():
    shifted, args = kernel("out[i] = in[i + n];"), arguments(0)
    with pytest.raises(gb.KernelFault):
        shifted.launch(2, 64, arguments(1), device="emulator")
    shifted.launch(2, 64, args, device="emulator")
    np.testing.assert_array_equal(args[1], args[0])


def test_an_unsupported_instruction_is_named_only_if_it_is_reached():
    textured = kernel("if (n) out[i] = texCubemap<int>(n, i, i, i);")
    textured.launch(2, 64, arguments(0), device="emulator")
    with pytest.raises(gb.UnsupportedInstruction, match=r"(?s)`tex\.cube.*line 8.*texCubemap.*GPU"):
        textured.launch(2, 64, arguments(1), device="emulator")


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(("grid", "turns"), [(2**30, 1), (2**21, 20_000), (2, 2**31 - 1)])
def test_too_much_work_is_refused(grid, turns, monkeypatch):
    monkeypatch.setenv("GEMMBOOK_TIME_LIMIT", "5")
    long = kernel("int y = 0; for (int k = 0; k < n; k++) y += in[k % 8]; if (y == 1) out[0] = y;")
    with pytest.raises(gb.WorkLimitError, match=r"smaller size, or a GPU.*GEMMBOOK_TIME_LIMIT"):
        long.launch(grid, 64, arguments(turns), device="emulator")
