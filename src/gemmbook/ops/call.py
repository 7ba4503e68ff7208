"""Calling an op by its name: to run it, to trace it, to estimate its time, or to see what it would launch."""

from typing import TYPE_CHECKING, Any

from gemmbook.emulator import Trace
from gemmbook.ops import pytorch, registry, validation
from gemmbook.ops.invocation import Invocation, invoke
from gemmbook.ops.spec import Spec
from gemmbook.ops.steps import Step
from gemmbook.plan.launches import Plan
from gemmbook.runtime.device import Device

if TYPE_CHECKING:
    from gemmbook.estimator import Estimate


def run(
    op: str,
    *inputs: Any,
    kernel: str | Step = "auto",
    out: Any = None,
    device: str | Device | None = None,
    **options: Any,
) -> Any:
    """Call any registered op. One with several results returns a tuple, and takes a tuple as `out`."""
    spec, out_dtype = registry.spec_of(op), options.pop("out_dtype", None)
    arrays, options = spec.arrange(inputs, options)
    return dispatch(spec, arrays, options, kernel, out, device, out_dtype)


def dispatch(
    spec: Spec,
    inputs: tuple[Any, ...],
    options: dict[str, Any],
    kernel: str | Step,
    out: Any,
    device: str | Device | None,
    out_dtype: Any = None,
) -> Any:
    """`run`, with every input in its position. An op's own function calls this, to save the host's time."""
    outs = () if out is None else validation.outs_of(spec, out)
    inputs, watcher = pytorch.watch(inputs, outs, None if options.get("precision") else spec.autocast)
    if watcher is None:
        return invoke(spec, inputs, outs, options, kernel, device, out_dtype)
    if watcher == "autograd" and not outs:
        results = pytorch.recorder(spec, run)(inputs, options, kernel, device, out_dtype)
        if results is not None:
            return results
    keywords = {**options, "kernel": kernel, "device": device, "out_dtype": out_dtype}
    return pytorch.call(spec, inputs, outs, keywords)


def trace(op: str, *inputs: Any, kernel: str | Step = "auto", out: Any = None, **options: Any) -> Trace:
    """Run an op on the emulator, and return the trace of its kernel. Packing is left out of the counts."""
    return _invocation(op, inputs, options, kernel, out, "emulator").emulate(Plan.trace)


def traces(
    op: str, *inputs: Any, kernel: str | Step = "auto", out: Any = None, **options: Any
) -> list[Trace]:
    """Run an op on the emulator, and return the trace of every launch that it makes, packing included."""
    return _invocation(op, inputs, options, kernel, out, "emulator").emulate(Plan.traces)


def estimate(
    op: str, *inputs: Any, kernel: str | Step = "auto", out: Any = None, gpu: str = "h100", **options: Any
) -> "Estimate":
    """The time of all of an op's launches on an "h100" or an "h200", from a model. It needs no GPU."""
    return _invocation(op, inputs, options, kernel, out, "emulator").estimate(gpu)


def explain(
    op: str,
    *inputs: Any,
    kernel: str | Step = "auto",
    out: Any = None,
    device: str | None = None,
    **options: Any,
) -> str:
    """The launches that an op would make, one a line. Nothing is compiled or run."""
    return str(_invocation(op, inputs, options, kernel, out, device).plan())


def _invocation(
    op: str, inputs: tuple[Any, ...], options: dict[str, Any], kernel: str | Step, out: Any, device: Any
) -> Invocation:
    spec, out_dtype = registry.spec_of(op), options.pop("out_dtype", None)
    inputs, options = spec.arrange(inputs, options)
    outs = () if out is None else validation.outs_of(spec, out)
    return Invocation(spec, inputs, outs, options, kernel, device, out_dtype)
