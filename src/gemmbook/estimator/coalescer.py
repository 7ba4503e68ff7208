"""From the 32 addresses of a warp's request to the 128-byte lines that it touches."""

from typing import NamedTuple

import numpy as np

from gemmbook.emulator.jit import I64s, Record, U8s, inline, native
from gemmbook.estimator.tables import table
from gemmbook.gpus import WARP

LINE, SECTOR, SECTORS = 128, 32, 4


class _Request(Record):
    mask: int
    width: int
    is_local: int
    # What is found:
    lines: int
    wavefronts: int  # the most words that it wants from one bank of L1
    lookups: int  # the most lines whose tags are in one of L1's four banks of them
    jumps: int  # how often the distance from one lane's address to the next is unlike the last two


class Lines(NamedTuple):
    """A row for each line of each request. `sectors` has a bit for each sector that is touched.

    `partial` has one for each that is touched only in part. `repeats` is the most lanes on any one word.
    An update takes `passes` through L2, since each sector goes as often as its busiest word has lanes.
    """

    number: np.ndarray
    sectors: np.ndarray
    partial: np.ndarray
    repeats: np.ndarray
    passes: np.ndarray

    def sectors_of(self, requests: np.ndarray) -> int:
        """How many different sectors these requests touch."""
        rows = spread(requests["first"], requests["lines"])
        numbers, line = np.unique(self.number[rows], return_inverse=True)
        masks = np.zeros(len(numbers), np.uint8)
        np.bitwise_or.at(masks, line, self.sectors[rows])
        return int(np.bitwise_count(masks).sum())


@inline
def _tag_bank(line: int) -> int:
    """L1's own hash is not known. Like it, this spreads even strides evenly, and others as if at random."""
    for shift in 16, 8, 4, 2:
        line ^= line >> shift
    return line & 3


@native
def _coalesce(
    requests: _Request, count: int, addresses: I64s, numbers: I64s, facts: U8s, scratch: I64s, words: U8s
) -> int:
    """`scratch` has a bit for each byte of each of the request's sectors, and then a count for each bank."""
    total, banks = 0, scratch + 128 * SECTORS
    for index in range(count):
        request = requests + index
        lines, wavefronts, before, distance, earlier = 0, 0, 0, 0, 0
        banks.clear(WARP)
        # A thread's local words are interleaved with those of the other lanes.
        pieces = max(1, request.width // 4) if request.is_local else 1
        width = request.width // pieces
        for lane in range(WARP):
            if request.mask >> lane & 1 == 0:
                continue
            given = addresses[index * WARP + lane]
            request.jumps += given - before != distance and given - before != earlier
            earlier, distance, before = distance, given - before, given
            for piece in range(pieces):
                address = (given // 4 + piece) * LINE + 4 * lane + given % 4 if request.is_local else given
                line = lines - 1
                while line >= 0 and numbers[total + line] != address // LINE:
                    line -= 1
                if line < 0:
                    line = lines
                    lines += 1
                    numbers[total + line] = address // LINE
                    (scratch + line * SECTORS).clear(SECTORS)
                    (words + line * WARP).clear(WARP)
                scratch[line * SECTORS + address % LINE // SECTOR] |= (1 << width) - 1 << address % SECTOR
                bank = address % LINE // 4
                words[line * WARP + bank] += 1
                if words[line * WARP + bank] == 1:
                    banks[bank] += 1
                    wavefronts = max(wavefronts, banks[bank])
        banks.clear(4)
        for line in range(lines):
            tag_bank = _tag_bank(numbers[total + line])
            banks[tag_bank] += 1
            request.lookups = max(request.lookups, banks[tag_bank])
            for sector in range(SECTORS):
                touched = scratch[line * SECTORS + sector]
                if touched:
                    own, most = facts + 4 * (total + line), 0
                    for bank in range(8 * sector, 8 * sector + 8):
                        most = max(most, words[line * WARP + bank])
                    own[0] |= 1 << sector
                    own[1] |= (touched != 0xFFFFFFFF) << sector
                    own[2], own[3] = max(own[2], most), own[3] + most
        request.lines, request.wavefronts = lines, wavefronts
        total += lines
    return total


def coalesce(
    addresses: np.ndarray, masks: np.ndarray, widths: np.ndarray, is_local: np.ndarray
) -> tuple[np.ndarray, Lines]:
    """Each request's count of `lines`, `wavefronts`, `lookups` and `jumps`; and all the lines, in order."""
    requests = table(_Request, len(masks))
    requests["mask"], requests["width"], requests["is_local"] = masks, widths, is_local
    room = WARP * (len(masks) + 3 * int(is_local.sum()))
    numbers, facts = np.empty(room, np.int64), np.zeros((room, 4), np.uint8)
    scratch, words = np.empty(128 * SECTORS + WARP, np.int64), np.empty(128 * WARP, np.uint8)
    total = _coalesce(requests, len(masks), np.ascontiguousarray(addresses), numbers, facts, scratch, words)
    return requests, Lines(numbers[:total].copy(), *facts[:total].T.copy())


def spread(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The integers of these ranges, one range after another."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def runs(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, Lines]:
    """The same for contiguous runs of bytes: how many lines each has, and the lines."""
    ends = starts + sizes
    counts = (ends - 1) // LINE - starts // LINE + 1
    numbers = spread(starts // LINE, counts)
    low = np.maximum(np.repeat(starts, counts) - numbers * LINE, 0) // SECTOR
    high = (np.minimum(np.repeat(ends, counts) - numbers * LINE, LINE) - 1) // SECTOR
    sectors = ((2 << high) - (1 << low)).astype(np.uint8)
    return counts, Lines(
        numbers, sectors, np.zeros_like(sectors), np.ones_like(sectors), np.bitwise_count(sectors)
    )
