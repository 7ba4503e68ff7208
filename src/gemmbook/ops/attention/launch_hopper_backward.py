"""Launching attention's backward pass on Hopper: kernels/attention/backward_wgmma.cu."""

from itertools import chain

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops.attention.heads import Heads, threads_of
from gemmbook.ops.attention.jobs import key_order, query_order
from gemmbook.ops.attention.launch import Limits, unless_set
from gemmbook.ops.attention.launch_backward import (
    BackwardLauncher,
    Gradients,
    Passes,
    both_sides,
    for_each_side,
    tiles_of,
)
from gemmbook.ops.attention.launch_hopper import (
    WIDTHS_ON_HOPPER,
    mapped,
    mask_map,
    suits_tma,
    with_staged_mask,
)
from gemmbook.ops.matmul.launch import PANEL
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import arithmetic_types
from gemmbook.plan.launches import Call, Plan, Pointing
from gemmbook.plan.operands import View, ceil_div, round_up
from gemmbook.plan.variants import Variant

_SUM = KERNELS / "support" / "sum_shares.cu"
_SUMMING = 4  # the steps that adding up the shares takes
_SUMMING_A_ROUND = 2  # and so many more for each round of jobs
_MOST_ROUNDS = 12  # of jobs, after a group has been shared out


def _steps(step: Step) -> list[Step]:
    """Each pass, with the tiles that fit its registers and shared memory."""
    width = step.constants.D
    if width > 64:
        step = unless_set(step, OWN_STAGES=1, BUFFERS=2)
    if width > 128:
        keys, queries = both_sides(unless_set(step, BN=64 if width == 192 else 32, STAGES=2))
        return [keys, keys.with_parameters(SUMS_QK=0, SUMS_V=1), queries]
    keys, queries = both_sides(step)
    if width == 128:
        keys, queries = unless_set(keys, BN=64), unless_set(queries, STAGES=2)
    return [keys.with_parameters(SUMS_V=1), queries]


def _shares(heads: Heads, rows: int, queries: int, sms: int) -> int:
    """Among how many jobs to divide a group's heads, so that a few heads of keys can still fill the GPU."""
    tiles = tiles_of(heads, True, rows)
    # For each size of the largest share, the fewest shares that will do.
    even = {ceil_div(heads.group, most) for most in range(1, heads.group)}
    choices = [shares for shares in sorted(even) if tiles * shares <= _MOST_ROUNDS * sms]

    def time(shares: int) -> float:
        summing = _SUMMING + _SUMMING_A_ROUND * tiles * shares / sms if shares > 1 else 0
        return key_order(heads, rows, queries, sms, shares).time + summing

    return min([1, *choices], key=time) if choices else 1


def _splits(tiles: int, steps: int, sms: int) -> int:
    """Among how many jobs to divide a walk's steps, so that a short side can still fill the GPU."""
    splits = max(min(sms // tiles, steps // _SUMMING), 1)
    return splits if steps - ceil_div(steps, splits) >= 3 * _SUMMING else 1


def _scratch(plan: Plan, x: View, shares: int) -> View:
    """Where a gradient's shares are stored. One share goes straight to the gradient."""
    return plan.scratch((x.shape[0], x.shape[1] * shares, *x.shape[2:]), x.dtype) if shares > 1 else x


def _sum(shares: View, sums: View, backward: Pointing) -> Call:
    variant = Variant.of(_SUM, arithmetic_types(sums.dtype, sums.dtype))
    count, strides = shares.shape[1] // sums.shape[1], np.array(sums.strides[:3], np.int64)
    grid, block = (ceil_div(sums.size // 8, threads_of(variant)),), (threads_of(variant),)
    return Call(variant, grid, block, (shares, count, sums, strides, *sums.shape, backward))


def _passes(plan: Plan, step: Step, heads: Heads, g: Gradients) -> Passes:
    if (heads := with_staged_mask(plan, step, heads)).stages_mask:
        step = step.with_parameters(BUFFERS=2)
    sms, steps, problems = plan.device.multiprocessors, _steps(step), for_each_side(plan, heads)
    first, last = steps[0].constants, steps[-1].constants
    in_group, key_tiles = _shares(heads, first.BM, first.BN, sms), tiles_of(heads, True, first.BM)
    # Sides of about one length are not split, since their passes run side by side.
    few_queries, few_keys = 2 * heads.queries <= heads.reach, 2 * heads.keys <= heads.queries
    # Each of these is for a pass of the queries, and then of the keys.
    splits = (
        _splits(heads.tiles(last.BM), ceil_div(heads.reach, last.BN), sms) if few_queries else 1,
        _splits(key_tiles, ceil_div(heads.queries, first.BN), sms) if few_keys and in_group == 1 else 1,
    )
    shares, sums = (splits[0], splits[1] * in_group), ([g.dq], [g.dk, g.dv])
    results = [[_scratch(plan, x, count) for x in views] for count, views in zip(shares, sums, strict=True)]

    def call(step: Step, backward: Pointing) -> Call:
        p, macros = step.constants, heads.macros
        count, stored = shares[p.OF_KEYS], results[p.OF_KEYS]
        if p.OF_KEYS:
            views, order = (heads.k, heads.v, heads.q, g.do), key_order(heads, p.BM, p.BN, sms, in_group)
        else:
            views, order = (heads.q, g.do, heads.k, heads.v), query_order(heads, p.BM, p.BN, sms)
        if splits[p.OF_KEYS] > 1:
            order = order._replace(all_heads=order.all_heads * count, paired=False, last_heads=0)
            macros["SPLIT"] = 1
        maps = map(mapped, (*views, stored[0], stored[-1]), (p.BM, p.BM, p.BN, p.BN, 16, 16))
        fields = order.fields(stored[0].shape[1], count)
        mask = mask_map(heads, p.BN, 16) if p.OF_KEYS else mask_map(heads, 16, PANEL)
        args = *maps, problems[p.OF_KEYS], backward, np.array(fields, np.uint32), mask
        own_bytes = 4 * p.BM * p.D + round_up(8 * p.BM, 1024) * (not p.OF_KEYS)
        other_bytes = 4 * p.BN * p.D + round_up(8 * p.BN, 1024) * p.OF_KEYS
        shared_bytes = p.OWN_STAGES * own_bytes + p.STAGES * other_bytes + 128 * p.BM * p.BUFFERS + 1024
        grid, block = (min(order.jobs, sms),), (2 * p.BM + 128,)
        return Call(step.variant(macros), grid, block, args, shared_bytes, True)

    def add_shares(backward: Pointing) -> list[Call]:
        pairs = zip(chain(*results), chain(*sums), strict=True)
        return [_sum(result, whole, backward) for result, whole in pairs if result is not whole]

    return Passes(steps, call, add_shares)


LAUNCHER = BackwardLauncher(_passes, Limits(WIDTHS_ON_HOPPER, suits_tma, 8))
