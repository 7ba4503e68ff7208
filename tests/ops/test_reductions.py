"""softmax, layer_norm and their gradients, against float64."""

import numpy as np
import pytest
from arrays import VIEWS, host, on
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16, finfo

import gemmbook as gb
from gemmbook.measure.benchmark import ladder
from gemmbook.measure.case import Case
from gemmbook.ops import tunings
from gemmbook.ops.layer_norm import layer_norm_backward
from gemmbook.ops.rows import geometry
from gemmbook.ops.softmax import softmax_backward
from gemmbook.plan.operands import View
from gemmbook.runtime.emulated import Emulator

TYPES = np.float32, np.float16, bfloat16


def each(op):
    return pytest.mark.parametrize(
        "kernel", [step.name for step in gb.kernels(op) if step.family != "triton"]
    )


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def wide(x):
    return host(x).astype(np.float64)


def softmax64(x):
    with np.errstate(invalid="ignore"):
        powers = np.exp(wide(x) - wide(x).max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def layer_norm64(x, weight=None, bias=None, eps=1e-5):
    with np.errstate(invalid="ignore"):
        d = wide(x) - wide(x).mean(-1, keepdims=True)
        y = d / np.sqrt((d * d).mean(-1, keepdims=True) + eps)
    return y * (1 if weight is None else wide(weight)) + (0 if bias is None else wide(bias))


def assert_close(got, truth, dtype, atol):
    """One rounding to `dtype`, and a few in float32. NaN must be where the truth has it."""
    assert (got.shape, got.dtype) == (truth.shape, dtype)
    kind = finfo(dtype)
    rtol, atol = float(kind.eps) / 2 + 1e-5, atol + float(kind.smallest_subnormal)
    np.testing.assert_allclose(wide(got), truth, rtol=rtol, atol=atol)


def check_softmax(x, device, **how):
    assert_close(gb.softmax(x, device=device, **how), softmax64(x), x.dtype, 2.0**-126)


def check_layer_norm(x, *vectors, device, eps=1e-5, **how):
    got = gb.layer_norm(x, *vectors, eps=eps, device=device, **how)
    assert_close(got, layer_norm64(x, *vectors, eps=eps), x.dtype, 4e-6)


@each("softmax")
def test_softmax_of_large_logits_masks_and_what_is_not_finite(kernel, device):
    x = normal((10, 301))
    x[1] = 30 * x[1] + 1e4
    x[2] -= 1e4
    x[3, :290] = -np.inf  # most threads see nothing else
    x[4] = -np.inf
    x[5, 7] = np.nan
    x[6, 300] = np.inf
    x[7] = finfo(np.float32).min
    x[8, ::2], x[8, 1::2] = 3e38, -3e38
    assert np.isnan(softmax64(x)).all(1).nonzero()[0].tolist() == [4, 5, 6]
    check_softmax(on(device, x), device, kernel=kernel)


@each("layer_norm")
def test_layer_norm_far_from_zero_and_of_what_is_not_finite(kernel, device):
    x = normal((9, 301))
    x[1] = 0.01 * x[1] + 1e4
    x[2] = 0.1 * x[2] - 1e6
    x[3] = 1234567.1
    x[4, 0] = 3000  # a poor pivot
    x[5, 7] = np.nan
    x[6, 300] = np.inf
    vectors = on(device, normal(301, seed=1)), on(device, normal(301, seed=2))
    check_layer_norm(on(device, x), *vectors, device=device, kernel=kernel)


def test_a_long_row_is_split_and_a_block_may_take_several_tiles(device):
    small = {op: gb.step(op, "split").with_parameters(BLOCK=32, LOADS=1) for op in ("softmax", "layer_norm")}
    x = normal((3, 32 * 128 * 2 + 260)) + np.linspace(0, 9, 32 * 128 * 2 + 260, dtype=np.float32)
    x[1] += 1e6
    check_layer_norm(on(device, x), device=device, kernel=small["layer_norm"])
    x[2, :-3] = -np.inf
    check_softmax(on(device, x), device, kernel=small["softmax"])


@pytest.mark.parametrize(("n", "dtype"), [(4096, bfloat16), (32768, np.float16), (50257, np.float32)])
def test_auto_on_long_rows_repeats_bit_for_bit(n, dtype, device):
    x, weight = on(device, normal((2, n), dtype)), on(device, normal(n, dtype, 1))
    check_softmax(x, device)
    check_layer_norm(x, weight, weight, device=device)
    assert host(gb.softmax(x, device=device))[1].tobytes() == host(gb.softmax(x[1], device=device)).tobytes()


@pytest.mark.slow
@settings(max_examples=10)
@given(
    leading=st.lists(st.integers(1, 6), max_size=3),
    n=st.sampled_from([1, 3, 10, 24, 64, 100, 768]),
    dtype=st.sampled_from(TYPES),
    kinds=st.tuples(*[st.sampled_from([None, "same", np.float32])] * 2),
)
def test_any_shape_and_types(device, leading, n, dtype, kinds):
    x = on(device, normal((*leading, n), dtype))
    vectors = [
        kind and on(device, normal(n, dtype if kind == "same" else kind, seed))
        for seed, kind in enumerate(kinds, 1)
    ]
    check_softmax(x, device)
    check_layer_norm(x, *vectors, eps=0.01, device=device)


@pytest.mark.parametrize("view", VIEWS)
def test_views_and_nothing_outside_them(view, device):
    x = VIEWS[view](on(device, normal((160, 160))), 21, 13)
    weight = on(device, normal(26, seed=1))[::-2]
    for run, truth in (gb.softmax, softmax64(x)), (gb.layer_norm, layer_norm64(x, weight)):
        room, expected = on(device, np.full((160, 160), 7, np.float32)), np.full((160, 160), 7.0)
        VIEWS[view](expected, 21, 13)[...] = truth
        run(x, *[weight] * (run is gb.layer_norm), out=VIEWS[view](room, 21, 13), device=device)
        assert_close(room, expected, np.float32, 4e-6)


def test_in_place_broadcast_and_swapped_axes(device):
    x = on(device, normal((4, 3, 13)))
    check_softmax(x.swapaxes(0, 1), device)
    check_softmax(x[:, -1], device)
    check_softmax(np.broadcast_to(x[0, 0], (2, 5, 13)), device)
    truth = softmax64(x)
    assert gb.softmax(x, out=x, device=device) is x
    assert_close(x, truth, np.float32, 0)


@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (2, 0, 3)])
def test_empty_arrays(shape, device):
    x = on(device, np.zeros(shape, np.float32))
    assert gb.softmax(x, device=device).shape == gb.layer_norm(x, device=device).shape == shape
    assert softmax_backward(x, x, device=device).shape == shape
    dx, *sums = layer_norm_backward(x, x, device=device)
    assert dx.shape == shape and [host(each).tolist() for each in sums] == [[0] * shape[-1]] * 2


