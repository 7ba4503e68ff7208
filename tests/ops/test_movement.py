"""The copies and transposes: their edges, their traffic, and which of them "auto" chooses."""

import numpy as np
import pytest
from arrays import host, on
from facts import skip_unless_runnable
from hypothesis import example, given
from hypothesis import strategies as st

import gemmbook as gb
from gemmbook.measure.case import Case
from gemmbook.ops.movement import MAX_RUN
from gemmbook.runtime.emulated import Emulator

UNSIGNED = [np.uint16, np.uint32, np.uint64]


def assert_moves(op, kernel, shape, dtype, device, skews=(0, 0)):
    """The op keeps every bit, between arrays that start `skews` elements in, and writes nothing else."""
    count = shape[0] * shape[1]
    bits = np.random.default_rng(shape).integers(0, np.iinfo(dtype).max, skews[0] + count, dtype)
    expected = bits[skews[0] :].reshape(shape)
    expected = expected.T if op == "transpose" else expected
    place = device if isinstance(device, str) else "emulator"
    room = on(place, np.full(skews[1] + count + 16, 7, dtype))
    out = room[skews[1] : skews[1] + count].reshape(expected.shape)
    getattr(gb, op)(on(place, bits)[skews[0] :].reshape(shape), kernel=kernel, out=out, device=device)
    np.testing.assert_array_equal(host(room), np.pad(expected.ravel(), (skews[1], 16), constant_values=7))


@pytest.mark.parametrize("dtype", UNSIGNED)
@given(
    shape=st.tuples(st.integers(1, 400), st.integers(1, 140)),
    skews=st.tuples(st.integers(0, 15), st.integers(0, 15)),
)
@example(shape=(128, 64), skews=(0, 15))  # the last elements slide into a tile of their own
@example(shape=(1, 1), skews=(1, 15))
def test_shifted_is_right_wherever_its_rows_start(device, dtype, shape, skews):
    assert_moves("transpose", "shifted", shape, dtype, device, skews)


@pytest.mark.parametrize("dtype", UNSIGNED)
def test_shifted_stores_a_sector_twice_only_where_two_rows_meet(dtype):
    a = np.zeros((301, 70), dtype)
    row_bytes = 301 * a.itemsize
    meetings = sum(row * row_bytes % 32 != 0 for row in range(1, 70))
    trace = gb.trace("transpose", a, kernel="shifted")
    assert trace.global_store_sectors == -(-a.nbytes // 32) + meetings
    assert trace.bank_conflicts == 0


@pytest.mark.parametrize("name", ["cute_tiled_copy", "cute_predicated", "cute_tma"])
@pytest.mark.parametrize("count", [3, 2047, 2048, 2049, 4099])
@pytest.mark.parametrize("skews", [(0, 0), (1, 3)])
def test_wide_copies_around_the_end_of_a_tile(device, name, count, skews):
    skip_unless_runnable(gb.step("copy", name), device)
    assert_moves("copy", name, (1, count), np.uint32, device, skews)


@pytest.mark.parametrize("shape", [(4, 4), (68, 132), (67, 132), (68, 131)])
@pytest.mark.parametrize("skews", [(0, 0), (1, 3)])
def test_squares_at_the_edges_of_a_matrix(device, shape, skews):
    assert_moves("transpose", "cute_vectorized", shape, np.uint32, device, skews)


@pytest.mark.parametrize(("op", "name"), [("copy", "cute_tiled_copy"), ("transpose", "cute_vectorized")])
def test_padding_takes_views_with_gaps(device, op, name):
    a = np.arange(35 * 40, dtype=np.float32).reshape(35, 40)
    expected = a[::-1, 1::3].T if op == "transpose" else a[::-1, 1::3]
    room = on(device, np.zeros((expected.shape[0], 2 * expected.shape[1]), np.float32))
    getattr(gb, op)(on(device, a)[::-1, 1::3], kernel=name, out=room[:, ::2], device=device)
    np.testing.assert_array_equal(host(room)[:, ::2], expected)
    assert not host(room)[:, 1::2].any()


@pytest.mark.parametrize(
    ("op", "name"),
    [("copy", "cute_tiled_copy"), ("copy", "cute_predicated"), ("transpose", "cute_vectorized")],
)
def test_vectors_survive_the_compiler(op, name):
    a = np.zeros((64, 128), np.float32)
    trace = gb.trace(op, a, kernel=name)
    assert trace.global_load_requests == trace.global_store_requests == a.nbytes // (32 * 16)
    assert trace.global_load_sectors == trace.global_store_sectors == a.nbytes // 32


def test_tma_moves_every_byte_of_whole_tiles():
    a = np.zeros((64, 128), np.float32)
    trace = gb.trace("copy", a, kernel="cute_tma")
    assert (trace.bulk_bytes, trace.global_load_sectors, trace.global_store_sectors) == (2 * a.nbytes, 0, 0)


def test_a_padded_copy_past_32_bit_indices_goes_in_runs_of_whole_tiles():
    plan = Case.of("copy", (65537, 32769)).plan("cute_tiled_copy", Emulator())
    lengths = [call.args[2] for call in plan.calls if call.main]
    assert all(length <= MAX_RUN and length % 2048 == 0 for length in lengths)
    assert 0 <= sum(lengths) - 65537 * 32769 < 2048


@pytest.mark.parametrize(
    ("shape", "dtype", "name"),
    [
        ((16384, 16384), "float32", "tiled"),
        ((16384, 16385), "float32", "tiled"),
        ((16383, 16385), "float32", "shifted"),
        ((16376, 16384), "float32", "tiled"),
        ((16376, 16384), "float16", "shifted"),
        ((1023, 1025), "float32", "tiled"),
        ((40, 10**7), "float32", "tiled"),
        ((3, 10**8), "float32", "thin"),
    ],
)
def test_auto_slides_columns_where_long_rows_of_the_result_split_sectors(shape, dtype, name):
    plan = Case.of("transpose", shape, dtype).plan("auto", Emulator())
    assert [call.variant.path.stem for call in plan.calls] == [name]


@pytest.mark.parametrize("arch", [75, 90, 120])
@pytest.mark.parametrize("dtype", UNSIGNED)
@pytest.mark.parametrize("shape", [(272, 259), (271, 259)])
def test_auto_transposes_with_the_tiles_of_a_large_matrix(arch, dtype, shape):
    assert_moves("transpose", "auto", shape, dtype, Emulator(arch, multiprocessors=1), (1, 3))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(32769, 65537), (32784, 65537)])
