"""The constants of the model. Each is a latency or a rate that benchmarks/estimate/probes.py measures."""

from dataclasses import dataclass

from gemmbook.gpus import CARDS, H100, H200, Card, card


@dataclass(frozen=True)
class Machine:
    """Times are in cycles of the SMs' clock, unless their names say otherwise."""

    card: Card
    launch_seconds: float = 0.8e-6  # of an empty kernel in a graph
    fill_seconds: float = 0.13e-6  # more, to start a block on every SM
    block_interval: float = 151  # between the starts of blocks on one SM
    block_latency: float = 270  # from one block's end to the first instruction of the next

    branch_cycles: float = 5  # that a warp loses when it jumps
    barrier_latency: float = 12
    barrier_cycles: float = 2  # for each warp that arrives
    fence_latency: float = 670
    fence_cycles: float = 17  # of L1, for each warp
    special_cycles: float = 8  # a partition's, for an exponential, a reciprocal or a conversion
    special_latency: float = 17
    mma_cycles: float = 6.6  # a partition's, for m16n8k16
    mma_latency: float = 26
    wgmma_cycles_a_column: float = 0.6  # with every SM at it, which lowers the clock
    wgmma_latency: float = 60

    shared_latency: float = 23
    wavefront_cycles: float = 2  # of one partition, so it takes two to keep shared memory or L1 busy
    constant_cycles: float = 2  # for each distinct address
    constant_bytes: int = 2048  # the cache that is next to an SM
    uniform_lines: int = 4  # of 64 bytes, in each partition's cache for the constants that a whole warp reads
    constant_miss_cycles: float = 16
    constant_miss_latency: float = 72
    remote_latency: float = 182  # more, for the shared memory of another block of the cluster
    remote_cycles: tuple[float, float] = 2.0, 3.5  # for each sector there that is moved, or updated
    l1_bytes: int = 256 << 10  # with shared memory
    l1_latency: float = 33
    store_lines: int = 16  # that L1 holds back, in case further stores go to the same sectors
    store_window: float = 100  # for how long
    swap_cycles: float = 4  # of shared memory, for each turn of a compare-and-swap loop
    swap_latency: float = 70

    l2_latency: float = 277
    atomic_latency: float = 385
    handover_latency: float = 617  # from one block's store until another, which polls, has seen it
    l2_held_bytes: int = 32 << 20  # L2 has two halves, and keeps much in both
    # An SM sends a packet for each line that it reads and each sector that it writes, and receives sectors.
    # Each of these has two figures: the cycles on one SM's own port, and those when every SM is at it.
    packet_cycles: tuple[float, float] = 1.0, 2.0
    sector_cycles: tuple[float, float] = 0.26, 1.05
    atomic_cycles: tuple[float, float] = 1.0, 2.7  # for each sector
    slice_bytes: int = 512  # neighbouring addresses that go to one slice of L2
    slice_cycles: float = 1.25  # for a slice to write or update a sector
    float_atomic_cycles: float = 3.48  # between additions to one float

    dram_latency: float = 615  # at least
    dram_nearest_latency: float = 500  # at least, for a line that every SM asks for at once
    dram_jitter: float = 70  # the mean of what a read waits beyond that, on an idle GPU
    dram_crowding: float = 0.65  # that wait grows as 1 / (1 - this × how busy DRAM is)
    dram_bytes_a_second: float = 3.2e12
    dram_turnaround: float = 0.08  # the share of that which is lost where half the traffic is writes
    dram_burst_bytes: int = 64
    dram_lone_read_bytes: float = 96  # what a line costs at least, if its neighbours are not wanted
    dram_lone_write_bytes: float = 116
    dram_open_row: float = 0.75  # the share of those costs where a neighbour is wanted


MACHINES = {
    "h100": Machine(H100),
    "h200": Machine(
        H200,
        launch_seconds=0.63e-6,
        fill_seconds=0.07e-6,
        fence_latency=266,
        wgmma_cycles_a_column=0.615,
        l2_held_bytes=38 << 20,
        packet_cycles=(1.0, 1.72),
        sector_cycles=(0.26, 0.9),
        atomic_cycles=(1.0, 2.3),
        dram_bytes_a_second=4.6e12,
        dram_lone_read_bytes=117,
        dram_lone_write_bytes=155,
    ),
}


def machine_of(gpu: str) -> Machine:
    if gpu in CARDS:
        card(gpu, estimated=True)
    if gpu not in MACHINES:
        raise ValueError(f"gpu must be one of {', '.join(map(repr, MACHINES))}; got {gpu!r}")
    return MACHINES[gpu]
