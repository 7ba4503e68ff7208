"""How threads share a row: the numbers that kernels/include/rows/row_share.cuh is compiled with."""

from collections.abc import Sequence
from typing import NamedTuple

from gemmbook.plan.operands import View, ceil_div, round_up

MOST_THREADS, MOST_VALUES = 1024, 32  # a block this large leaves each thread 64 registers
LONGEST = MOST_THREADS * MOST_VALUES  # the row that one block can hold
_ACCESS, _LINE = 16, 128  # bytes
_WORTH_A_BLOCK = 4096  # with fewer bytes to a block, an H100 moves them faster than it can start blocks
_WARP = 32


class RowGeometry(NamedTuple):
    """Of a block's `threads`, `lanes` share a row, and each holds `chunks` runs of `width` elements."""

    threads: int
    lanes: int
    chunks: int
    width: int

    @property
    def macros(self) -> dict[str, object]:
        return {name.upper(): value for name, value in self._asdict().items()}

    @property
    def tile(self) -> int:
        return self.lanes * self.chunks * self.width

    def blocks(self, rows: int) -> int:
        return ceil_div(rows, self.threads // self.lanes)


def whole_rows(views: Sequence[View], loads: int, block: int) -> RowGeometry:
    """The fewest threads that hold a row of up to LONGEST, with about `loads` times 16 bytes in each."""
    width, most = _chunks(views, loads)
    length, size = views[0].shape[-1], views[0].dtype.itemsize
    in_row = length // width
    # A row's lanes should cover a cache line with one access, unless that leaves each too little to load.
    few = max(ceil_div(in_row, 2 if width * size == _ACCESS else 4), min(in_row, 2))
    wanted = max(ceil_div(in_row, most), min(few, _LINE // _ACCESS))
    if width * size < _ACCESS:  # with few lanes, narrow chunks touch many sectors and use little of each
        wanted = max(wanted, min(ceil_div(in_row, 6), _WARP))
    lanes = min(_power_of_two(wanted), MOST_THREADS)
    chunks = ceil_div(in_row, lanes)
    if lanes <= block and block // lanes * length * size < _WORTH_A_BLOCK:
        block = max(block, 256)
    return RowGeometry(max(block, lanes), lanes, chunks if chunks <= 8 else round_up(chunks, 4), width)


def tiles(views: Sequence[View], loads: int, block: int) -> RowGeometry:
    """A whole block to a tile, for rows of any length."""
    width, most = _chunks(views, loads)
    return RowGeometry(block, block, most, width)


def looping(views: Sequence[View], most_threads: int) -> RowGeometry:
    """For a kernel that holds several arrays, and goes through a long row a tile at a time."""
    loads = 4 if _chunks(views, 1)[0] == 1 else 2  # single elements need many loads to keep memory busy
    geometry = whole_rows(views, loads, block=128)
    longest = tiles(views, loads, most_threads)
    return geometry if views[0].shape[-1] <= longest.tile else longest


def staying(views: Sequence[View], threads: int, values: int) -> RowGeometry:
    """For a block of so many `threads` that takes row after row. A thread holds at most so many `values`."""
    width, length = _chunks(views, 1)[0], views[0].shape[-1]
    lanes = _power_of_two(max(ceil_div(length, values), min(length // width, _WARP // width)))
    return RowGeometry(threads, lanes, ceil_div(length, lanes * width), width)


def warps(views: Sequence[View], values: int = MOST_VALUES) -> RowGeometry:
    """A warp to a row, which it goes through a tile at a time. A thread holds at most so many `values`."""
    width, _ = _chunks(views, 1)
    needed = _power_of_two(ceil_div(views[0].shape[-1], _WARP * width))
    return RowGeometry(128, _WARP, min(needed, values // width), width)


def part_warps(views: Sequence[View], values: int = MOST_VALUES) -> RowGeometry:
    """The same, but a row with fewer chunks than a warp has lanes gets only the lanes that it needs."""
    whole = warps(views, values)
    return whole._replace(lanes=min(_power_of_two(views[0].shape[-1] // whole.width), _WARP))


def columns(views: Sequence[View]) -> RowGeometry:
    """For a kernel that goes down the columns: a row's lanes cover a cache line, if a warp can."""
    width, _ = _chunks(views, 1)
    return RowGeometry(256, min(_LINE // (width * views[0].dtype.itemsize), _WARP), max(4 // width, 1), width)


def _chunks(views: Sequence[View], loads: int) -> tuple[int, int]:
    """The widest chunk that every row of every view allows, and how many of them a thread should hold."""
    size = views[0].dtype.itemsize
    width = _ACCESS // size
    while not all(_allows(view, width) for view in views):
        width //= 2
    return width, min(loads * _ACCESS // (width * size), 4 * loads, MOST_VALUES // width)


def _allows(view: View, width: int) -> bool:
    whole = not any(count % width for count in (view.shape[-1], *view.strides[:-1]))
    return whole and view.is_aligned(min(width * view.dtype.itemsize, _ACCESS))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
