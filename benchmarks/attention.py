"""`gb.attention` beside PyTorch's cuDNN and FlashAttention back ends, in bfloat16.

    python benchmarks/attention.py [--variants]

Needs a GPU and PyTorch. The target is 0.85 of cuDNN's speed on the first two lines.
"""

import sys

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import gemmbook as gb
from gemmbook.measure.contest import timing_stream
from gemmbook.measure.timing import time_interleaved
from gemmbook.runtime.choice import get_gpu

BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "FlashAttention": SDPBackend.FLASH_ATTENTION}
WIDE = ["flash_wgmma", "flash_overlapped", "flash_pingpong(BN=160)"]
NARROW = ["flash_overlapped", "flash_pingpong(BM=128)", "flash_pingpong(STAGES=3)"]

# The batch, the heads of q and of k, the queries, the keys and the width; the mask; and the variants.
CASES = [
    ((4, 16, 16, 4096, 4096, 128), False, WIDE),
    ((4, 16, 16, 4096, 4096, 128), True, WIDE),
    ((4, 32, 32, 4096, 4096, 64), False, NARROW),
    ((8, 12, 12, 1024, 1024, 64), True, NARROW),
    ((4, 32, 8, 1, 32768, 128), False, ["flash_decode(KEYS=2)", "flash_decode(ROWS=2)"]),
]


def is_right(got, q, k, v, causal):
    """The first head and the last, against float32."""
    for at in 0, -1:
        scores = q[at, at].float() @ k[at, at].float().T / q.shape[3] ** 0.5
        if causal:
            scores.masked_fill_(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
        truth = scores.softmax(1) @ v[at, at].float()
        if not ((got[at, at] - truth).norm(dim=1) <= 0.01 * truth.norm(dim=1)).all():
            return False
    return bool(got.isfinite().all())


def compare(sizes, causal, kernels, gpu):
    batch, heads, kv_heads, queries, keys, width = sizes
    q = torch.randn(batch, heads, queries, width, device="cuda", dtype=torch.bfloat16)
    k, v = torch.randn(2, batch, kv_heads, keys, width, device="cuda", dtype=torch.bfloat16)
    out, calls = torch.empty_like(q), {}

    def ours(kernel):
        return lambda _: gb.attention(q, k, v, causal=causal, kernel=kernel, out=out)

    def theirs(backend):
        def call(_):
            with sdpa_kernel(backend):
                return scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=heads != kv_heads)

        return call

    print(f"{sizes}, {'causal' if causal else 'plain'}", flush=True)
    for name, call in [*((x, ours(x)) for x in kernels), *((x, theirs(BACKENDS[x])) for x in BACKENDS)]:
        out.fill_(torch.nan)
        try:
            if is_right(call(0), q, k, v, causal):
                calls[name] = call
            else:
                print(f"  {name} is WRONG")
        except (RuntimeError, gb.GemmbookError) as error:
            print(f"  {name} did not run: {str(error).splitlines()[0]}")

    timings = time_interleaved(list(calls.values()), warmup=2, iters=9, l2_bytes=gpu.l2_bytes)
    ms = {name: timing.ms for name, timing in zip(calls, timings, strict=True)}
    flops = 4 * q.numel() * keys / (1 + causal)
    for name, own in ms.items():
        rate = f"{flops / own / 1e9:4.0f} TFLOP/s" if queries > 1 else f"{2 * k.nbytes / own / 1e6:4.0f} GB/s"
        ratios = "".join(f"  {ms[other] / own:.3f} × {other}" for other in BACKENDS if other in ms)
        print(f"  {name:26}{own:8.4f} ms  {rate}{ratios}", flush=True)


if __name__ == "__main__":
    gpu = get_gpu()
    print(f"{gpu.name}, PyTorch {torch.__version__}: (batch, heads, heads of k, queries, keys, width)")
    with timing_stream(gpu) as stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        for sizes, causal, variants in CASES:
            compare(sizes, causal, ["auto", *variants * ("--variants" in sys.argv)], gpu)
