"""`Heads`: the arrays and options of one attention, as its launchers see them."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.gpus import architecture
from gemmbook.plan import packing
from gemmbook.plan.elements import FLOAT16, HALVES, arithmetic_types, cuda_name
from gemmbook.plan.launches import RANGE_REPORT, Arguments, Call, Plan, Pointing
from gemmbook.plan.operands import View, ceil_div, round_up
from gemmbook.plan.variants import Variant, read_constants

FLOAT_MAX = float(np.finfo(np.float32).max)
_PACK_MASK = KERNELS / "support" / "pack_mask.cu"
_NO_WINDOW = 2**30
_MANY_HEADS = 256  # with fewer, the larger tiles are done in a round or two


@dataclass(frozen=True)
class Heads:
    q: View
    k: View
    v: View
    o: View
    causal: bool
    scale: float
    window: int | None = None
    lengths: View | None = None
    mask: View | None = None  # with four axes, of which any may have one element
    lse: View | None = None
    bits: View | None = None  # see `with_bits`
    stages_mask: bool = False  # the kernel reads it through staged_mask.cuh
    unit: float = 1.0  # the scale that a score still lacks when the kernel takes its maximum
    late_scale: float = 1.0  # a further factor, applied once the maximum has been subtracted
    lowest_m: float = -FLOAT_MAX  # a row whose maximum is no higher is computed again, by the slow path

    @property
    def views(self) -> tuple[View, View, View, View]:
        return self.q, self.k, self.v, self.o

    @property
    def count(self) -> int:
        """The heads of q, in the whole batch."""
        return self.q.shape[0] * self.q.shape[1]

    @property
    def group(self) -> int:
        return self.q.shape[1] // self.k.shape[1]

    @property
    def queries(self) -> int:
        return self.q.shape[2]

    @property
    def keys(self) -> int:
        return self.k.shape[2]

    @property
    def width(self) -> int:
        return self.q.shape[3]

    @property
    def value_width(self) -> int:
        return self.v.shape[3]

    @property
    def widest(self) -> int:
        return max(self.width, self.value_width)

    @property
    def reach(self) -> int:
        """The most keys that a head's queries see between them."""
        return min(self.keys, self.window + self.queries - 1) if self.window else self.keys

    @property
    def first_sees(self) -> int:
        return self.keys - self.queries + 1 if self.causal else self.keys

    @property
    def adds_mask(self) -> bool:
        return self.mask is not None and self.mask.dtype != bool

    @property
    def macros(self) -> dict[str, object]:
        macros = arithmetic_types(self.q.dtype, self.o.dtype)
        if self.lengths or self.window:
            macros["BOUNDED"] = 1
        if self.mask:
            macros["MASK"] = "bool" if self.mask.dtype == bool else cuda_name(self.mask.dtype)
            macros["MASK_BY_QUERY"], macros["MASK_BY_KEY"] = (int(s != 0) for s in steps_of(self.mask)[2:])
        if self.stages_mask:
            macros["STAGES_MASK"] = 1
        elif self.mask and self.adds_mask and "BOUNDED" not in macros and _has_pairs(self.mask):
            macros["MASK_PAIRS"] = 1
        return macros

    @property
    def short_tile(self) -> int | None:
        """For a great many short sequences, the side of one small tile that holds all of a head's scores."""
        longest = max(self.queries, self.keys)
        if self.count < _MANY_HEADS or self.widest > 128 or longest > (64 if self.widest <= 32 else 32):
            return None
        return round_up(longest, 32)

    def has_odd_width(self, arch: int) -> bool:
        """Whether only a width that is no multiple of 8 keeps it from the tensor cores."""
        types = HALVES if architecture(arch).has("bfloat16") else (FLOAT16,)
        fits = self.q.dtype in types and self.widest <= 256 and all(view.size for view in self.views)
        return fits and bool(self.width % 8 or self.value_width % 8)

    def tiles(self, rows: int) -> int:
        return self.count * ceil_div(self.queries, rows)

    def encode(self) -> Pointing:
        """`Attention`, in kernels/include/attention/attention.cuh."""
        report = RANGE_REPORT if self.lengths else None
        pointers = {
            "lengths": self.lengths,
            "mask": self.mask,
            "bits": self.bits,
            "L": self.lse,
            "report": report,
        }
        mask_strides = steps_of(self.mask)[:3] if self.mask else (0, 0, 0)
        batch, head, word, row = steps_of(self.bits) if self.bits else (0, 0, 0, 0)
        words = self.bits.shape[2] if self.bits else 0
        sizes = (
            words,
            word,
            self.q.shape[1],
            self.group,
            self.queries,
            self.keys,
            self.width,
            self.value_width,
        )
        scales = self.scale, self.late_scale * math.log2(math.e), self.lowest_m, self.unit, 1 / self.unit
        fields = (
            np.zeros(len(pointers), np.int64),
            np.array(
                [*(view.strides[:3] for view in self.views), mask_strides, (batch, head, row)], np.int64
            ),
            np.array([*sizes, self.first_sees, self.window or _NO_WINDOW], np.int32),
            np.array([*scales, 0], np.float32),  # the last is padding
        )
        return Pointing(pointers, np.concatenate([field.ravel().view(np.uint8) for field in fields]))

    def with_bits(self, plan: Plan, of_keys: bool = False) -> "Heads":
        """Pack a boolean mask, for mask_bits.cuh. Each query gets a row of words, or else each key does."""
        if not self.mask or self.adds_mask:
            return self
        batch, heads, queries, keys = self.mask.shape
        rows, length = (keys, self.queries) if of_keys else (queries, self.keys)
        bits = plan.scratch((batch, heads, ceil_div(length, 32), rows), np.dtype(np.uint32))
        variant = Variant.of(_PACK_MASK, self.macros, {"OF_KEYS": int(of_keys)})
        squares, threads = math.prod(bits.shape[:3]) * ceil_div(rows, 32), threads_of(variant)
        args: Arguments = self.encode(), bits, *bits.shape
        plan.calls.append(Call(variant, (ceil_div(32 * squares, threads),), (threads,), args))
        return replace(self, bits=bits)

    def readable(self, plan: Plan, suits: Callable[[View], bool]) -> "Heads":
        """With a dense stand-in for each input that does not suit a kernel. The others are used in place."""
        q, k, v = (suited(plan, x, suits) for x in self.views[:3])
        lengths = self.lengths and packing.dense(plan, self.lengths)
        mask = self.mask and suited(plan, _unexpanded(self.mask), has_rows)
        return replace(self, q=q, k=k, v=v, lengths=lengths, mask=mask)

    @contextmanager
    def arranged(self, plan: Plan, suits: Callable[[View], bool]) -> Iterator["Heads"]:
        """`readable`, and the same for the results."""
        heads = self.readable(plan, suits)
        with ExitStack() as stack:
            lse = self.lse and stack.enter_context(packing.dense_result(plan, self.lse))
            yield replace(heads, o=stack.enter_context(suited_result(plan, self.o, suits)), lse=lse)


