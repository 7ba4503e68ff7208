"""Attention's gradients, against PyTorch's autograd in float64."""

import numpy as np
import pytest
from attention_cases import arrays, launches, random_mask, run, spoiled
from facts import skip_unless_runnable
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmbook as gb
from gemmbook.measure import verify
from gemmbook.measure.case import Case
from gemmbook.plan.elements import BFLOAT16, FLOAT16, FLOAT32
from gemmbook.runtime.emulated import Emulator

pytestmark = pytest.mark.slow

torch = pytest.importorskip("torch")
each_step = pytest.mark.parametrize("step", gb.kernels("attention_backward"), ids=lambda step: step.name)
ERRORS = {FLOAT32: 2e-5, FLOAT16: 3e-3, BFLOAT16: 2e-2}  # of a gradient's largest element


def scores_of(q, k, causal=False, scale=None, lengths=None, window=None, mask=None):
    scores = q @ k.repeat_interleave(q.shape[1] // k.shape[1], 1).mT * (scale or q.shape[3] ** -0.5)
    last = torch.tensor(k.shape[2] if lengths is None else lengths).reshape(-1, 1, 1, 1) - 1
    key, own = torch.arange(k.shape[2]), last + torch.arange(1 - q.shape[2], 1)[:, None]
    seen = (key <= (own if causal or window else last)) & (key > own - (window or 2**30))
    if mask is not None:
        scores = scores + torch.tensor(
            np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(float)
        )
    return scores.masked_fill(~seen, -torch.inf)


def attend(q, k, v, **options):
    scores = scores_of(q, k, **options)
    blind = scores.isneginf().all(3, keepdim=True)
    return (scores.masked_fill(blind, 0).softmax(3) * ~blind) @ v.repeat_interleave(
        q.shape[1] // k.shape[1], 1
    )


def check(device, inputs, kernel="auto", *, given=None, dy_size=1.0, **options):
    """The kernels get `given`, if it is given, in place of the inputs."""
    q, _, v = inputs
    dy = (dy_size * np.random.default_rng(0).standard_normal((*q.shape[:3], v.shape[3]))).astype(q.dtype)
    saved = run("attention_with_lse", device, given or inputs, **options)
    got = run("attention_backward", device, [*(given or inputs), *saved, dy], kernel, **options)
    leaves = [torch.tensor(x.astype(float), requires_grad=True) for x in inputs]
    truths = torch.autograd.grad(attend(*leaves, **options), leaves, torch.tensor(dy.astype(float)))
    for ours, truth in zip(got, truths, strict=True):
        assert (ours.shape, ours.dtype) == (truth.shape, q.dtype)
        allowed = ERRORS[q.dtype] * max(abs(truth.numpy()).max(initial=0), 1e-2 * np.max(dy_size))
        np.testing.assert_allclose(ours.astype(float), truth, rtol=0, atol=allowed)
    return got


@each_step
def test_ragged_lengths_and_groups(step, device):
    skip_unless_runnable(step, device)
    long = 3 if step.family == "hopper" else 1  # several tiles, and no more
    assert verify(step.op, step, (1, 2, 35, 64, 19), FLOAT16, device=device).ok
    check(device, arrays(1, 1), step)
    check(device, arrays(5, 70 * long, 40, heads=(4, 2), batch=2), step)
    check(device, arrays(67 * long, 90 * long), step, causal=True, scale=0.3)
    assert not check(device, arrays(70 * long, 7), step, causal=True)[0][:, :, :-7].any()


@each_step
def test_lengths_windows_and_masks_hide_nans(step, device):
    skip_unless_runnable(step, device)
    long = 2 if step.family == "hopper" else 1
    q, k, v = arrays(70 * long, 90 * long, heads=(2, 1), batch=3)
    inputs, lengths, mask = (
        [q, k, v[..., :24]],
        np.int32([83 * long, 3, 0]),
        random_mask(70 * long, 90 * long),
    )
    hidden = np.arange(90 * long) >= lengths[:, None]
    cases = [{"window": 30, "mask": mask}] + [{}, {"window": 9}] * (step.family == "hopper")
    mask[:, 1] = mask[-3] = False
    for options in cases:
        hidden[:, 1] = (lengths <= 1) | ("mask" in options)
        _, dk, dv = check(device, inputs, step, given=spoiled(inputs, hidden), lengths=lengths, **options)
        assert not dk.swapaxes(1, 2)[hidden].any() and not dv.swapaxes(1, 2)[hidden].any()


def test_a_mask_of_numbers(device):
    inputs, mask = arrays(130, 140, heads=(2, 1)), random_mask(2, 130, 140, dtype=FLOAT32)
    mask[0, 1], mask[0, 2, :3], mask[0, 2, 3:] = np.finfo(FLOAT32).min, 0, -1e9
    check(device, inputs, mask=mask)


@pytest.mark.parametrize(("shape", "width"), [((2, 150, 264), 64), ((261,), 128)])
def test_a_16_bit_mask_of_numbers(shape, width, device):
    inputs, mask = arrays(150, shape[-1], width, heads=(2, 1)), random_mask(*shape, dtype=FLOAT16)
    mask[..., 130] = -np.inf
    hidden = np.arange(shape[-1])[None] == 130
    check(
        device,
        inputs,
        mask=mask,
        causal=width == 128,
        given=spoiled(inputs, hidden) if width == 128 else None,
    )


@pytest.mark.parametrize("dtype", [FLOAT32, BFLOAT16])
def test_extreme_scales(dtype, device):
    q, k, v = arrays(9, 20, dtype=np.float64)
    for sizes, options in [
        ((1e15, 1e-15, 1e15), {}),
        ((1, 1, 1e-15), {"dy_size": 1e-15}),
        ((1e4, 1e4, 1), {}),  # one key has all the weight, and L cannot show which
        ((1e19, 1e19, 1), {"scale": 1e-38}),  # q·k overflows, though no score is large
        ((1e25, 1e25, 1), {}),
        ((1e-10, 1e-10, 1), {"scale": -1e19}),
    ]:
        inputs = [(size * x).astype(dtype) for size, x in zip(sizes, (q, k, v), strict=True)]
        assert all(np.isfinite(x).all() for x in check(device, inputs, causal=True, **options))


def test_a_ds_that_overflows_float16(device):
    q, k, v = arrays(9, 5, size=0.01)
    check(device, [q, k, 1000 * v], dy_size=1000.0)


@pytest.mark.parametrize(
    ("arch", "dtype", "width", "name"),
    [
        (75, FLOAT16, 256, "backward_mma"),
        (75, BFLOAT16, 201, "backward_flash"),
        (90, BFLOAT16, 128, "backward_wgmma"),
        (90, FLOAT16, 200, "backward_wgmma"),
    ],
)
def test_other_gpus_and_widths(arch, dtype, width, name):
    inputs, device = arrays(40, 70, width, dtype), Emulator(arch, multiprocessors=1)
    saved = inputs[0], np.zeros((1, 1, 40), FLOAT32), inputs[0]
    found = launches(*inputs, *saved, op="attention_backward", device=device)
    assert [*dict.fromkeys(found)] == ["row_terms", name, "mend_gradients"]
    check(device, inputs, causal=True)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 2), st.booleans(), st.integers(1, 3))
