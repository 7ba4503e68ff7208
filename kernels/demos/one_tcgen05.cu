// A single tcgen05.mma, on the first 16 values of k. `instruction` is its descriptor, and C is 128×N.
#include "tcgen05.cuh"

extern "C" __global__ void one_tcgen05(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B,
                                       float* C, int N, unsigned instruction) {
  __shared__ Panel a[2], b[2];
  __shared__ Mbarrier landed, done;
  __shared__ unsigned acc;
  int warp = warp_index();
  if (threadIdx.x == 0) {
    landed.init(1), done.init(1);
    publish_mbarriers();
    landed.arrive_and_expect(sizeof(a) + sizeof(b));
    for (int p = 0; p < 2; p++) tma_load(&a[p], A, 64 * p, 0, landed), tma_load(&b[p], B, 0, 64 * p, landed);
  }
  if (warp == 0) tmem_allocate<128>(acc);
  tcgen05_sync();

  if (threadIdx.x == 0) {
    landed.wait(0);
    tcgen05_fence_after();
    tcgen05_mma(acc, shared_descriptor<K_MAJOR>(a[0], 0), shared_descriptor<MN_MAJOR>(b[0], 0), instruction, false);
    tcgen05_commit(done);
  }
  done.wait(0);
  tcgen05_fence_after();

  for (int col = 0; col < N; col += 32) {
    float values[32];
    tmem_load_rows(values, tmem_address(acc, 32 * warp, col));
    for (int j = 0; j < 32; j++) C[threadIdx.x * N + col + j] = values[j];
  }
  tcgen05_sync();
  if (warp == 0) tmem_free<128>(acc);
}
