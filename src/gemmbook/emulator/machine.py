"""One core's batch, with its registers: how it is set up, and the loop that runs it."""

import math

import numpy as np

from gemmbook.emulator import replicas
from gemmbook.emulator.batch import PARTS, Batch
from gemmbook.emulator.datatypes import S64, U32, U64, WARP
from gemmbook.emulator.executable import Executable
from gemmbook.emulator.jit import I64s, U8s, U32s, host, inline, native
from gemmbook.emulator.jit.values import fetch_and_add, fill, splat
from gemmbook.emulator.lanes import packed
from gemmbook.emulator.launch_state import LaunchState, Queue, block_index
from gemmbook.emulator.linker import FRAME
from gemmbook.emulator.load_store import nanoseconds
from gemmbook.emulator.races import LATEST_TIME
from gemmbook.emulator.recorder import Recorder
from gemmbook.emulator.scheduler import DONE, STOP, STUCK, Scheduler, reschedule
from gemmbook.emulator.special_registers import OF_BLOCK, OF_LANE
from gemmbook.emulator.storage import uninitialized, zeros
from gemmbook.emulator.tensor_memory import TensorMemories
from gemmbook.emulator.undefined import Undefined
from gemmbook.emulator.visits import Visits
from gemmbook.emulator.watchdog import Watchdog
from gemmbook.errors import KernelFault

IDLE = 1 << 62  # in `Queue.running`
_WAITED_ENOUGH = 1_000_000  # nanoseconds
_OVERHEAD = 64  # an instruction's fixed cost is about that of so many lanes