@settings(max_examples=3)
def test_any_shape_on_a_few_persistent_blocks(queries, keys, group, causal, blocks):
    check(Emulator(multiprocessors=blocks), arrays(queries, keys, heads=(2 * group, 2)), causal=causal)


def test_a_large_group_is_shared_out_among_blocks(device):
    skip_unless_runnable(gb.step("attention_backward", "backward_wgmma"), device)
    inputs = arrays(130, 140, 40, heads=(14, 2), batch=2)
    saved = inputs[0], np.zeros((2, 14, 130), FLOAT32), inputs[0]
    assert "sum_shares" in launches(*inputs, *saved, op="attention_backward")
    check(device, inputs, causal=True)


@pytest.mark.parametrize(
    ("sides", "options"),
    [((9, 2100), {}), ((2100, 9), {}), ((9, 2100), {"causal": True, "lengths": np.array([300], np.int32)})],
)
def test_a_short_side_shares_its_walk_out_among_blocks(device, sides, options):
    skip_unless_runnable(gb.step("attention_backward", "backward_wgmma"), device)
    inputs = arrays(*sides, 40, heads=(2, 2))
    saved = inputs[0], np.zeros(inputs[0].shape[:3], FLOAT32), inputs[0]
    assert "sum_shares" in launches(*inputs, *saved, op="attention_backward")
    check(device, inputs, **options)


