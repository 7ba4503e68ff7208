"""The allocations of the emulated device, and reading and writing at any address that a program holds."""

import bisect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, Protocol

import numpy as np
import xxhash

from gemmbook.programs.failures import CallRefused
from gemmbook.programs.process import HostProcess

# Linux puts nothing of a program's here. No address is used twice, so a freed one is known for what it is.
_FIRST, _END = 1 << 43, 0x7000 << 32
_GAP = 1 << 27

MemoryKind = Literal["device", "managed", "pinned", "variable"]
Rows = tuple[int, int]  # the bytes in each, and from the start of one to the next


def fingerprint(data: np.ndarray) -> bytes:
    return xxhash.xxh3_128_digest(data.data)


@lru_cache
def _uniform(size: int, value: int) -> bytes:
    return fingerprint(np.full(size, value, np.uint8))


@dataclass(eq=False)
class MemoryBlock:
    """One allocation. The host can itself reach a managed or a pinned one. `frames` led to its making.

    `known` has the fingerprints of stretches of it, by offset and size, until something may have changed it.
    """

    address: int
    size: int
    kind: MemoryKind
    data: np.ndarray
    frames: tuple[int, ...] = ()
    name: str = ""
    freed: bool = False
    typed: np.ndarray | None = None  # `data` with its shape and type, where those are known
    known: dict[tuple[int, int], bytes] = field(default_factory=dict)
    device: int = 0  # the GPU that was current at its making

    @property
    def array(self) -> np.ndarray:
        return self.data if self.typed is None else self.typed

    @property
    def whole(self) -> tuple[int, int]:
        return 0, self.size

    def fingerprint(self, offset: int, size: int) -> bytes:
        found = self.known.get((offset, size)) or fingerprint(self.data[offset : offset + size])
        if self.kind == "device":  # the other kinds can change unseen
            self.known[offset, size] = found
        return found

    def __str__(self) -> str:
        kind = "device" if self.kind == "variable" else self.kind
        return f"{self.name or 'an allocation'} ({self.size:,} bytes of {kind} memory)"


class MemoryMisuse(Exception):
    """A call went past the end of an allocation, or used one that is not there. `{}` stands for `block`."""

    def __init__(self, message: str, block: MemoryBlock | None = None) -> None:
        super().__init__(message)
        self.block = block


class Observer(Protocol):
    """The work in hand, which is told what it reaches. A block of None is the host's own memory."""

    copies: list[tuple[int, int, int]]
    to_host: dict[int, np.ndarray]

    def note(
        self, block: MemoryBlock | None, address: int, size: int, writes: bool, rows: Rows | None
    ) -> None: ...

    def note_life(self, block: MemoryBlock, verb: str) -> None: ...

    def save(self, block: MemoryBlock, offset: int, size: int, is_plain: bool) -> None: ...


