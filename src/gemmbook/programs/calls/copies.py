"""Copying and setting memory, in one dimension or two."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gemmbook.programs.calls.allocation import is_page_locked
from gemmbook.programs.calls.estimates import count_operator
from gemmbook.programs.calls.peers import check_device
from gemmbook.programs.calls.registration import variable_at
from gemmbook.programs.calls.streams import enqueue
from gemmbook.programs.failures import DriverRefused, require
from gemmbook.programs.session import ProgramSession, Word, serves
from gemmbook.programs.timeline import Timeline
from gemmbook.programs.work import host_waits

TO_DEVICE, FROM_DEVICE, ON_DEVICE, DEFAULT = 1, 2, 3, 4  # cudaMemcpyKind
Extent = tuple[int, int, int]  # the bytes in a row, the rows in a slice, and the slices


class Pitched(NamedTuple):
    """One side of a copy. Its rows lie `pitch` bytes apart, and its slices so many `rows` apart."""

    address: int
    pitch: int
    rows: int = 0


def _runs(extent: Extent, *sides: Pitched) -> Iterator[tuple[int, ...]]:
    """The size of each run of bytes, and its address on each side. Rows with no gap between make one run."""
    width, height, depth = extent
    if all(side.pitch == width for side in sides):
        width, height = width * height, 1
        if all(side.rows == extent[1] for side in sides):
            width, depth = width * depth, 1
    for z, y in np.ndindex(depth, height) if width else ():
        yield width, *(side.address + (z * side.rows + y) * side.pitch for side in sides)


def stream_of(s: ProgramSession, word: int) -> int:
    """Only the asynchronous form of a call has the argument."""
    return word if "Async" in s.call.name else 0


def _side(s: ProgramSession, address: int) -> str:
    if block := s.memory.block_near(address):
        return "device" if block.kind == "variable" else block.kind
    return "pinned" if is_page_locked(s, address) else "pageable"


def _count(s: ProgramSession, extent: Extent, *sides: Pitched) -> None:
    """Only work within the GPU's memory has an estimated time."""
    if all(extent) and all(_side(s, side.address) in ("device", "managed") for side in sides):
        count_operator(s, len(sides) * math.prod(extent))


def copy_blocks(s: ProgramSession, target: int, source: int) -> bool:
    """Whether the current call returns only once its copy is over."""
    to, of = _side(s, target), _side(s, source)
    if "Async" not in s.call.name:
        return not to == of == "device"
    return to == "pageable" or {to, of} <= {"pinned", "pageable"}


def _follows_other_gpus(s: ProgramSession, *addresses: int) -> bool:
    """A plain call on another GPU's memory follows all work on the GPUs involved, and precedes the rest."""
    blocks = map(s.memory.block_near, addresses)
    devices = {block.device for block in blocks if block and block.kind in ("device", "variable")}
    if "Async" in s.call.name or "Node" in s.call.name or devices <= {s.device}:
        return False
    for device in devices | {s.device}:
        host_waits(s, s.unit(Timeline).all_on(device))
    return True


def check_direction(kind: int, side: int, reason: str) -> None:
    """For a copy whose one side is sure to be on the device. `side` is TO_DEVICE or FROM_DEVICE."""
    require(kind in (side, ON_DEVICE, DEFAULT), reason, "InvalidMemcpyDirection")


def copy_in_stream(
    s: ProgramSession, stream: int, target: Pitched, source: Pitched, extent: Extent, kind: int
) -> None:
    """CUDA tells its own memory by the address, so the `kind` matters only for the host's other memory."""
    width, height, depth = extent
    if all(extent):
        require(0 <= kind <= DEFAULT, f"{kind} is not a cudaMemcpyKind", "InvalidMemcpyDirection")
        require(
            width <= min(target.pitch, source.pitch),
            f"a row of {width:,} bytes is wider than its pitch",
            "InvalidPitchValue" if height * depth > 1 else "InvalidValue",
        )
    to_device = kind in (TO_DEVICE, ON_DEVICE) and not is_page_locked(s, target.address)
    from_device = kind in (FROM_DEVICE, ON_DEVICE) and not is_page_locked(s, source.address)

    def work() -> None:
        for size, to, of in _runs(extent, target, source):
            s.memory.copy(to, of, size, to_device, from_device)
        _count(s, extent, target, source)

    ends = target.address, source.address
    enqueue(s, stream, work, blocking=_follows_other_gpus(s, *ends) or copy_blocks(s, *ends))


