// The Tensor Memory Accelerator: one thread asks for a whole box of a matrix, and hardware moves it (sm_90).
#pragma once
#include "mbarrier.cuh"

// Made on the host by gb.TensorMap. Take it as `const __grid_constant__ TensorMap`.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

// Start loading the box whose corner is (row, col). What lies outside the matrix arrives as zeros.
__device__ inline void tma_load(void* to, const TensorMap& map, int row, int col, Mbarrier& landed) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%2, %3}], [%4];"
               :
               : "r"(shared_address(to)), "l"(&map), "r"(col), "r"(row), "r"(shared_address(&landed))
               : "memory");
}

// The same, delivered to `to` and `landed` in every block of the cluster whose bit is set in `blocks`.
__device__ inline void tma_multicast(void* to, const TensorMap& map, int row, int col, Mbarrier& landed,
                                     unsigned short blocks) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
               :
               : "r"(shared_address(to)), "l"(&map), "r"(col), "r"(row), "r"(shared_address(&landed)), "h"(blocks)
               : "memory");
}

// Start storing a box at (row, col), as a group of its own. Neither may be negative. What lies past the
// matrix's edges is dropped, but only in whole 16-byte chunks: a row that ends inside one is overrun to its end.
__device__ inline void tma_store(const TensorMap& map, int row, int col, const void* from) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
               :
               : "l"(&map), "r"(col), "r"(row), "r"(shared_address(from))
               : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Wait until all but this thread's newest PENDING stores have finished reading shared memory.
template <int PENDING>
__device__ inline void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Let TMA see what this thread has written to shared memory.
__device__ inline void fence_for_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ inline void prefetch(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// True in one lane of the warp. Unlike `lane == 0`, it tells the compiler that only one lane is at work, which can
// then keep TMA's operands in uniform registers. Otherwise each copy is a loop over the lanes, of about 100 cycles.
__device__ inline bool elect_one() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}
