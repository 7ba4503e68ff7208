"""Allocating and freeing: device, managed, pinned and pitched memory."""

from collections.abc import Callable, Iterable

import psutil

from gemmbook.programs.calls.captures import refuse_unsafe
from gemmbook.programs.calls.peers import check_device
from gemmbook.programs.calls.streams import enqueue, order_of, use
from gemmbook.programs.failures import CallRefused, check_flags, require
from gemmbook.programs.host_access import PageLocked, forget
from gemmbook.programs.memory import MemoryBlock, MemoryKind
from gemmbook.programs.session import ProgramSession, Word, serves
from gemmbook.programs.timeline import Timeline
from gemmbook.programs.work import Node, host_waits, wait_for_device

_PITCH = 512
_FIRST_POOL = 0x100  # the handle of device 0's
_LAST_POOL_ATTRIBUTE = 8
_ATTACH_GLOBAL, _ATTACH_HOST = 1, 2
_HOST_FLAGS, _REGISTER_FLAGS, _MAPPED = 7, 15, 2
_MEMORY_TYPES = {"pinned": 1, "device": 2, "variable": 2, "managed": 3}  # cudaMemoryType


class HostFlags(dict[int, int]):
    """Those of each pinned allocation."""


class GraphMemory:
    """The blocks that graphs allocate, by the work that does so, and those that a launch has allocated."""

    def __init__(self) -> None:
        self.blocks: dict[Callable[[], None], MemoryBlock] = {}
        self.launched: set[MemoryBlock] = set()

    def check_freed(self, s: ProgramSession, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if (block := self.blocks.get(node.work)) and block in self.launched and not block.freed:
                raise CallRefused(
                    "InvalidValue",
                    f"the graph's last launch allocated {s.describe(block)}, which has not been freed. Free "
                    "it, or instantiate with cudaGraphInstantiateFlagAutoFreeOnLaunch",
                    s.place("It is allocated at", node.call),
                )


def _allocate(s: ProgramSession, out: int, size: int, kind: MemoryKind) -> MemoryBlock | None:
    if not out:
        raise CallRefused("InvalidValue", "it takes the address of a pointer, and was given null")
    block = s.memory.allocate(size, kind, s.call.frames, s.device) if size else None
    s.process.put(out, "Q", block.address if block else 0)
    return block


def _to_free(s: ProgramSession, address: int, *kinds: MemoryKind) -> MemoryBlock:
    block = s.memory.block_near(address)
    if block is None:
        raise CallRefused("InvalidValue", f"{address:#x} is a host pointer that CUDA did not allocate")
    if block.freed:
        raise CallRefused("InvalidValue", f"{s.describe(block)} has already been freed")
    if block.address != address or block.kind not in kinds:
        raise CallRefused("InvalidValue", f"it cannot free {s.describe(block)} by this pointer")
    return block


def _free(s: ProgramSession, address: int, *kinds: MemoryKind) -> None:
    refuse_unsafe(s, "Free it after cudaStreamEndCapture")
    if address:
        block = _to_free(s, address, *kinds)
        wait_for_device(s)
        if block.device != s.device:
            host_waits(s, s.unit(Timeline).all_on(block.device))
        s.memory.free(block)
        forget(s, Word(address), Word(block.size))


@serves("cudaMalloc")
def malloc(s: ProgramSession, out: Word, size: Word) -> None:
    refuse_unsafe(s, "Move it before cudaStreamBeginCapture, or use cudaMallocAsync")
    _allocate(s, out, size, "device")


def _check_pool(s: ProgramSession, pool: int) -> None:
    require(0 <= pool - _FIRST_POOL < s.options.gpu_count, f"{pool:#x} is not a memory pool")


@serves("cudaDeviceGetDefaultMemPool", "cudaDeviceGetMemPool")
def get_pool(s: ProgramSession, out: Word, device: int) -> None:
    check_device(s, device)
    s.process.put(out, "Q", _FIRST_POOL + device)


@serves("cudaMemPoolSetAttribute", "cudaMemPoolTrimTo")
def tune_pool(s: ProgramSession, pool: Word, attribute: int) -> None:
    """These bear only on speed."""
    _check_pool(s, pool)
    require(
        "Trim" in s.call.name or 0 < attribute <= _LAST_POOL_ATTRIBUTE, f"a pool has no attribute {attribute}"
    )


@serves("cudaMallocAsync", "cudaMallocFromPoolAsync")
def malloc_in_stream(s: ProgramSession, out: Word, size: Word, pool: Word) -> None:
    has_pool = "Pool" in s.call.name
    stream, graphs = s.call.words[2 + has_pool], s.unit(GraphMemory)
    if has_pool:
        _check_pool(s, pool)
    if not (capture := use(s, stream)):
        refuse_unsafe(s, "Give it the captured stream")
    if not (block := _allocate(s, out, size, "device")):
        return
    block.device = pool - _FIRST_POOL if has_pool else order_of(s, stream).device

    def work() -> None:
        s.memory.begin_life(block)
        if capture:
            graphs.launched.add(block)

    if capture:
        graphs.blocks[work] = block
    enqueue(s, stream, work)


@serves("cudaFreeAsync")
def free_in_stream(s: ProgramSession, address: Word, stream: Word) -> None:
    if address:
        block = _to_free(s, address, "device", "managed")
        require(block.kind == "device", "managed memory is freed by cudaFree", "NotSupported")
        require(
            not use(s, stream) or block in s.unit(GraphMemory).blocks.values(),
            "a graph can free only what a graph allocates. Free it after cudaStreamEndCapture",
        )
        enqueue(s, stream, lambda: s.memory.end_life(block))


@serves("cudaMallocManaged")
def malloc_managed(s: ProgramSession, out: Word, size: Word, flags: int) -> None:
    refuse_unsafe(s)
    require(flags in (_ATTACH_GLOBAL, _ATTACH_HOST), "its flag is cudaMemAttachGlobal or cudaMemAttachHost")
    _allocate(s, out, size, "managed")


@serves("cudaMallocHost", "cudaHostAlloc")
def malloc_host(s: ProgramSession, out: Word, size: Word, flags: int) -> None:
    refuse_unsafe(s)
    flags = flags if s.call.name == "cudaHostAlloc" else 0
    check_flags(flags, _HOST_FLAGS)
    if block := _allocate(s, out, size, "pinned"):
        s.unit(HostFlags)[block.address] = flags


def allocate_rows(s: ProgramSession, out: int, width: int, rows: int) -> int:
    """Gives their pitch."""
    refuse_unsafe(s)
    pitch = width + -width % _PITCH if rows else 0
    _allocate(s, out, pitch * rows, "device")
    return pitch


@serves("cudaMallocPitch")
def malloc_pitch(s: ProgramSession, out: Word, out_pitch: Word, width: Word, height: Word) -> None:
    s.process.put(out_pitch, "Q", allocate_rows(s, out, width, height))


@serves("cudaFree")
def free(s: ProgramSession, address: Word) -> None:
    _free(s, address, "device", "managed")


@serves("cudaFreeHost")
def free_host(s: ProgramSession, address: Word) -> None:
    _free(s, address, "pinned")


@serves("cudaHostRegister")
def host_register(s: ProgramSession, address: Word, size: Word, flags: int) -> None:
    refuse_unsafe(s)
    check_flags(flags, _REGISTER_FLAGS)
    require(address and size and not s.memory.block_near(address), "it takes some of the host's own memory")
    if any(
        start < address + size and address < start + length for start, length in s.unit(PageLocked).items()
    ):
        raise CallRefused("HostMemoryAlreadyRegistered", "this memory is registered already")
    s.unit(PageLocked)[address] = size


@serves("cudaHostUnregister")
def host_unregister(s: ProgramSession, address: Word) -> None:
    is_inside = is_page_locked(s, address) and address not in s.unit(PageLocked)
    require(address and not is_inside and not s.memory.block_near(address), "it takes the registered address")
    if s.unit(PageLocked).pop(address, None) is None:
        raise CallRefused("HostMemoryNotRegistered", "this memory is not registered")
    wait_for_device(s)


def is_page_locked(s: ProgramSession, address: int) -> bool:
    return any(0 <= address - start < size for start, size in s.unit(PageLocked).items())


def _check_pinned(s: ProgramSession, address: int) -> MemoryBlock | None:
    block = s.memory.block_near(address)
    is_pinned = block.kind == "pinned" and not block.freed if block else is_page_locked(s, address)
    require(is_pinned, "this memory is neither pinned nor registered")
    return block


@serves("cudaHostGetDevicePointer")
def device_pointer(s: ProgramSession, out: Word, address: Word, flags: int) -> None:
    check_flags(flags, 0)
    _check_pinned(s, address)
    s.process.put(out, "Q", address)


@serves("cudaHostGetFlags")
def host_flags(s: ProgramSession, out: Word, address: Word) -> None:
    block = _check_pinned(s, address)
    s.process.put(out, "I", _MAPPED | (s.unit(HostFlags)[block.address] if block else 0))


@serves("cudaPointerGetAttributes")
def pointer_attributes(s: ProgramSession, out: Word, address: Word) -> None:
    block = s.memory.block_near(address)
    kind = _MEMORY_TYPES[block.kind] if block and not block.freed else int(is_page_locked(s, address))
    device = (block.device if block else s.device) if kind else -2
    s.process.put(out, "iiQQ", kind, device, address if kind else 0, 0 if kind == 2 else address)


@serves("cudaMemGetInfo")
def memory_info(s: ProgramSession, free: Word, total: Word) -> None:
    """A program may take all that is free, and as much again on the host, so this machine must have room."""
    available = min(s.memory.free_bytes(s.device), psutil.virtual_memory().available // 8)
    for out, size in (free, available), (total, s.memory.capacity):
        if out:
            s.process.put(out, "Q", size)
