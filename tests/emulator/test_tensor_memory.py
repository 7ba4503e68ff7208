"""Single `tcgen05` instructions on given bytes, and the order of a warp's loads and stores.

The layouts here are those with which CUTLASS's kernels get right answers on the emulator.
"""

from functools import cache

import ml_dtypes
import numpy as np
import pytest

import gemmbook as gb
from gemmbook import emulator
from gemmbook.emulator.instructions.tensor_descriptors import _values
from gemmbook.emulator.tensor_maps import FP4, FP6

FRAME = """
#define ASM asm volatile
#define LOAD(x, n) ASM("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=r"(x) : "r"(mine + n))
#define STORE(x, n) ASM("tcgen05.st.sync.aligned.32x32b.x1.b32 [%1], {%0};" :: "r"(x), "r"(mine + n))
#define WAIT(what) ASM("tcgen05.wait::" #what ".sync.aligned;")
#define MEET ASM("fence.proxy.async; bar.sync 0;" ::: "memory")
#define AWAIT ASM("{.reg .pred p; L: mbarrier.try_wait.parity.b64 p, [%0], 0; @!p bra L;}" \\
                  :: "l"(&done) : "memory")
#define MMA(name, positions, scales) if (t == 0) ASM( \\
    "tcgen05.mma" name " [%4], %0, %1," positions "%2," scales "0; " \\
    "tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [%3];" \\
    :: "l"(a + start / 16), "l"(b + start / 16), "r"(form), "l"(&done), "r"(base), "r"(base + 32), \\
       "r"(base + 40))
__global__ void k(const unsigned* in, unsigned* out, size_t a, size_t b, unsigned form) {
  __shared__ alignas(1024) unsigned tiles[2048];
  __shared__ unsigned long long done;
  __shared__ unsigned base;
  unsigned t = threadIdx.x, mine = t / 32 * 32 << 16, start = __cvta_generic_to_shared(tiles), x;
  if (t < 32) ASM("tcgen05.alloc.cta_group::1.sync.aligned.b32 [%0], 64;" :: "l"(&base));
  if (t == 0) ASM("mbarrier.init.b64 [%0], 1;" :: "l"(&done));
  for (int i = t; i < 2048; i += 128) tiles[i] = in[i];
  MEET;
  BODY
  MEET;
  if (t < 32) ASM("tcgen05.dealloc.cta_group::1.sync.aligned.b32 0, 64;");
}"""
ONES = "for (int n = 40; n < 44; ++n) STORE(0x7F7F7F7F, n); WAIT(st); MEET;"  # as scales
DENSE = 'MMA(".cta_group::1.kind::{}", "", "");'
SCALED = ONES + 'MMA(".cta_group::1.kind::mxf8f6f4.block_scale", "", "[%6], [%6],");'
POSITIONS = "STORE(in[2048 + t], 32); STORE(in[2176 + t], 33);" + ONES
SPARSE = POSITIONS + 'MMA(".sp.cta_group::1.kind::{}", "[%5],", "{}");'
E8M0 = 1 << 23
RESULT = "AWAIT; for (int n = 0; n < 32; ++n) { LOAD(x, n); out[t * 32 + n] = x; }"
E4M3 = ml_dtypes.float8_e4m3fn


@cache
def kernel(body):
    return gb.Kernel(FRAME.replace("BODY", f"{body} if (0) *out = x = a + b + form + start;"), "k")


def describe(start, leading, stride, swizzle=0):
    return start // 16 | leading // 16 << 16 | stride // 16 << 32 | 1 << 46 | swizzle << 61


def run(body, a=b"", b=b"", cells=b"", form=0, at=None, m=128):
    """Unless `at` has their descriptors, A and B are K-major, in columns of 16 bytes."""
    data = bytes(a).ljust(4096, b"\0") + bytes(b).ljust(4096, b"\0") + bytes(cells).ljust(1024, b"\0")
    at = at or (describe(0, 2048, 128), describe(4096, 512, 128))
    out, form = np.zeros((128, 32), np.float32), form | 1 << 4 | 32 // 8 << 17 | m // 16 << 24
    args = np.frombuffer(data, np.uint32), out.view(np.uint32), *at, form
    kernel(body).launch(1, 128, args, device="emulator")
    return out


