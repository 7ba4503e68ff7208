"""Launching dots.cu. It suits too few products to be on the ladder."""

from gemmbook.ops.matmul import operands, workload
from gemmbook.ops.matmul.product import Product
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import FLOATS, arithmetic_types
from gemmbook.plan.launches import Arguments, Call, Plan
from gemmbook.plan.operands import ceil_div

_TINY_SIDE, _TINY_DEPTH = 8, 16
_FEW_RESULTS = 4  # in one matrix, at any depth
_MANY_TERMS = 2**15  # with fewer in all, any kernel takes about as long as its launch
_SHORT, _LONG = 256, 4096  # terms: 8 lanes share up to the first, and a whole block from the second on
_BLOCK = 1024


def suits_dots(product: Product) -> bool:
    m, n, k = product.shape
    is_tiny = max(m, n) <= _TINY_SIDE and k <= _TINY_DEPTH
    is_short_row = min(m, n) == 1 and max(m, n) <= _TINY_SIDE and k <= _SHORT
    is_dot = (m * n <= _FEW_RESULTS or is_short_row) and (
        product.count == 1 or product.a.strides[1] == product.b.strides[0] == 1
    )
    return (is_tiny or is_dot) and _MANY_TERMS / max(k, 1) <= product.count * m * n < 2**30


def launch_dots(plan: Plan, step: Step, product: Product) -> None:
    k, splits = product.shape[2], 1
    if k >= _LONG:
        step = step.with_parameters(THREADS=_BLOCK, LANES=_BLOCK, EACH=8)
    elif k > _TINY_DEPTH:
        step = step.with_parameters(LANES=32 if k > _SHORT else 8)
    p = step.constants
    if k >= _LONG and operands.can_sum_parts(product):
        splits = max(min(plan.device.multiprocessors // product.count, k // (2 * p.LANES * p.EACH)), 1)
    work, partials = operands.in_parts(plan, product, splits) if splits > 1 else (product, None)
    cut, split_stride = (
        workload.Cut(1, 1, p.LANES * p.EACH, splits, group=1),
        partials.size // splits if partials else 0,
    )
    encoded = workload.argument(work, cut, c_aligned=False, split_stride=split_stride)
    variant = step.variant(arithmetic_types(work.a.dtype, work.c.dtype) | operands.macros(work))
    args: Arguments = work.a, work.b, work.c, encoded, *work.a.strides, *work.b.strides
    grid = (ceil_div(cut.count(work) * p.LANES, p.THREADS),)
    plan.calls.append(Call(variant, grid, (p.THREADS,), args, main=True))
    if partials:
        operands.sum_parts(plan, product, partials, splits)


DOTS = Step("matmul", "dots", "simt", "A few threads for each element of C", FLOATS, launch_dots)