@pytest.mark.parametrize("arch", [75, 120])
def test_the_oldest_and_the_newest_gpu(arch):
    x = normal((3, 64), bfloat16)
    check_softmax(x, Emulator(arch))
    check_layer_norm(x, x[0], x[1], device=Emulator(arch))


def test_a_row_in_registers_is_read_once():
    x = normal((2, 4096), bfloat16)
    for op, kernel, reads in ("softmax", "auto", 1), ("softmax", "online", 2), ("softmax", "shuffle", 3):
        assert gb.trace(op, x, kernel=kernel).global_load_sectors * 32 == reads * x.nbytes


@given(
    n=st.integers(1, 300) | st.integers(1, geometry.LONGEST),
    dtype=st.sampled_from(TYPES),
    loads=st.sampled_from([1, 4, 8]),
)
def test_a_row_fits_its_threads_registers(n, dtype, loads):
    shares = geometry.whole_rows([View(0, (5, n), (n, 1), np.dtype(dtype))], loads, 128)
    assert n <= shares.tile <= 2 * n and n % shares.width == 0
    assert shares.chunks * shares.width <= 32 and shares.threads <= 1024


@pytest.mark.parametrize("n", [49, 77, 127, 255])
def test_odd_short_rows_get_a_sector_of_lanes_and_a_larger_block(n):
    shares = geometry.whole_rows([View(0, (5, n), (n, 1), np.dtype(bfloat16))], 4, 128)
    assert shares.lanes * 2 >= 32 and shares.threads == 256


def test_a_benchmark_and_a_tuning_never_take_a_step_that_cannot_serve(monkeypatch):
    assert ladder(Case.of("layer_norm", (2, 40000)), Emulator(90)) == ["two_pass", "split", "auto"]
    for winner, taken in ("atomic", "split"), ("in_registers", "split"), ("online", "online"):
        monkeypatch.setattr(tunings, "best", lambda *_, name=winner: gb.step("softmax", name))
        chosen = gb.ops.spec_of("softmax").choose(Emulator(90), ONES.dtype, ONES.dtype, (2, 40000))
        assert chosen.name == taken


