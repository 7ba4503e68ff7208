"""The launchers of attention's backward pass."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.gpus import architecture
from gemmbook.ops.attention.heads import Heads, has_aligned_rows, has_rows, suited, suited_result, threads_of
from gemmbook.ops.attention.launch import (
    WIDTHS,
    Limits,
    fitted_to_short,
    unless_set,
    variant_of,
    with_larger_tiles,
)
from gemmbook.ops.steps import Step
from gemmbook.plan import packing
from gemmbook.plan.elements import FLOAT32
from gemmbook.plan.launches import Call, Plan, Pointing
from gemmbook.plan.operands import View, ceil_div, round_up
from gemmbook.plan.variants import Variant, read_constants

_ROW_TERMS, _MEND = KERNELS / "attention" / "row_terms.cu", KERNELS / "support" / "mend_gradients.cu"
_MENDERS_AN_SM = 2


class Gradients(NamedTuple):
    """The arrays that only a backward pass has."""

    do: View
    dq: View
    dk: View
    dv: View
    dl: View | None = None


class Passes(NamedTuple):
    """A step's launches in order, each with its own constants; and how to make a launch of one."""

    steps: list[Step]
    call: Callable[[Step, Pointing], Call]  # is also given the `Backward` of gradient.cuh
    then: Callable[[Pointing], list[Call]] = lambda backward: []  # any launches that finish the results


@dataclass(frozen=True)
class BackwardLauncher:
    """Every step's passes come between the same two launches: row_terms.cu, and mend_gradients.cu."""

    passes: Callable[[Plan, Step, Heads, Gradients], Passes]
    limits: Limits

    def __call__(self, plan: Plan, step: Step, heads: Heads, given: Gradients) -> None:
        suits = self.limits.suits
        if self.limits.widths:
            step = step.with_parameters(D=self.limits.padded(heads.widest))
        heads = heads.readable(plan, suits)
        assert heads.lse
        heads = replace(heads, o=suited(plan, heads.o, has_rows), lse=packing.dense(plan, heads.lse))
        with ExitStack() as stack:
            dq, dk, dv = (stack.enter_context(suited_result(plan, x, suits)) for x in given[1:4])
            g = Gradients(
                suited(plan, given.do, suits), dq, dk, dv, given.dl and packing.dense(plan, given.dl)
            )
            steps, call, then = self.passes(plan, step, heads, g)
            backward = _find_row_terms(plan, heads, g, steps)
            plan.calls += [each for step in steps if (each := call(step, backward)).grid[0]]
            plan.calls += then(backward)
            mend, blocks = Variant.of(_MEND, heads.macros), _MENDERS_AN_SM * plan.device.multiprocessors
            threads = threads_of(mend)
            rows = heads.count * heads.queries + 2 * heads.count // heads.group * heads.keys
            args = heads.encode(), backward, heads.q.shape[0]
            plan.calls.append(Call(mend, (min(blocks, ceil_div(32 * rows, threads)),), (threads,), args))