def integers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def in_chunks(x, dtype):
    """Numbers narrower than a byte are packed by sixteens, which are padded to 16 bytes."""
    data, bits = x.astype(dtype).view(np.uint8).reshape(len(x), -1, 16), min(ml_dtypes.finfo(dtype).bits, 8)
    row = np.unpackbits(data[..., None], -1, bits, "little").reshape(*data.shape[:2], -1)
    packed = np.pad(np.packbits(row, -1, "little"), [(0, 0), (0, 0), (0, 16 - 2 * bits)], constant_values=255)
    return packed.swapaxes(0, 1).tobytes()


def test_inputs_of_6_and_4_bits():
    a, b = integers(128, 32), integers(32, 32)
    data = in_chunks(a, ml_dtypes.float6_e2m3fn), in_chunks(b, FP4)
    assert (run(SCALED + RESULT, *data, form=3 << 7 | 5 << 10 | E8M0) == a @ b.T).all()


@pytest.mark.parametrize(
    ("body", "form", "words"),
    [
        (DENSE.format("f8f6f4"), 3 << 7 | 5 << 10, "no scales"),
        (SPARSE.format("f8f6f4", ""), 4, "sparse"),
        (DENSE.format("f16.collector::a::fill"), 0, "collector"),
    ],
)
def test_forms_that_nobody_elses_kernel_has_checked_are_refused(body, form, words):
    with pytest.raises(gb.UnsupportedInstruction, match=words):
        run(body + RESULT, form=form)


def test_mn_major_tf32_has_a_swizzle_of_32_byte_units():
    a, b = integers(128, 8), integers(32, 8)
    index = np.arange(1024)
    swizzled = index ^ index >> 2 & 24
    data = [x.reshape(-1, 32, 8).swapaxes(1, 2).ravel()[swizzled[: x.size]].tobytes() for x in (a, b)]
    form, body = 2 << 7 | 2 << 10 | 3 << 15, DENSE.format("tf32") + RESULT
    at = describe(0, 1024, 512, 1), describe(4096, 1024, 512, 1)
    assert (run(body, *data, form=form, at=at) == a @ b.T).all()
    with pytest.raises(gb.KernelFault, match="must hold 1"):
        run(body, *data, form=form)


@pytest.mark.parametrize(
    ("body", "form", "dtype", "groups"),
    [
        (SPARSE.format("f16", ""), 4, np.float16, 8),
        (SPARSE.format("mxf8f6f4.block_scale", "[%6], [%6],"), 4 | E8M0, E4M3, 16),
    ],
    ids=["f16", "mxf8f6f4"],
)
def test_a_sparse_product(body, form, dtype, groups):
    kept = np.sort(np.random.default_rng(0).random((128, groups, 4)).argsort()[..., :2])
    stored, whole, b = integers(128, groups, 2), np.zeros((128, groups, 4)), integers(32, 4 * groups)
    np.put_along_axis(whole, kept, stored, -1)
    positions = (kept.reshape(128, -1, 4) << [0, 2, 4, 6]).sum(-1).astype(np.uint8)
    if groups == 8:
        positions = positions.reshape(8, 2, 8, 2, 2).swapaxes(1, 3).reshape(128, 4)
    data = in_chunks(stored.reshape(128, -1), dtype), in_chunks(b, dtype)
    out = run(body + RESULT, *data, positions.view(np.uint32).T.tobytes(), form=form)
    assert (out == whole.reshape(128, -1) @ b.T).all()


def test_a_scale_in_ue4m3_has_no_sign():
    assert _values("ue4m3")[0x38] == 1 and np.isnan(_values("ue4m3")[0x80:]).all()


FILL, PRODUCT = "STORE(t, 0); WAIT(st);", DENSE.format("f16")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"{FILL} LOAD(x, 0); MEET; {PRODUCT} WAIT(ld); out[t] = x; AWAIT;", "before tcgen05.wait::ld"),
        (
            f"{FILL} LOAD(x, 0); MEET; out[t] = x; {PRODUCT} AWAIT;",
            "after its last load and tcgen05.wait::ld",
        ),
        (f"LOAD(x, 0); WAIT(ld); out[t] = x; {PRODUCT} AWAIT;", "reads the result with no wait"),
    ],
)
def test_a_missing_wait_is_a_race(body, words):
    with pytest.raises(gb.KernelFault, match=words) as caught:
        run(body)
    assert caught.value.kind == "race"


def test_a_load_waits_for_its_warps_store_and_a_use_waits_for_the_load():
    out = run(f"STORE(t, 0); LOAD(x, 0); out[t] = x; MEET; {PRODUCT} AWAIT;")
    assert (out.view(np.uint32).ravel()[:128] == range(128)).all()


