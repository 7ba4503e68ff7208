// Cluster launch control (sm_100). The grid has a cluster for every piece of work, but one that is running may cancel
// one that has yet to start, and do its work instead.
#pragma once
#include "../ptx/tcgen05.cuh"
#include "scheduler.cuh"

// The hardware's answer to a request. Only `query_cancel` can read it.
struct alignas(16) Cancellation {
  unsigned long long opaque[2];

  // Try to cancel a cluster. The answer comes to this place in every block of ours, and counts 16 bytes on `landed`.
  __device__ void request(Mbarrier& landed) {
    asm volatile("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
                 ".multicast::cluster::all.b128 [%0], [%1];"
                 :
                 : "r"(shared_address(this)), "r"(shared_address(&landed))
                 : "memory");
  }

  // blockIdx.x of the cancelled cluster's first block, or -1 if none was left. After that, nobody may ask again.
  __device__ int first_block() const {
    int block = -1;
    asm volatile("{ .reg .b128 answer; .reg .pred p; ld.shared.b128 answer, [%1];"
                 "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, answer;"
                 "@p clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %0, answer; }"
                 : "+r"(block)
                 : "r"(shared_address(this))
                 : "memory");
    return block;
  }
};

// A ring of answers, since the warp that asks is a few tiles ahead of the last that reads.
struct Cancellations {
  static constexpr int COUNT = 4;
  Cancellation answers[COUNT];
  Mbarrier full[COUNT];
  Mbarrier empty[COUNT];  // in the cluster's first block: every thread that reads the answer has done so

  __device__ void init(int readers) {
    for (int i = 0; i < COUNT; i++) full[i].init(1), empty[i].init(readers);
  }
};

// A Scheduler whose next piece of work is whichever the hardware gives up.
template <int BM, int BN>
struct StealingScheduler : Scheduler<BM, BN> {
  using Base = Scheduler<BM, BN>;
  Cancellations& ring;
  unsigned turn = 0;

  __device__ StealingScheduler(const Workload& work, const Schedule& schedule, Cancellations& ring)
      : Base(work, schedule), ring(ring) {}

  // One thread of each block calls this once for each tile, before `next`.
  __device__ void ask() {
    int index = turn % ring.COUNT, parity = turn / ring.COUNT % 2;
    ring.full[index].arrive_and_expect(sizeof(Cancellation));
    if (blockIdx.x % this->schedule.blocks() == 0) {
      ring.empty[index].wait(parity ^ 1);
      ring.answers[index].request(ring.full[index]);
    }
  }

  __device__ bool next(typename Base::Tile& tile) {
    int index = turn % ring.COUNT, parity = turn / ring.COUNT % 2;
    turn++;
    ring.full[index].wait(parity);
    int block = ring.answers[index].first_block();
    fence_for_tma();  // the next answer comes by the async proxy, and must not overtake this read
    ring.empty[index].arrive_in_block(0);
    if (block < 0) return false;
    this->number = block / this->schedule.blocks();
    return this->first(tile);
  }
};
