"""Attention's `lengths`, `window` and `mask`, and values with a width of their own."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from arrays import host, on
from attention_cases import arrays, assert_right, check, launches, random_mask, run, spoiled
from facts import skip_unless_runnable
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmbook as gb
from gemmbook.gpus import architecture
from gemmbook.ops.attention import ATTENTION, reference
from gemmbook.plan.elements import BFLOAT16, FLOAT16, FLOAT32
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View
from gemmbook.runtime.emulated import Emulator

pytestmark = pytest.mark.slow

# The Hopper steps find their keys through the same code, so the last stands for them all.
DISTINCT = "unfused", "flash", "flash_mma", "flash_lazy", "flash_decode", "flash_grouped"


def test_the_reference_follows_the_definitions():
    q, k, v = arrays(3, 9, 4, np.float64)
    mask = np.log(np.arange(1.0, 10))
    got = reference.attend(q, k, v, lengths=[7], window=2, mask=mask)
    for row, keys in enumerate([[3, 4], [4, 5], [5, 6]]):
        weights = np.exp(k[0, 0, keys] @ q[0, 0, row] / 2 + mask[keys])
        np.testing.assert_allclose(got[0, 0, row], weights @ v[0, 0, keys] / weights.sum())


@pytest.mark.parametrize("kernel", DISTINCT)
def test_lengths_and_windows_over_a_cache_of_nans(kernel, device):
    skip_unless_runnable(step := gb.step("attention", kernel), device)
    long = 3 if step.family == "hopper" else 1
    queries = 3 if step.name in ("flash_decode", "flash_grouped") else 45 * long
    inputs, lengths = arrays(queries, 100 * long, heads=(2, 1), batch=3), np.int32([93 * long, 2, 0])
    cache = spoiled(inputs, np.arange(100 * long) >= lengths[:, None])
    for options in {}, {"causal": True}, {"window": 20 * long}:
        got, lse = run("attention_with_lse", device, cache, step.name, lengths=lengths, **options)
        assert_right(got, inputs, lengths=lengths, **options)
        truth = reference.log_sum_exp(*(x.astype(float) for x in inputs[:2]), lengths=lengths, **options)
        np.testing.assert_allclose(lse, truth, atol=1e-4)


@pytest.mark.parametrize("kernel", ["flash", "flash_mma", "flash_pingpong", "flash_decode", "flash_grouped"])
def test_keys_past_the_length_or_before_the_window_cost_nothing(kernel):
    def flops(keys, **options):
        return gb.trace("attention", *arrays(1, keys), kernel=kernel, **options).flops

    needed = flops(256, lengths=np.int32([256]))
    assert flops(2048, lengths=np.int32([256])) < 2.5 * needed
    assert flops(2048, window=256) < 1.1 * needed


@pytest.mark.parametrize(
    ("dtype", "queries", "keys"),
    [(FLOAT16, 1, 500), (FLOAT16, 1, 4200), (FLOAT32, 1, 1000), (FLOAT16, 20, 1200)],
)
def test_a_few_queries_over_part_of_a_split_cache(dtype, queries, keys, device):
    inputs, lengths = arrays(queries, keys, 40, dtype, heads=(2, 1), batch=2), np.int32([keys - 77, 1])
    assert ("merge_parts" in launches(*inputs)) == (keys > 500)
    cache = spoiled(inputs, np.arange(keys) >= lengths[:, None])
    got = run("attention", device, cache, lengths=lengths, causal=True)
    assert_right(got, inputs, lengths=lengths, causal=True)


@pytest.mark.parametrize("queries", [1, 20])
def test_a_length_that_only_the_kernel_sees_is_reported(queries, device, monkeypatch):
    monkeypatch.setattr(type(ATTENTION), "check_values", lambda *_: None)
    inputs = arrays(queries, 30, batch=2)
    for bad in 31, -1, 2**31 - 1:
        with pytest.raises(gb.RangeError, match=f"length {bad} is out of range: it must be from 0 to 30"):
            run("attention", device, inputs, lengths=np.int32([5, bad]))
            gb.synchronize()
    check(device, inputs, lengths=np.int32([5, 30]))


@pytest.mark.gpu
def test_one_graph_serves_every_length():
    import cupy

    inputs = arrays(1, 3000, heads=(8, 2))
    placed, lengths = [on("gpu", x) for x in inputs], cupy.zeros(1, np.int32)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = gb.attention(*placed, lengths=lengths, window=2000)
        graph = stream.end_capture()
        for length in 1, 333, 3000, 0:
            lengths.fill(length)
            graph.launch(stream)
            assert_right(host(result), inputs, lengths=[length], window=2000)


@pytest.mark.parametrize("kernel", DISTINCT)
def test_a_mask_hides_nans_and_whole_rows(kernel, device):
    skip_unless_runnable(gb.step("attention", kernel), device)
    q, k, v = arrays(5, 150, heads=(2, 1), batch=2)
    inputs, mask = [q, k, v[..., :40]], random_mask(2, 2, 5, 150)
    mask[0, :, :, 77] = mask[1, 1, 2] = False
    got = run("attention", device, spoiled(inputs, ~mask.any((1, 2))), kernel, mask=mask, causal=True)
    assert_right(got, inputs, mask=mask, causal=True)
    assert not got[1, 1, 2].any()


@pytest.mark.parametrize("kernel", ["flash", "flash_pingpong"])
def test_a_mask_of_numbers_is_added_to_the_scaled_scores(kernel, device):
    skip_unless_runnable(gb.step("attention", kernel), device)
    inputs, mask = arrays(5, 150, heads=(2, 2)), random_mask(2, 5, 150, dtype=FLOAT32)
    mask[0, 1], mask[0, 2, 3:], mask[0, 3, 9] = np.finfo(FLOAT32).min, np.finfo(FLOAT32).min, 1e38
    for scale in None, 3.0, 1e-30:
        check(device, inputs, kernel, mask=mask, scale=scale)


def test_a_row_of_the_lowest_number_is_a_mean_unless_a_score_outweighs_it(device):
    (q, k, v), lowest = arrays(20, 200, dtype=BFLOAT16), ml_dtypes.finfo(BFLOAT16).min
    mask = np.zeros((20, 200), BFLOAT16)
    mask[:3], mask[1, 150:], mask[2, 7] = lowest, lowest / 2, 0
    q[..., 0] = k[..., 0] = 0
    q[..., 2, 0], k[..., 7, 0] = 2.0**64, -(2.0**65)  # this q·k overflows, and is still the largest score
    got = check(device, [q, k, v], mask=mask)[0, 0].astype(float)
    expected = [v[0, 0, keys].astype(float).mean(0) for keys in (slice(None), slice(150, None), slice(7, 8))]
    np.testing.assert_allclose(got[:3], expected, atol=4e-3)


@pytest.mark.parametrize(
    ("shape", "width", "causal"), [((2, 200, 392), 64, False), ((200, 389), 128, True), ((392,), 256, False)]
)
def test_a_16_bit_mask_is_copied_a_step_ahead(shape, width, causal, device):
    skip_unless_runnable(gb.step("attention", "flash_pingpong"), device)
    inputs, mask = arrays(200, shape[-1], width, heads=(2, 1)), random_mask(*shape, dtype=FLOAT16)
    mask[..., 130] = -np.inf
    if len(shape) > 1:
        mask[..., 3, :] = mask[..., 150, :300] = -np.inf
    assert ("pack_rows" in launches(*inputs, mask=mask)) == (shape[-1] % 8 > 0)
    check(device, inputs, mask=mask, causal=causal)
    got = run(
        "attention", device, spoiled(inputs, np.arange(shape[-1])[None] == 130), mask=mask, causal=causal
    )
    assert_right(got, inputs, mask=mask, causal=causal)


@given(st.data())
@settings(max_examples=6)
def test_any_mask_that_broadcasts_with_any_length_and_window(data):
    queries, keys = data.draw(st.sampled_from([1, 3, 40, 130])), data.draw(st.integers(1, 200))
    shape = [data.draw(st.sampled_from([1, size])) for size in (2, 2, queries)] + [keys]
    mask = random_mask(*shape[data.draw(st.integers(0, 3)) :][::-1]).T
    lengths = np.int32([data.draw(st.integers(0, keys)) for _ in range(4)])[::2]
    window = data.draw(st.none() | st.integers(1, 300))
    check("emulator", arrays(queries, keys, heads=(2, 1), batch=2), mask=mask, lengths=lengths, window=window)


@pytest.mark.parametrize("arch", [80, 86, 120])
def test_a_split_cache_fits_the_shared_memory_of_every_gpu(arch):
    for width, group in product((64, 128, 256), (1, 16)):
        views = [View(0, (1, n, m, width), (0, 0, width, 1), FLOAT16) for n, m in [(group, 1), (1, 900)]]
        ATTENTION.plan(plan := Plan(Emulator(arch), 1), None, views + views[::-1], ATTENTION.options())
        assert 0 < plan.calls[0].shared_bytes <= architecture(arch).max_shared_bytes


def test_a_broadcast_mask_is_not_expanded():
    inputs = arrays(5, 30, dtype=FLOAT32)
    for mask in np.broadcast_to(random_mask(30), (1, 1, 5, 30)), random_mask(5, 1), np.array(True):
        assert launches(*inputs, mask=mask, kernel="flash") == ["flash"]
        check("emulator", inputs, "flash", mask=mask)


@pytest.mark.parametrize(("width", "value_width"), [(192, 128), (40, 128), (0, 8)])
def test_values_of_another_width(width, value_width, device):
    q, k, _ = arrays(20, 140, width)
    check(device, [q, k, arrays(20, 140, value_width)[2]])
