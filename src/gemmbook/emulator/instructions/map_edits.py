"""`tensormap`: a kernel changes a tensor map, or builds one in shared memory and copies it out."""

import numpy as np

from gemmbook.emulator.access import Access, locate, spare_access
from gemmbook.emulator.batch import Batch
from gemmbook.emulator.datatypes import S64, U8, U32, U64, WARP
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.instructions.loads import store_registers
from gemmbook.emulator.jit import Code, inline, native
from gemmbook.emulator.jit.values import store, symbolic
from gemmbook.emulator.lanes import LANES
from gemmbook.emulator.load_store import BY_THREADS, check_reads, fetch, locate_lanes, store_values
from gemmbook.emulator.operands import Place
from gemmbook.emulator.races import OVERWRITES
from gemmbook.emulator.regions import GLOBAL, SHARED, SPACES
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.syntax import MemoryOperand
from gemmbook.emulator.tensor_maps import LAYOUT, OFFSETS

_WORD = LAYOUT.itemsize // WARP


@decoder("tensormap.replace")
def replace_field(ins: Instruction) -> Code:
    """It is a store to one field, or to the place of one axis in a field."""
    field, target = ins.parts[3], ins.operands[0]
    if field not in OFFSETS or not isinstance(target, MemoryOperand):
        raise NotImplementedError("this field")
    size, axis = LAYOUT[field].base.itemsize, ins.integer(1) if len(ins.operands) == 3 else 0
    if axis * size >= LAYOUT[field].itemsize:  # a fifth stride, which no axis has
        field, axis = "mark", 0
    if field == "global_stride":
        return _replace_stride(ins, target, axis)
    ins.operands = MemoryOperand(target.base, target.offset + OFFSETS[field] + axis * size), ins.operands[-1]
    ins.types = [f"b{8 * size}"]
    return store_registers(ins)


def _replace_stride(ins: Instruction, target: MemoryOperand, axis: int) -> Code:
    """A stride is in two fields."""
    low = ins.address(MemoryOperand(target.base, target.offset + OFFSETS["global_stride"] + 4 * axis))
    high = ins.address(MemoryOperand(target.base, target.offset + OFFSETS["high_stride"] + axis))
    stride = ins.source(2, U64)
    ins.touches(4, ins.space)
    ins.keep([SPACES[ins.space]])

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        _store_part(m, low.at(m, ins), ins.numbers[0], stride.at(m, ins), 0, U32)
        _store_part(m, high.at(m, ins), ins.numbers[0], stride.at(m, ins), 32, U8)

    return run


@inline
def _store_part(m: Batch, address: Place, space: int, value: Place, shift: int, dtype: np.dtype) -> None:
    for warp, _ in m.executing():
        store(m.values.place(warp * WARP * dtype.itemsize), (value.read(warp) >> shift).astype(dtype))
    access = spare_access(m)
    access.describe(space, dtype.itemsize, True)
    locate_lanes(m, access, address, m.mask)
    store_values(m, access, BY_THREADS, None)


@inline
def _words(m: Batch, address: Place, space: int, stores: bool) -> Access:
    """Each lane of a warp takes one word of a map."""
    for warp, _ in m.executing():
        m.addresses.put(
            warp * WARP, address.read(warp).astype(S64) + symbolic(LANES.astype(np.int64)) * _WORD
        )
    access = spare_access(m)
    access.describe(space, _WORD, stores)
    locate(m, access, m.addresses.start, 8 * WARP, 0, m.mask)
    return access


@decoder("tensormap.cp_fenceproxy")
def copy_out(ins: Instruction) -> Code:
    """A whole warp copies a map from shared memory to global memory."""
    target, source = ins.address(0, "global"), ins.address(1, "shared")
    ins.converge()
    ins.touches(_WORD, "global")

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for warp, mask in m.executing():
            m.ordering.sync_warp(warp, mask)
        access = _words(m, source.at(m, ins), SHARED, False)
        check_reads(m, access, 0, _WORD, OVERWRITES)  # the CuTe DSL fills only the first half
        for request in access.each():
            store(m.values.place(request.warp * LAYOUT.itemsize), fetch(request, _WORD))
        store_values(m, _words(m, target.at(m, ins), GLOBAL, True), BY_THREADS, None)
        for warp, mask in m.executing():
            m.ordering.sync_warp(warp, mask)

    return run
