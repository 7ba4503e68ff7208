"""The calls that are timed: for each kind of work, ours, PyTorch's, and a way to draw its inputs."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import gemmbook as gb
from gemmbook.measure import workloads

HALF, FP8 = torch.bfloat16, torch.float8_e4m3fn
MODELS = [sizes for part in workloads.MODELS.values() for sizes in part.values()]


@dataclass(frozen=True)
class Work:
    """`draw` is given a `Sizes`, and returns a label and a function that makes the inputs.

    The fastest of `theirs` is the baseline. `small` makes inputs that take the GPU less time than the host.
    """

    ours: Callable
    theirs: tuple[Callable, ...]
    draw: Callable
    small: Callable | None = None
    has_gradient: bool = False


class Sizes(random.Random):
    def between(self, low, high, multiple=1):
        """As likely in any one octave as in another."""
        return max(1, round(low * (high / low) ** self.random() / multiple)) * multiple

    def layer(self, most_flops, multiple=1):
        while True:
            width, qkv, hidden = self.choice(MODELS)
            n, k = self.choice([(qkv, width), (width, width), (hidden, width), (width, hidden)])
            if 2 * (m := self.between(1, 8192, multiple)) * n * k <= most_flops:
                return m, n, k


def normal(*shape, dtype=HALF):
    return torch.randn(shape, device="cuda", dtype=dtype)


def label(*sizes):
    return "×".join(map(str, sizes))


def operands(m, n, k, transposed=True, dtype=HALF, batch=()):
    b = normal(*batch, n, k, dtype=dtype) * k**-0.5
    return normal(*batch, m, k, dtype=dtype), b.mT if transposed else b.view(*batch, k, n)


def product(shape, make=operands, **settings):
    def draw(sizes):
        (m, n, k), transposed = shape(sizes), sizes.random() < 0.5
        return label(m, n, k) + ", B transposed" * transposed, partial(make, m, n, k, transposed, **settings)

    return draw


def batch(sizes):
    side = sizes.between(12, 1024)
    m, n, k = (sizes.between(side, 2 * side, 8) for _ in range(3))
    count = max(2, sizes.between(2**22, 2**25) // (m * n))
    return f"{count} of {label(m, n, k)}", partial(operands, m, n, k, sizes.random() < 0.5, batch=(count,))


def tiny_batch(sizes):
    """Tiny matrices, or dot products."""
    shape = sizes.choice([[sizes.between(2, 8) for _ in range(3)], [1, 1, sizes.between(16, 2**22)]])
    count = max(sizes.between(2**19, 2**23) // (shape[0] * shape[2]), 1)
    return f"{count} of {label(*shape)}", partial(operands, *shape, sizes.random() < 0.5, batch=(count,))


def deep(sizes):
    """As a narrow layer's weight gradient is."""
    m, n, k = sizes.between(16, 256, 8), sizes.between(16, 256, 8), sizes.between(2**15, 2**19, 8)
    return label(m, n, k), lambda: (normal(k, m, dtype=torch.float32).T, normal(k, n, dtype=torch.float32))


def with_bias(m, n, k, transposed=True):
    return *operands(m, n, k, transposed), normal(n)


def packed_operands(m, n, k, bits=4):
    """PyTorch's weights are left out of the inputs, whose size decides how many copies keep L2 cold."""
    a, b = operands(m, n, k)
    weights = gb.pack_weights(b, bits=bits)
    weights.codes.dense = b.copy_(weights.dequantize())
    return a, weights.codes, weights.scales


def packed(low, high, bits=4, small=None):
    def draw(sizes):
        shape = sizes.between(low, high), *sizes.layer(4e11)[1:]
        return label(*shape), partial(packed_operands, *shape, bits)

    def ours(a, codes, scales):
        return gb.matmul(a, gb.PackedWeights(codes, scales, a.shape[-1], 128))

    return Work(ours, (lambda a, codes, scales: a @ codes.dense,), draw, small)


def scaled_operands(m, n, k, by_row=False):
    scales = (torch.rand(shape if by_row else (), device="cuda") + 0.5 for shape in [(m, 1), (1, n)])
    return normal(m, k).to(FP8), normal(n, k).to(FP8).T, *scales


