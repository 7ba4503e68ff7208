// Blackwell's tensor cores, and the tensor memory in which they keep their accumulators (sm_100a).
// BLOCKS is 1, or PAIR for a cluster of two blocks that work as one. A kernel must use the same number throughout.
#pragma once
#include "cluster.cuh"
#include "tma.cuh"
#include "wgmma.cuh"  // for Panel, Major and most of a descriptor

constexpr int PAIR = 2;

// A block's tensor memory has 128 lanes of 512 columns, with 32 bits in each cell. This is the address of the
// cell that lies so many lanes and columns on from `base`.
__device__ inline unsigned tmem_address(unsigned base, int lane, int column) { return base + (lane << 16) + column; }

// Take COLUMNS columns in every lane, put their address in `base`, which is in shared memory, and promise to ask for
// no more. One whole warp calls this. In a pair the same warp of each block does, once both blocks are running.
template <int COLUMNS, int BLOCKS = 1>
__device__ inline void tmem_allocate(unsigned& base) {
  static_assert(COLUMNS >= 32 && COLUMNS <= 512 && (COLUMNS & COLUMNS - 1) == 0,
                "tensor memory is allocated 32, 64, 128, 256 or 512 columns at a time");
  __syncwarp();
  asm volatile("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;"
               :
               : "r"(shared_address(&base)), "n"(COLUMNS), "n"(BLOCKS)
               : "memory");
  asm volatile("tcgen05.relinquish_alloc_permit.cta_group::%0.sync.aligned;" ::"n"(BLOCKS) : "memory");
}

// Give the columns back, as a block must before it exits. The warp that took them calls this.
template <int COLUMNS, int BLOCKS = 1>
__device__ inline void tmem_free(unsigned base) {
  __syncwarp();
  asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" ::"r"(base), "n"(COLUMNS), "n"(BLOCKS) : "memory");
}

// A barrier alone does not order tcgen05 instructions. The thread that signals needs the first of these fences
// before it does so, and the thread that waits needs the second afterwards.
__device__ inline void tcgen05_fence_before() { asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory"); }
__device__ inline void tcgen05_fence_after() { asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory"); }

// A barrier for every thread of the block or the pair, with both fences.
template <int BLOCKS = 1>
__device__ inline void tcgen05_sync() {
  tcgen05_fence_before();
  if constexpr (BLOCKS == 1) __syncthreads();
  else cluster_sync();
  tcgen05_fence_after();
}

// Where to find k to k + 15 of an operand in shared memory. It is wgmma's descriptor, with a 1 in bits 46-48.
template <Major MAJOR>
__device__ inline unsigned long long shared_descriptor(const Panel& panel, int k) {
  return descriptor<MAJOR>(panel, k) + (1ull << 46);
}

// What to multiply: M×16 of A by 16×N of B. For a pair, M and N are those of both blocks together.
__device__ constexpr unsigned instruction_descriptor(int M, int N, Major a = K_MAJOR, Major b = MN_MAJOR) {
  unsigned type = is_bfloat16<Input> ? 1 : 0;
  return 1 << 4                   // bits 4-5: the accumulators are float32
         | type << 7 | type << 10 // bits 7-9 and 10-12: the types of A and B
         | a << 15 | b << 16      // bits 15 and 16: whether A and B are MN_MAJOR
         | N / 8 << 17            // bits 17-22
         | M / 16 << 24;          // bits 24-28
}

// Start acc = a × b, plus the old acc if `add`. Row i of acc is lane i of tensor memory, and column j is column j.
// One thread calls this for the whole block, or for the whole pair.
template <int BLOCKS = 1>
__device__ inline void tcgen05_mma(unsigned acc, unsigned long long a, unsigned long long b, unsigned instruction,
                                   bool add) {
  asm volatile("{ .reg .pred add; setp.ne.u32 add, %4, 0;"
               "tcgen05.mma.cta_group::%5.kind::f16 [%0], %1, %2, %3, add; }"
               :
               : "r"(acc), "l"(a), "l"(b), "r"(instruction), "r"(int(add)), "n"(BLOCKS)
               : "memory");
}

// Have the tensor cores arrive on `done` when they have finished all that this thread has started so far.
// In a pair they arrive on that barrier in both blocks.
template <int BLOCKS = 1>
__device__ inline void tcgen05_commit(Mbarrier& done) {
  if constexpr (BLOCKS == 1)
    asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];"
                 :
                 : "r"(shared_address(&done))
                 : "memory");
  else
    asm volatile("tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;"
                 :
                 : "r"(shared_address(&done)), "h"((unsigned short)0b11)
                 : "memory");
}

#define OUT_8(i) "=f"(values[i]), "=f"(values[i + 1]), "=f"(values[i + 2]), "=f"(values[i + 3]), \
                 "=f"(values[i + 4]), "=f"(values[i + 5]), "=f"(values[i + 6]), "=f"(values[i + 7])
// The load and its wait are one statement, so that the compiler cannot use a register between the two.
#define TMEM_LOAD(SHAPE)                                                          \
  __syncwarp();                                                                   \
  asm volatile("tcgen05.ld.sync.aligned." SHAPE ".b32 {" NAMES_30 "%30,%31}, [%32];" \
               "tcgen05.wait::ld.sync.aligned;"                                   \
               : OUT_8(0), OUT_8(8), OUT_8(16), OUT_8(24)                         \
               : "r"(address)                                                     \
               : "memory")

// A whole warp loads 32 lanes by 32 columns, a lane for each thread. Warp w can reach only the 32 lanes from 32 × (w % 4).
__device__ inline void tmem_load_rows(float (&values)[32], unsigned address) { TMEM_LOAD("32x32b.x32"); }

// A whole warp loads 16 of its lanes by 64 columns, as a row of eight of the 16×8 fragments that mma.sync uses.
__device__ inline void tmem_load_fragments(float (&values)[32], unsigned address) { TMEM_LOAD("16x256b.x8"); }

#undef TMEM_LOAD
#undef OUT_8

// The twin of a barrier in the leader of a pair, which is the block of rank 0.
__device__ inline unsigned in_leader(Mbarrier& own) {
  unsigned twin;
  asm("mapa.shared::cluster.u32 %0, %1, 0;" : "=r"(twin) : "r"(shared_address(&own)));
  return twin;
}

// tma_load for either block of a pair. The box lands in this block, but its bytes count on the leader's `landed`.
__device__ inline void tma_load_for_pair(void* to, const TensorMap& map, int row, int col, Mbarrier& landed) {
  asm volatile("cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%2, %3}], [%4];"
               :
               : "r"(shared_address(to)), "l"(&map), "r"(col), "r"(row), "r"(in_leader(landed))
               : "memory");
}

// The same for one matrix of a batch.
__device__ inline void tma_load_for_pair(void* to, const TensorMap& map, int matrix, int row, int col, Mbarrier& landed) {
  asm volatile("cp.async.bulk.tensor.3d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%2, %3, %4}], [%5];"
               :
               : "r"(shared_address(to)), "l"(&map), "r"(col), "r"(row), "r"(matrix), "r"(in_leader(landed))
               : "memory");
}
