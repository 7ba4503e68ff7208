"""The order in which persistent blocks take tiles: `JobOrder`, in kernels/include/attention/jobs.cuh."""

from typing import NamedTuple

import numpy as np

from gemmbook.ops.attention.heads import Heads
from gemmbook.ops.matmul.workload import words
from gemmbook.plan.operands import ceil_div

_L2_SHARE = 24 << 20  # the bytes of the heads that may be in use at once, and still be found in L2
_START = 1.0  # the steps that starting and finishing a tile take
_TRIED = 12  # numbers of last heads
_MOST_SIMULATED = 20_000  # jobs. With more, the last round is too small a part of the time to matter


class JobOrder(NamedTuple):
    """For `all_heads` of the batch, each of so many `tiles`. `time` is the work of the busiest block."""

    all_heads: int
    tiles: int
    paired: bool
    last_heads: int
    time: float

    @property
    def in_head(self) -> int:
        return ceil_div(self.tiles, 2) if self.paired else self.tiles

    @property
    def early_jobs(self) -> int:
        return (self.all_heads - self.last_heads) * self.in_head

    @property
    def jobs(self) -> int:
        return self.early_jobs + self.last_heads * self.tiles

    def fields(self, heads: int, group: int) -> list[int]:
        divisors = words([self.in_head, max(self.last_heads, 1), heads, group])
        return [
            *divisors,
            self.jobs,
            self.tiles,
            self.paired,
            self.early_jobs,
            self.all_heads - self.last_heads,
        ]


def query_order(heads: Heads, rows: int, keys: int, blocks: int) -> JobOrder:
    """For tiles of so many `rows` of queries, which take so many `keys` at a step."""
    first_sees = np.arange(0, heads.queries, rows) + heads.first_sees
    ends = np.minimum(first_sees + rows - 1, heads.keys)
    begins = np.maximum(first_sees - heads.window, 0) if heads.window else 0
    steps = ceil_div(np.maximum(ends - begins, 1), keys)
    head_bytes = 2 * heads.reach * (heads.width + heads.value_width) // heads.group
    return _best_order(steps[None] + _START, heads.count, head_bytes, blocks)


def key_order(heads: Heads, rows: int, queries: int, blocks: int, shares: int = 1) -> JobOrder:
    """For tiles of so many `rows` of keys, the last first, which take so many `queries` at a step.

    Each tile is so many `shares`, among which its group's heads are divided.
    """
    in_share = np.diff(np.arange(shares + 1) * heads.group // shares)
    first_seen_by = np.arange(0, heads.keys, rows)[::-1] - heads.first_sees + 1
    ends = (
        np.minimum(first_seen_by + rows - 1 + heads.window, heads.queries) if heads.window else heads.queries
    )
    steps = ceil_div(np.maximum(ends - np.maximum(first_seen_by, 0), 0), queries)
    head_bytes = 2 * heads.queries * (heads.width + heads.value_width)  # a job reads one head at a time
    count = heads.count // heads.group * shares
    return _best_order(np.outer(in_share, steps) + _START, count, head_bytes, blocks)


def _best_order(costs: np.ndarray, count: int, head_bytes: int, blocks: int) -> JobOrder:
    """A row of `costs` has the work in each of a head's tiles, from the shortest.

    The `count` heads take those rows in turn. All of a head's tiles read its `head_bytes`.
    """
    tiles, paired = costs.shape[1], bool(costs[0, 0] != costs[0, -1])
    if count * tiles > _MOST_SIMULATED:
        return JobOrder(count, tiles, paired, 0, count * tiles * costs.mean() / blocks)
    costs = np.resize(costs, (count, tiles))
    early = longest_first = costs[:, ::-1]
    if paired:
        early = longest_first[:, : ceil_div(tiles, 2)].copy()
        early[:, tiles % 2 :] += costs[:, : tiles // 2]

    def simulated(last_heads: int) -> JobOrder:
        jobs = np.concatenate([early[: count - last_heads], longest_first[count - last_heads :].T], axis=None)
        rounds = np.concatenate([jobs, np.zeros(-len(jobs) % (2 * blocks))]).reshape(-1, 2, blocks).sum(0)
        return JobOrder(count, tiles, paired, last_heads, (rounds[0] + rounds[1, ::-1]).max())

    most = min(count, max(_L2_SHARE // max(head_bytes, 1), 1), ceil_div(6 * blocks, tiles)) * paired
    orders = map(simulated, sorted({most * n // _TRIED for n in range(_TRIED + 1)}))
    return min(orders, key=lambda order: order.time)
