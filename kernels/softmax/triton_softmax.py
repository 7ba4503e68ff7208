"""A program for each row. The compiler turns tl.max and tl.sum into shuffles and shared memory."""

import triton
import triton.language as tl

WARPS = 4


@triton.jit
def triton_softmax(x, y, N, BLOCK: tl.constexpr = 4096, FITS: tl.constexpr = 1):
    row = tl.program_id(0).to(tl.int64)
    x, y, i = x + row * N, y + row * N, tl.arange(0, BLOCK)
    if FITS:  # decided when compiling
        values = tl.load(x + i, mask=i < N, other=-float("inf")).to(tl.float32)
        powers = tl.exp(values - tl.max(values))
        tl.store(y + i, powers / tl.sum(powers), mask=i < N)
    else:  # a longer row is read twice, a block at a time, with the online softmax's running maximum
        m, ell = -3.4028234e38, 0.0
        for start in range(0, N, BLOCK):
            values = tl.load(x + start + i, mask=i < N - start, other=-float("inf")).to(tl.float32)
            m_new = tl.maximum(m, tl.max(values))
            ell = ell * tl.exp(m - m_new) + tl.sum(tl.exp(values - m_new))
            m = m_new
        for start in range(0, N, BLOCK):
            values = tl.load(x + start + i, mask=i < N - start, other=0).to(tl.float32)
            tl.store(y + start + i, tl.exp(values - m) / ell, mask=i < N - start)
