"""A kernel that is decoded and ready to run."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gemmbook.emulator import flow
from gemmbook.emulator.batch import Batch
from gemmbook.emulator.decode import Instruction, decoder_of
from gemmbook.emulator.instructions.accumulators import guard_accumulators
from gemmbook.emulator.instructions.calls import plan_saves
from gemmbook.emulator.instructions.pairs import follow_pair_addresses
from gemmbook.emulator.instructions.read_checks import plan_read_checks
from gemmbook.emulator.instructions.registers import arithmetic
from gemmbook.emulator.instructions.rendezvous import find_rendezvous
from gemmbook.emulator.instructions.shortcuts import plan_shortcuts
from gemmbook.emulator.instructions.tensor_moves import wait_at_uses
from gemmbook.emulator.instructions.undefined_flow import follow_undefined
from gemmbook.emulator.instructions.updates import mark_updates
from gemmbook.emulator.jit import host
from gemmbook.emulator.jit.records import table
from gemmbook.emulator.linker import LinkedKernel
from gemmbook.emulator.liveness import Liveness
from gemmbook.emulator.machine_code import MachineCode
from gemmbook.emulator.parser import Module
from gemmbook.emulator.scheduler import gated
from gemmbook.emulator.static import StaticInstruction


class Executable:
    """A handler for each instruction. A pass over the whole kernel may wrap handlers to add a check."""

    def __init__(self, kernel: LinkedKernel, follows_unwritten: bool = False) -> None:
        self.kernel = kernel
        self.instructions = instructions = [
            Instruction(statement, pc, function, kernel)
            for pc, (statement, function) in enumerate(kernel.code)
        ]
        for ins in instructions:
            _decode(ins)
        follow_pair_addresses(instructions)
        self.liveness = Liveness(kernel, instructions)
        self.rendezvous = find_rendezvous(instructions)
        stand_ins = [each.stand_in for each in self.rendezvous]
        follow_undefined(instructions, stand_ins, self.liveness, follows_unwritten)
        guard_accumulators(instructions)
        wait_at_uses(instructions)
        for ins in instructions:
            if ins.is_gated:
                ins.after_gate, ins.handler = ins.handler, gated
        plan_read_checks(instructions)
        mark_updates(instructions)
        plan_shortcuts(self.liveness)
        plan_saves(self.liveness)
        for site, ins in enumerate(ins for ins in instructions if ins.width):
            ins.site, ins.returns_a_value = site, not ins.writes <= set(ins.dead)
            ins.is_strong = ins.atomic or "volatile" in ins.parts
        self.code = table(instructions)
        self._lay_out_operands([*instructions, *stand_ins])
        self._classify()

    def _lay_out_operands(self, instructions: list[Instruction]) -> None:
        """`rows` has each operand's size in words (0 for a predicate), place, constant and offset."""
        self.places, self.words, self.predicates = self.liveness.allocate()
        self.constants: dict[Any, int] = {}
        rows: list[tuple[int, ...]] = []
        for ins in instructions:
            ins.first_row = len(rows)
            for bits, slot, key, offset, *_ in ins.rows:
                constant = self.constants.setdefault(key, len(self.constants)) if slot < 0 else -1
                rows.append(
                    (0 if bits == 1 else 1 + (bits == 64), self.places.get(slot, 0), constant, offset)
                )
        self.rows = np.array(rows, np.int64).reshape(-1, 4)

    def _classify(self) -> None:
        """What bears on the order in which its blocks may run."""
        in_global = [ins for ins in self.instructions if ins.width and ins.space in ("global", "generic")]
        updates = [ins for ins in in_global if ins.parts[0] in ("atom", "red") or "reduce" in ins.parts]
        flags = [ins for ins in in_global if ins.is_strong]
        self.has_atomics = bool(updates)
        self.hands_over = self.kernel.has_releases and any(ins.parts[0] != "cp" for ins in updates + flags)
        self.needs_one_core = self.hands_over or bool(flags)
        self.may_wait_for_other_blocks = any(
            ins.opcode == flow.POLLING_LOOP for ins in self.instructions
        ) and any(flow.polls_memory(ins.statement) and ins.returns_a_value for ins in in_global)
        prints = any(ins.prints for ins in self.instructions)
        # Whether a value that reaches no result in global memory can be said not to matter.
        self.shows_only_results = not prints and any(
            ins.stores_to in ("global", "generic") for ins in self.instructions
        )
        self.shows_its_order = prints or any(ins.opcode == "stop" for ins in self.instructions)
        self.shows_its_order |= self.kernel.launches_kernels
        self.cancels_clusters = "clusterlaunchcontrol" in self.kernel.families
        self.shows_its_order |= self.cancels_clusters
        self.uses_numpy = any(ins.details for ins in self.instructions)  # which is faster on large batches

    @cached_property
    def following_unwritten(self) -> "Executable":
        """The same kernel, in which a load from unwritten shared memory only gives an undefined value."""
        return Executable(self.kernel, follows_unwritten=True)

    @cached_property
    def machine_code(self) -> MachineCode:
        """What the counters need to know of ptxas."""
        return MachineCode(self.kernel, self.instructions)


@lru_cache(maxsize=64)
def load_executable(ptx: str, entry: str, filename: str) -> Executable:
    """Parse, link and decode a kernel, once."""
    return Executable(LinkedKernel(Module(ptx, filename), entry))


def _decode(ins: Instruction) -> None:
    try:
        ins.handler = (decoder_of(ins) or arithmetic)(ins)
    except NotImplementedError as lack:
        ins.lack = f" with {lack}" if str(lack) else ""
        ins.handler, ins.is_gated, ins.pointer = _refuse, False, None
        ins.touches(0)


@host
def _refuse(m: Batch, ins: StaticInstruction) -> Exception:
    """An instruction that the emulator lacks is an error only if it is reached."""
    return m.lacks(f"the PTX instruction `{ins.opcode}`{ins.lack}")
