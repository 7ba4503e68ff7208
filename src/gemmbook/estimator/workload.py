"""The sampled blocks as machine code, with what else the samples tell of the launch."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from gemmbook.compiler import ptx as text
from gemmbook.compiler import ptxas, sass
from gemmbook.compiler.program import Program
from gemmbook.emulator.linker import LinkedKernel
from gemmbook.emulator.parser import Module
from gemmbook.estimator import loops, sampling, waits
from gemmbook.estimator.streams import Block, Translator


@dataclass
class Workload:
    """`neighbours` lie next to the first of the sampled `blocks`, in a run along each axis."""

    code: Sequence[sass.Instruction]
    lines: list[int | None]
    spills: np.ndarray
    polls: np.ndarray  # whether each instruction waits for another block
    blocks: list[Block]
    neighbours: list[list[Block]]
    stretch: Callable[[], list[Block]]  # runs many consecutive blocks, for their requests alone
    straggler: Block | None  # the longest block that was found, if it takes far longer than most
    section: Block | None  # what the blocks have to do one at a time
    looks_back: int  # how many of the blocks before it a block polls at once
    swaps: np.ndarray  # whether each instruction tries to add by compare-and-swap
    retries: np.ndarray  # the same, where ptxas made that of an atomic sum, as it does for 16-bit floats
    arrays: list[tuple[int, int]]
    bias: float  # the length of an average block, as a multiple of the samples' average
    times: float  # how often the launch goes through all this
    unseen_loops: bool  # the blocks were cut short before some loop
    unseen_data: bool  # loops follow the data, and not every block was looked at
    endless: bool  # a block was cut short, and there is no telling how long it would have run
    queued: bool  # the blocks take their work from one queue

    @cached_property
    def ran(self) -> np.ndarray:
        """Whether any sample ran each instruction."""
        return np.any([np.bincount(each.path, minlength=len(self.code)) for each in self.blocks], axis=0)


@lru_cache(maxsize=8)
def _ptx_lines(ptx: str, entry: str) -> list[int | None]:
    """The line of the PTX that each of the emulator's instructions is on."""
    module = Module(text.renumbered(ptx, "kernel.ptx", text.instruction_lines(ptx)), "kernel.ptx")
    return [statement.line for statement, _ in LinkedKernel(module, entry).code]


def workloads(
    program: Program, grid: tuple[int, ...], warps: int, resident: int, sampler: sampling.Sampler
) -> Iterator[Workload]:
    """One for the launch, or one for each long loop of its blocks."""
    run = sampling.Runner(program, sampler)
    choices, complete = sampling.choices(grid, warps, resident, run)
    cubin = program.cubin or ptxas.assemble(program.ptx, program.entry, program.arch).cubin
    code = sass.disassemble(cubin, program.entry)

    def stretch(translator: Translator, choice: sampling.Choice) -> list[Block]:
        is_plain = len(choices) == 1 and not choice.handover
        return list(map(translator.accesses, sampling.stretch(grid, choice.pilot, run))) if is_plain else []

    for choice in choices:
        link, longest = choice.handover, choice.longest
        logs = choice.logs | ({longest.number: longest} if longest else {})
        translator = Translator(code, run.ptx, _ptx_lines(program.ptx, program.entry), list(logs.values()))
        blocks = {
            n: translator.block(log, sampling.scale(log) / choice.blocks_each) for n, log in logs.items()
        }
        yield Workload(
            code=code,
            lines=translator.lines,
            spills=translator.spills,
            polls=np.isin(translator.pcs, run.polls) & bool(link or run.impatient),
            blocks=[blocks[number] for number in choice.typical],
            neighbours=[[blocks[number] for number in numbers] for numbers in choice.beside],
            stretch=partial(stretch, translator, choice),
            straggler=blocks[longest.number] if longest else None,
            section=waits.critical_section(blocks[link.number], link) if link else None,
            looks_back=link.reach if link else 0,
            swaps=np.isin(translator.pcs, list(loops.sums_by_swapping(run.ptx))),
            retries=np.array(
                [
                    each.family in ("ATOM", "ATOMG") and ".CAS" in each.opcode and "add" in run.ptx[pc].parts
                    for each, pc in zip(code, translator.pcs, strict=True)
                ]
            ),
            arrays=sorted(choice.arrays),
            bias=choice.bias,
            times=choice.times,
            endless=any(log.remaining == math.inf for log in logs.values()),
            unseen_loops=not complete,
            unseen_data=choice.unseen_data,
            queued=choice.blocks_each > 1,
        )
