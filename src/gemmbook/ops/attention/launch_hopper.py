"""Launching the kernels that are built on kernels/include/attention/hopper_attention.cuh."""

from dataclasses import replace
from functools import partial

import numpy as np

from gemmbook.gpus import architecture
from gemmbook.ops.attention.heads import FLOAT_MAX, Heads, has_aligned_rows, steps_of
from gemmbook.ops.attention.jobs import query_order
from gemmbook.ops.attention.launch import (
    MOST_PARTS,
    AttentionLauncher,
    Limits,
    merge_parts,
    scratch_for_parts,
    unless_set,
)
from gemmbook.ops.matmul.launch import PANEL
from gemmbook.ops.steps import Step
from gemmbook.plan import packing
from gemmbook.plan.launches import Arguments, Call, Mapped, Plan, Pointing
from gemmbook.plan.operands import View, ceil_div, round_up

_MERGING = 6  # the steps that a split must save, to pay for its second launch
_GAIN = 1.15  # an H100 gets through narrow queries this much faster with BM = 192


def suits_tma(view: View) -> bool:
    steps = [stride for size, stride in zip(view.shape, view.strides, strict=True) if size > 1]
    return has_aligned_rows(view) and all(0 < stride < 2**39 for stride in steps)


def mapped(view: View, rows: int, cols: int = PANEL) -> Mapped:
    """An axis of one element may have any stride, and TMA checks it all the same."""
    strides = [stride or round_up(view.shape[3], 8) for stride in steps_of(view)[:3]]
    return Mapped.of(replace(view, strides=(*strides, 1)), (1, 1, rows, cols), swizzle=2 * cols)


def with_staged_mask(plan: Plan, step: Step, heads: Heads) -> Heads:
    """Ready a mask of 16-bit numbers for staged_mask.cuh. Under lengths or a window, steps are unaligned."""
    mask, fits = heads.mask, step.constants.BN <= 2 * PANEL and "BOUNDED" not in heads.macros
    if not (mask and fits and mask.dtype.itemsize == 2 and mask.size and mask.shape[3] > 1):
        return heads
    mask = mask if suits_tma(mask) else packing.pack_rows(plan, [mask])[0]
    return replace(heads, mask=mask, stages_mask=True, unit=1.0, lowest_m=-FLOAT_MAX)  # see FragmentSoftmax


def mask_map(heads: Heads, queries: int, keys: int) -> Mapped | np.ndarray:
    """For a warp's box of so many of each. A kernel that does not stage the mask gets a blank map."""
    if not (heads.mask and heads.stages_mask):
        return np.zeros(128, np.uint8)
    return mapped(heads.mask, queries if heads.mask.shape[2] > 1 else 1, keys)


def _shared_bytes(step: Step, heads: Heads, q_stages: int) -> int:
    p = step.constants
    staging = 128 if heads.stages_mask else min(p.DV, 128)
    return 2 * (q_stages * p.BM * p.D + p.STAGES * p.BN * (p.D + p.DV) + p.BM * staging) + 1024


def _shares(heads: Heads, rows: int, keys: int, sms: int) -> int:
    """Among how many blocks to split each tile's keys, so that few queries can still fill the GPU."""
    steps = ceil_div(heads.reach, keys)
    shares = max(min(sms // heads.tiles(rows), steps // 2, MOST_PARTS), 1)
    return shares if steps - ceil_div(steps, shares) >= _MERGING and not heads.adds_mask else 1


def _launch(plan: Plan, step: Step, heads: Heads, may_split: bool = False) -> None:
    sms, chosen = plan.device.multiprocessors, len(step.overrides) > 1
    step = step.with_parameters(DV=LAUNCHER.limits.padded(heads.value_width))
    p, most = step.constants, architecture(plan.device.arch).max_shared_bytes
    heads = with_staged_mask(plan, step, heads)
    if p.D > 128:  # wide heads get fewer keys in a tile, so that they fit
        step = unless_set(step, BN=96 if _shared_bytes(step.with_parameters(BN=96), heads, 1) <= most else 64)
    p = step.constants
    order, shares = query_order(heads, p.BM, p.BN, sms), _shares(heads, p.BM, p.BN, sms) if may_split else 1
    parts, macros = None, heads.macros
    if shares > 1:
        parts, macros = scratch_for_parts(plan, heads, shares), macros | {"BOUNDED": 1, "SPLIT": 1}
        order = order._replace(tiles=order.tiles * shares, paired=False, last_heads=0)
    elif p.D == 64 and not chosen:  # a narrow head has much softmax, and a third consumer hides more of it
        taller = query_order(heads, 192, p.BN, sms)
        if 192 * taller.time < _GAIN * p.BM * order.time:
            step, order = step.with_parameters(BM=192), taller
    p, pointers = step.constants, dict(zip(("Q", "K", "V", "O", "parts"), (*heads.views, parts), strict=True))
    fields = [0] * 2 * len(pointers) + order.fields(heads.q.shape[1], heads.group) + [shares]
    maps = map(mapped, heads.views, (p.BM, p.BN, p.BN, 16))
    args: Arguments = *maps, heads.with_bits(plan).encode(), Pointing(pointers, np.array(fields, np.uint32))
    args += (mask_map(heads, 16, PANEL),)
    shared_bytes = _shared_bytes(step, heads, 2 if _shared_bytes(step, heads, 2) <= most else 1)
    grid, block = (min(order.jobs, sms),), (2 * p.BM + 128,)
    plan.calls.append(Call(step.variant(macros), grid, block, args, shared_bytes, True))
    if parts:  # whose maxima are not yet scaled
        merge_parts(plan, replace(heads, scale=1.0, late_scale=heads.scale), parts)


WIDTHS_ON_HOPPER = 64, 128, 192, 256
LAUNCHER = AttentionLauncher(_launch, Limits(WIDTHS_ON_HOPPER, suits_tma, 8, scales_late=True))
SPLITTING_LAUNCHER = replace(LAUNCHER, launch=partial(_launch, may_split=True))
