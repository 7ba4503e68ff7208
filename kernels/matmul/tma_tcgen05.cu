// Blackwell's tensor cores in the plainest loop. One thread fetches and multiplies, and the sums stay in tensor memory.
// Both maps have 64×64 boxes and the 128-byte swizzle. TMA fills past the edges with zeros; N is even.
#include "tmem_tile.cuh"

constexpr int BN = 128;  // the block's tile is BM = 128 rows by BN columns
constexpr int BK = PANEL, THREADS = 128;
static_assert(BN == 64 || BN == 128, "BN is 64 or 128");

extern "C" __global__ void __launch_bounds__(THREADS)
tma_tcgen05(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B, Output* C,
            int M, int N, int K) {
  __shared__ Panel shared_a[BM / PANEL], shared_b[BN / PANEL];
  __shared__ Mbarrier full, done;
  __shared__ unsigned allocated;

  int block_row = blockIdx.y * BM, block_col = blockIdx.x * BN, warp = warp_index();
  if (threadIdx.x == 0) {
    full.init(1), done.init(1);
    publish_mbarriers();
  }
  if (warp == 0) tmem_allocate<BN>(allocated);
  tcgen05_sync();
  unsigned acc = allocated;

  if (warp == 0 && elect_one()) {
    for (int k0 = 0, parity = 0; k0 < K; k0 += BK, parity ^= 1) {
      full.arrive_and_expect(sizeof(shared_a) + sizeof(shared_b));
      for (int p = 0; p < BM / PANEL; p++) tma_load(&shared_a[p], A, block_row + p * PANEL, k0, full);
      for (int p = 0; p < BN / PANEL; p++) tma_load(&shared_b[p], B, k0, block_col + p * PANEL, full);
      full.wait(parity);
      tcgen05_fence_after();

      for (int k = 0; k < BK; k += 16)
        tcgen05_mma(acc, shared_descriptor<K_MAJOR>(shared_a[0], k), shared_descriptor<MN_MAJOR>(shared_b[0], k),
                    instruction_descriptor(BM, BN), k0 + k > 0);
      tcgen05_commit(done);
      done.wait(parity);  // the tensor cores have finished with the panels before they are overwritten
    }
  }
  tcgen05_sync();

  store_tile<BN>(C, M, N, block_row, block_col, acc);
  tcgen05_sync();  // every warp has read its rows
  if (warp == 0) tmem_free<BN>(acc);
}
