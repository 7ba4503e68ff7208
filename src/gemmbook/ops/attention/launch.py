"""The launchers of the attention kernels that any GPU runs, and the limits of each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from gemmbook.compiler.sources import KERNELS
from gemmbook.gpus import architecture
from gemmbook.ops.attention.heads import FLOAT_MAX, Heads, has_aligned_rows, has_rows
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import FLOAT32
from gemmbook.plan.launches import Call, Plan
from gemmbook.plan.operands import View, ceil_div, round_up
from gemmbook.plan.variants import Variant, read_constants

_MERGE = KERNELS / "support" / "merge_parts.cu"
_LEAST_SHARE = 256  # keys: with fewer, flash_decode spends longer starting and merging than reading
MOST_PARTS = 64
_MOST_IN_CLUSTER = 8
_MOST_IN_INBOX = 21  # the parts that one block of a cluster may be sent
# Up to so many bytes of one head's keys and values, a block beats a cluster; and a cluster, two launches.
_ONE_BLOCK, _ONE_CLUSTER = 64 << 10, 1 << 20
_LONG_SHARE = 384 << 10  # bytes, beside which a block's start and its merge are small
_ENOUGH_SMS = 0.45  # the share of them that can draw all of the memory's bandwidth
_NO_WEIGHT = 100  # a scaled score that is this far below the largest has a weight of 0
_BLOCKS_AN_SM = 3  # as in flash_decode's launch bounds


@dataclass(frozen=True)
class Limits:
    """What a kernel takes. It is compiled for the `widths`, and a narrower head is padded, on the chip."""

    widths: tuple[int, ...] = ()
    suits: Callable[[View], bool] = has_rows
    multiple: int = 1
    scales_late: bool = False  # it takes the maximum of scores that are not yet scaled

    def obstacle(self, heads: Heads) -> str | None:
        for width in heads.width, heads.value_width:
            if self.widths and width > self.widths[-1]:
                return f"takes widths up to {self.widths[-1]}; got {width}"
            if width % self.multiple:
                return f"takes widths that are multiples of {self.multiple}; got {width}"
        if self.scales_late and heads.scale < 1e-36:  # a difference that overflows must give a weight of 0
            return f"takes a positive scale, from 1e-36; got {heads.scale}"
        return None

    def padded(self, width: int) -> int:
        return next(d for d in self.widths if d >= width)


@dataclass(frozen=True)
class AttentionLauncher:
    launch: Callable[[Plan, Step, Heads], None]
    limits: Limits

    def __call__(self, plan: Plan, step: Step, heads: Heads) -> None:
        if self.limits.widths:
            step = step.with_parameters(D=self.limits.padded(heads.widest))
        if not self.limits.scales_late and abs(heads.scale) > 1:  # which could make a score overflow
            heads = replace(heads, scale=heads.scale / abs(heads.scale), late_scale=abs(heads.scale))
        unit = heads.scale if self.limits.scales_late else heads.late_scale
        heads = replace(heads, lowest_m=self._lowest_m(heads), unit=unit)
        with heads.arranged(plan, self.limits.suits) as arranged:
            self.launch(plan, step, arranged)

    def _lowest_m(self, heads: Heads) -> float:
        """Above this maximum, a q·k that overflowed to -inf is too far below to have had any weight."""
        if self.limits.scales_late:
            return _NO_WEIGHT / heads.scale - FLOAT_MAX
        if heads.scale == 0:  # which turns an overflow into NaN
            return -FLOAT_MAX
        return _NO_WEIGHT / heads.late_scale - FLOAT_MAX * abs(heads.scale)


def variant_of(step: Step, heads: Heads) -> Variant:
    return step.variant(heads.macros)


def unless_set(step: Step, **values: int) -> Step:
    return step.with_parameters(**{**values, **step.overrides})


def _unfused(plan: Plan, step: Step, heads: Heads) -> None:
    tile, scores = step.constants.TILE, plan.scratch((heads.count, heads.queries, heads.keys), FLOAT32)
    args = *heads.views, heads.encode(), scores
    for number in range(3):
        variant = variant_of(step.with_parameters(PASS=number), heads)
        plan.calls.append(Call(variant, (heads.tiles(tile),), (tile, tile), args, main=True))


def with_larger_tiles(
    plan: Plan, step: Step, heads: Heads, by_width: Mapping[int, Mapping[str, int]]
) -> Step:
    """For float32: each lane takes more scores, and so reads shared memory less for each one.

    That needs enough tiles to fill the GPU, and up to 140 KiB. A tuned step is left alone.
    """
    tiles = min(heads.tiles(64), heads.count // heads.group * ceil_div(heads.keys, 64))
    roomy = architecture(plan.device.arch).max_shared_bytes >= 140 << 10
    if (
        heads.q.dtype == FLOAT32
        and roomy
        and tiles >= plan.device.multiprocessors
        and len(step.overrides) == 1
    ):
        return step.with_parameters(**by_width.get(step.constants.D, {}))
    return step


def _flash(plan: Plan, step: Step, heads: Heads) -> None:
    larger = {128: {"BM": 32, "TM": 4, "TEAM": 16}, 256: {"BM": 64, "BN": 32, "TM": 4, "TEAM": 16}}
    step = with_larger_tiles(plan, step, heads, larger)
    smaller = {128: {"BM": 32, "TM": 2}, 256: {"BM": 16, "BN": 16, "TM": 1}}  # to fit sm_75's 64 KiB
    step = unless_set(step, **smaller.get(step.constants.D, {}))
    p, args = step.constants, (*heads.views, heads.encode())
    shared_bytes = 4 * ((p.BM + 2 * p.BN) * (p.D + 4) + p.BM * (p.BN + 4))
    grid, block = (heads.tiles(p.BM),), (p.BM // p.TM * p.TEAM,)
    plan.calls.append(Call(variant_of(step, heads), grid, block, args, shared_bytes, main=True))


def fitted_to_short(step: Step, heads: Heads) -> Step:
    return unless_set(step, BM=side, BN=side) if (side := heads.short_tile) else step


def _flash_mma(plan: Plan, step: Step, heads: Heads) -> None:
    step = fitted_to_short(step, heads)
    if step.constants.D == 256:
        step = unless_set(step, BN=32)
    p, args = step.constants, (*heads.views, heads.with_bits(plan).encode())
    shared_bytes = 2 * (p.BM + 2 * p.BN) * p.D
    plan.calls.append(
        Call(variant_of(step, heads), (heads.tiles(p.BM),), (2 * p.BM,), args, shared_bytes, True)
    )


def _flash_decode(plan: Plan, step: Step, heads: Heads) -> None:
    rows = heads.group * heads.queries
    step = unless_set(step, ROWS=rows if rows <= 2 else 4)
    if step.constants.ROWS == 4:  # which leave fewer registers for the keys
        step = unless_set(step, KEYS=2 if heads.q.dtype == FLOAT32 else 3)
    wanted = _BLOCKS_AN_SM * plan.device.multiprocessors // _row_tiles(step, heads)
    _share_keys(plan, step, heads, min(wanted, ceil_div(heads.reach, _LEAST_SHARE)))


def _flash_grouped(plan: Plan, step: Step, heads: Heads) -> None:
    gpu, sms, width = architecture(plan.device.arch), plan.device.multiprocessors, step.constants.D
    tiles, head_bytes = _row_tiles(step, heads), 4 * heads.reach * width
    short = head_bytes <= _ONE_BLOCK and tiles <= sms and width == 64
    if short:  # twice the warps ask for it all at once
        step = unless_set(step, THREADS=256, STAGES=2, PREFETCHED=2, KEYS=16)
    step = unless_set(step, **{64: {"KEYS": 32}, 256: {"THREADS": 64}}.get(width, {}))
    if _ring_bytes(step) + 4 * _MOST_IN_INBOX * (width + 4) > gpu.max_shared_bytes:
        step = unless_set(step, STAGES=2)
    p, clusters = step.constants, gpu.has("clusters")
    shares = 1 if short else min(2 * sms // tiles, ceil_div(heads.reach, p.KEYS * p.THREADS // 32))
    shares = max(shares, min(head_bytes // _LONG_SHARE, _MOST_IN_CLUSTER))  # so that the last to end is short
    if clusters and (tiles * _MOST_IN_CLUSTER >= _ENOUGH_SMS * sms or head_bytes <= _ONE_CLUSTER):
        shares = min(shares, _MOST_IN_CLUSTER)
    shares = p.SHARES or min(shares, max(sms // tiles, _MOST_IN_CLUSTER))
    step = step.with_parameters(SMALL=int(tiles * shares <= sms // 4))
    _share_keys(plan, step, heads, shares, _ring_bytes(step), clusters)


def _ring_bytes(step: Step) -> int:
    p = step.constants
    return 4 * p.STAGES * p.KEYS * p.D * p.THREADS // 32


def _row_tiles(step: Step, heads: Heads) -> int:
    return heads.count // heads.group * ceil_div(heads.group * heads.queries, step.constants.ROWS)


def _share_keys(
    plan: Plan, step: Step, heads: Heads, shares: int, shared_bytes: int = 0, may_cluster: bool = False
) -> None:
    """So many blocks share each head's keys. They merge their parts as a cluster, or in a second launch."""
    p, shares = step.constants, min(max(shares, 1), MOST_PARTS)
    cluster = shares if may_cluster and shares <= _MOST_IN_CLUSTER else 1
    parts, macros = scratch_for_parts(plan, heads, shares) if shares > cluster else heads.o, heads.macros
    if cluster > 1:
        macros["CLUSTERED"] = 1
        inbox = round_up(min(heads.group * heads.queries, p.ROWS), cluster)
        shared_bytes += 4 * inbox * (heads.value_width + 4)
    grid, args = (_row_tiles(step, heads) * shares,), (*heads.views, heads.encode(), shares, parts)
    plan.calls.append(
        Call(step.variant(macros), grid, (p.THREADS,), args, shared_bytes, True, cluster=cluster)
    )
    if shares > cluster:
        merge_parts(plan, heads, parts)


def scratch_for_parts(plan: Plan, heads: Heads, shares: int) -> View:
    return plan.scratch((heads.count * heads.queries, shares, heads.value_width + 4), FLOAT32)


def merge_parts(plan: Plan, heads: Heads, parts: View) -> None:
    (rows, shares, _), merge = parts.shape, Variant.of(_MERGE, heads.macros)
    block = round_up(heads.value_width // 4, 32), ceil_div(shares, read_constants(merge.source())["EACH"])
    plan.calls.append(Call(merge, (rows,), block, (*heads.views, heads.encode(), parts, shares)))


WIDTHS = 32, 64, 128, 256
UNFUSED = AttentionLauncher(_unfused, Limits())
FLASH = AttentionLauncher(_flash, Limits(WIDTHS))
FLASH_MMA = AttentionLauncher(_flash_mma, Limits(WIDTHS, has_aligned_rows, 8, scales_late=True))
FLASH_DECODE = AttentionLauncher(_flash_decode, Limits(WIDTHS, has_aligned_rows, 8))
FLASH_GROUPED = AttentionLauncher(_flash_grouped, Limits(WIDTHS[1:], has_aligned_rows, 8))
