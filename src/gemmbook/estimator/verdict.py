"""From the simulated SM's work and waits to what limits a launch, and to each line's share."""

import numpy as np

from gemmbook.estimator.model import Model, Outcome
from gemmbook.estimator.operations import Unit

_NAMES = {
    Unit.ISSUE: "instruction issue",
    Unit.FMA: "FP32 pipe",
    Unit.MULTIPLIER: "integer pipe",
    Unit.ALU: "integer pipe",
    Unit.UNIFORM: "integer pipe",
    Unit.FLOAT16: "FP16 pipe",
    Unit.FLOAT64: "FP64 pipe",
    Unit.SPECIAL: "special function pipe",
    Unit.TENSOR: "tensor cores",
    Unit.L1: "L1",
    Unit.PORT: "L2",
    Unit.L2: "L2",
    Unit.DRAM: "DRAM",
    Unit.ATOMICS: "atomics",
    Unit.UNIFORM_LOAD: "constant memory",
    Unit.CONSTANTS: "constant memory",
    Unit.BLOCK_STARTS: "block starts",
}
_SHARED_BY_ALL = (Unit.L2, Unit.DRAM, Unit.ATOMICS)
_SATURATED = 0.6  # Nsight Compute, too, blames latency where no unit is busier than this
_FULL_WAVE, _MOSTLY = 0.7, 0.4
_CACHED_CODE = 6000  # instructions: a loop of 2,048 runs at nearly full speed, and one of 8,192 at half
_UNMODELLED = {
    "NANOSLEEP": "__nanosleep",
    "DMMA": "float64 on the tensor cores",
    "CALL.ABS": "printf or malloc",
}


class Verdict:
    """`shares` has each machine instruction's part of the time. `overhead` is the launch's, in cycles."""

    def __init__(self, model: Model, outcome: Outcome, overhead: float) -> None:
        self._model, work = model, outcome.work
        self._unit = max(_NAMES, key=lambda unit: work[unit])
        if self._unit == Unit.ISSUE and work[Unit.FMA] > 0.8 * work[Unit.ISSUE]:
            self._unit = Unit.FMA
        if self._unit == Unit.ISSUE and work[Unit.FLOAT64] > 0.7 * work[Unit.ISSUE]:
            self._unit = Unit.FLOAT64
        self._fullest = min(1.0, max(work[unit] for unit in _NAMES) / outcome.cycles)
        self._overhead = overhead / (overhead + outcome.cycles)

        self.busy: dict[str, float] = {}
        for unit in sorted(_NAMES, key=lambda unit: -work[unit]):
            share = (
                work[unit] / (overhead + outcome.cycles) * (1 if unit in _SHARED_BY_ALL else self._balance)
            )
            self.busy.setdefault(
                "L1 and shared memory" if unit == Unit.L1 else _NAMES[unit], min(1.0, float(share))
            )
        self.busy = dict(sorted(self.busy.items(), key=lambda item: -item[1]))

        # While the fullest unit works, its users pay. The rest of the time goes to what the warps wait for.
        users = outcome.busy[:, Unit.ISSUE if self._unit == Unit.BLOCK_STARTS else self._unit]
        waits = outcome.waited
        self.shares = self._fullest * users / users.sum() + (1 - self._fullest) * waits / max(waits.sum(), 1)

    @property
    def _balance(self) -> float:
        """An average SM's blocks, as a share of the busiest one's."""
        model = self._model
        return model.shape.blocks / (model.turns * model.machine.card.multiprocessors)

    def _due_to(self, *families: str) -> float:
        return float(self.shares[[each.family in families for each in self._model.work.code]].sum())

    @property
    def limit(self) -> str:
        saturated = self._fullest >= _SATURATED
        if self._overhead > 0.5:
            return "launch"
        work = self._model.work
        waiting = {line for line, polls in zip(work.lines, work.polls, strict=True) if polls}
        if self.shares[[line in waiting for line in work.lines]].sum() > _MOSTLY:
            return "other blocks"
        if self._due_to("LDL", "STL") > _MOSTLY:
            spills = self.shares[work.spills].sum()
            return "spills" if 2 * spills > self._due_to("LDL", "STL") else "local memory"
        if self._due_to("ATOM", "ATOMS", "ATOMG", "RED", "REDG") > _MOSTLY and not (
            saturated and self._unit == Unit.DRAM
        ):
            return "atomics"
        if not saturated:
            return "latency"
        if self._unit not in _SHARED_BY_ALL and self._balance < _FULL_WAVE:
            return "partial wave"
        if self._unit == Unit.L1 and self._due_to(
            "LDS", "STS", "LDSM", "STSM", "SHFL", "MATCH"
        ) > self._due_to("LDG", "STG"):
            return "shared memory"
        return "contended stores" if self._unit == Unit.ATOMICS else _NAMES[self._unit]


def remarks(model: Model) -> tuple[str, ...]:
    """Where the launch is unlike those that the model was validated on."""
    work, found = model.work, []
    lengths = np.array([each.work for each in work.blocks])
    if work.endless:
        found.append(
            "a sampled block was cut short in a loop whose length could not be foreseen, "
            "so the time is only a lower bound."
        )
    elif work.unseen_loops:
        found.append(
            "the blocks were cut short, and the time leaves out any loop that they had yet to reach."
        )
    if work.straggler or lengths.std() > 0.3 * lengths.mean():
        found.append("the work varies from block to block, and only some blocks were sampled.")
    elif work.unseen_data:
        found.append("the data decide how long its loops run, and a long block may have been missed.")
    if work.polls.any():
        found.append("the blocks wait for one another, and the time of those waits is only roughly known.")
    if work.queued:
        found.append("the blocks take their work from a queue, and it is assumed to be shared out evenly.")
    if work.swaps.any() or (work.retries & work.ran).any():
        found.append("how often the updates by compare-and-swap have to try again is only roughly known.")
    if np.count_nonzero(work.ran) > _CACHED_CODE:
        found.append("the code may not fit in the instruction cache, which the model leaves out.")
    ran = {work.code[at].opcode for at in np.flatnonzero(work.ran).tolist()}
    for start, what in _UNMODELLED.items():
        if any(opcode.startswith(start) for opcode in ran):
            found.append(f"the model does not know the time of {what}.")
    return tuple(found)