def _find_row_terms(plan: Plan, heads: Heads, g: Gradients, steps: list[Step]) -> Pointing:
    """Add the launch that fills them, and return `Backward`, in kernels/include/attention/gradient.cuh."""
    whole = heads.value_width % 8 == 0 and has_aligned_rows(heads.o) and has_aligned_rows(g.do)
    variant = Variant.of(_ROW_TERMS, heads.macros, {"CHUNK": 16 // g.do.dtype.itemsize if whole else 1})
    p = read_constants(variant.source())
    tiles = [step.parameters.get(name, 1) for step in steps for name in ("BM", "BN")]
    rows = p["THREADS"] // p["TEAM"]
    padded = round_up(max(round_up(max(heads.queries, 1), tile) for tile in tiles), rows)
    terms, suspect = plan.scratch((heads.count, 4, padded), FLOAT32), plan.scratch((1,), np.dtype(np.int32))
    views = *heads.views[:3], *g[:4], terms, suspect
    names = "Q", "K", "V", "dO", "dQ", "dK", "dV", "row_terms", "suspect"
    fields = [0] * len(views) + [stride for view in g[:4] if view for stride in view.strides[:3]] + [padded]
    backward = Pointing(dict(zip(names, views, strict=True)), np.array(fields, np.int64))
    saved = Pointing({"O": heads.o, "dL": g.dl}, np.zeros(2, np.int64))
    grid = (heads.count * padded // rows,)
    plan.calls.append(Call(variant, grid, (p["THREADS"],), (saved, heads.encode(), backward)))
    return backward


def tiles_of(heads: Heads, of_keys: bool, rows: int) -> int:
    return heads.count // heads.group * ceil_div(heads.keys, rows) if of_keys else heads.tiles(rows)


def both_sides(step: Step) -> list[Step]:
    return [step.with_parameters(OF_KEYS=1), step.with_parameters(OF_KEYS=0)]


def _unfused(plan: Plan, step: Step, heads: Heads, g: Gradients) -> Passes:
    stored = [plan.scratch((heads.count, heads.queries, heads.keys), FLOAT32) for _ in ("P", "dS")]

    def call(step: Step, backward: Pointing) -> Call:
        p = step.constants
        grid, block = (tiles_of(heads, p.PASS == 2, p.TILE),), (p.TILE, p.TILE)
        return Call(variant_of(step, heads), grid, block, (heads.encode(), backward, *stored), main=True)

    return Passes([step.with_parameters(PASS=number) for number in range(3)], call)


def _flash(plan: Plan, step: Step, heads: Heads, g: Gradients) -> Passes:
    def call(step: Step, backward: Pointing) -> Call:
        p = step.constants
        shared_bytes = 8 * ((p.BM + p.BN) * (p.D + 4) + p.BM * (p.BN + 4))
        grid, block = (tiles_of(heads, p.OF_KEYS, p.BM),), (p.BM // p.TM * p.TEAM,)
        return Call(variant_of(step, heads), grid, block, (heads.encode(), backward), shared_bytes, True)

    larger = {
        64: {"BM": 64, "BN": 16, "TM": 4},
        128: {"BN": 32, "TM": 4, "TEAM": 16},
        256: {"BM": 32, "BN": 32, "TM": 4, "TEAM": 32},
    }
    step = with_larger_tiles(plan, step, heads, larger)
    smaller = {128: {"BN": 16}, 256: {"BM": 16, "BN": 8, "TM": 1}}  # to fit sm_75's 64 KiB
    return Passes(both_sides(unless_set(step, **smaller.get(step.constants.D, {}))), call)


def for_each_side(plan: Plan, heads: Heads) -> list[Pointing]:
    """`Attention` for a pass of the queries, and of the keys. A boolean mask is packed for each."""
    return [heads.with_bits(plan, of_keys).encode() for of_keys in (False, True)]


def _mma(plan: Plan, step: Step, heads: Heads, g: Gradients) -> Passes:
    problems, step = for_each_side(plan, heads), fitted_to_short(step, heads)

    def call(step: Step, backward: Pointing) -> Call:
        p = step.constants
        grid = tiles_of(heads, p.OF_KEYS, p.BM), ceil_div(p.D, 128) if p.OF_KEYS else 1
        shared_bytes = 4 * (p.BM + 2 * p.BN) * p.D
        return Call(
            variant_of(step, heads), grid, (2 * p.BM,), (problems[p.OF_KEYS], backward), shared_bytes, True
        )

    roomy = architecture(plan.device.arch).max_shared_bytes >= 96 << 10
    smaller = {128: {"BN": 32}, 256: {"BM": 64 if roomy else 32, "BN": 16}}
    return Passes(both_sides(unless_set(step, **smaller.get(step.constants.D, {}))), call)


UNFUSED = BackwardLauncher(_unfused, Limits())
FLASH = BackwardLauncher(_flash, Limits(WIDTHS))
MMA = BackwardLauncher(_mma, Limits(WIDTHS, has_aligned_rows, 8))
