"""A bias and an activation in a matmul's epilogue."""

import ml_dtypes
import numpy as np
import pytest
from arrays import ROOM, VIEWS, assert_same, host, integers, on, product
from facts import skip_unless_runnable
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmbook as gb
from gemmbook.runtime.emulated import Emulator

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::gemmbook.CompileWarning")]

BFLOAT16 = ml_dtypes.bfloat16
FORMULAS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


def rectified(a, b, bias, dtype, **scales):
    return np.maximum(product(a, b, np.float64, **scales) + bias.astype(np.float64), 0).astype(dtype)


def check(device, a, b, **options):
    """With small integers and relu, the result is exact."""
    bias = (7 * integers((b.shape[-1] if b.ndim > 1 else 1,), np.float32, 2)).astype(a.dtype)
    got = gb.matmul(a, b, bias=bias, activation="relu", device=device, **options)
    assert_same(got, rectified(a, b, bias[0] if b.ndim == 1 else bias, got.dtype))


def launched(a, b, **options):
    return [line.split(":")[0] for line in gb.explain("matmul", a, b, **options).splitlines()]


@pytest.mark.parametrize(
    "label",
    [
        "hopper(BM=128, BN=256)",
        "hopper(BM=64, BN=32, CLUSTER_M=1)",
        "hopper(BM=64, BN=24, SWAP=1)",
        "hopper(BM=64, BN=24, SWAP=1, CLUSTER_K=3)",
        "hopper(BM=64, BN=32, CLUSTER_K=2)",
        "hopper(BM=64, BN=64, SPLITS=2)",
        "hgemm(BM=64, BN=64, WM=32, WN=32)",
        "hgemm(BM=64, BN=64, WM=32, WN=32, SPLITS=3)",
        "gemv",
        "sgemm",
        "tiled",
        "wmma",
    ],
)
def test_every_way_out_of_a_kernel(label, device):
    step = gb.step("matmul", label)
    skip_unless_runnable(step, device)
    dtype = np.float32 if step.family == "simt" else np.float16
    check(device, integers((70, 200), dtype), integers((200, 264), dtype, 1), kernel=step)


def test_a_tile_that_is_held_behind_the_next():
    step = gb.step("matmul", "hopper(BM=128, BN=256)")
    a, b = integers((130, 256), np.float16), integers((256, 520), np.float16, 1)
    check(Emulator(multiprocessors=2), a, b, kernel=step)


@pytest.mark.parametrize(("arch", "dtype"), [(75, np.float16), (75, BFLOAT16), (120, BFLOAT16)])
def test_other_gpus(arch, dtype):
    check(Emulator(arch), integers((33, 40), dtype), integers((40, 56), dtype, 1))


@pytest.mark.parametrize("label", ["tf32_mma", "tf32_hopper", "split_mma", "split_hopper"])
def test_other_precisions(label, device):
    precision = label.split("_")[0]
    skip_unless_runnable(gb.step(f"{precision}_matmul", label), device)
    a, b = integers((36, 64), np.float32), integers((64, 72), np.float32, 1)
    check(device, a, b, kernel=label, precision=precision)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((40,), (40, 24)),
        ((24, 40), (40,)),
        ((40,), (40,)),
        ((3, 5, 40), (40, 24)),
        ((2, 1, 5, 40), (3, 40, 24)),
        ((3, 5, 0), (3, 0, 24)),
        ((0, 4), (4, 24)),
        ((5, 4), (4, 0)),
    ],
)
def test_vectors_batches_and_nothing_at_all(left, right, device):
    check(device, integers(left, np.float16), integers(right, np.float16, 1))


def test_the_parts_of_a_transposed_batch(device):
    a, b = integers((3, 20, 96), np.float32), integers((3, 96, 28), np.float32, 1)
    out = np.empty((3, 28, 20), np.float32).transpose(0, 2, 1)
    assert launched(a, b, out=out, kernel="sgemm(SPLITS=2)", activation="relu") == ["sgemm", "finish"]
    check(device, a, b, out=out, kernel="sgemm(SPLITS=2)")


@settings(max_examples=6)
@given(
    shape=st.tuples(*[st.integers(1, 70)] * 3),
    view=st.sampled_from(list(VIEWS)),
    stride=st.sampled_from([1, 2, -1]),
    dtypes=st.sampled_from([(np.float32, np.float32), (np.float16, np.float16), (BFLOAT16, np.float32)]),
)
def test_any_out_and_any_bias_with_alpha_and_beta(shape, view, stride, dtypes, device):
    (m, n, k), (dtype, bias_dtype) = shape, dtypes
    a, b = integers((m, k), dtype), integers((k, n), dtype, 1)
    room, biases = integers(ROOM, dtype, 2), integers((150,), bias_dtype, 3)
    whole, bias = on(device, room), on(device, biases)[1:][::stride][:n]
    out, old = VIEWS[view](whole, m, n), VIEWS[view](room, m, n)
    operands = on(device, a), on(device, b)
    gb.matmul(*operands, out=out, alpha=2, beta=-3, bias=bias, activation="relu", device=device)
    old[...] = rectified(a, b, host(bias), dtype, alpha=2, beta=-3, c=old)
    assert_same(whole, room)


