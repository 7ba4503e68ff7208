"""What each GPU is: the limits and features of a compute capability, and the size and speed of a named card.

Code asks a record what a GPU has, and never compares its number. The figures are those of NVIDIA's
occupancy calculator and data sheets. On a GPU, tests/test_gpus.py compares them with what the driver says.
"""

from dataclasses import dataclass, replace
from typing import Literal

Feature = Literal[
    "bfloat16",  # on the tensor cores
    "tf32",
    "cp.async",
    "tile",  # runs CUDA Tile code
    "fp8",
    "tma",
    "clusters",
    "wgmma",
    "tcgen05",
]

# The same on every GPU.
WARP = 32
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024  # in a block
REGISTERS_PER_SM = 65536
PARTITIONS = 4  # of an SM. Each has its own registers and warp scheduler
DEFAULT_SHARED_BYTES = 48 << 10  # what a block may use without opting in to more
TENSOR_MEMORY_LANES = 128  # where there is tensor memory. Each holds a row of a block's tile

LEAST_SECONDS = 1.3e-6  # of any launch
_REACHED = 0.8  # the share of the peak, of bandwidth or of FLOPs, that a library's operator is given
_FLOPS_A_CYCLE = {1: 8192, 2: 4096, 4: 2048, None: 256}  # of an SM's tensor cores by bytes, and without them


@dataclass(frozen=True)
class Architecture:
    """What all GPUs of one compute capability share. `arch` is 90 for sm_90."""

    arch: int
    threads_per_sm: int
    blocks_per_sm: int
    shared_bytes_per_sm: int
    features: frozenset[Feature]
    reserved_shared_bytes: int = 1024  # the system's part of each block's shared memory
    shared_granularity: int = 128

    def has(self, feature: Feature) -> bool:
        return feature in self.features

    @property
    def max_shared_bytes(self) -> int:
        """The most shared memory that one block may ask for."""
        return self.shared_bytes_per_sm - self.reserved_shared_bytes

    def resident_warps(self, registers: int) -> int:
        """How many warps an SM holds, at that many registers a thread. They are handed out in eights."""
        each = WARP * _round_up(max(registers, 1), 8)
        return min(self.threads_per_sm // WARP, PARTITIONS * (REGISTERS_PER_SM // PARTITIONS // each))

    def resident_blocks(self, threads: int, registers: int, shared_bytes: int) -> int:
        """How many blocks an SM holds at once."""
        memory = _round_up(shared_bytes + self.reserved_shared_bytes, self.shared_granularity)
        by_warps = self.resident_warps(registers) // -(-threads // WARP)
        return min(self.blocks_per_sm, by_warps, self.shared_bytes_per_sm // max(memory, 1))


@dataclass(frozen=True, kw_only=True)
class Card(Architecture):
    """One product. `name` is what the driver calls it, and the clocks are its highest."""

    name: str
    multiprocessors: int
    clock_hz: float
    l2_bytes: int
    memory_bytes: int
    memory_clock_hz: float
    memory_bus_bits: int
    is_timed: bool = True  # whether the estimator has a model of it

    @property
    def memory_bandwidth(self) -> float:
        """The peak, in bytes a second."""
        return 2 * self.memory_clock_hz * self.memory_bus_bits / 8

    def operator_seconds(self, nbytes: int, flops: float = 0, tensor_core_bytes: int | None = None) -> float:
        """A rough time for a copy or a library's own operator, whose kernels the estimator cannot see.

        `tensor_core_bytes` is the size of its elements, if it uses the tensor cores.
        """
        peak = self.multiprocessors * self.clock_hz * _FLOPS_A_CYCLE[tensor_core_bytes]
        return LEAST_SECONDS + max(nbytes / self.memory_bandwidth, flops / peak) / _REACHED


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


_AMPERE: frozenset[Feature] = frozenset({"bfloat16", "tf32", "cp.async", "tile"})
_ADA: frozenset[Feature] = _AMPERE | {"fp8"}
_FROM_HOPPER: frozenset[Feature] = _ADA | {"tma", "clusters"}

ARCHITECTURES = {
    each.arch: each
    for each in [
        Architecture(75, 1024, 16, 64 << 10, frozenset(), reserved_shared_bytes=0, shared_granularity=256),
        Architecture(80, 2048, 32, 164 << 10, _AMPERE),
        Architecture(86, 1536, 16, 100 << 10, _AMPERE),
        Architecture(87, 1536, 16, 164 << 10, _AMPERE),
        Architecture(89, 1536, 24, 100 << 10, _ADA),
        Architecture(90, 2048, 32, 228 << 10, _FROM_HOPPER | {"wgmma"}),
        Architecture(100, 2048, 32, 228 << 10, _FROM_HOPPER | {"tcgen05"}),
        Architecture(103, 2048, 32, 228 << 10, _FROM_HOPPER | {"tcgen05"}),
        Architecture(110, 1536, 24, 228 << 10, _FROM_HOPPER | {"tcgen05"}),
        Architecture(120, 1536, 24, 100 << 10, _FROM_HOPPER),
    ]
}
OLDEST_ARCH = min(ARCHITECTURES)

H100 = Card(
    **vars(ARCHITECTURES[90]),
    name="NVIDIA H100 80GB HBM3",
    multiprocessors=132,
    clock_hz=1.98e9,
    l2_bytes=50 << 20,
    memory_bytes=80 << 30,
    memory_clock_hz=2.619e9,
    memory_bus_bits=5120,
)
H200 = replace(
    H100,
    name="NVIDIA H200",
    l2_bytes=60 << 20,
    memory_bytes=141 << 30,
    memory_clock_hz=3.201e9,
    memory_bus_bits=6016,
)
B200 = Card(
    **vars(ARCHITECTURES[100]),
    name="NVIDIA B200",
    multiprocessors=148,
    clock_hz=1.965e9,
    l2_bytes=253 << 19,  # 126.5 MiB
    memory_bytes=182_631 << 20,
    memory_clock_hz=3.996e9,
    memory_bus_bits=7680,
    is_timed=False,
)
CARDS = {"h100": H100, "h200": H200, "b200": B200}


def architecture(arch: int) -> Architecture:
    """The record of a compute capability. One that is not listed is given only what is safe to assume."""
    if arch in ARCHITECTURES:
        return ARCHITECTURES[arch]
    if arch < OLDEST_ARCH:
        raise ValueError(f"gemmbook needs sm_{OLDEST_ARCH} or later; got sm_{arch}")
    before = ARCHITECTURES[max(known for known in ARCHITECTURES if known < arch)]
    smallest = ARCHITECTURES[86] if before.features else before
    return replace(smallest, arch=arch, features=before.features & _FROM_HOPPER)


def first_with(feature: Feature) -> int:
    """The oldest compute capability that has a feature."""
    return min(arch for arch, each in ARCHITECTURES.items() if each.has(feature))


def card(name: str, estimated: bool = False) -> Card:
    """The record of "h100", "h200" or "b200". If its times are to be `estimated`, it must have been timed."""
    if name not in CARDS:
        raise ValueError(f"gpu must be one of {', '.join(map(repr, CARDS))}; got {name!r}")
    if estimated and not CARDS[name].is_timed:
        raise ValueError(
            f"There is no estimate for a {name.upper()}, since none has been timed for the model."
        )
    return CARDS[name]
