"""Right answers and expected failures, in a form that nbval holds a notebook to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any

from IPython.display import display

from gemmbook.checker.card import message_html
from gemmbook.errors import CompileError, KernelFault
from gemmbook.measure import verify
from gemmbook.measure.case import Case
from gemmbook.ops import registry, spec_of
from gemmbook.runtime import get_device
from gemmbook.runtime.choice import EMULATOR
from gemmbook.views.display import Display, remark, varies, verbatim
from gemmbook.views.measurements import Kernels, describe, is_emulated, listed, name_of, obstacle

# No tile divides these. The first of each pair has rows of odd length, and the second needs several blocks.
_TWO_SIZES, _THREE_SIZES = [(33, 65), (130, 72)], [(35, 79, 19), (130, 72, 72)]


def correctness(op: str, kernels: Kernels, dtype: Any = "float32", out_dtype: Any = None) -> Display:
    """Run each kernel on ragged shapes, and say in a line whether it is right.

    A kernel that the GPU cannot run is checked on the emulator. One that the emulator cannot run either gets
    a line that says so. nbval must pass over that line, so a wrong result from such a kernel is an error.
    """
    verdicts, note = _verdicts(op, kernels, dtype, out_dtype)
    return verdicts + varies(remark(note))


def correctness_of_ops(ops: Sequence[str], dtype: Any = "float32") -> Display:
    """As `correctness`, for every step of several ops, under each op's name."""
    found = {op: _verdicts(op, registry.kernels(op), dtype, None) for op in ops}
    first, *rest = (remark(op) + verdicts for op, (verdicts, _) in found.items())
    return sum(rest, first) + varies(remark(" ".join(dict.fromkeys(note for _, note in found.values()))))


def _verdicts(op: str, kernels: Kernels, dtype: Any, out_dtype: Any) -> tuple[Display, str]:
    """A line for each kernel, and a note that says how and where they were checked."""
    spec = spec_of(op)
    shapes = [spec.fitted(shape) for shape in (_THREE_SIZES if len(spec.axes) > 2 else _TWO_SIZES)]
    case, device = Case.of(op, shapes[0], dtype, out_dtype), get_device()
    names = {shape: "×".join(map(str, shape)) for shape in shapes}
    lines, emulated, ran = [], [], False
    for kernel in listed(kernels):
        reason, anywhere = obstacle(device, case, kernel), is_emulated(op, kernel)
        if reason and not anywhere:
            lines.append(varies(_not_executed(name_of(kernel), reason)))
            continue
        where = EMULATOR if reason else device
        ran = True
        if where is not device:
            emulated.append(name_of(kernel))
        wrong = [
            names[shape] for shape in shapes if not verify(op, kernel, shape, dtype, out_dtype, where).ok
        ]
        heading = f"{'✗' if wrong else '✓'} {name_of(kernel)}"
        verdict = (
            f"is WRONG on {' and '.join(wrong)}" if wrong else f"is right on {' and '.join(names.values())}"
        )
        verdict += f" ({describe(case, shape=False)})"
        if wrong and not anywhere:
            raise AssertionError(f"{heading} {verdict}")
        html = f'<div><b class="{"bad" if wrong else "good"}">{escape(heading)}</b> {verdict}</div>'
        line = Display(f"{heading} {verdict}", html)
        lines.append(line if anywhere else varies(line))
    how = "exactly" if spec.moves_bits else "against float64 on random data"
    how += ", and exactly on small integers" * spec.exact_on_integers
    note = f"Run on the {device.name}, and checked {how}." if ran else "Nothing was run here."
    if emulated:
        note += f" This GPU cannot run {', '.join(emulated)}, so the emulator did."
    return sum(lines[1:], lines[0]), note


def _not_executed(name: str, reason: str) -> Display:
    heading = f"– {name} did not execute:"
    return Display(f"{heading} {reason}", f"<div><b>{escape(heading)}</b> {message_html(reason)}</div>")


@contextmanager
def expect_fault() -> Iterator[None]:
    """Show the `KernelFault` or `CompileError` that the body raises. It is an error if there is none."""
    try:
        yield
    except (KernelFault, CompileError) as error:
        name = type(error).__name__
        message = verbatim(str(error))
        heading = Display(name, f'<div class="bad"><b>{name}</b></div>')
        display(heading + (varies(message) if isinstance(error, CompileError) else message))
    else:
        raise AssertionError("expected a fault, but the code ran cleanly")
