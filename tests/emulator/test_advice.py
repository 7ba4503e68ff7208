"""The advice for a broken tiled matmul names the mistake that was made."""

import numpy as np
import pytest

import gemmbook as gb

TILED = """__global__ void k(const float* A, const float* B, float* C, int N) {
  __shared__ float a[16][16];
  __shared__ float b[16][16];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, col = blockIdx.x * 16 + x;
  float sum = 0;
  for (int k0 = 0; k0 < N; k0 += 16) {
    a[y][x] = row < N && k0 + x < N ? A[row * N + k0 + x] : 0;
    b[y][x] = k0 + y < N && col < N ? B[(k0 + y) * N + col] : 0;
    __syncthreads();  // filled
    for (int k = 0; k < 16; k++) sum += a[y][k] * b[k][x];
    __syncthreads();  // used
  }
  if (row < N && col < N) C[row * N + col] = sum;
}"""


@pytest.mark.parametrize(
    ("right", "wrong", "advice"),
    [
        ("__shared__ ", "", "lacks __shared__"),
        ("__shared__ float b", "float b", "lacks __shared__"),
        ("__shared__ ", "static ", "it needs __shared__"),
        ("__syncthreads();  // filled", "if (x == 0) __syncthreads();", "on line 9 is under an `if`"),
        (
            "__syncthreads();  // used",
            "if (row < N && col < N) __syncthreads();",
            "on line 11 is under an `if`",
        ),
        ("__syncthreads();  // filled", "", "a missing __syncthreads()"),
        ("__syncthreads();  // used", "", "a missing __syncthreads()"),
    ],
)
@pytest.mark.parametrize("barrier", ["__syncthreads()", "__barrier_sync(0)"])
def test_the_advice_fits_the_mistake(right, wrong, advice, barrier):
    source = TILED.replace(right, wrong).replace("__syncthreads()", barrier)
    a, c = np.ones((2, 40, 40), np.float32)
    with pytest.raises(gb.KernelFault) as caught:
        gb.Kernel(source, "k").launch((3, 3), (16, 16), (a, a, c, 40), device="emulator")
    assert advice in str(caught.value).partition("Likely mistake")[2]