@pytest.mark.parametrize("padding_counts", [False, True])
def test_padding_whose_keys_all_have_a_huge_number(device, padding_counts):
    inputs, mask = arrays(20, 20, heads=(2, 1)), np.zeros((20, 20), FLOAT16)
    mask[:6], mask[:, :6] = -1e4, -1e4
    check(device, inputs, mask=mask, dy_size=(np.arange(20)[:, None] >= 6 - padding_counts) * 1.0)


def test_odd_widths_are_padded_for_the_tensor_cores(device):
    q, k, v = arrays(20, 30, 35, heads=(2, 1))
    assert "flash" not in launches(q, k, v)
    check(device, [q, k, v[..., :12]], causal=True)


@pytest.mark.parametrize(("length", "width"), [(5, 64), (35, 16)])
def test_many_short_sequences_get_small_tiles(device, length, width):
    inputs = arrays(length, length, width, heads=(4, 4), batch=64)
    assert launches(*inputs) == ["flash_mma"]
    check(device, inputs, causal=True)


@pytest.mark.gpu
@pytest.mark.parametrize("width", [64, 128, 200])
def test_float32_in_larger_tiles(width):
    check("gpu", arrays(150, 200, width, FLOAT32, heads=(16, 8), batch=8), causal=True)


def test_empty_arrays(device):
    for inputs in arrays(3, 0), arrays(0, 3), arrays(3, 3, batch=0), arrays(3, 3, heads=(0, 1)):
        saved = run("attention_with_lse", device, inputs)
        got = run("attention_backward", device, [*inputs, *saved, saved[0]])
        assert [x.shape for x in got] == [x.shape for x in inputs] and not any(x.any() for x in got)


def test_memory_grows_with_the_length_and_not_its_square():
    def scratch(length):
        plan = Case.of("attention_backward", (1, 2, length, 64, length), "bf16").plan("auto", Emulator())
        return sum(np.prod(shape) * dtype.itemsize for shape, dtype in plan.scratches)

    assert scratch(65536) <= 16 * scratch(4096) < 4 << 20


@pytest.mark.gpu
@pytest.mark.parametrize("width", [64, 128])
def test_a_full_gpu_repeats_bit_for_bit(width):
    inputs = arrays(1100, 1300, width, BFLOAT16, heads=(12, 4), batch=3)
    np.testing.assert_equal(
        *([x.view(np.int16) for x in check("gpu", inputs, causal=True)] for _ in range(2))
    )


@pytest.fixture
def leaves(device, monkeypatch):
    monkeypatch.setenv("GEMMBOOK_DEVICE", device)
    place = "cuda" if device == "gpu" and torch.cuda.is_available() else "cpu"
    return lambda *sizes: [
        torch.tensor(x, device=place, requires_grad=True) for x in arrays(*sizes, 64, FLOAT32, (2, 1))
    ]


def assert_same_gradients(ours, theirs, inputs):
    wide = [x.detach().cpu().double().requires_grad_() for x in inputs]
    found = [torch.autograd.grad(f(*x).square().sum(), x) for f, x in [(ours, inputs), (theirs, wide)]]
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4, check_dtype=False, check_device=False)


def test_autograd_eagerly_and_compiled_once_for_all_sizes(leaves):
    def ours(q, k, v):
        lengths = torch.full((1,), k.shape[2] - 2, dtype=torch.int32, device=q.device)
        return gb.attention(
            q, k, v, lengths=lengths, window=4, mask=torch.arange(k.shape[2], device=q.device) != 5
        )

    def theirs(q, k, v):
        return attend(q, k, v, lengths=[k.shape[2] - 2], window=4, mask=np.arange(k.shape[2]) != 5)

    torch.compiler.reset()
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for function, sizes in (ours, (17, 21)), (compiled, (17, 21)), (compiled, (19, 30)):
            assert_same_gradients(function, theirs, leaves(*sizes))


def test_every_way_of_calling_has_a_gradient(leaves):
    inputs, step = leaves(17, 21), gb.step("attention", "flash")
    assert_same_gradients(lambda *x: gb.attention(*x, kernel=step), attend, inputs)
    assert_same_gradients(lambda *x: gb.ops.run("attention", *x), attend, inputs)
    assert_same_gradients(lambda *x: gb.attention(*x).sum(), lambda *x: attend(*x).sum(), inputs)
    assert_same_gradients(
        lambda q, k: gb.ops.run("attention_with_lse", q, k, k)[1],
        lambda q, k: scores_of(q, k).logsumexp(3),
        inputs[:2],
    )
