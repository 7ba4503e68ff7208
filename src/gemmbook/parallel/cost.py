"""A cost model that predicts how an MLP block scales, from measured kernels and stated links.

Nothing here has been checked against a run on several GPUs. It counts the two products and the all-reduce,
one after the other, and leaves out GELU, the biases and the host's time. Times are in milliseconds.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gemmbook.parallel.shards import shard_sizes

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Link:
    """What one GPU can send, in GB/s, and the microseconds that one step of a ring takes when empty."""

    name: str
    gbps: float
    latency_us: float

    def __post_init__(self) -> None:
        if not (self.gbps > 0 and self.latency_us >= 0):
            raise ValueError(f"a link needs a positive speed, and a latency of at least 0; got {self}")

    def ring_ms(self, nbytes: float, ranks: int) -> float:
        """An all-reduce of `nbytes`: twice round the ring, a shard at each step."""
        return 2 * (ranks - 1) * (self.latency_us / 1e3 + nbytes / ranks / self.gbps / 1e6)


# The speeds are the rated ones, in one direction. The latencies are assumptions.
NVLINK = Link("NVLink 4", 450, 1)
PCIE = Link("PCIe 5 ×16", 64, 3)
INFINIBAND = Link("InfiniBand NDR", 50, 5)


@dataclass(frozen=True)
class Cluster:
    """Nodes whose GPUs are joined by `inside`. Each GPU has a link of its own, `between`, to other nodes."""

    inside: Link = NVLINK
    between: Link = INFINIBAND
    gpus_per_node: int = 8

    def __post_init__(self) -> None:
        if self.gpus_per_node < 1:
            raise ValueError(f"a node has at least one GPU; got {self.gpus_per_node}")

    def all_reduce_ms(self, nbytes: float, ranks: int) -> float:
        """Reduce-scatter in each node, all-reduce each shard across the nodes, and all-gather in each."""
        local = min(ranks, self.gpus_per_node)
        if ranks < 1 or ranks % local:
            raise ValueError(f"ranks must be 1 to {self.gpus_per_node}, or fill whole nodes; got {ranks}")
        return self.inside.ring_ms(nbytes, local) + self.between.ring_ms(nbytes / local, ranks // local)


@dataclass(frozen=True)
class Block:
    """An MLP block that takes `tokens` vectors from `width` elements to `hidden`, and back."""

    name: str
    tokens: int
    width: int
    hidden: int

    def product(self, ranks: int) -> Shape:
        """M, N and K of the column-parallel product, on the rank with the largest shard."""
        return self.tokens, shard_sizes(self.hidden, ranks)[0], self.width

    def second_product(self, ranks: int) -> Shape:
        """The same for the row-parallel product, whose result is float32."""
        tokens, hidden, width = self.product(ranks)
        return tokens, width, hidden

    @property
    def reduced_bytes(self) -> int:
        """The size of the float32 sums that the ranks all-reduce."""
        return 4 * self.tokens * self.width


# The blocks and counts for which the book has recorded the products.
GPT2 = Block("GPT-2", 2048, 768, 3072)
GPT3 = Block("GPT-3", 2048, 12288, 49152)
RANKS = (1, 2, 4, 8, 16, 32)
SHAPES = [block.product(ranks) for block in (GPT2, GPT3) for ranks in RANKS]
SECOND_SHAPES = [block.second_product(ranks) for block in (GPT2, GPT3) for ranks in RANKS]


class Prediction(NamedTuple):
    ranks: int
    compute_ms: float
    communication_ms: float
    speedup: float  # over one GPU


def predict(
    block: Block,
    ranks: int,
    cluster: Cluster,
    measured_ms: Mapping[Shape, float],
    second_ms: Mapping[Shape, float] | None = None,
) -> Prediction:
    """`measured_ms` has one GPU's time for `block.product(ranks)` and for `block.product(1)`.

    `second_ms` has the same for `block.second_product`. Without it, the two are taken to last as long.
    """

    def compute_ms(count: int) -> float:
        first = _time_of(block.product(count), measured_ms)
        return first + (first if second_ms is None else _time_of(block.second_product(count), second_ms))

    communication = cluster.all_reduce_ms(block.reduced_bytes, ranks)
    compute = compute_ms(ranks)
    return Prediction(ranks, compute, communication, compute_ms(1) / (compute + communication))


def _time_of(shape: Shape, measured_ms: Mapping[Shape, float]) -> float:
    if shape not in measured_ms:
        raise ValueError(f"no time was given for the product {shape}; `measure.bench` times it")
    return measured_ms[shape]
