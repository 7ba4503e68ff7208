"""Batches and vectors, as `numpy.matmul` takes them."""

import numpy as np
import pytest
from arrays import assert_same, integers, on, product
from facts import skip_unless_runnable
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import gemmbook as gb

# One tile each, so that few programs are compiled.
KERNELS = {
    "hopper(BM=64, BN=64, CLUSTER_M=1)": np.float16,
    "hopper(BM=64, BN=16, CLUSTER_M=1, SWAP=1, CLUSTER_K=2)": np.float16,
    "hgemm(BM=32, BN=32, WM=16, WN=16, STAGES=2)": np.float16,
    "sgemm(BM=16, BN=32, WM=16, WN=32, TM=4, TN=4, SPLITS=2)": np.float32,
    "gemv(BM=2)": np.float32,
    "tiled(TILE=8)": np.float32,
}
LAYOUTS = {
    "dense": lambda x: x.copy(),
    "reversed batch": lambda x: x[::-1].copy()[::-1] if x.ndim > 2 else x,
    "batch inside": lambda x: x.swapaxes(0, -2).copy().swapaxes(0, -2) if x.ndim > 2 else x,
    "by columns": lambda x: x.swapaxes(-1, -2).copy().swapaxes(-1, -2) if x.ndim > 1 else x,
}
layouts = st.sampled_from(list(LAYOUTS.values()))


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=10)
@given(
    batches=mutually_broadcastable_shapes(num_shapes=2, min_dims=1, max_dims=3, max_side=3),
    sizes=st.sampled_from([(24, 40, 72), (19, 21, 67)]),
    kinds=st.tuples(layouts, layouts, layouts),
)
def test_any_batch_in_any_layout(device, kernel, batches, sizes, kinds):
    skip_unless_runnable(gb.step("matmul", kernel), device)
    (m, n, k), dtype = sizes, KERNELS[kernel]
    shapes = (*batches.input_shapes[0], m, k), (*batches.input_shapes[1], k, n), (*batches.result_shape, m, n)
    a, b, c = (integers(shape, dtype, seed) for seed, shape in enumerate(shapes))
    x, y, out = (kind(on(device, each)) for kind, each in zip(kinds, (a, b, c), strict=True))
    gb.matmul(x, y, out=out, alpha=2, beta=-1, kernel=kernel, device=device)
    assert_same(out, product(a, b, dtype, 2, -1, c))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((40,), (40,)),
        ((40,), (40, 24)),
        ((24, 40), (40,)),
        ((40,), (3, 40, 24)),
        ((3, 24, 40), (40,)),
        ((3, 1, 40), (3, 40, 1)),
        ((3, 9, 1), (3, 1, 7)),
        ((0, 8, 8), (8, 8)),
        ((2, 8, 0), (2, 0, 8)),
        ((2, 1) * 5 + (1, 8), (1, 2) * 5 + (8, 1)),
    ],
    ids=str,
)
def test_vectors_and_corner_cases_are_numpys(device, dtype, a_shape, b_shape):
    a, b = integers(a_shape, dtype), integers(b_shape, dtype, 1)
    assert_same(gb.matmul(on(device, a), on(device, b), device=device), np.asarray(product(a, b, dtype)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("gap", [0, 8, 3])
def test_a_batch_is_one_launch_whatever_its_strides(device, dtype, gap):
    def cut(room):
        return room[::-1, :, : 24 * 32].reshape(3, 2, 24, 32)

    room, b = integers((3, 2, 24 * 32 + gap), dtype), integers((2, 32, 40), dtype)
    x, y = cut(on(device, room)), on(device, b)
    assert len(gb.explain("matmul", x, y, device=device).splitlines()) == 1
    assert_same(gb.matmul(x, y, device=device), product(cut(room), b, dtype))


def test_a_linear_layer_on_a_batch_is_one_tall_product():
    x, weights = np.empty((8, 77, 512), np.float16), np.empty((1024, 512), np.float16).T
    assert gb.explain("matmul", x, weights) == gb.explain("matmul", x.reshape(-1, 512), weights)


@pytest.mark.parametrize(
    ("batch", "m", "n", "k"),
    [((800,), 3, 5, 3), ((3, 120), 1, 1, 100), ((), 1, 1, 40_001), ((2,), 1, 1, 33_000)],
)
def test_dot_products_and_tiny_matrices_get_no_tiles(device, batch, m, n, k):
    a, b = integers((*batch, m, k), np.float16), integers((*batch[-1:], n, k), np.float16, 1).swapaxes(-1, -2)
    bias = integers((n,), np.float32, 2)
    assert "dots" in gb.explain("matmul", a, b, device=device)
    got = gb.matmul(a, b, bias=bias, alpha=2, out_dtype=np.float32, device=device)
    assert_same(got, 2 * (a.astype(np.float32) @ b.astype(np.float32)) + bias)
