"""`setmaxnreg`. A block's pool has the registers that it was launched with, not the multiprocessor's."""

from gemmbook.emulator.batch import Batch, Part
from gemmbook.emulator.datatypes import WARP, round_up
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.instructions.control import nothing
from gemmbook.emulator.jit import Code, I64s, inline, native
from gemmbook.emulator.lanes import FULL
from gemmbook.emulator.residency import QUARTERS
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.storage import zeros


class _Pool(Part):
    launched: int  # a thread's registers at the start, or 0 if the instruction has no effect
    given_up: I64s  # by warp

    def __init__(self, m: Batch) -> None:
        launched = 0 if "'setmaxnreg' ignored" in m.launch.warnings else m.launch.registers or 0
        launched = round_up(launched, 8)  # they are handed out in eights
        super().__init__(m, launched=launched, given_up=zeros(m.most_warps))

    @native
    def reset(self, m: Batch) -> None:
        self.given_up.clear(m.warps)

    @inline
    def free(self, m: Batch, warp: int) -> int:
        """What the warps of its quarter have given up. One that ends gives up nothing."""
        first, total = m.block_of[warp] * m.block_warps, 0
        for other in range(first + (warp - first) % QUARTERS, first + m.block_warps, QUARTERS):
            total += self.given_up[other]
        return total


@native
def _is_served(m: Batch, ins: StaticInstruction) -> bool:
    pool = _Pool.of(m)
    for warp, _ in m.executing():
        spare = pool.launched - ins.numbers[0]
        m.ready[warp] = FULL if pool.given_up[warp] - spare <= pool.free(m, warp) else 0
        if m.ready[warp]:
            pool.given_up[warp] = spare
    return not pool.launched


@decoder("setmaxnreg")
def set_registers(ins: Instruction) -> Code:
    """Give registers back at once, or wait until enough are free."""
    ins.keep([count := ins.integer(0)])

    def explain(m: Batch) -> str:
        pool, warp = _Pool.of(m), m.first() // WARP
        start, held = pool.launched, pool.launched - pool.given_up[warp]
        return (
            f"waits to go from {held} registers to {count}, and only {pool.free(m, warp)} more are free. "
            f"The pool has what the block was launched with: {m.threads} threads × {start} = "
            f"{m.threads * start:,} registers."
        )

    ins.wait_until(_is_served, explain)
    return nothing
