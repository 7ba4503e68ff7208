"""The loss, the embedding, AdamW and the gradients of Llama's ops, against PyTorch in float64."""

import sys

import numpy as np
import pytest

import gemmbook as gb
from gemmbook.measure import verify

torch = pytest.importorskip("torch")
functional = torch.nn.functional
pytestmark = pytest.mark.slow

HALF = torch.bfloat16


@pytest.fixture
def place(device):
    if device == "gpu" and not torch.cuda.is_available():
        pytest.skip("needs PyTorch's CUDA build")
    torch.manual_seed(0)
    return "cuda" if device == "gpu" else "cpu"


def assert_near(got, expected):
    """To a few roundings of the largest element."""
    bound = (1e-5 if got.dtype == torch.float32 else 5e-3) * expected.abs().max()
    assert got.shape == expected.shape and (got.double() - expected).abs().max() <= bound + 1e-37


def compare(ours, theirs, *inputs, dy_scale=1.0):
    leaves = [x.detach().requires_grad_() for x in inputs]
    wide = [x.detach().double().requires_grad_() for x in inputs]
    got, expected = ours(*leaves), theirs(*wide)
    assert_near(got, expected)
    dy = torch.randn_like(got) * dy_scale
    found = torch.autograd.grad(got, leaves, dy)
    for one, truth in zip(found, torch.autograd.grad(expected, wide, dy.double()), strict=True):
        assert_near(one, truth)
    assert all(map(torch.equal, found, torch.autograd.grad(ours(*leaves), leaves, dy)))


def compare_losses(logits, targets, device, **options):
    compare(
        lambda x: gb.cross_entropy(x, targets, device=device, **options),
        lambda x: functional.cross_entropy(x.reshape(-1, x.shape[-1]), targets.flatten(), **options),
        logits,
    )


@pytest.mark.parametrize(("dtype", "classes"), [(torch.float32, 3), (torch.float32, 101), (HALF, 8203)])
def test_cross_entropy_on_ragged_views_at_any_scale(device, place, dtype, classes):
    logits = torch.randn(2, 4, classes + 2, device=place)
    targets = torch.randint(1, classes, (2, 4), device=place)
    targets[0, 0], targets[1, 0], targets[1, 1] = 0, -100, classes - 1
    for scale, offset in (1, 0), (1e-30, 0), (1e30, 0), (3, -1e6):
        x = (logits * scale + offset).to(dtype)
        compare_losses(x[:, :-1, 1:-1], targets[:, :-1], device)
    x = logits.to(dtype)[1, :, :-2].contiguous()
    x[:, 0] = -torch.inf
    compare_losses(x, targets[1], device)
    compare_losses(x[1], targets[1, 1], device)
    compare_losses(x, targets[0], device, ignore_index=0)


def test_cross_entropy_of_columns_and_of_ignored_rows(device, place):
    logits, targets = torch.randn(7, 5, device=place).T, torch.tensor([6, -100, 0, 3, 3], device=place)
    compare_losses(logits, targets, device)
    logits[1] = torch.nan
    for these in targets, torch.full_like(targets, -100):
        loss = gb.cross_entropy(logits.requires_grad_(), these, device=device)
        (gradient,) = torch.autograd.grad(loss, logits)
        assert loss.isnan() == (these < 0).all() and not gradient[these < 0].any()
    assert gb.cross_entropy(logits[:0], targets[:0], device=device).isnan()


def test_bad_targets_and_tokens_are_refused(device, place):
    x = torch.randn(4, 4, device=place)
    for op in gb.cross_entropy, gb.embedding:
        for bad in 4, -1, 2**32:
            with pytest.raises(gb.RangeError, match=f"{bad} is out of range: it must be from 0 to 3"):
                op(x, torch.tensor([0, bad, 1, 2], device=place), device=device)
                gb.synchronize()
        with pytest.raises(TypeError, match="must be integers"):
            op(x, x[0], device=device)
    with pytest.raises(ValueError, match=r"targets must have shape \(4,\)"):
        gb.cross_entropy(x, torch.zeros(3, dtype=torch.int64, device=place), device=device)


@pytest.mark.parametrize(("dtype", "width"), [(torch.float32, 37), (HALF, 8200)])
def test_gradients_of_rms_norm_and_swiglu(device, place, dtype, width):
    x, up = torch.randn(2, 3, width, device=place, dtype=dtype)
    for scale, eps in (1, 1e-6), (1e30, 1e-6), (1e-30, 0.0):
        compare(
            lambda x, w, eps=eps: gb.rms_norm(x, w, eps=eps, device=device),
            lambda x, w, eps=eps: functional.rms_norm(x, (width,), w, eps),
            x * scale,
            up[0].float(),
        )
    for scale in 1, 100, 1e30, 1e-30:
        compare(lambda *x: gb.swiglu(*x, device=device), lambda g, u: functional.silu(g) * u, x * scale, up)


def test_gradient_of_rope(device, place):
    positions = torch.randint(5000, (2, 5), device=place)
    angles = positions[:, None, :, None] * 500.0 ** -(torch.arange(3, device=place).double() / 3)

    def turn(x):
        turned = torch.complex(*x.chunk(2, -1)) * torch.exp(1j * angles)
        return torch.cat([turned.real, turned.imag], -1)

    for scale in 1, 1e30, 1e-30:
        x = torch.randn(2, 3, 5, 6, device=place)
        compare(lambda x: gb.rope(x, positions, theta=500.0, device=device), turn, x, dy_scale=scale)