def threads_of(variant: Variant) -> int:
    return read_constants(variant.source())["THREADS"]


def suited(plan: Plan, view: View, suits: Callable[[View], bool]) -> View:
    return view if view.size == 0 or suits(view) else packing.dense_copy(plan, view)


@contextmanager
def suited_result(plan: Plan, view: View, suits: Callable[[View], bool]) -> Iterator[View]:
    if view.size == 0 or suits(view):
        yield view
    else:
        yield (scratch := plan.scratch(view.shape, view.dtype))
        packing.restride(plan, scratch, view)


def _wider(view: View) -> tuple[int, ...]:
    return *view.shape[:3], round_up(view.shape[3], 8)


def widened(plan: Plan, view: View) -> View:
    """With zeros that bring its width to a multiple of 8."""
    if view.shape[3] % 8 == 0:
        return view
    return replace(packing.pack_rows(plan, [view])[0], shape=_wider(view))


@contextmanager
def widened_result(plan: Plan, view: View) -> Iterator[View]:
    if view.shape[3] % 8 == 0:
        yield view
    else:
        yield (scratch := plan.scratch(_wider(view), view.dtype))
        packing.restride(plan, replace(scratch, shape=view.shape), view)


def steps_of(view: View) -> tuple[int, ...]:
    """The strides, with 0 for each axis of one element."""
    return tuple(stride if size > 1 else 0 for size, stride in zip(view.shape, view.strides, strict=True))


def _has_pairs(mask: View) -> bool:
    *steps, along = steps_of(mask)
    return along == 1 and mask.is_aligned(2 * mask.dtype.itemsize) and not any(step % 2 for step in steps)


def _unexpanded(view: View) -> View:
    """With one element along each axis that is broadcast, so that a copy is no larger than it need be."""
    return view[tuple(slice(None if stride else 1) for stride in view.strides)]


def has_rows(view: View) -> bool:
    """Whether neighbours along the width are adjacent."""
    return view.shape[3] == 1 or view.strides[3] == 1


def has_aligned_rows(view: View) -> bool:
    """Whether, besides, every row starts on a multiple of 16 bytes."""
    return (
        has_rows(view)
        and view.is_aligned(16)
        and not any(s * view.dtype.itemsize % 16 for s in steps_of(view)[:3])
    )