@pytest.mark.gpu
def test_a_graph_replays_a_split_row():
    import cupy

    x = cupy.zeros((2, 40000), np.float32)
    gb.softmax(gb.layer_norm(x))
    with cupy.cuda.Stream(non_blocking=False) as stream:
        stream.begin_capture()
        got = gb.softmax(gb.layer_norm(x))
        graph = stream.end_capture()
        for seed in range(2):
            x.set(normal(x.shape, seed=seed))
            graph.launch(stream)
            assert cupy.array_equal(got, gb.softmax(gb.layer_norm(x)))


ONES = np.ones((2, 3), np.float16)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: gb.softmax(np.ones((), np.float32)), ValueError, "at least one axis"),
        (lambda: gb.softmax(np.ones(3)), TypeError, "x must be one of float32, .*; got float64"),
        (lambda: gb.softmax(ONES, out=np.ones((2, 3), np.float32)), TypeError, "out must hold float16"),
        (lambda: gb.softmax(np.ones(40000, np.float16), kernel="in_registers"), ValueError, "at most 32768"),
        (lambda: gb.layer_norm(ONES, ONES[:, 0]), ValueError, r"weight must have shape \(3,\)"),
        (
            lambda: gb.layer_norm(ONES, None, np.ones(3, bfloat16)),
            TypeError,
            "bias must be float16 or float32",
        ),
        (lambda: gb.layer_norm(ONES, eps=-1), ValueError, "not negative"),
        (lambda: gb.layer_norm(ONES, eps=float("nan")), ValueError, "finite"),
        (lambda: gb.layer_norm(ONES, eps="1e-5"), TypeError, "eps must be a number"),
        (lambda: softmax_backward(ONES, ONES[0]), ValueError, r"dy must have shape \(2, 3\)"),
        (lambda: layer_norm_backward(ONES, ONES.astype(np.float32)), TypeError, "dy must be float16"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


GRADIENTS = pytest.mark.parametrize(
    ("shape", "dtype"),
    [((3, 50, 13), np.float32), ((300, 72), np.float16), ((5, 768), bfloat16), ((2, 9001), np.float16)],
)


@GRADIENTS
def test_softmax_backward(shape, dtype, device):
    y, dy = softmax64(3 * normal(shape)).astype(dtype), normal(shape, dtype, 1)
    truth = wide(y) * (wide(dy) - (wide(y) * wide(dy)).sum(-1, keepdims=True))
    assert_close(softmax_backward(on(device, y), on(device, dy), device=device), truth, dtype, 3e-7)


def test_softmax_backward_shares_out_a_few_long_rows(device):
    x = np.empty((2, 17001), np.float32)
    assert gb.explain("softmax_backward", x, x).count("PASS=") == 2
    test_softmax_backward(x.shape, np.float32, device)


@GRADIENTS
def test_layer_norm_backward(shape, dtype, device):
    x, dy = normal(shape, dtype) + dtype(1e5 if dtype is np.float32 else 3), normal(shape, dtype, 1)
    weight = None if dtype is np.float16 else normal(shape[-1], seed=2)
    dx, dweight, dbias = layer_norm_backward(
        *(on(device, each) for each in (x, dy, weight) if each is not None), eps=0.01, device=device
    )
    h, g = layer_norm64(x, eps=0.01), wide(dy) * (1 if weight is None else weight)
    truth = g - g.mean(-1, keepdims=True) - h * (g * h).mean(-1, keepdims=True)
    assert_close(dx, truth / np.sqrt(wide(x).var(-1, keepdims=True) + 0.01), dtype, 4e-6)
    rows, sums_dtype = tuple(range(x.ndim - 1)), dtype if weight is None else np.float32
    assert_close(dweight, (wide(dy) * h).sum(rows), sums_dtype, 2e-5)
    assert_close(dbias, wide(dy).sum(rows), sums_dtype, 2e-5)


def test_pytorch_agrees_on_its_own_tensors():
    torch = pytest.importorskip("torch")
    x, dy = torch.tensor(normal((5, 13))), torch.tensor(normal((1, 13), seed=1)).expand(5, 13)
    weight, bias = torch.tensor(normal((2, 13), seed=2))
    leaves = [each.clone().requires_grad_() for each in (x, weight, bias)]
    theirs = torch.autograd.grad(torch.nn.functional.layer_norm(leaves[0], (13,), *leaves[1:]), leaves, dy)
    torch.testing.assert_close(layer_norm_backward(x, dy, weight), theirs)
    theirs = torch.autograd.grad(leaves[0].softmax(-1), leaves[0], dy)[0]
    torch.testing.assert_close(softmax_backward(gb.softmax(x), dy), theirs)
    x[0], x[1, 2], x[2, 3], x[3, 1:] = -np.inf, np.inf, np.nan, -np.inf
    torch.testing.assert_close(gb.softmax(x), x.softmax(-1), equal_nan=True)
