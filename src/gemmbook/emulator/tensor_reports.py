"""The wording of faults in the use of tensor memory."""

import re

from gemmbook.emulator.batch import Batch
from gemmbook.emulator.datatypes import WARP
from gemmbook.emulator.jit import host
from gemmbook.errors import KernelFault

UNIT = 32  # columns. `allocated` has a bit for each unit
# The kinds of access: a warp's own, and those of the products and copies in the tensor cores' pipeline.
WRITES, BY_PIPELINE = 1, 2
LOADS, STORES, PIPELINE_READS, PIPELINE_WRITES = range(4)
_BOTH = "With cta_group::2, one warp in each block of the pair must run it."


def _columns(first: int, count: int) -> str:
    return f"columns {first} to {first + count - 1}"


def _held(allocated: int) -> str:
    runs = re.finditer("1+", f"{allocated:b}"[::-1])
    return " and ".join(_columns(UNIT * run.start(), UNIT * len(run[0])) for run in runs) or "none"


def _whose(m: Batch, lane: int, warp: int, pc: int) -> str:
    """Another warp's instruction, as a lane sees it."""
    ins, block = m.code[pc], m.block_of[warp]
    where = "" if block == lane // m.threads else f" in block {m.position(warp * WARP)[0]}"
    return f"the {'.'.join(ins.parts[:2])} of warp {warp % m.block_warps}{where}, from line {ins.line},"


def _quote(m: Batch, pc: int) -> str:
    return m.launch.quote(m.code[pc].line) + m.launch.list_calls(m.code[pc].statement)


@host
def race(
    m: Batch, lane: int, first: int, count: int, warp: int, kind: int, pc: int, in_flight: bool
) -> KernelFault:
    """A lane's access meets another `warp`'s, of that `kind`. If `in_flight`, only a wait is missing."""
    name = m.instruction.parts[1]
    does = {"dealloc": "frees", "ld": "reads", "st": "writes", "cp": "writes"}.get(name, "uses")
    if in_flight and kind == STORES:
        advice = "no tcgen05.wait::st after the store. It belongs before any barrier that tells of the store."
    elif in_flight:
        advice = "the columns are handed back before tcgen05.wait::ld. Wait for the loads, and then arrive."
    elif name == "dealloc":
        advice = (
            "the columns are freed too early. Wait for the last tcgen05.commit, and put a barrier between "
            "the last tcgen05.ld and tcgen05.dealloc. In a pair, each block must wait."
        )
    elif kind & BY_PIPELINE:
        advice = (
            "no wait on the mbarrier of a tcgen05.commit that follows it, or a wait for the wrong stage or "
            "parity. Neither __syncthreads() nor a plain arrival waits for the tensor cores."
        )
    elif name == "mma" and kind == LOADS:
        advice = (
            "the warp reads the result with no wait on the mbarrier of a tcgen05.commit, or with a wait for "
            "the wrong parity. Or the accumulator is reused too early: the product must wait for every warp "
            "that reads it, and each must release it only after its last load and tcgen05.wait::ld."
        )
    else:
        advice = "a missing barrier, or wait on an mbarrier, between the two."
    return m.fault(
        "race",
        f"It {does} {_columns(first, count)} of tensor memory, which {_whose(m, lane, warp, pc)} may still "
        f"be {'writing' if kind & WRITES else 'reading'}.{_quote(m, pc)}\nLikely mistake: {advice}",
        lane,
    )


@host
def unallocated(m: Batch, lane: int, first: int, count: int, block: int, allocated: int) -> KernelFault:
    owner = "its block" if block == lane // m.threads else "the other block of its pair"
    return m.fault(
        "out-of-bounds",
        f"It uses {_columns(first, count)} of tensor memory, but {owner} holds {_held(allocated)}.\n"
        "Likely mistake: tcgen05.alloc is missing or asks for too few columns, or no barrier follows it. "
        "An accumulator takes a column for each of its N.",
        lane,
    )


@host
def freed(m: Batch, lane: int, first: int, count: int, warp: int, pc: int, is_certain: bool) -> KernelFault:
    advice = "tcgen05.dealloc comes before the last use of the columns, or no barrier lies between the two."
    if m.block_of[warp] != lane // m.threads:
        advice = "one block of the pair leaves early. It must wait for the products that the other issues."
    return m.fault(
        "out-of-bounds" if is_certain else "race",
        f"It uses {_columns(first, count)} of tensor memory, which {_whose(m, lane, warp, pc)} "
        f"{'has' if is_certain else 'may have'} freed.{_quote(m, pc)}\nLikely mistake: {advice}",
        lane,
    )


@host
def note_unwritten(m: Batch, lane: int, first: int, count: int, bands: int, column: int) -> None:
    """For a product. The fault is held back, since a later write may show it to be a race."""
    m.has_unwritten_read = True
    m.unwritten_read = m.fault(
        "uninitialized",
        f"It reads {_columns(first, count)} of tensor memory, but nothing has written column {column} of "
        f"lane {16 * ((bands & -bands).bit_length() - 1)}.\nLikely mistake: the first tcgen05.mma of a tile "
        "adds to its accumulator, or an input is not at its address. Tensor memory does not start as zeros.",
        lane,
    )


@host
def note_unwritten_load(m: Batch, lane: int, pc: int) -> None:
    """Likewise, once the current instruction has made use of what the load at `pc` gave."""
    user, m.instruction, m.has_unwritten_read = m.instruction, m.code[pc], True
    m.unwritten_read = m.fault(
        "uninitialized",
        f"It loads tensor memory that nothing has written, and line {user.line} uses the value.\nLikely "
        "mistake: the address is wrong, or no product has filled these columns. With M = 64, a product on "
        "one block fills only 16 of each warp's 32 lanes. Tensor memory does not start as zeros.",
        lane,
    )
    m.instruction = user


@host
def full(m: Batch, lane: int, count: int, allocated: int) -> KernelFault:
    return m.fault(
        "hang",
        f"It waits for {count} columns of tensor memory, but its block already holds "
        f"{UNIT * allocated.bit_count()} of the 512.\nLikely mistake: more than one warp runs "
        "tcgen05.alloc, or it is in a loop with no tcgen05.dealloc.",
        lane,
    )


@host
def bad_free(m: Batch, lane: int, first: int, count: int, allocated: int) -> KernelFault:
    return m.fault(
        "out-of-bounds",
        f"It frees {_columns(first, count)} of tensor memory, which are not one allocation. Its block holds "
        f"{_held(allocated)}.\nLikely mistake: another address or count than tcgen05.alloc's, or more than "
        "one warp frees.",
        lane,
    )


@host
def leak(m: Batch, lane: int, first: int, count: int, pc: int, is_alone: bool) -> KernelFault:
    """`is_alone` if the lane allocated for a pair whose other block never did."""
    m.instruction = m.code[pc]
    if is_alone:
        return m.fault("hang", f"It waits for a tcgen05.alloc in the other block. {_BOTH}", lane)
    return m.fault(
        "leak",
        f"It allocates {_columns(first, count)} of tensor memory, and its block exits without freeing them."
        "\nLikely mistake: no tcgen05.dealloc at the end, an early return, or more than one warp allocates."
        + f" {_BOTH}"
        * ("cta_group::2" in m.instruction.parts),
        lane,
    )
