"""The descriptors by which `wgmma` and `tcgen05` find a matrix in shared memory.

A matrix is made of groups of 8 lines. A line runs along the major dimension, and is as long as the swizzle's
span, or one chunk with no swizzle. The descriptor's two offsets lead to the next group of lines and to the
next stretch of the major dimension. The two families differ in how they name the swizzle.
"""

from typing import Any

from gemmbook.emulator.batch import Batch
from gemmbook.emulator.instructions.tma import swizzle, swizzle_of_loads
from gemmbook.emulator.jit import I32s, host, inline, native
from gemmbook.emulator.jit.values import where
from gemmbook.emulator.races import BACKGROUND, CHUNK, shadow_of, stamp_now
from gemmbook.emulator.regions import Region
from gemmbook.emulator.tensor_memory import pipeline_agent

_UNITS_OF_32 = 1  # among tcgen05's swizzles. Its groups have 4 lines


@inline
def list_chunks(
    chunks: I32s, descriptor: int, span: int, unit: Any, lines: int, line_bytes: int, mn_major: bool
) -> tuple[int, int, int]:
    """Put the address of each 16 bytes in `chunks`, line by line. Gives their count, start and end."""
    start, leading, stride = [(descriptor >> shift & 0x3FFF) * CHUNK for shift in (0, 16, 32)]
    width, is_swapped, group = max(span, CHUNK), mn_major and not span, 128 // unit
    next_group, next_stretch = where(is_swapped, leading, stride), where(is_swapped, stride, leading)
    count, low, high, shift = 0, 1 << 30, 0, (width - 1).bit_count()
    for line in range(lines):
        first = start + line // group * next_group + line % group * width
        for along in range(0, line_bytes, CHUNK):
            address = first + (along >> shift) * next_stretch + (along & width - 1)
            chunks[count] = swizzle(address, span, descriptor >> 49 & 7, unit)
            low, high, count = min(low, chunks[count]), max(high, chunks[count]), count + 1
    return count, low, high + CHUNK


@native
def read_matrix(
    m: Batch, lane: int, block: int, descriptor: int, lines: int, line_bytes: int, way: int, chunks: I32s
) -> Region:
    """Check and note a `tcgen05` instruction's reads in a block, and leave their positions in `chunks`.

    `way` has those of the flags below that apply.
    """
    layout = descriptor >> 61 & 7
    if descriptor >> 46 & 7 != 1 or layout in (3, 5, 7):
        raise _malformed(m, lane, descriptor)
    if descriptor >> 52 & 1 or (layout and descriptor >> 49 & 7):
        raise _lacking(m)
    if (layout == _UNITS_OF_32) != (way & MN_MAJOR != 0 and way & OF_WORDS != 0):
        raise _wrong_units(m, lane)
    span, unit = 256 >> (layout + 1 >> 1) & 0xFF, 32 if layout == _UNITS_OF_32 else CHUNK
    count, low, end = list_chunks(chunks, descriptor, span, unit, lines, line_bytes, way & MN_MAJOR != 0)
    region = Region.null()
    for number in range(m.shared_count):
        if m.shared[number].address <= (descriptor & 0x3FFF) * CHUNK:
            region = m.shared[number]
    if not region or low < region.address or end > region.address + region.size:
        raise _overrun(m, lane, descriptor, region, low, end, way)
    shadow, stamp = shadow_of(m, region), stamp_now(m) | BACKGROUND | pipeline_agent(m, lane >> 5)
    for chunk in range(count):
        chunks[chunk] += block * region.pitch - region.address
        shadow.read_in_background(m, lane, chunks[chunk], stamp, way & PADDED != 0)
    site = shadow.site_of_write(chunks[0])
    loaded = swizzle_of_loads(m, site)
    if way & (IS_A | IS_B) and loaded > 0 and loaded != span + unit:
        raise _other_swizzle(m, lane, site, loaded, span + unit, way)
    return region


IS_A, IS_B, MN_MAJOR, PADDED, OF_WORDS = 1, 2, 4, 8, 16


def _its(way: int) -> str:
    return "Its descriptor" + (" of A" if way & IS_A else " of B" if way & IS_B else "")


@host
def _malformed(m: Batch, lane: int, descriptor: int) -> Exception:
    return m.fault(
        "out-of-bounds",
        f"Its matrix descriptor, {descriptor % 2**64:#018x}, is not one of tcgen05's. Bits 46 to 48 must "
        "hold 1, and bits 61 to 63 the swizzle: 0 for none, 2 for 128 bytes, 4 for 64 and 6 for 32.\n"
        "Likely mistake: it was made for wgmma.",
        lane,
    )


@host
def _lacking(m: Batch) -> Exception:
    return m.lacks(f"`{m.instruction.opcode}` with a base offset or an absolute leading address")


@host
def _wrong_units(m: Batch, lane: int) -> Exception:
    return m.fault(
        "out-of-bounds",
        "Bits 61 to 63 of a matrix descriptor must hold 1, the swizzle of 32-byte units, for an MN-major "
        "input in TF32, and for no other input.\nLikely mistake: the swizzle is numbered as for wgmma. Here "
        "it is 2 for 128 bytes, 4 for 64 and 6 for 32.",
        lane,
    )


@host
def _overrun(m: Batch, lane: int, descriptor: int, region: Region, low: int, end: int, way: int) -> Exception:
    start, leading, stride = ((descriptor >> shift & 0x3FFF) * CHUNK for shift in (0, 16, 32))
    where = f"starts at address {start:,}, which is in no shared array"
    if region and start < region.address + region.size:
        where = (
            f"reaches from byte {low - region.address:,} to byte {end - 1 - region.address:,} of the shared "
            f"array `{region.name}`, which has {region.size:,}"
        )
    return m.fault(
        "out-of-bounds",
        f"{_its(way)} gives a tile that {where}. Its leading offset is {leading:,} bytes, and its stride "
        f"{stride:,}.\nLikely mistake: the address or an offset is wrong, or is not divided by 16. Or the "
        "instruction's M or N is more than the tile has, or the launch has too little shared memory.",
        lane,
    )


def _swizzle_named(form: int) -> str:
    span, unit = form - (form & -form), form & -form
    return f"a swizzle of {span} bytes{' in 32-byte units' * (unit == 32)}" if span else "no swizzle"


@host
def _other_swizzle(m: Batch, lane: int, site: int, loaded: int, wanted: int, way: int) -> Exception:
    line = m.launch.history.sites[site].line
    return m.fault(
        "out-of-bounds",
        f"{_its(way)} has {_swizzle_named(wanted)}, but the TMA load on line {line} stored the tile with "
        f"{_swizzle_named(loaded)}.{m.launch.quote(line)}\nLikely mistake: the descriptor and the tensor map "
        "disagree. Bits 61 to 63 hold 0 for no swizzle, 2 for 128 bytes, 4 for 64 and 6 for 32.",
        lane,
    )