@pytest.mark.parametrize(
    ("label", "dtype"),
    [
        ("hopper(BM=128, BN=256)", np.float16),
        ("hopper(BM=64, BN=72, SWAP=1)", np.float16),
        ("hgemm(BM=64, BN=64, WM=32, WN=32)", np.float32),
    ],
)
def test_a_residual_with_no_activation(label, dtype, device):
    skip_unless_runnable(gb.step("matmul", label), device)
    a, b = integers((75, 64), np.float16), integers((64, 264), np.float16, 1)
    c, bias = integers((75, 264), dtype, 2), integers((264,), np.float32, 3)
    got = gb.matmul(a, b, bias=bias, out=c.copy(), beta=1, kernel=label, device=device)
    assert_same(got, product(a, b, dtype, 1, 1, c + bias))


def test_a_bias_that_spans_more_than_an_int_is_packed():
    a, b = np.ones((8, 64), np.float16), np.ones((64, 8), np.float16)
    bias = np.lib.stride_tricks.as_strided(b, (8,), (2**30,))  # never read
    assert launched(a, b, bias=bias, device="emulator") == ["restride", "hopper"]


@pytest.mark.parametrize("kernel", ["separate", "fused_gelu", "auto"])
def test_the_ladder_takes_any_view(kernel, device):
    room = integers(ROOM, np.float16) / 4
    for m, n, k in (21, 30, 13), (3, 5, 0):
        x, w, bias = VIEWS["stepped"](room, m, k), VIEWS["transposed"](room, k, n), room[:n, 1]
        out = VIEWS["reversed"](room.copy(), m, n)
        gb.ops.run("linear_gelu", x, w, bias, kernel=kernel, out=out, device=device)
        np.testing.assert_allclose(out, FORMULAS["gelu"](product(x, w, np.float64) + bias), 2e-3, 2e-3)


def test_the_trace_shows_the_traffic_saved():
    x, w, bias = (np.ones(shape, np.float16) for shape in [(128, 64), (64, 256), 256])
    kernel, h_bytes = "hopper(BM=128, BN=256)", 128 * 256 * 2
    bare = gb.trace("matmul", x, w, kernel=kernel)
    (fused,) = gb.traces("matmul", x, w, bias=bias, activation="relu", kernel=kernel)
    assert (fused.bulk_bytes, fused.bytes_used) == (bare.bulk_bytes, 8 * bias.nbytes)
    _, *passes = gb.traces("linear_gelu", x, w, bias, kernel="separate")
    assert sum(each.bytes_used for each in passes) == 4 * h_bytes + 128 // 8 * bias.nbytes


def test_with_alpha_zero_the_operands_are_not_read(device):
    a, bias = np.full((6, 6), np.nan, np.float16), np.broadcast_to(np.float16(2), 6)
    assert_same(gb.matmul(a, a, alpha=0, bias=bias, device=device), np.full((6, 6), 2, np.float16))


def test_the_bias_may_be_a_row_of_out(device):
    a, b, c = (integers((40, 40), np.float16, seed) for seed in range(3))
    out = on(device, c)
    gb.matmul(on(device, a), on(device, b), out=out, bias=out[3], activation="relu", device=device)
    assert_same(out, rectified(a, b, c[3], np.float16))


@pytest.mark.parametrize("activation", FORMULAS)
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2.0**-21), (np.float16, 2.0**-10)])
def test_an_activation_is_as_accurate_as_the_result(activation, dtype, error, device):
    x = np.array([*np.linspace(-12, 12, 993), 0, 1e-3, 100, -100, 6e4, -6e4, np.inf, np.nan], dtype)
    got = gb.matmul(np.ones(1, dtype), x[None], activation=activation, kernel="gemv", device=device)
    x = x.astype(np.float64)
    with np.errstate(over="ignore"):
        assert (abs(got[:-2] - FORMULAS[activation](x[:-2])) <= error * abs(x[:-2])).all()
    assert got[-2] == np.inf and np.isnan(got[-1])


def test_a_sum_is_rounded_only_after_its_bias(device):
    a, b = np.ones((1, 2), np.float16), np.array([[6e4, 2048], [6e4, 1]], np.float16)
    got = gb.matmul(a, b, bias=np.array([-119_999, -2048], np.float32), device=device)
    assert got.tolist() == [[1, 1]]


@pytest.mark.parametrize(("dtype", "kernel"), [(BFLOAT16, "hopper"), (np.float32, "sgemm")])
def test_a_layer_is_one_launch(dtype, kernel):
    a, b, bias = (np.empty(shape, dtype) for shape in [(8192, 1024), (1024, 4096), 4096])
    assert launched(a, b, bias=bias, activation="gelu", device="emulator") == [kernel]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"activation": "tanh"}, ValueError, 'activation is None, "relu", "gelu" or "silu"'),
        ({"activation": ["relu"]}, ValueError, "activation is None"),
        ({"bias": np.ones(4, np.float16)}, ValueError, r"bias must have shape \(6,\)"),
        ({"bias": np.ones((4, 6), np.float16)}, ValueError, r"bias must have shape \(6,\)"),
        ({"bias": np.ones(6)}, TypeError, "bias must be float16 or float32; got float64"),
        ({"bias": np.ones(6, BFLOAT16)}, TypeError, "bias must be float16 or float32; got bfloat16"),
        ({"bias": 1.0}, TypeError, "bias"),
    ],
)
def test_refusals(options, error, words):
    with pytest.raises(error, match=words):
        gb.matmul(np.ones((4, 5), np.float16), np.ones((5, 6), np.float16), **options)