@serves("cudaMemcpy2D", "cudaMemcpy2DAsync")
def copy_rows(
    s: ProgramSession,
    target: Word,
    target_pitch: Word,
    source: Word,
    source_pitch: Word,
    width: Word,
    height: Word,
    kind: int,
    stream: Word,
) -> None:
    sides = Pitched(target, target_pitch), Pitched(source, source_pitch)
    copy_in_stream(s, stream_of(s, stream), *sides, (width, height, 1), kind)


@serves("cudaMemcpy", "cudaMemcpyAsync")
def copy(s: ProgramSession, target: Word, source: Word, size: Word, kind: int, stream: Word) -> None:
    copy_rows(s, target, size, source, size, size, Word(1), kind, stream)


@serves("cudaMemcpyPeer", "cudaMemcpyPeerAsync")
def copy_between_gpus(
    s: ProgramSession, target: Word, to: int, source: Word, of: int, size: Word, stream: Word
) -> None:
    check_device(s, to, of)
    copy(s, target, source, size, ON_DEVICE, stream)


@serves("cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync")
def copy_to_symbol(
    s: ProgramSession, symbol: Word, source: Word, size: Word, offset: Word, kind: int, stream: Word
) -> None:
    if size:
        check_direction(kind, TO_DEVICE, "a symbol is on the device")
        copy(s, Word(variable_at(s, symbol).address + offset), source, size, kind, stream)


@serves("cudaMemcpyFromSymbol", "cudaMemcpyFromSymbolAsync")
def copy_from_symbol(
    s: ProgramSession, target: Word, symbol: Word, size: Word, offset: Word, kind: int, stream: Word
) -> None:
    if size:
        check_direction(kind, FROM_DEVICE, "a symbol is on the device")
        copy(s, target, Word(variable_at(s, symbol).address + offset), size, kind, stream)


def fill_in_stream(
    s: ProgramSession, stream: int, target: Pitched, extent: Extent, value: int, element: int = 1
) -> None:
    """Set each `element` bytes to the low ones of `value`."""
    width, height, depth = extent
    require(width <= target.pitch or height * depth < 2, f"a row of {width:,} bytes is wider than its pitch")
    is_locked = is_page_locked(s, target.address)

    def work() -> None:
        for size, address in _runs(extent, target):
            if element == 1 and not is_locked:
                s.memory.fill(address, size, value & 0xFF)
            else:
                data = np.full(size // element, value % 256**element, f"u{element}")
                s.memory.write(address, data.view(np.uint8), not is_locked)
        _count(s, extent, target)

    blocking = "Async" not in s.call.name and _side(s, target.address) != "device"
    enqueue(s, stream, work, blocking=_follows_other_gpus(s, target.address) or blocking)


@serves("cudaMemset2D", "cudaMemset2DAsync")
def set_rows(
    s: ProgramSession, target: Word, pitch: Word, value: int, width: Word, height: Word, stream: Word
) -> None:
    fill_in_stream(s, stream_of(s, stream), Pitched(target, pitch), (width, height, 1), value)


@serves("cudaMemset", "cudaMemsetAsync")
def set_bytes(s: ProgramSession, target: Word, value: int, size: Word, stream: Word) -> None:
    set_rows(s, target, size, value, size, Word(1), stream)


@serves(*(f"cuMemsetD{bits}{way}" for bits in (8, 16, 32) for way in ("", "Async")))
def set_elements(s: ProgramSession, target: Word, value: int, count: Word, stream: Word) -> None:
    """The driver's, with which CUTLASS fills a workspace."""
    element = 4 if "D32" in s.call.name else 2 if "D16" in s.call.name else 1
    if target % element:
        raise DriverRefused(f"the address must be a multiple of {element} bytes")
    size = count * element
    fill_in_stream(s, stream_of(s, stream), Pitched(target, size), (size, 1, 1), value, element)


@serves("A cuRAND call")
def store_random_numbers(s: ProgramSession, target: Word, source: Word, size: Word, stream: Word) -> None:
    """native/random.c has made them on the host."""
    numbers = np.frombuffer(s.process.read(source, size), np.uint8)
    enqueue(s, stream, lambda: s.memory.write(target, numbers, not is_page_locked(s, target)))
