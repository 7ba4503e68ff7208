"""The small interface that the GPU and the emulator both stand behind."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from gemmbook.compiler.program import Program
from gemmbook.emulator import Allocation
from gemmbook.errors import FaultKind

Dim3 = tuple[int, int, int]


class Address(NamedTuple):
    """A place in a device's memory, and the allocation that `owner` keeps alive.

    On a GPU `value` is the pointer. On the emulator it is an offset into `owner`, a NumPy array.
    """

    owner: Any
    value: int

    def plus(self, nbytes: int) -> "Address":
        return Address(self.owner, self.value + nbytes)


@dataclass(frozen=True)
class Tiling:
    """How TMA sees an array. Dimension 0 is the contiguous one; `strides` are the others', in bytes."""

    dtype: np.dtype
    dims: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int
    tf32: bool = False  # a load rounds float32 elements to TF32
    nan_fill: bool = False  # a load gives NaN beyond the edges, and not 0
    swizzle_unit: int = 16  # the bytes that the swizzle keeps together. A B200 also has 32
    padded: bool = False  # a load gives each 16 elements of 4 or 6 bits 16 bytes of shared memory


class MappedAddress(NamedTuple):
    address: Address
    tiling: Tiling


class StructBytes(NamedTuple):
    """A value that holds pointers: its bytes, and the offset, address and name of each pointer."""

    data: bytes
    pointers: tuple[tuple[int, Address, str], ...]


Argument = Address | MappedAddress | StructBytes | bytes


@dataclass(frozen=True)
class Launch:
    """A compiled kernel and the shape that it runs in."""

    program: Program
    grid: Dim3
    block: Dim3
    shared_bytes: int
    cluster: Dim3 | None = None  # for a kernel with no __cluster_dims__ of its own
    ignore: frozenset[FaultKind] = frozenset()  # the faults that the emulator lets pass
    cooperative: bool = False
    leaves_room: bool = False  # for the next kernel's shared memory, by making do with the smallest L1
    allocations: tuple[Allocation, ...] = ()  # on the emulator, the arrays that raw addresses may reach


class Device(Hashable, Protocol):
    kind: Literal["gpu", "emulator"]
    name: str
    arch: int
    multiprocessors: int

    def scratch(self, arrays: Sequence[tuple[tuple[int, ...], np.dtype]], stream: int) -> list[Address]:
        """Uninitialised memory for arrays of these shapes and types, which only one call's launches use."""

    def range_report(self) -> Address:
        """Where kernels report a value that is out of range. A later launch or wait raises it."""

    def bind(self, launch: Launch, args: Sequence[Argument]) -> Callable[[int], object]:
        """Prepare a launch. Each call of the result, with a stream, runs it."""

    def read_variable(self, program: Program, symbol: str) -> bytes:
        """The bytes of a `__device__` or `__constant__` variable, once earlier launches are over."""

    def write_variable(self, program: Program, symbol: str, data: bytes) -> None:
        """Set them, for later launches."""


def arrays_of(launch: Launch, args: Sequence[Argument]) -> list[tuple[str, np.ndarray]]:
    """All the memory that a launch on the emulator can reach, each piece with a name."""
    found = []
    for parameter, arg in zip(launch.program.parameters, args, strict=True):
        if isinstance(arg, StructBytes):
            found += [(name, address.owner) for _, address, name in arg.pointers]
        elif isinstance(arg, Address | MappedAddress):
            found.append((parameter.name, (arg if isinstance(arg, Address) else arg.address).owner))
    found += [(each.name or "an array", each.array) for each in launch.allocations]
    return [(name, array) for name, array in found if array.size]
