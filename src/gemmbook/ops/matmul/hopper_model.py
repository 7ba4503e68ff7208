"""Which schedule the Hopper kernel follows for a shape: the cheapest by a cost model."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gemmbook.ops.matmul.hopper_schedules import (
    BK,
    Schedule,
    Traits,
    clusters_that_fit,
    loaded_width,
    most_stages,
    table,
)
from gemmbook.plan.operands import ceil_div


class Costs(NamedTuple):
    """Microseconds, unless a comment says otherwise. A square is 64×64 sums, and a panel 64×64 elements."""

    square: float = 0.086  # one step on the tensor cores
    narrow: float = 0.0526  # wgmma's reading of a panel from shared memory
    step: float = 0.0912  # a multiprocessor's intake: for a step,
    panel: float = 0.0291  # for each of its panels,
    zeros: float = 0.0131  # and for a panel's worth of rows past the edge
    paired: float = 0.0727  # more, as a share, once both multiprocessors of a pair are at work
    latency: float = 0.543  # from asking for a stage to having it
    loaded: float = 0.667  # more, as a share, while DRAM is busy
    l2: float = 0.101  # a panel for every multiprocessor, at the most that L2 can do
    queueing: float = 0.000743  # the same, as it delays others
    straddling: float = 1.58  # a factor on those two
    bunched: float = 0.265  # how much of its idle room the chip's fullest group loses, past half full
    burst: float = 0.22  # more on L2's limit, as a share, if one block multicasts a whole slab of B
    tile: float = 0.515
    store: float = 0.0688  # a square, through the staging buffers
    ragged_store: float = 3.44  # more, as a share, for columns that a last strip repeats
    half_sectors: float = 0.384  # likewise, for rows of a tile that end inside a sector
    hidden_store: float = 0.0771  # behind the next tile
    lane_store: float = 0.0586  # more, without TMA
    direct_store: float = 0.882  # straight from registers
    megabyte: float = 0.31  # to or from DRAM
    again: float = 0.156  # more, as a share, for each doubling of the clusters that read a matrix
    uneven: float = 0.0991  # likewise, while a few blocks finish alone
    start: float = 1.01
    fill: float = 0.173  # more, for each panel of the first stage
    late: float = 0.525  # more, for setting up after the previous kernel has left
    cluster: float = 0.0921  # more, for a cluster,
    large_cluster: float = 0.0905  # for one of more than four blocks,
    crowded: float = 0.0315  # and for each of its blocks, if they share multiprocessors
    gather: float = 0.654  # the sums of a split in a cluster
    gather_square: float = 1.79
    gather_store: float = 0.159
    finish: float = 0.677  # those of a split that a second kernel adds up
    finish_part: float = 0.0716
    finish_megabyte: float = 0.402
    sharpness: float = 5.77  # of the corner where one limit takes over from another
    memory_sharpness: float = 3.78


H100 = Costs()  # benchmarks/fit_costs.py prints these values, from times on that GPU


def microseconds(
    schedule: Schedule,
    m: Any,
    n: Any,
    k: Any,
    multiprocessors: int,
    traits: Traits | None = None,
    cost: Costs = H100,
) -> Any:
    """An estimate that is good for ranking schedules, and only rough as a time."""
    t = traits or Traits.of_dense(n, k)
    bm, bn, cluster_m, cluster_n, cluster_k, splits, _, blocks = schedule
    size, squares = cluster_m * cluster_n * cluster_k, bm * bn / 64**2

    # The jobs are done in waves, and each goes through k in steps.
    jobs = schedule.jobs(m, n) // size * t.batch
    waves = ceil_div(jobs, clusters_that_fit(size, blocks, multiprocessors))
    steps = ceil_div(ceil_div(k, BK), cluster_k * splits)
    running = ceil_div(jobs, waves)
    crowd = ceil_div(running, clusters_that_fit(size, 1, multiprocessors))  # blocks on one multiprocessor
    share = running * size / multiprocessors

    memory = _memory(schedule, m, n, k, share, t, cost)
    step = _step(schedule, m, n, crowd, share, waves, memory / (waves * steps), t, cost)
    work = waves * (steps * step + cost.tile) + (cluster_k == 1) * _stores(schedule, waves, steps, t, cost)

    # Blocks that find no room beside the previous kernel's must set up after it, with the GPU waiting.
    cramped = np.clip(2 * share / blocks - 1, 0, 1)
    clustering = cost.cluster + cost.large_cluster * (size > 4) + cost.crowded * size * (crowd - 1)
    setting_up = cost.late * cramped + (size > 1) * clustering
    start = cost.start + setting_up + cost.fill * (bm + bn) / 64
    gather = cost.gather + squares * (cost.gather_square + cost.gather_store / cluster_k)
    finish = cost.finish + splits * (cost.finish_part + cost.finish_megabyte * 4e-6 * m * n * t.batch)
    adding_up = (cluster_k > 1) * waves * gather + (splits > 1) * finish
    return start + slowest(cost.memory_sharpness, work, memory) + adding_up


def _step(
    s: Schedule, m: Any, n: Any, crowd: Any, share: Any, waves: Any, memory: Any, t: Traits, cost: Costs
) -> Any:
    """A step waits for the tensor cores, the multiprocessor's intake, L2, or a stage's round trip."""
    (rows, cols), along_k = s.sides(m, n), t.along_k(s.SWAP)
    a_panels, b_panels = s.BM / 64, loaded_width(s.BN, along_k) / 64
    tensor = a_panels * np.maximum(cost.square * s.BN / 64, cost.narrow * (1 + s.BN / 64))
    past_edge = (-rows % 64 + -cols % np.where(along_k, s.BN, 64)) / 64 / waves
    intake = cost.step + cost.panel * (a_panels + b_panels) + cost.zeros * past_edge
    intake = intake * (1 + cost.paired * np.clip(2 * share - 1, 0, 1))

    a_straddles = np.where(s.SWAP, t.b_straddles, t.a_straddles)
    b_straddles = np.where(s.SWAP, t.a_straddles, t.b_straddles) | (~along_k & (s.BN % 64 > 0))
    a_traffic = a_panels / s.CLUSTER_N * cost.straddling**a_straddles
    fullest = share + np.minimum(cost.bunched, 1) * (share > 0.5) * np.maximum(1 - share, 0)
    traffic = fullest * (a_traffic + b_panels / s.CLUSTER_M * cost.straddling**b_straddles)
    l2 = cost.l2 * traffic * (1 + cost.burst * along_k * (s.CLUSTER_M > 1))

    latency = cost.latency * (1 + cost.loaded * np.minimum(memory / np.maximum(tensor, intake), 1))
    trip = latency / (most_stages(s.BM, s.BN, along_k, s.BLOCKS) - 1)
    step = slowest(cost.sharpness, crowd * tensor, crowd * intake, l2, trip)
    return step + cost.queueing * traffic


def _stores(s: Schedule, waves: Any, steps: Any, t: Traits, cost: Costs) -> Any:
    """Each of a block's tiles is stored: all but the last behind the next one's steps, if they can be."""
    # A split's parts are float32, so each schedule has a size of its own.
    t = t._replace(c_bytes=np.where(s.SPLITS > 1, 4, t.c_bytes))  # type: ignore[arg-type]
    staged = np.where(s.SWAP, t.c_aligned & (t.c_bytes == 2), s.BN * t.c_bytes >= 128)
    by_lanes = cost.lane_store * (1 - t.c_aligned)
    store = np.where(staged, cost.store * t.c_bytes / 2 + by_lanes, cost.direct_store)
    store = store * (1 + cost.ragged_store * (-s.BN % 64) / s.BN * (s.BN > 64))
    store = store * (1 + cost.half_sectors * (1 - s.SWAP) * (s.BN % 16 > 0))
    hidden = staged & (t.c_bytes == 2) & (steps >= s.BN / 64) & ((s.BM < 192) | (s.BN <= 160))
    return s.BM * s.BN / 64**2 * (store + (waves - 1) * np.where(hidden, cost.hidden_store + by_lanes, store))


def _memory(s: Schedule, m: Any, n: Any, k: Any, share: Any, t: Traits, cost: Costs) -> Any:
    """DRAM supplies each matrix at least once, and does best on one that only one cluster asks for."""
    (rows, cols), (down, across) = s.sides(m, n), s.grid(m, n)
    read = 2 * k * (rows * (1 + cost.again * np.log2(across)) + cols * (1 + cost.again * np.log2(down)))
    pairs = 2 * share  # two neighbouring multiprocessors have one way to memory
    uneven = 1 + cost.uneven * (np.ceil(pairs) / pairs - 1) * (pairs > 1)
    return cost.megabyte * t.batch * (read + t.c_bytes * m * n) / 1e6 * uneven


def schedules(
    m: int, n: int, k: int, multiprocessors: int, traits: Traits | None = None
) -> Iterator[Schedule]:
    """Every schedule worth considering."""
    worthy = table(m, n, k, multiprocessors, traits or Traits.of_dense(n, k))
    return itertools.starmap(Schedule, np.array(worthy).T.tolist())


def choose(m: int, n: int, k: int, multiprocessors: int, traits: Traits | None = None) -> Schedule:
    worthy = table(m, n, k, multiprocessors, traits or Traits.of_dense(n, k))
    best = microseconds(worthy, m, n, k, multiprocessors, traits).argmin()
    return Schedule(*(int(field[best]) for field in worthy))


def slowest(sharpness: float, *times: Any) -> Any:
    """The largest, with a soft corner: two limits that are nearly level get in each other's way."""
    return sum(time**sharpness for time in times) ** (1 / sharpness)
