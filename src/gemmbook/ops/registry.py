"""Finding an op by its name and a step by its label, and whether a device can run that step."""

import numpy as np

from gemmbook.compiler import tile, triton
from gemmbook.errors import DeviceError
from gemmbook.gpus import architecture
from gemmbook.ops.spec import Spec
from gemmbook.ops.steps import Step, find_step
from gemmbook.plan import elements
from gemmbook.runtime.choice import EMULATOR
from gemmbook.runtime.device import Device

SPECS: dict[str, Spec] = {}


def register(spec: Spec) -> None:
    """Make an op known to `bench`, `tune`, `profile`, `trace`, `check` and the tables."""
    if spec.name in SPECS:
        raise ValueError(f"there is already an op called {spec.name!r}")
    SPECS[spec.name] = spec


def spec_of(op: str) -> Spec:
    if op not in SPECS:
        raise ValueError(f"there is no op {op!r}; the ops are: {', '.join(SPECS)}")
    return SPECS[op]


def kernels(op: str | None = None) -> list[Step]:
    """The steps of one op, or of all, in teaching order."""
    return [entry for spec in (SPECS.values() if op is None else [spec_of(op)]) for entry in spec.ladder]


def step(op: str, name: str) -> Step:
    """One step, by its name or its label: "tiled", or "tiled(TILE=16)"."""
    return find_step(spec_of(op).ladder, name)


def named_step(op: str, kernel: str | Step, dtype: np.dtype, device: Device) -> Step:
    """The step that `kernel` names, if it takes `dtype` and runs on `device`."""
    step = kernel if isinstance(kernel, Step) else find_step(spec_of(op).ladder, kernel)
    if step.op != op:
        raise ValueError(f"{step.name} is a kernel for {step.op}, not for {op}")
    if dtype not in step.dtypes and not spec_of(op).moves_bits:
        others = ", ".join(other.name for other in kernels(op) if dtype in other.dtypes)
        raise TypeError(
            f"{step.name} takes {elements.names(step.dtypes)}; got {dtype}. For that, use auto or: {others}"
        )
    if fixed := [name for name in step.flags if name in step.overrides]:
        raise ValueError(f"{fixed[0]} follows from the arrays, and cannot be set")
    if step.needs == "tcgen05" and device is not EMULATOR and not step.supports(device.arch):
        raise DeviceError(
            f"the {device.name} (sm_{device.arch}) cannot run {step.name}, which needs the tensor memory of "
            'a GPU such as the B200. Use kernel="auto", or device="emulator".'
        )
    if not (device is EMULATOR or step.supports(device.arch)) or (
        step.family in ("wmma", "mma")
        and dtype == elements.BFLOAT16
        and not architecture(device.arch).has("bfloat16")
    ):
        advice = 'Use kernel="auto", or device="emulator".' if step.emulated else 'Use kernel="auto".'
        raise DeviceError(f"the {device.name} (sm_{device.arch}) cannot run {step.name} on {dtype}. {advice}")
    return step


def why_not_runnable(step: Step, dtype: np.dtype, device: Device) -> str | None:
    """What stops `device` from running `step`, if anything. A step with no PTX also needs its compiler."""
    try:
        named_step(step.op, step, dtype, device)
        if step.family == "triton":
            triton.require(step.name)
        if not step.emulated:
            if device.kind == "emulator":
                raise tile.not_emulated(step.name)
            step.variant(elements.arithmetic_types(dtype, elements.FLOAT32)).compile(device.arch)
    except DeviceError as error:
        return str(error)
    return None