class DeviceMemory:
    """Device memory is in this process alone, so host code that touches it crashes, as with a GPU."""

    def __init__(self, process: HostProcess, capacity: int) -> None:
        self._process, self.capacity = process, capacity
        self._blocks: list[MemoryBlock] = []  # in order of address, the freed included
        self.live: dict[int, MemoryBlock] = {}
        self._next = _FIRST
        self.on_write: Callable[[int, np.ndarray], None] | None = None
        self.job: Observer | None = None

    @contextmanager
    def noted_by(self, job: Observer | None) -> Iterator[None]:
        outer, self.job = self.job, job
        try:
            yield
        finally:
            self.job = outer

    @property
    def extent(self) -> tuple[int, int]:
        """The start and the size of the addresses that allocations have."""
        return _FIRST, _END - _FIRST

    def free_bytes(self, device: int) -> int:
        return self.capacity - sum(block.size for block in self.live.values() if block.device == device)

    def allocate(
        self, size: int, kind: MemoryKind, frames: tuple[int, ...] = (), device: int = 0
    ) -> MemoryBlock:
        if size > self.free_bytes(device) or self._next + size > _END:
            raise CallRefused("MemoryAllocation", f"the device has no room for {size:,} bytes")
        try:
            data = np.zeros(size, np.uint8) if kind == "device" else self._process.share(self._next, size)
        except (MemoryError, OSError):
            raise CallRefused("MemoryAllocation", f"this machine has no room for {size:,} bytes") from None
        block = self.adopt(data, kind, frames=frames)
        block.device = device
        return block

    def adopt(
        self, data: np.ndarray, kind: MemoryKind, name: str = "", frames: tuple[int, ...] = ()
    ) -> MemoryBlock:
        block = self.live[self._next] = MemoryBlock(self._next, data.size, kind, data, frames, name)
        self._blocks.append(block)
        self._next += data.size + -data.size % _GAP + _GAP
        return block

    def free(self, block: MemoryBlock) -> None:
        if block.kind in ("managed", "pinned"):
            self._process.unshare(block.address, block.data)
        block.freed, block.data = True, np.empty(0, np.uint8)
        del self.live[block.address]

    def begin_life(self, block: MemoryBlock) -> None:
        """A stream has come to the allocation of a block. A graph does so at each launch."""
        if block.freed:
            block.freed, block.data, block.known = False, np.zeros(block.size, np.uint8), {}
            self.live[block.address] = block
        if self.job:
            self.job.note_life(block, "allocates")

    def end_life(self, block: MemoryBlock) -> None:
        """A stream has come to the freeing of a block."""
        self._locate(block.address, block.size, "frees")
        self.free(block)
        if self.job:
            self.job.note_life(block, "frees")

    def block_near(self, address: int) -> MemoryBlock | None:
        """The allocation that an address is in, or was meant for. None means that it is the host's."""
        after = bisect.bisect(self._blocks, address + _GAP // 2, key=lambda block: block.address)
        return self._blocks[after - 1] if after and address < self._next else None

    def view(self, address: int, size: int, verb: str, rows: Rows | None = None) -> np.ndarray:
        """Bytes that must lie within one allocation. A `verb` that starts with "reads" leaves them be.

        The work in hand is taken to read or write them all, or only the `rows` among them.
        """
        return self._view(address, size, verb, rows)

    def _view(
        self, address: int, size: int, verb: str, rows: Rows | None = None, is_plain: bool = False
    ) -> np.ndarray:
        block, offset = self._reach(address, size, verb, rows)
        if not verb.startswith("reads"):
            if self.job:
                self.job.save(block, offset, size, is_plain)
            for each in [block] if block.typed is None else self.live.values():  # users' arrays may overlap
                each.known.clear()
        return block.data[offset : offset + size]

    def fingerprint(self, address: int, size: int, verb: str, rows: Rows | None = None) -> bytes:
        block, offset = self._reach(address, size, verb, rows)
        return block.fingerprint(offset, size)

    def _reach(self, address: int, size: int, verb: str, rows: Rows | None = None) -> tuple[MemoryBlock, int]:
        block, offset = self._locate(address, size, verb)
        if self.job:
            self.job.note(block, address, size, not verb.startswith("reads"), rows)
        return block, offset

    def _locate(self, address: int, size: int, verb: str) -> tuple[MemoryBlock, int]:
        block = self.block_near(address)
        if block is None:
            what = f"the host pointer {address:#x}" if address else "a null pointer"
            raise MemoryMisuse(f"{verb} {size:,} bytes of device memory, but was given {what}")
        if block.freed:
            raise MemoryMisuse(f"{verb} {size:,} bytes of {{}}, which has been freed", block)
        offset = address - block.address
        if offset < 0 or offset + size > block.size:
            beyond = (
                f"{-offset:,} before its start"
                if offset < 0
                else f"{offset + size - block.size:,} past its end"
            )
            raise MemoryMisuse(f"{verb} {size:,} bytes at offset {offset:,} of {{}}: {beyond}", block)
        return block, offset

    def fill(self, address: int, size: int, value: int) -> None:
        """Timing loops clear a large buffer before each launch, to empty a GPU's cache."""
        block = self.live.get(address)
        known = block and block.known.get((0, size))
        if not known or known != _uniform(size, value):
            self._view(address, size, "writes", is_plain=True)[:] = value
        else:
            self._reach(address, size, "writes")

    def forget_contents(self) -> None:
        for block in self.live.values():
            block.known.clear()

    def read(self, address: int, size: int, on_device: bool = False) -> np.ndarray:
        if on_device or self.block_near(address):
            return self.view(address, size, "reads")
        self._check_host(address, size, "reads")
        return np.frombuffer(self._process.read(address, size), np.uint8)

    def write(self, address: int, data: np.ndarray, on_device: bool = False, seen: bool = True) -> None:
        """A write that is not `seen` is the emulator's own doing, and not the program's."""
        if self.on_write and seen:
            self.on_write(address, data)
        is_copy = bool(self.job and self.job.copies)
        if on_device or self.block_near(address):
            self._view(address, data.size, "writes", is_plain=is_copy)[:] = data
        else:
            self._check_host(address, data.size, "writes")
            if self.job and not is_copy:
                self.job.to_host[address] = data.copy()
            self._process.write(address, data.data)

    def copy(self, target: int, source: int, size: int, to_device: bool, from_device: bool) -> None:
        """Move bytes unchanged. The flags tell which sides must be the device's."""
        if self.job:
            self.job.copies.append((target, source, size))
        self.write(target, self.read(source, size, from_device), to_device)

    def _check_host(self, address: int, size: int, verb: str) -> None:
        if self.job:
            self.job.note(None, address, size, verb == "writes", None)
        start, length = self._process.heap_block(address)
        if start and (beyond := address + size - start - length) > 0:
            raise MemoryMisuse(
                f"{verb} {size:,} bytes at offset {address - start:,} of {length:,} bytes that the host "
                f"allocated: {beyond:,} past their end"
            )
