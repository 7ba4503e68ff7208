"""`ldmatrix`, `stmatrix` and `movmatrix`: 8×8 matrices of 16-bit numbers, one to a register.

Lanes 0 to 7 give the addresses of the first matrix's rows, lanes 8 to 15 those of the second, and so on.
A matrix's rows, end to end, are a register's lanes in order. Blackwell also transposes matrices of bytes.
"""

from typing import Any

import numpy as np

from gemmbook.emulator.access import Access, spare_access
from gemmbook.emulator.batch import Batch
from gemmbook.emulator.datatypes import U8, U16, U32, WARP
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.instructions.fragments import finish_together, require_whole_warps
from gemmbook.emulator.jit import Code, U32s, inline, native
from gemmbook.emulator.lanes import FULL
from gemmbook.emulator.load_store import BY_THREADS, check_load, locate_lanes, move, store_values
from gemmbook.emulator.operands import Place, places
from gemmbook.emulator.regions import SPACES
from gemmbook.emulator.static import StaticInstruction

_ROW_BYTES = 16
# Where each byte of a register's lanes lies among the rows: for a store, and for the first of a load's two.
_QUAD, _IN_QUAD, _BYTE = np.indices((8, 4, 4)).reshape(3, -1)
_STORED_BYTES = _ROW_BYTES * (2 * _IN_QUAD + _BYTE % 2) + _QUAD + _BYTE // 2 * 8
_LOADED_BYTES = _ROW_BYTES * (4 * _IN_QUAD + _BYTE) + _QUAD


def _prepare(ins: Instruction) -> bool:
    """Whether it moves bytes."""
    of_bytes = "b8" in ins.parts and "trans" in ins.parts
    if "m8n8" not in ins.parts and not of_bytes:
        raise NotImplementedError
    ins.converge()
    return of_bytes


def _transposed(words: Any, transposes: bool = True) -> Any:
    return words.view(U16)[np.arange(64).reshape(8, 8).T.ravel()].view(U32) if transposes else words


@inline
def _locate_rows(m: Batch, address: Place, space: int, matrices: int, stores: bool) -> Access:
    require_whole_warps(m)
    for warp in range(m.first_warp, m.end_warp):
        m.chosen[warp] = m.mask[warp] & (1 << 8 * matrices) - 1
    access = spare_access(m)
    access.describe(space, _ROW_BYTES, stores)
    locate_lanes(m, access, address, m.chosen)
    return access


@decoder("ldmatrix")
def load_matrices(ins: Instruction) -> Code:
    """From rows in shared memory to fragments."""
    of_bytes = _prepare(ins)
    results, address, space, transposes = (
        ins.results(0, U32),
        ins.address(1),
        SPACES[ins.space],
        "trans" in ins.parts,
    )
    ins.touches(_ROW_BYTES)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        access, rows = _locate_rows(m, address.at(m, ins), space, len(results), False), m.values
        check_load(m, access)
        for request in access.each():
            data = request.region.data
            for lane, position in request.each():
                move(rows.place(lane * _ROW_BYTES), data.place(position), _ROW_BYTES)
        targets = places(m, ins, results)
        for warp, _ in m.executing():
            for index, target in enumerate(targets):
                if of_bytes:
                    matrix = rows.vector((warp * WARP + index // 2 * 16) * _ROW_BYTES, 16 * _ROW_BYTES)
                    words = matrix[_LOADED_BYTES + index % 2 * 8].view(U32)
                else:
                    words = _transposed(U32s.at(rows.start).vector((4 * warp + index) * WARP), transposes)
                target.write(warp, words, FULL)
        finish_together(m)

    return run


@decoder("stmatrix")
def store_matrices(ins: Instruction) -> Code:
    """From fragments to rows in shared memory."""
    of_bytes = _prepare(ins)
    address, sources, space, transposes = (
        ins.address(0),
        ins.sources(1, U32),
        SPACES[ins.space],
        "trans" in ins.parts,
    )
    ins.touches(_ROW_BYTES, "shared")

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        access, inputs = (
            _locate_rows(m, address.at(m, ins), space, len(sources), True),
            places(m, ins, sources),
        )
        for warp, _ in m.executing():
            for index, source in enumerate(inputs):
                words = source.read(warp)
                if of_bytes:
                    words = words.view(U8)[np.argsort(_STORED_BYTES)].view(U32)
                U32s.at(m.values.start).put(
                    (4 * warp + index) * WARP, _transposed(words, transposes and not of_bytes)
                )
        store_values(m, access, BY_THREADS, None)
        finish_together(m)

    return run


@decoder("movmatrix")
def transpose_matrix(ins: Instruction) -> Code:
    """Transpose a fragment where it is."""
    _prepare(ins)
    result, source = ins.result(0, U32), ins.source(1, U32)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        require_whole_warps(m)
        for warp, _ in m.executing():
            result.at(m, ins).write(warp, _transposed(source.at(m, ins).read(warp)), FULL)

    return run
