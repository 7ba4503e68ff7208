"""Kernels for the ops that have indices, or more than three sizes."""

import pytest

import gemmbook as gb

pytestmark = pytest.mark.slow

KERNELS = {
    "grouped_matmul": """(const float* A, const float* B, const int* offsets, float* C,
                          int M, int N, int K, int G) {
      if (i >= M * N) return;
      int g = 0;
      while (g < G && offsets[g] <= i / N) g++;
      float acc = 0;
      for (int k = 0; g < G && k < K; k++) acc += A[i / N * K + k] * B[(g * K + k) * N + i % N];
      C[i] = acc;""",
    "attention": """(const float* Q, const float* K, const float* V, float* O,
                     int B, int H, int M, int D, int N) {
      if (i >= B * H * M * D) return;
      float m = -INFINITY, l = 0, acc = 0;
      for (int k = 0; k < N; k++) {
        int key = (i / D / M * N + k) * D;
        float s = 0;
        for (int d = 0; d < D; d++) s += Q[i / D * D + d] * K[key + d] * rsqrtf(D);
        float rescale = expf(m - fmaxf(m, s));
        m = fmaxf(m, s);
        l = l * rescale + expf(s - m), acc = acc * rescale + expf(s - m) * V[key + i % D];
      }
      O[i] = acc / l;""",
    "embedding_backward": """(const float* table, const int* tokens, const float* dy, float* dtable,
                              int N, int M) {
      if (i < M * N) atomicAdd(&dtable[tokens[i / N] * N + i % N], dy[i]);""",
    "cross_entropy": """(const float* logits, const int* targets, float* loss, int M, int N) {
      if (i >= M) return;
      float m = -INFINITY, l = 0;
      for (int k = 0; k < N; k++) m = fmaxf(m, logits[i * N + k]);
      for (int k = 0; k < N; k++) l += expf(logits[i * N + k] - m);
      atomicAdd(loss, (m - logits[i * N + targets[i]] + logf(l)) / M);""",
}


def check(op, old="", new=""):
    text = KERNELS[op].replace(old, new).replace("{", "{ int i = blockIdx.x * 64 + threadIdx.x;", 1)
    grid = "cdiv(B * H * M * D, 64)" if op == "attention" else "cdiv(M * N, 64)"
    kernel = gb.Kernel(f"__global__ void mine{text}\n}}", "mine")
    return gb.check(kernel, op=op, block=64, grid=grid, device="emulator", estimate=False)


@pytest.mark.parametrize("op", KERNELS)
def test_a_right_kernel_passes_though_it_adds_to_its_result(op):
    report = check(op)
    assert report.ok, report
    assert "→ int32" not in str(report)


@pytest.mark.parametrize(("op", "size"), [("grouped_matmul", "K"), ("attention", "N")])
def test_a_kernel_that_stops_after_one_tile_fails(op, size):
    assert check(op, f"k < {size}", f"k < min({size}, 64)").failure.kind == "wrong"
