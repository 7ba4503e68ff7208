"""Looking tokens up in a table, and the table's gradient."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops import validation
from gemmbook.ops.call import dispatch
from gemmbook.ops.convention import Convention
from gemmbook.ops.rows import geometry, operands
from gemmbook.ops.spec import ForwardCall, Options, Sizes, Spec, rounded
from gemmbook.ops.steps import Step
from gemmbook.plan import packing
from gemmbook.plan.elements import FLOAT32, FLOATS, arithmetic_types, integer_name
from gemmbook.plan.launches import RANGE_REPORT, Arguments, Call, Plan
from gemmbook.plan.operands import View, ceil_div
from gemmbook.plan.variants import Variant, read_constants
from gemmbook.runtime import range_errors
from gemmbook.runtime.arrays import Layout
from gemmbook.runtime.device import Device

_SORT = KERNELS / "embedding" / "sort_places.cu"
_FEW_TOKENS = 128  # a warp looks through so many in less time than a sort takes
_MOST_SORTED = 2**31 - 2**12  # places are 32-bit numbers
_FEW_WAVES = 4  # with more, a second round of sorting costs less than having every block read every token
_LEAST_PART, _MOST_PARTS = 8192, 64  # of the places
_VALUES = 16  # that a thread of sorted.cu holds of each row


def _launch(plan: Plan, step: Step, views: Sequence[View], sizes: Sizes) -> None:
    """Either pass gives up to a warp to each row of its result. The backward one reads dy, not the table."""
    table, tokens, *dy, result = views
    source, tokens = operands.read(plan, dy[0] if dy else table), packing.dense(plan, tokens)
    with operands.written(plan, result) as rows:
        shares = (geometry.warps if dy else geometry.part_warps)((source, rows))
        types = arithmetic_types(source.dtype, rows.dtype) | {"INDEX": integer_name(tokens.dtype)}
        args = *operands.with_strides(source, rows), tokens, *sizes, RANGE_REPORT
        grid = (shares.blocks(rows.shape[0]),)
        plan.calls.append(Call(step.variant(types | shares.macros), grid, (shares.threads,), args, main=True))


def _sort(plan: Plan, tokens: View, vocabulary: int) -> tuple[View, View]:
    """`starts` and `places`, as sort_places.cu describes them."""
    index, sms = {"INDEX": integer_name(tokens.dtype)}, plan.device.multiprocessors
    p = read_constants(Variant.of(_SORT, index).source())

    def launch(keys: int, coarse: tuple[View, View] | None = None, **level: int) -> tuple[View, View]:
        blocks = ceil_div(keys + 1, p["SPAN"])
        parts = 1 if coarse else min(2 * sms // blocks, tokens.size // _LEAST_PART, _MOST_PARTS)
        grid = blocks, parts if parts > 2 else 1  # parts are read three times, and the whole only twice
        sizes = keys + 1, tokens.size, math.prod(grid) * (p["SPAN"] + 1) if grid[1] > 1 else 1
        starts, places, counts = (plan.scratch((size,), np.dtype(np.int32)) for size in sizes)
        args: Arguments = tokens, starts, places, vocabulary, keys, tokens.size, *(coarse or (starts, places))
        for constants in [level | {"COUNTS": 1}] * (grid[1] > 1) + [level]:
            variant, block = Variant.of(_SORT, index, constants), ((p | constants)["THREADS"],)
            plan.calls.append(Call(variant, grid, block, (*args, counts, RANGE_REPORT)))
        return starts, places

    if (blocks := ceil_div(vocabulary + 1, p["SPAN"])) <= _FEW_WAVES * sms:
        return launch(vocabulary)
    return launch(vocabulary, launch(blocks, COARSE=1), FINE=1, THREADS=p["SPAN"])


def _launch_sorted(plan: Plan, step: Step, views: Sequence[View], sizes: Sizes) -> None:
    """Very few tokens go to the first step, as do more than the sort can number."""
    (_, tokens, dy, result), (vocabulary, width, count) = views, sizes
    if not _FEW_TOKENS < count <= _MOST_SORTED:
        return _launch(plan, EmbeddingBackward.ladder[0], views, sizes)
    dy, tokens = operands.read(plan, dy), packing.dense(plan, tokens)
    (starts, places), index = _sort(plan, tokens, vocabulary), {"INDEX": integer_name(tokens.dtype)}
    pieces = plan.scratch((ceil_div(count, step.constants.PIECE), width), FLOAT32)
    with operands.written(plan, result) as rows:
        shares = geometry.part_warps((dy, rows), _VALUES)
        macros = arithmetic_types(dy.dtype, rows.dtype) | index | shares.macros
        args = *operands.with_strides(dy, rows), tokens, starts, places, pieces, vocabulary, width
        for of_pieces, sums in (1, pieces), (0, rows):
            grid = (shares.blocks(sums.shape[0] * ceil_div(width, shares.tile)),)
            variant = step.with_parameters(OF_PIECES=of_pieces).variant(macros)
            plan.calls.append(Call(variant, grid, (shares.threads,), args, main=True))


class _OfTokens(Spec):
    """M stands for all the axes of `tokens`."""

    fixed_types = {"tokens": np.dtype(np.int32)}  # in benchmarks; a call may give any integers

    def sizes(self, shapes: Sequence[Sizes]) -> Sizes:
        table, tokens, *dy = shapes
        if len(table) != 2:
            raise ValueError(f"table must be (vocabulary, width); got {table}")
        validation.check_sides("table", table)
        if dy and dy[0] != (*tokens, table[1]):
            raise ValueError(f"dy must have shape {(*tokens, table[1])}; got {dy[0]}")
        return *table, math.prod(tokens)

    def result_shape(self, axes: Sequence[str], inputs: Sequence[Layout]) -> Sizes:
        table, tokens = inputs[:2]
        return (*tokens.shape, table.shape[1]) if "M" in axes else table.shape

    def check_types(self, inputs: Sequence[Layout]) -> None:
        """A float32 table takes a gradient of any float type."""
        table, tokens, *dy = inputs
        validation.check_integers("tokens", tokens)
        is_wider = dy and table.dtype == FLOAT32 and dy[0].dtype in FLOATS
        super().check_types([table] if is_wider else [table, tokens._replace(dtype=np.dtype(np.int32)), *dy])

    def check_values(
        self, values: Mapping[str, np.ndarray], inputs: Sequence[Layout], options: Options
    ) -> None:
        range_errors.check("token", values["tokens"], 0, inputs[0].shape[0] - 1)

    def special_inputs(self, rng: np.random.Generator, sizes: Sizes) -> Mapping[str, np.ndarray]:
        return {"tokens": rng.integers(sizes[0], size=sizes[2], dtype=np.int32)}


class Embedding(_OfTokens):
    name = "embedding"
    inputs, outputs = {"table": "V N", "tokens": "M"}, {"y": "M N"}
    ladder = (Step(name, "gather", "simt", "A warp copies each token's row", FLOATS, _launch),)
    saves = ("table", "tokens")

    def gradient(self, call: ForwardCall, *gradients: Any) -> Mapping[str, Any]:
        return {"table": call.run(EmbeddingBackward.name, *call.saved, *gradients)}

    def reference(self, *inputs: Any) -> Any:
        table, tokens = inputs
        return table[tokens.astype(np.int64)]

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        return rounded(truth, 0.0, out_dtype)


class EmbeddingBackward(_OfTokens):
    """The table gives the result its shape and type, and is not read."""

    name = "embedding_backward"
    inputs, outputs = {**Embedding.inputs, "dy": "M N"}, {"dtable": "V N"}
    convention = Convention(dtypes=_OfTokens.fixed_types, initial={"dtable": 0.0})
    ladder: tuple[Step, ...] = (
        Step(name, name, "simt", "A warp owns a row, and looks for its token", FLOATS, _launch),
        Step(
            name,
            "sorted",
            "simt",
            "A sort finds each token's places",
            FLOATS,
            _launch_sorted,
            flags=("OF_PIECES",),
        ),
    )

    def reference(self, *inputs: Any) -> Any:
        table, tokens, dy = inputs
        return (np.arange(len(table), like=table)[:, None] == tokens).astype(dy.dtype) @ dy

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        table, tokens, dy = inputs
        terms = self.reference(table, tokens, abs(dy))
        return rounded(truth, (math.sqrt(len(dy)) + 4) * 2.0**-23 * terms, out_dtype)


EMBEDDING, EMBEDDING_BACKWARD = Embedding(), EmbeddingBackward()


def embedding(
    table: Any,
    tokens: Any,
    *,
    kernel: str | Step = "auto",
    out: Any = None,
    device: str | Device | None = None,
) -> Any:
    """`table[tokens]`, for integers of any shape. The table's gradient repeats bit for bit."""
    return dispatch(EMBEDDING, (table, tokens), {}, kernel, out, device)
