"""Cluster launch control: a running cluster cancels one that has not started, and does its work.

The answer is four words, in the emulator's own layout: the first block's index, and whether there is one.
"""

from gemmbook.emulator.batch import Batch
from gemmbook.emulator.datatypes import BOOL, U32, U64
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.instructions.mbarrier import Mbarriers
from gemmbook.emulator.instructions.pairs import in_block
from gemmbook.emulator.instructions.tensor_moves import write_shared
from gemmbook.emulator.jit import Code, U32s, host, native
from gemmbook.emulator.operands import places
from gemmbook.emulator.races import BACKGROUND
from gemmbook.emulator.regions import CLUSTER, SPACES
from gemmbook.emulator.static import StaticInstruction

_ANSWER_BYTES = 16


@host
def _cancel_next(m: Batch) -> None:
    """Leave the answer in `m.values`. Such a kernel runs on one core, so no other takes from the queue."""
    answer = U32s.at(m.values.start).numpy(4)
    answer[:] = 0
    if m.queue.next < m.queue.end:
        answer[:] = *m.launch.block_index(m.queue.next), 1
        m.queue.next += m.cluster_size


@native
def _deliver(m: Batch, lane: int, space: int, address: int, reports_to: int) -> None:
    barrier = Mbarriers.of(m).find(m, space, reports_to, lane)
    m.ordering.has_background_work = True
    write_shared(m, lane, space, address, _ANSWER_BYTES, m.values, BACKGROUND | barrier.agent)
    m.ordering.release(lane >> 5, 1 << (lane & 31), barrier.clock)  # the answer comes after the question
    barrier.receive(m, lane, _ANSWER_BYTES)


@decoder("clusterlaunchcontrol.try_cancel")
def try_cancel(ins: Instruction) -> Code:
    """Take the next cluster from the queue."""
    operands, space = (ins.address(0), ins.address(1)), SPACES[ins.space]
    tells_all = "multicast::cluster::all" in ins.parts
    ins.touches(_ANSWER_BYTES, "shared")

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for lane in m.executing_lanes():
            address, barrier = [each.get(lane) for each in places(m, ins, operands)]
            _cancel_next(m)
            if not tells_all:
                _deliver(m, lane, space, address, barrier)
                continue
            for rank in range(m.cluster_size):
                _deliver(m, lane, CLUSTER, in_block(address, rank), in_block(barrier, rank))

    return run


@decoder("clusterlaunchcontrol.query_cancel")
def query(ins: Instruction) -> Code:
    """Read an answer."""
    first = {"is_canceled": 3, "get_first_ctaid::y": 1, "get_first_ctaid::z": 2}.get(ins.parts[2], 0)
    results, halves = ins.results(0, BOOL if first == 3 else U32), ins.sources(1, U64)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for warp, mask in m.executing():
            pairs = [each.read(warp) for each in places(m, ins, halves)]
            for number, result in enumerate(places(m, ins, results), first):
                word = (pairs[number // 2] >> number % 2 * 32).astype(U32)
                result.write(warp, word != 0 if first == 3 else word, mask)

    return run
