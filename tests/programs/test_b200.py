"""`gemmbook run --gpu b200`."""

import pytest

SOURCE = """#include <cstdio>
#include <cuda.h>
__global__ void k() {
  __shared__ unsigned base;
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.b32 [%0], 32;" :: "l"(&base));
}
int main() {
  cudaDeviceProp p;
  int major;
  cudaGetDeviceProperties(&p, 0);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  printf("%d %d %zu\\n", major, p.multiProcessorCount, p.totalGlobalMem >> 30);
  short *x, two[2];
  cudaMalloc(&x, 4);
  cuMemsetD16Async((CUdeviceptr)x, 300, 2, 0);
  cudaMemcpy(two, x, 4, cudaMemcpyDefault);
  printf("%d\\n", two[1]);
  k<<<1, 32>>>();
  cudaDeviceSynchronize();
}"""


@pytest.mark.slow
def test_a_program_sees_a_b200_and_gets_no_estimate(run, tmp_path):
    (path := tmp_path / "leak.cu").write_text(SOURCE)
    status, out, err = run(path, "--device", "emulator")
    assert (status, out) == (1, "10 148 178\n300\n")
    assert "Leak in k, line 5" in err
    for options in ("--gpu", "b200"), ():
        status, _, err = run(path, *options, "--estimate")
        assert status and "no estimate for a B200" in err
    status, _, err = run(path, "--gpu", "h100", "--device", "emulator")
    assert status and "With --gpu b200" in err