@pytest.mark.parametrize(("dtype", "width"), [(torch.float32, 5), (HALF, 1032)])
def test_gradient_of_embedding(device, place, dtype, width):
    table, tokens = torch.randn(9, width, device=place, dtype=dtype), torch.randint(7, (3, 47), device=place)
    for scale in 1, 1e30, 1e-30:
        compare(
            lambda x: gb.embedding(x, tokens.T, device=device), lambda x: x[tokens.T], table, dy_scale=scale
        )


def test_gradient_of_embedding_with_common_and_absent_tokens(device, place):
    """The vocabulary ends where a block of the sort does, and one token fills several pieces."""
    tokens = torch.randint(512, (700,), device=place)
    tokens[torch.rand(700) < 0.4], tokens[:2] = 300, torch.tensor([511, 0])
    table = torch.randn(512, 8, device=place)
    assert "sort_places" in gb.explain("embedding_backward", table, tokens, table[tokens], device=device)
    compare(lambda x: gb.embedding(x, tokens, device=device), lambda x: x[tokens], table)
    tokens[650] = 512
    with pytest.raises(gb.RangeError, match="512 is out of range"):
        gb.ops.run("embedding_backward", table, tokens, table.new_ones(700, 8), device=device)
        gb.synchronize()


def test_gradient_of_a_large_table_sorts_twice(device, place, monkeypatch):
    """The first round is in parts, which are counted first."""
    for limit, value in ("_FEW_WAVES", 0), ("_LEAST_PART", 70):
        monkeypatch.setattr(sys.modules[gb.embedding.__module__], limit, value)
    tokens, table = torch.randint(256, 768, (301,), device=place), torch.randn(768, 3, device=place)
    assert gb.explain("embedding_backward", table, tokens, table[tokens], device=device).count("sort_") == 3
    compare(lambda x: gb.embedding(x, tokens, device=device), lambda x: x[tokens], table)


@pytest.mark.parametrize("scale", [1, 1e15, 1e-12])
def test_adamw_follows_pytorch(device, place, scale):
    weight = torch.randn(35, 31, device=place).T
    mean, square, rounded = torch.zeros_like(weight), weight.new_zeros(31, 35), weight.to(HALF)
    start, wide = weight.double(), weight.double().requires_grad_()
    settings = {"lr": 0.1, "betas": (0.8, 0.999), "weight_decay": 0.3}
    optimizer = torch.optim.AdamW([wide], **settings)
    for step in 1, 2, 3:
        gradient = torch.randn(31, 35, device=place) * scale
        factors = torch.tensor(gb.adamw_factors(step, **settings), device=place)
        gb.adamw(weight, gradient, mean, square, factors, rounded=rounded, device=device)
        wide.grad = gradient.double()
        optimizer.step()
    assert_near((weight - start).float(), wide.detach() - start)
    assert torch.equal(rounded, weight.to(HALF))
    with pytest.raises(ValueError, match="gradient must have the weight's shape"):
        gb.adamw(weight, gradient.T, mean, square, factors, device=device)


def test_autocast_gives_pytorchs_types(device, place):
    x, w = torch.randn(2, 16, 16, device=place, requires_grad=True)
    half, targets = x.to(HALF), torch.arange(16, device=place)
    with torch.autocast(place, HALF):
        of_norms = functional.layer_norm(half, (16,)).dtype  # PyTorch 2.11 leaves rms_norm out of autocast
        pairs = [
            (gb.matmul(x, w, device=device), x @ w),
            (gb.softmax(half, device=device), half.softmax(-1)),
            (gb.rms_norm(half, device=device), functional.rms_norm(half, (16,)).to(of_norms)),
            (gb.swiglu(half, w, device=device), functional.silu(half) * w),
            (gb.cross_entropy(half, targets, device=device), functional.cross_entropy(half, targets)),
        ]
        assert gb.matmul(x.detach(), w.detach(), out=torch.empty_like(x), device=device).dtype == x.dtype
    for got, expected in pairs:
        torch.testing.assert_close(got, expected, rtol=0.02, atol=0.02)
    assert torch.autograd.grad(pairs[0][0].sum(), w)[0].dtype == torch.float32


def test_a_compiled_loss_follows_autocast():
    def loss(table, w, tokens):
        h = gb.rms_norm(gb.embedding(table, tokens))
        return gb.cross_entropy(gb.matmul(gb.swiglu(h, h), w), tokens)

    leaves, found = list(torch.randn(2, 16, 16, requires_grad=True)), []
    for function in loss, torch.compile(loss, fullgraph=True, backend="aot_eager"):
        with torch.autocast("cpu", HALF):
            value = function(*leaves, torch.arange(16))
        found.append((value, *torch.autograd.grad(value, leaves)))
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("op", ["cross_entropy", "cross_entropy_with_sums", "embedding"])
def test_specs_agree_with_their_kernels(op):
    backward = {"cross_entropy": ["cross_entropy"], "embedding": ["embedding", "rms_norm", "swiglu"]}
    for name in [op, *(f"{each}_backward" for each in backward.get(op, []))]:
        sizes = gb.ops.spec_of(name).fitted((9, 37))
        assert verify(name, gb.kernels(name)[0], sizes, np.dtype(np.float32), device="emulator").ok