class Machine(Batch):
    entry: int
    multiprocessors: int
    shape: I64s  # the grid, and then the cluster
    all_lanes: U32s
    of_block: I64s  # for each of `OF_BLOCK`, its register's address if the kernel reads it
    unset: I64s  # the address and the bytes of each register that may be read before it is written
    unset_count: int
    has_rendezvous: bool
    work: int

    def __init__(
        self, executable: Executable, launch: LaunchState, queue: Queue, core: int, recorded: bool
    ) -> None:
        super().__init__(launch, queue.batch)
        if rules := replicas.rules.get():
            self.checks_races &= rules.checks_shared
        self.executable, kernel, history = executable, launch.kernel, launch.history
        block, thread = np.divmod(np.arange(self.most_warps * WARP), self.threads)
        self.ordering.latest = min(LATEST_TIME, (1 << history.thread_shift - history.time_shift) - 1)
        self.set(
            code=executable.code,
            code_length=len(executable.code),
            queue=queue,
            core=core,
            multiprocessors=kernel.module.card.multiprocessors,
            is_recorded=recorded,
            is_sampled=launch.most_steps > 0,
            hands_over=executable.hands_over,
            has_rendezvous=bool(executable.rendezvous),
            entry=kernel.labels[kernel.entry.name],
            shape=np.array([*launch.grid, *launch.cluster]),
            all_lanes=packed(thread < math.prod(launch.block)),
            of_block=zeros(len(OF_BLOCK)),
        )
        self._make_registers()
        for slot in kernel.pinned:
            name = kernel.registers[slot].name
            if name in OF_LANE:
                lanes = OF_LANE[name](launch, thread, block % self.cluster_size)
                U32s.at(self._extent(slot)[0]).numpy(len(thread))[:] = lanes
            elif name in OF_BLOCK:
                self.of_block[OF_BLOCK.index(name)] = self._extent(slot)[0]
        unset = launch.liveness.unset
        self.set(unset=np.array([self._extent(slot) for slot in unset], np.int64), unset_count=len(unset))

    def _make_registers(self) -> None:
        executable, launch, warps = self.executable, self.launch, self.most_warps + 1  # one more spreads them
        self._pitches = np.array([4, 4 * WARP, 4 * WARP]) * warps
        self._registers = uninitialized((executable.words * WARP + executable.predicates) * 4 * warps)
        self._starts = self._registers.ctypes.data + np.array([executable.words * self._pitches[1], 0, 0])
        values = [
            (key[0](launch, *key[1:]) if isinstance(key, tuple) else key) % 2**64
            for key in executable.constants
        ]
        self._constants = uninitialized(len(values) * 12 * WARP).reshape(-1, 12 * WARP)
        self._constants[:, : 8 * WARP].view(U64)[:] = np.array(values, U64)[:, None]
        self._constants[:, 8 * WARP :].view(U32)[:] = np.array(values, U64).astype(U32)[:, None]
        size, place, constant, offset = executable.rows.T
        in_pool = self._constants.ctypes.data + (12 * constant + 8 * (size < 2)) * WARP
        start = np.where(constant < 0, self._starts[size] + place * self._pitches[size], in_pool)
        stride = np.array([4, 4 * WARP, 8 * WARP])[size] * (constant < 0)
        self.set(operands=np.stack([start, stride, offset], axis=1))

    def _extent(self, slot: int) -> tuple[int, int]:
        """Where a register lies, and its bytes."""
        bits = self.launch.kernel.registers[slot].bits
        size = 0 if bits == 1 else 1 + (bits == 64)
        pitch = int(self._pitches[size])
        return int(self._starts[size]) + self.executable.places[slot] * pitch, pitch * max(size, 1)

    def calling_line(self, lane: int) -> int | None:
        """Follow the return addresses on the lane's stack."""
        kernel, function, line = self.launch.kernel, self.instruction.function, None
        frame = I64s.at(self._extent(kernel.slot(FRAME))[0])[lane]
        stack = self.local.bytes[lane * self.local.pitch :]
        while line is None and function is not kernel.entry:
            statement, function = kernel.code[stack[frame : frame + 8].view(S64).item()]
            line, frame = statement.line, frame - kernel.frame_sizes[function.name]
        return line

    @native
    def begin(self, first_block: int, blocks: int) -> None:
        """Make ready to run these blocks."""
        self.first_block, self.blocks, self.warps = first_block, blocks, blocks * self.block_warps
        self.pc, self.next_runnable, self.first_step = self.entry, STOP, self.steps
        self.is_watched = self.has_unwritten_read = False
        self.parts.clear(len(PARTS))
        self.arena.top = self.arena.bottom
        self.ordering.reset(self.warps)
        self.live.copy(self.all_lanes, self.warps)
        self.mask.copy(self.all_lanes, self.warps)
        self.note_selection()
        grid, cluster = [self.shape[axis] for axis in (0, 1, 2)], [self.shape[axis] for axis in (3, 4, 5)]
        for block in range(blocks):
            x, y, z = block_index(first_block + block, grid, cluster)
            number = self.block_numbers[block] = (z * grid[1] + y) * grid[0] + x
            clusters = x // cluster[0], y // cluster[1], z // cluster[2]
            for index, value in enumerate((x, y, z, *clusters, number % self.multiprocessors)):
                if self.of_block[index]:
                    for warp in self.warps_of(block):
                        U32s.at(self.of_block[index]).put(warp * WARP, splat(value.astype(U32), WARP))
        # What nothing has written is zero, so that a run never depends on the batch before.
        for index in range(self.unset_count):
            fill(self.unset[2 * index], 0, self.unset[2 * index + 1])
        for index in range(self.shared_count):
            region = self.shared[index]
            region.data.clear(blocks * region.pitch)
            region.marks = U8s.null()
        if self.local.size:
            self.local.data.clear(self.warps * WARP * self.local.pitch)
            Undefined.of(self)

    @native
    def interpret(self) -> None:
        """Run the batch to its end."""
        code = self.code
        while True:
            if self.pc >= self.next_runnable:
                state = reschedule(self)
                if state == DONE:
                    return
                if state == STUCK:
                    if not (self.has_rendezvous and self._meet()) and not Scheduler.of(self).wake(self):
                        raise self._deadlock()
                    Scheduler.of(self).select(self)
            ins = self.instruction = code[self.pc]
            self.pc += 1
            self.steps += 1
            ins.handler(self, ins)
            if self.is_recorded:
                Recorder.of(self).instruction(self)
            if self.is_watched:
                Watchdog.of(self).note(self, ins)

    @native
    def run(self) -> None:
        """Take batches from the queue and run them, until it is empty.

        A core that spends much of its time waiting for its turn is no help, and leaves the rest to the first.
        """
        queue, start = self.queue, nanoseconds(self.clock)
        while (
            self.core == 0
            or self.nanoseconds_waited < _WAITED_ENOUGH
            or 3 * self.nanoseconds_waited < nanoseconds(self.clock) - start
        ):
            first = fetch_and_add(queue.place(Queue.next), queue.share)
            for block in range(first, min(first + queue.share, queue.end), queue.batch):
                fetch_and_add(queue.running.place(self.core), block - queue.running[self.core])
                self.begin(block, min(queue.batch, queue.end - block))
                if self.is_due:
                    Watchdog.of(self).look(self)
                self.interpret()
                self._finish()
            if first >= queue.end:
                return

    @inline
    def _finish(self) -> None:
        if Visits.if_used(self) and self.checks_races:
            Visits.of(self).check(self)
        if self.has_unwritten_read:
            raise self._unwritten_read()
        if TensorMemories.if_used(self):
            TensorMemories.of(self).check_freed(self)
        self.work += (self.steps - self.first_step) * (self.warps * WARP + _OVERHEAD)

    @host
    def _unwritten_read(self) -> Exception:
        """A read of unwritten shared memory is held back, as a later write may show it to be a race."""
        assert self.unwritten_read
        return self.unwritten_read

    @host
    def _meet(self) -> bool:
        """Lanes at different copies of a warp operation may still get through."""
        met = Scheduler.of(self).moved = any(each.meet(self) for each in self.executable.rendezvous)
        return met

    @host
    def _deadlock(self) -> KernelFault:
        instructions, parked = (
            self.executable.instructions,
            dict(Scheduler.of(self).waiting(self, parked=True)),
        )

        def explained(pc: int) -> str:
            self.instruction = instructions[pc]
            self.select(parked[pc])
            return instructions[pc].explain_wait(self)

        def rank(pc: int) -> tuple[bool, bool, bool, int]:
            """Lanes at a barrier are often just waiting for those that are stuck at an mbarrier."""
            ins = instructions[pc]
            return "Likely mistake" not in explained(pc), ins.parts[0] != "mbarrier", not ins.joins_warp, pc

        stuck = sorted(parked, key=rank)
        diverged = instructions[stuck[0]].joins_warp and self.checks_divergence
        waits = []
        for pc in reversed(stuck[:5]):
            reason = explained(pc)
            block, thread = self.position(self.first())
            who = f"On line {self.instruction.line}, thread {thread} of block {block}"
            waits.append(f"{'This thread' if pc == stuck[0] else who} {reason}")
        return self.fault(
            "divergence" if diverged else "hang",
            "\n".join(["Deadlock: every thread that is left is waiting.", *waits[::-1]]),
        )
