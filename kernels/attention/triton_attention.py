"""FlashAttention, with a program for each tile of a head's queries. Query i sees first_sees + i keys."""

import triton
import triton.language as tl

WARPS = 4
STAGES = 3


# fmt: off
@triton.jit
def triton_attention(Q, K, V, Out, L, M, N, group, first_sees, scale,
                     WIDTH: tl.constexpr = 128, VALUE_WIDTH: tl.constexpr = 128, D: tl.constexpr = 128,
                     BM: tl.constexpr = 64, BN: tl.constexpr = 64):
    head = (tl.program_id(0) // tl.cdiv(M, BM)).to(tl.int64)
    rows = tl.program_id(0) % tl.cdiv(M, BM) * BM + tl.arange(0, BM)
    sees = tl.minimum(first_sees + rows, N)
    keys, d = tl.arange(0, BN), tl.arange(0, D)[None, :]
    q = tl.load(Q + (head * M + rows[:, None]) * WIDTH + d, (rows[:, None] < M) & (d < WIDTH), other=0)
    K += head // group * N * WIDTH
    V += head // group * N * VALUE_WIDTH

    m = tl.full((BM,), -3.4028234e38, tl.float32)
    ell, accumulators = tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    exponent = scale * 1.442695041  # exp(x) is exp2(x log2(e))
    for start in range(0, tl.max(sees), BN):
        inside = keys[:, None] < N - start
        k = tl.load(K + keys[:, None] * WIDTH + d, inside & (d < WIDTH), other=0)
        v = tl.load(V + keys[:, None] * VALUE_WIDTH + d, inside & (d < VALUE_WIDTH), other=0)
        scores = tl.where(keys[None, :] < sees[:, None] - start, tl.dot(q, k.T), -float("inf"))
        m_new = tl.maximum(m, tl.max(scores, axis=1))
        weights = tl.exp2((scores - m_new[:, None]) * exponent)
        correction = tl.exp2((m - m_new) * exponent)
        ell = ell * correction + tl.sum(weights, axis=1)
        accumulators = tl.dot(weights.to(v.dtype), v, accumulators * correction[:, None])
        m = m_new
        K += BN * WIDTH
        V += BN * VALUE_WIDTH

    out = accumulators / tl.where(sees > 0, ell, 1)[:, None]  # a query that sees no key gets zeros
    tl.store(Out + (head * M + rows[:, None]) * VALUE_WIDTH + d, out, (rows[:, None] < M) & (d < VALUE_WIDTH))
    if L is not None:  # the log-sum-exp, which the backward pass needs
        tl.store(L + head * M + rows, m * scale + tl.log(ell), rows < M)