def test_auto_transposes_past_32_bit_indices(shape):
    import cupy

    if cupy.cuda.Device().mem_info[0] < 12 * 2**30:
        pytest.skip("needs 12 GiB of GPU memory")
    rows, cols = (cupy.arange(size).astype(np.uint16) for size in shape)
    a = rows[:, None] * np.uint16(251) + cols
    assert bool((gb.transpose(a, device="gpu") == a.T).all())


@pytest.mark.parametrize(("side", "dtype"), [(2, np.int16), (3, np.float32), (17, np.int16), (32, np.int64)])
def test_auto_transposes_a_thin_matrix_either_way(side, dtype, device):
    tall = np.random.default_rng(side).integers(-30000, 30000, (4099, side)).astype(dtype)
    for a in tall, tall.T.copy():
        assert gb.explain("transpose", a, device="emulator").startswith("thin:")
        np.testing.assert_array_equal(host(gb.transpose(on(device, a), device=device)), a.T)


@st.composite
def views(draw, shape):
    """An array's shape, and a function that cuts a view from it: in any order, with gaps or reversed."""
    order = draw(st.permutations(range(len(shape))))
    cuts = [draw(st.sampled_from([(0, 1), (0, 1), (8, 1), (1, 1), (0, 2), (0, -1)])) for _ in shape]
    whole = [start + size * abs(step) for size, (start, step) in zip(shape, cuts, strict=True)]
    slices = tuple(slice(start or None, None, step) for start, step in cuts)
    return [whole[axis] for axis in order], lambda array: array.transpose(np.argsort(order))[slices]


@given(
    st.data(), st.sampled_from([(3, 17, 70), (2, 3, 16, 24), (1030,), (65, 1, 16)]), st.sampled_from(UNSIGNED)
)
def test_a_copy_between_any_two_views_writes_its_target_alone(data, shape, dtype):
    (from_shape, source), (to_shape, target) = data.draw(views(shape)), data.draw(views(shape))
    bits = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, from_shape, dtype)
    room, expected = np.zeros((2, *to_shape), dtype)
    gb.copy(source(bits), out=target(room), device="emulator")
    target(expected)[...] = source(bits)
    np.testing.assert_array_equal(room, expected)