def scaled(sizes):
    shape, by_row = sizes.layer(8e11, 16), sizes.random() < 0.5
    return label(*shape) + ", a scale a row" * by_row, partial(scaled_operands, *shape, by_row)


def routed(m, n, k, transposed, offsets):
    a, b = normal(m, k), operands(1, n, k, transposed, batch=(len(offsets),))[1]
    return a, b, torch.tensor(offsets, device="cuda", dtype=torch.int32)


def experts(sizes):
    """From 8 large experts to 128 small ones, with loads from nearly even to very uneven."""
    count = sizes.choice((8, 16, 32, 64, 128))
    width, hidden = sizes.between(1024, 4096, 128), sizes.between(32768 // count, 114688 // count, 64)
    (n, k), m, transposed = sizes.sample((width, hidden), 2), sizes.between(8, 32768), sizes.random() < 0.5
    evenness = sizes.choice((0.5, 2, 8))
    chosen = sizes.choices(range(count), [sizes.gammavariate(evenness, 1) for _ in range(count)], k=m)
    offsets = list(accumulate(map(chosen.count, range(count))))
    text = f"{label(m, n, k)} in {count} groups" + ", B transposed" * transposed
    return text, partial(routed, m, n, k, transposed, offsets)


def matrix(m, n, vectors=0, dtype=HALF):
    return normal(m, n, dtype=dtype), *(normal(n) for _ in range(vectors))


def rows(low, high, vectors=0, most=2**26):
    def draw(sizes):
        n = sizes.between(low, high, sizes.choice((1, 8, 128)))
        m = max(sizes.between(2**19, most) // n, 1)
        return label(m, n), partial(matrix, m, n, vectors)

    return draw


VIEWS = {
    "channels moved last": lambda x: x.permute(0, 2, 3, 1),
    "heads swapped with tokens": lambda x: x.transpose(1, 2),
    "without its first row": lambda x: x[:, :, 1:],
    "without its first column": lambda x: x[..., 1:],
}


def viewed(sizes):
    shape = sizes.between(4, 32), sizes.between(24, 192, 8), sizes.between(16, 64), sizes.between(32, 128, 8)
    name = sizes.choice(list(VIEWS))
    return f"{label(*shape)}, {name}", lambda: (VIEWS[name](normal(*shape)),)


def thin(sizes):
    side, dtype = sizes.between(2, 48), sizes.choice((HALF, torch.float32))
    shape = sizes.sample([side, sizes.between(2**21, 2**25) // side], 2)
    return f"{label(*shape)} {str(dtype).removeprefix('torch.')}", partial(matrix, *shape, dtype=dtype)


def heads(count, groups, group, queries, keys, width):
    return normal(count, groups * group, queries, width), *normal(2, count, groups, keys, width)


def prefill(*widths):
    def draw(sizes):
        length = sizes.between(512, 8192, sizes.choice((1, 128)))
        shape = max(sizes.between(4096, 16384) // length, 1), sizes.choice((8, 12, 16)), 1, length, length
        shape += (sizes.choice(widths),)
        return f"{label(*shape[:2], length, shape[-1])}", partial(heads, *shape)

    return draw


def short(sizes):
    length, width = sizes.between(4, 64), sizes.choice((32, 64, 128))
    count = sizes.between(2**19, 2**21) // (length * width)
    return label(count, 8, length, width), partial(heads, count, 8, 1, length, length, width)


def left_padded(sizes):
    """The mask has the type's lowest number for each hidden key, so a query that is padding has no other."""
    count, length = sizes.between(2, 8), sizes.between(256, 2048, 8)

    def make():
        place, padding = (
            torch.arange(length, device="cuda"),
            torch.arange(count, device="cuda") * length // 16,
        )
        hidden = (place > place[:, None]) | (place < padding[:, None, None, None])
        return *heads(count, 12, 1, length, length, 64), (hidden * torch.finfo(HALF).min).to(HALF)

    return label(count, 12, length, 64), make


def unpadded(attend):
    """Only the results of the queries that see their own key, since back ends differ on the others."""
    return lambda q, k, v, mask: attend(q, k, v, mask) * (mask.diagonal(0, 2, 3) == 0)[..., None]


def crossed(sizes):
    """One side is short, and the other long."""
    queries, keys = sizes.sample([sizes.between(20, 256), sizes.between(2048, 16384)], 2)
    count, width = sizes.between(1, 4), sizes.choice((40, 64, 128))
    text = f"{count}×8 heads, {queries} queries, {keys} keys, width {width}"
    return text, partial(heads, count, 8, 1, queries, keys, width)


def grouped(sizes):
    count, length, width = sizes.between(1, 4), sizes.between(512, 8192), sizes.choice((64, 128))
    groups, group = sizes.choice([(8, 2), (8, 4), (4, 7), (2, 8), (2, 16), (8, 5), (2, 6), (1, 8)])
    text = f"{count}×{groups} groups of {group} heads, length {length}, width {width}"
    return text, partial(heads, count, groups, group, length, length, width)


def our_masked(q, k, v, mask):
    return gb.attention(q, k, v, mask=mask)


def masked(numeric):
    """The mask hides a fifth of the keys. A `numeric` one adds to the others, and may differ by head."""

    def draw(sizes):
        count, length, width = sizes.between(1, 8), sizes.between(512, 4096, 8), sizes.choice((64, 128))
        shapes = [(count, 1, 1, length), (count, 1, length, length), (1, 12, length, length)]
        shape = sizes.choice(shapes[: 2 + numeric])

        def make():
            seen = torch.rand(shape, device="cuda") < 0.8
            mask = normal(*shape).where(seen, -torch.inf) if numeric else seen
            return *heads(count, 12, 1, length, length, width), mask

        return f"{label(count, 12, length, width)}, mask {label(*shape)}", make

    return Work(our_masked, (functional.scaled_dot_product_attention,), draw, has_gradient=True)


def decode(sizes):
    count, keys, width = sizes.between(1, 32), sizes.between(512, 32768), sizes.choice((64, 128, 128))
    groups, group = sizes.choice([(16, 1), (8, 2), (8, 4), (4, 7), (8, 8), (2, 16)])
    text = f"{count}×{groups} groups of {group} heads, {keys} keys, width {width}"
    return text, partial(heads, count, groups, group, 1, keys, width)


def in_tf32(a, b):
    torch.set_float32_matmul_precision("high")
    try:
        return a @ b
    finally:
        torch.set_float32_matmul_precision("highest")


def to_fp8(x, axis=-1):
    scale = x.abs().amax(axis, keepdim=True).float() / 448
    return (x / scale).to(FP8), scale


def through_mxfp8(x):
    blocks = functional.pad(x, (0, -x.shape[1] % 32)).unflatten(1, (-1, 32))
    scale = (blocks.abs().amax(-1, keepdim=True).float() / 448).log2().ceil().exp2()
    return ((blocks / scale).to(FP8).float() * scale).flatten(1)[:, : x.shape[1]]


def attend(q, k, v, causal=False):
    return functional.scaled_dot_product_attention(
        q, k, v, is_causal=causal, enable_gqa=q.shape[1] > k.shape[1]
    )


def attention(draw, causal=False, small=None, has_gradient=True):
    def on(backend, *inputs):
        with sdpa_kernel(backend):
            return attend(*inputs, causal)

    backends = [partial(on, SDPBackend.CUDNN_ATTENTION), partial(on, SDPBackend.FLASH_ATTENTION)]
    theirs = partial(attend, causal=causal), *backends
    return Work(partial(gb.attention, causal=causal), theirs, draw, small, has_gradient)


def matmul(draw, small=None, has_gradient=False, theirs=torch.matmul, **options):
    return Work(partial(gb.matmul, **options), (theirs,), draw, small, has_gradient)


def gelu_layer(a, b, bias):
    if a.requires_grad:  # the fused kernel has no gradient
        return functional.gelu(torch.addmm(bias, a, b), approximate="tanh")
    return torch._addmm_activation(bias, a, b, use_gelu=True)


def rotary_heads(count, heads, length, width, by_token=False):
    """`by_token` stores each token's heads side by side, as a product leaves them."""
    x = (
        normal(count, length, heads, width).swapaxes(1, 2)
        if by_token
        else normal(count, heads, length, width)
    )
    return x, torch.randint(4096, (count, length), device="cuda", dtype=torch.int32)


def rotary(sizes):
    shape = (
        sizes.between(1, 8),
        sizes.choice((8, 14, 32)),
        sizes.between(64, 4096),
        sizes.choice((64, 96, 128)),
    )
    return label(*shape), partial(rotary_heads, *shape, sizes.random() < 0.5)


@cache
def rotary_tables(width):
    angles = torch.arange(4096.0, device="cuda")[:, None] * 1e4 ** -(torch.arange(0, width, 2) / width).cuda()
    return [table.repeat(1, 2).to(HALF) for table in (angles.cos(), angles.sin())]


def rotate(x, positions):
    (cos, sin), (first, second) = (t[positions][:, None] for t in rotary_tables(x.shape[-1])), x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def halves(draw):
    """The two halves of each row of what `draw` makes."""

    def split(sizes):
        text, make = draw(sizes)
        return text, lambda: make()[0].repeat(1, 2).chunk(2, -1)

    return split


def classified(m, n):
    return normal(m, n), torch.randint(n, (m,), device="cuda")


def classes(sizes):
    n = sizes.between(1000, 200_000, sizes.choice((1, 64)))
    m = sizes.between(2**24, 2**28) // n
    return label(m, n), partial(classified, m, n)


def looked_up(vocabulary, width, count, spread="even"):
    """In text, the n-th commonest token's chance goes as 1 / n. Padded text is half one token."""
    chance = torch.rand(count, device="cuda")
    tokens = (vocabulary * chance if spread == "even" else vocabulary**chance - 1).long() % vocabulary
    tokens[count // 2 if spread == "padded text" else count :] = vocabulary - 1
    return normal(vocabulary, width), tokens


def tables(vocabularies, widths, counts, small=None):
    def draw(sizes):
        shape = sizes.between(*vocabularies), sizes.between(*widths), sizes.between(*counts)
        spread = sizes.choice(("even", "text", "padded text"))
        return f"{shape[2]} rows of {label(*shape[:2])}, {spread}", partial(looked_up, *shape, spread)

    return Work(gb.embedding, (lambda table, tokens: functional.embedding(tokens, table),), draw, small, True)


def parameters(sizes):
    count = sizes.between(2**20, 2**26)

    def make():
        factors = torch.tensor(gb.adamw_factors(100), device="cuda")
        return (
            *(torch.rand(count, device="cuda") for _ in range(4)),
            factors,
            torch.tensor(100.0, device="cuda"),
        )

    return label(count), make


def our_adamw(weight, gradient, mean, square, factors, step):
    gb.adamw(weight, gradient, mean, square, factors)
    return weight


def their_adamw(weight, gradient, mean, square, factors, step):
    settings = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}
    torch._fused_adamw_(
        [weight], [gradient], [mean], [square], [], [step], **settings, amsgrad=False, maximize=False
    )
    return weight


def transposed(x):
    return x.T.contiguous()


def their_softmax(x):
    return torch.softmax(x, dim=-1)


def their_layer_norm(x, weight, bias):
    return functional.layer_norm(x, weight.shape, weight, bias)


LAYERS = product(lambda sizes: sizes.layer(4e11))
FLOAT_LAYERS = product(lambda sizes: sizes.layer(1e11), dtype=torch.float32)
SMALL_MATRIX, SMALL_FLOATS = partial(matrix, 16, 768), partial(operands, 128, 128, 128, dtype=torch.float32)

# fmt: off
WORK = {
    "matmul": matmul(LAYERS, partial(operands, 128, 128, 128), has_gradient=True),
    "matmul, any sizes": matmul(product(lambda sizes: [sizes.between(96, 6000, 8) for _ in range(3)])),
    "matmul, unaligned": matmul(product(lambda sizes: [sizes.between(100, 4000) | 1 for _ in range(3)])),
    "matmul, small unaligned": matmul(product(lambda sizes: [sizes.between(64, 1400) for _ in range(3)])),
    "matmul, batches": matmul(batch),
    "matmul, tiny matrices": matmul(tiny_batch),
    "matmul, float32": matmul(FLOAT_LAYERS, SMALL_FLOATS),
    "matmul, tf32": matmul(FLOAT_LAYERS, theirs=in_tf32, precision="tf32"),
    "matmul, tf32, deep": matmul(deep, theirs=in_tf32, precision="tf32"),
    "matmul, split": matmul(FLOAT_LAYERS, precision="split"),
    "matmul, bias and GELU": Work(
        lambda a, b, bias: gb.matmul(a, b, bias=bias, activation="gelu"), (gelu_layer,),
        product(lambda sizes: sizes.layer(4e11), with_bias), partial(with_bias, 128, 128, 128), True),
    "matmul, 4 bits, few rows": packed(1, 16, small=partial(packed_operands, 16, 128, 128)),
    "matmul, 4 bits": packed(17, 4096),
    "matmul, 8 bits": packed(1, 4096, bits=8),
    "scaled_matmul": Work(
        gb.scaled_matmul, (partial(torch._scaled_mm, out_dtype=HALF),), scaled,
        partial(scaled_operands, 128, 128, 128)),
    "grouped_matmul": Work(
        gb.grouped_matmul, (torch._grouped_mm,), experts, partial(routed, 128, 128, 128, True, [40, 128])),
    "quantize": Work(partial(gb.quantize, axis=-1), (to_fp8,), rows(256, 16384), SMALL_MATRIX),
    "quantize, columns": Work(partial(gb.quantize, axis=-2), (partial(to_fp8, axis=-2),), rows(32, 4096)),
    "quantize, MXFP8 and back": Work(
        lambda x: gb.quantize(x, "mxfp8")[0].dequantize(), (through_mxfp8,), rows(256, 16384)),
    "copy": Work(gb.copy, (torch.clone,), rows(64, 16384), SMALL_MATRIX),
    "copy, views": Work(gb.copy, (torch.Tensor.contiguous,), viewed),
    "transpose": Work(gb.transpose, (transposed,), rows(64, 16384), SMALL_MATRIX),
    "transpose, thin": Work(gb.transpose, (transposed,), thin),
    "softmax": Work(gb.softmax, (their_softmax,), rows(32, 200_000), SMALL_MATRIX, True),
    "softmax, views": Work(gb.softmax, (their_softmax,), viewed),
    "softmax, long rows": Work(
        gb.softmax, (their_softmax,), rows(16384, 300_000, most=2**23), has_gradient=True),
    "layer_norm": Work(
        gb.layer_norm, (their_layer_norm,), rows(256, 16384, vectors=2), partial(matrix, 16, 768, 2), True),
    "layer_norm, long rows": Work(
        gb.layer_norm, (their_layer_norm,), rows(8192, 32768, vectors=2), has_gradient=True),
    "rms_norm": Work(
        gb.rms_norm, (lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-6),),
        rows(64, 65536, vectors=1), partial(matrix, 16, 768, 1), True),
    "rope": Work(gb.rope, (rotate,), rotary, partial(rotary_heads, 1, 12, 16, 64), True),
    "swiglu": Work(
        gb.swiglu, (lambda gate, up: functional.silu(gate) * up,), halves(rows(256, 32768)),
        lambda: normal(16, 1536).chunk(2, -1), True),
    "cross_entropy": Work(
        gb.cross_entropy, (functional.cross_entropy,), classes, partial(classified, 16, 1000), True),
    "cross_entropy, GPT-2's": Work(
        gb.cross_entropy, (functional.cross_entropy,),
        lambda sizes: (label(16384, 50257), partial(classified, 16384, 50257)), has_gradient=True),
    "embedding": tables((8000, 130_000), (512, 2048, 64), (1024, 32768), partial(looked_up, 1000, 768, 16)),
    "embedding, narrow": tables((100, 4_000_000), (1, 64), (8192, 262144)),
    "adamw": Work(our_adamw, (their_adamw,), parameters),
    "attention": attention(prefill(64, 128), small=partial(heads, 1, 12, 1, 64, 64, 64)),
    "attention, causal": attention(prefill(64, 128), causal=True),
    "attention, wide": attention(prefill(192, 256, 256), causal=True),
    "attention, one query": attention(decode, has_gradient=False),
    "attention, odd widths": attention(prefill(20, 36, 100), causal=True),
    "attention, short": attention(short),
    "attention, cross": attention(crossed),
    "attention, grouped": attention(grouped, causal=True),
    "attention, masked": masked(numeric=False),
    "attention, numeric mask": masked(numeric=True),
    "attention, left padding": Work(
        unpadded(our_masked), (unpadded(functional.scaled_dot_product_attention),), left_padded,
        has_gradient=True),
}
# fmt: on
