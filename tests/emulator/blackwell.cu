// C = A B^T in tiles of 128 by 64, for K = 32, on BLOCKS blocks at a time. Each cluster cancels others and
// does their tiles too. `mistake` chooses a line to get wrong.
#include <cuda_fp16.h>
#define TEXT(x) #x
#define QUOTED(x) TEXT(x)
#define GROUP ".cta_group::" QUOTED(BLOCKS)
enum { NONE, NO_WAIT, EARLY_REFILL, WRONG_LANES, FEW_COLUMNS, NO_FREE, ODD_COUNT, BAD_SHAPE, BAD_TYPE,
       WGMMA_DESCRIPTOR, ADDS_FIRST, NO_FENCE, EARLY_FREE, ALL_ALLOCATE, NO_STORE_WAIT, NEGATED,
       LONG_STRIDE, PEER_LEAVES, ONE_FREES, WHOLE_WARP };

__device__ unsigned address(const void* p) { return __cvta_generic_to_shared(p); }
__device__ void meet() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
__device__ void wait(unsigned barrier, int parity) {
  asm volatile("{.reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L;}"
               :: "r"(barrier), "r"(parity) : "memory");
}
// With no swizzle, a matrix is made of blocks of 8 rows by 16 bytes.
__device__ void fill(half* tile, const half* from, int rows) {
  for (int i = threadIdx.x; i < rows * 32; i += 128)
    tile[i / 256 * 256 + i % 32 / 8 * 64 + i / 32 % 8 * 8 + i % 8] = from[i];
}
__device__ unsigned long long describe(const half* tile, unsigned long long version) {
  return address(tile) % (1 << 18) / 16 | 128 / 16 << 16 | 512ull / 16 << 32 | version << 46;
}

__global__ __cluster_dims__(BLOCKS) void product(const half* A, const half* B, float* C, int* by, int mistake) {
  __shared__ alignas(128) half a[128 * 32], b[64 / BLOCKS * 32];
  __shared__ alignas(16) unsigned long long answer[2], done, answered;
  __shared__ unsigned base;
  int t = threadIdx.x, warp = t / 32, rank = blockIdx.x % BLOCKS;
  int columns = mistake == FEW_COLUMNS ? 32 : mistake == ODD_COUNT ? 96 : mistake == ALL_ALLOCATE ? 512 : 64;
  if (warp == 0 || mistake == ALL_ALLOCATE)
    asm volatile("tcgen05.alloc" GROUP ".sync.aligned.shared::cta.b32 [%0], %1;" :: "r"(address(&base)), "r"(columns));
  if (t < 2) asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(address(t ? &done : &answered)));
  meet();
  unsigned more = 1, first = blockIdx.x - rank, mine = base + (mistake == WRONG_LANES ? 0 : warp * 32 << 16);
  for (int turn = 0; more; ++turn) {
    int tile = first + rank;
    fill(a, A + tile * 128 * 32, 128);
    fill(b, B + rank * 32 * 32, 64 / BLOCKS);
    if (mistake != NO_FENCE) asm volatile("fence.proxy.async;" ::: "memory");
    if (mistake == NO_STORE_WAIT) asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" :: "r"(mine), "r"(t));
    if (t == 0) asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16;" :: "r"(address(&answered)));
    meet();
    if (t < (mistake == WHOLE_WARP ? 32 : 1) && rank == 0) {
      if (t == 0) asm volatile("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
                   ".multicast::cluster::all.b128 [%0], [%1];" :: "r"(address(answer)), "r"(address(&answered)));
      unsigned form = 1 << 4 | 64 / 8 << 17 | (mistake == BAD_SHAPE ? 32 : 128 * BLOCKS) / 16 << 24;
      form |= (mistake == BAD_TYPE) << 8 | (mistake == NEGATED) << 13;
      unsigned long long stride = mistake == LONG_STRIDE ? 32ull << 32 : 0;
      for (int k = 0; k < 2; ++k)
        asm volatile("{.reg .pred p; setp.ne.b32 p, %4, 0; tcgen05.mma" GROUP ".kind::f16 [%0], %1, %2, %3, p;}"
                     :: "r"(base), "l"(describe(a + 128 * k, mistake != WGMMA_DESCRIPTOR) + stride),
                        "l"(describe(b + 128 * k, 1)), "r"(form), "r"(k + (mistake == ADDS_FIRST)));
      asm volatile("tcgen05.commit" GROUP ".mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;"
                   :: "r"(address(&done)), "h"(short(2 * BLOCKS - 1)));
    }
    __syncthreads();
    if (mistake == EARLY_REFILL) fill(a, A, 128);
    if (mistake == EARLY_FREE || (mistake == PEER_LEAVES && rank)) break;
    if (mistake != NO_WAIT) wait(address(&done), turn % 2);
    for (int column = 0; column < 64; ++column) {
      float sum;
      asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;"
                   : "=f"(sum) : "r"(mine + column));
      C[(tile * 128 + t) * 64 + column] = sum;
    }
    if (t == 0) by[tile] = blockIdx.x;
    wait(address(&answered), turn % 2);
    asm volatile("{.reg .pred p; .reg .b128 r; ld.shared.b128 r, [%2];"
                 "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, r; selp.u32 %0, 1, 0, p;"
                 "@p clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %1, r;}"
                 : "=r"(more), "+r"(first) : "r"(address(answer)) : "memory");
  }
  if (mistake != PEER_LEAVES) meet();
  if (warp == 0 && mistake != NO_FREE && (mistake != ONE_FREES || !rank))
    asm volatile("tcgen05.dealloc" GROUP ".sync.aligned.b32 %0, %1;" :: "r"(base), "r"(columns));
}