def test_a_relaxed_barrier_orders_loads_that_have_been_waited_for():
    relaxed = 'ASM("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");'
    out = run(f"{FILL} LOAD(x, 0); WAIT(ld); {relaxed} {PRODUCT} out[t] = x; AWAIT;")
    assert (out.view(np.uint32).ravel()[:128] == range(128)).all()


def test_unwritten_lanes_may_be_loaded_but_not_used():
    body, ones = PRODUCT + "AWAIT; LOAD(x, 0); if (t % 32 < in[2048]) out[t] = x;", np.ones(2048, np.float16)
    assert run(body, ones, ones, b"\x10", m=64).sum() == 64 * 16
    with pytest.raises(gb.KernelFault, match="fills only 16 of each warp's 32 lanes"):
        run(body, ones, ones, b"\x11", m=64)


TMA = """struct alignas(64) Map { char bytes[128]; };
__global__ void k(const __grid_constant__ Map map, unsigned* out, int bytes, int parity) {
  __shared__ alignas(1024) unsigned tile[128];
  __shared__ unsigned long long done;
  unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&done);
  asm volatile("mbarrier.init.shared.b64 [%2], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%2], %3;"
      "cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4.mbarrier::complete_tx::bytes"
      " [%0], [%1, {0, 3, 0, 9, 2}], [%2];"
      "{.reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%2], %4; @!p bra L;}"
      :: "r"(to), "l"(&map), "r"(barrier), "r"(bytes), "r"(parity) : "memory");
  for (int i = 0; i < 128; ++i) out[i] = tile[i];
}"""


def gather(x, dtype, parity=0, **options):
    """Rows 3, 0, 9 and 2, each of 128 elements."""
    program, out = gb.Kernel(TMA, "k", arch="sm_100a").program(), np.zeros((4, 8, 16), np.uint8)
    tiles = emulator.TiledMap(emulator.Pointer(x), dtype, (128, len(x)), x.strides[:1], (128, 1), **options)
    numbers = (np.int32(each).tobytes() for each in (4 * x.shape[1], parity))
    emulator.run(program.ptx, program.entry, (1, 1, 1), (1, 1, 1), [tiles, emulator.Pointer(out), *numbers])
    return out


def rows_of(width):
    x = np.random.default_rng(width).integers(1, 256, (4, width), np.uint8)
    return x, x[[3, 0, 0, 2]] * np.uint8([[1], [1], [0], [1]])


@pytest.mark.parametrize(("dtype", "group"), [(FP4, 8), (FP6, 12)])
def test_tma_pads_narrow_elements_and_counts_them_unpadded(dtype, group):
    x, expected = rows_of(8 * group)
    assert (gather(x, dtype, padded=True)[..., :group].reshape(4, -1) == expected).all()


def test_tma_swizzles_units_of_32_bytes():
    x, expected = rows_of(128)
    out = gather(x, np.dtype(np.uint8), swizzle=128, swizzle_unit=32).reshape(4, 4, 32)
    assert all((out[row, np.arange(4) ^ row].ravel() == expected[row]).all() for row in range(4))


def test_a_descriptor_must_have_the_swizzle_of_the_load_that_filled_its_tile():
    load = """if (t == 0) ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%2], 4096;"
        "cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];"
        "{.reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%2], 0; @!p bra L;}"
        :: "r"(start), "l"(&map), "r"(unsigned(__cvta_generic_to_shared(&done))) : "memory");"""
    source = FRAME.replace("BODY", f"{load} {PRODUCT}").replace(
        "unsigned* out", "__grid_constant__ const Map map"
    )
    loaded = gb.Kernel(f"struct alignas(64) Map {{ char bytes[128]; }}; {source}", "k")
    tiles, form = gb.TensorMap(np.zeros((128, 16), np.float16), (128, 16), swizzle=32), 8 << 24 | 4 << 17
    args = np.zeros(2048, np.uint32), tiles, describe(0, 2048, 128), describe(4096, 512, 128), form
    with pytest.raises(gb.KernelFault, match=r"of A has no swizzle, .* with a swizzle of 32 bytes"):
        loaded.launch(1, 128, args, device="emulator")


def test_a_wait_that_skips_a_phase_is_told_so():
    with pytest.raises(gb.KernelFault, match="wrong parity, since phase 0 has ended"):
        gather(rows_of(128)[0], np.dtype(np.uint8), parity=1)
