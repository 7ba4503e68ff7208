"""The calls of the driver's that Hopper kernels cannot do without."""

from collections.abc import Callable, Sequence
from typing import Any

from gemmbook.emulator import tensor_maps
from gemmbook.gpus import Card
from gemmbook.programs.failures import DriverRefused, ProgramError
from gemmbook.programs.session import ProgramSession, Word, c_int, serves
from gemmbook.runtime.tensor_map import driver_tiling

_FLOATS = range(6, tensor_maps.PACKED_FP4)  # in CUtensorMapDataType
ENCODE = "cuTensorMapEncodeTiled"


def _check_start(address: int) -> None:
    if address % 16:
        raise DriverRefused("the tensor must start on a 16-byte boundary")


def encoded(card: Card, words: Sequence[int], get: Callable[[int, str], tuple[Any, ...]]) -> bytes:
    """The map that a call with these arguments makes. `get` unpacks the caller's memory."""
    address, dims_at, strides_at, box_at, steps_at = words[3:8]
    kind, rank, interleave, swizzle, promotion, fill = map(c_int, (*words[1:3], *words[8:12]))
    _check_start(address)
    if not 1 <= rank <= tensor_maps.MOST_AXES:
        raise DriverRefused(f"a tensor has 1 to 5 axes, not {rank}")
    kinds, swizzles = (len(tensor_maps.ELEMENTS), 7) if card.has("tcgen05") else (_FLOATS.stop, 4)
    if not (0 <= kind < kinds and 0 <= swizzle < swizzles and 0 <= promotion <= 3):
        raise DriverRefused(f"an sm_{card.arch} GPU has no such data type, swizzle or L2 promotion")
    if kind > tensor_maps.PACKED_FP4 and address % 32:
        raise DriverRefused("a tensor whose elements are to be padded must start on a 32-byte boundary")
    if fill and kind not in _FLOATS:
        raise DriverRefused("only floats can be filled with NaN")
    steps = get(steps_at, f"{rank}I")
    if not all(1 <= step <= 8 for step in steps):
        raise DriverRefused(f"each element stride is from 1 to 8; got {steps}")
    if interleave or fill or {*steps} != {1}:
        raise NotImplementedError
    strides = get(strides_at, f"{rank - 1}Q") if rank > 1 else ()
    dims, box = get(dims_at, f"{rank}Q"), get(box_at, f"{rank}I")
    try:
        found = driver_tiling(kind, dims[::-1], strides[::-1], box[::-1], swizzle)
    except ValueError as error:
        raise DriverRefused(str(error).rstrip(".")) from None
    return tensor_maps.encode(address, **vars(found))


@serves(ENCODE)
def encode(s: ProgramSession, out: Word) -> None:
    try:
        s.process.write(out, encoded(s.built.card, s.call.words, s.process.get))
    except NotImplementedError:
        raise ProgramError(f"The emulator lacks these options of {ENCODE}.{s.place()}") from None


@serves("cuTensorMapReplaceAddress")
def replace_address(s: ProgramSession, tensor_map: Word, address: Word) -> None:
    _check_start(address)
    s.process.put(tensor_map + tensor_maps.OFFSETS["global_address"], "Q", address)


@serves("cudaGetDriverEntryPoint", "cudaGetDriverEntryPointByVersion")
def entry_point(s: ProgramSession, name: Word, out: Word) -> None:
    if (wanted := s.process.string(name)) != ENCODE:
        raise ProgramError(f"The emulator lacks {wanted}.{s.place()}\nRun this program on a GPU.")
    s.process.put(out, "Q", s.lines.address_of(ENCODE))
    if found := s.call.words[4 if "ByVersion" in s.call.name else 3]:
        s.process.put(found, "i", 0)
