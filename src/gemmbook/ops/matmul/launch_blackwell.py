"""Launching `blackwell`, which takes its work in the form that `hopper` does."""

from gemmbook.gpus import TENSOR_MEMORY_LANES as BM
from gemmbook.ops.hopper_model import MAX_STAGES, Schedule, ring_bytes
from gemmbook.ops.matmul import operands, workload
from gemmbook.ops.matmul.launch import PANEL
from gemmbook.ops.matmul.launch_hopper import result_map, schedule_argument, stacked, suits_tma, tma_can_store
from gemmbook.ops.matmul.operands import by_columns
from gemmbook.ops.matmul.product import Product
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import arithmetic_types
from gemmbook.plan.launches import Call, Mapped, Plan

FLAGS = ("A_TRANSPOSED", "B_TRANSPOSED", "C_STRIDED", "C_ALIGNED", "READS_C")
PASSED = {"GROUP": 8}
PAIR, THREADS = 2, 192
_STAGING_BYTES = 16 << 10


def launch_blackwell(plan: Plan, step: Step, product: Product) -> None:
    p = step.constants
    if p.STAGES > MAX_STAGES:
        raise ValueError(f"the ring takes at most {MAX_STAGES} stages; got {p.STAGES}")
    product = product.T if by_columns(product.c) else product
    product = operands.packed(plan, product, [name for name in "ab" if not suits_tma(product, name)])
    c, aligned = product.c, tma_can_store(product)
    flagged = step.with_parameters(
        A_TRANSPOSED=int(by_columns(product.a)),
        B_TRANSPOSED=int(not by_columns(product.b.T)),
        C_STRIDED=int(c.shape[1] > 1 and c.strides[1] != 1),
        C_ALIGNED=int(aligned),
        READS_C=int(product.beta != 0),
    )
    variant = flagged.variant(arithmetic_types(product.a.dtype, c.dtype) | operands.macros(product))
    a_map, b_map = (Mapped.of(stacked(product, name), (1, PANEL, PANEL)) for name in "ab")
    c_map = result_map(stacked(product, "c"), p.BN, transposed=False) if aligned else a_map

    cut = workload.Cut(PAIR * BM, p.BN, PANEL, group=p.GROUP)
    pairs = cut.count(product)  # one for every tile, though most are cancelled before they start
    blocks = Schedule(BM, p.BN, CLUSTER_M=PAIR, CLUSTER_N=1, CLUSTER_K=1, SPLITS=1)
    schedule = schedule_argument(blocks, pairs, p.STAGES, producers=1)
    vectors, mapped = workload.stores_vectors(product, 2), "abc" if aligned else "ab"
    work = workload.argument(product, cut, c_aligned=vectors, mapped=mapped)
    args = a_map, b_map, c_map, c_map.view if aligned else c, schedule, work
    shared_bytes = ring_bytes(BM, p.BN // PAIR, p.STAGES) + _STAGING_BYTES
    plan.calls.append(Call(variant, (PAIR * pairs,), (THREADS,), args, shared_bytes, True, step.settings))
