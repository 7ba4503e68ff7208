"""The autotuner's winners: one small JSON file each, in a folder for the GPU."""

import contextlib
import math
import os
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gemmbook.errors import GemmbookError
from gemmbook.ops import passes
from gemmbook.ops.steps import Step, find_step
from gemmbook.plan import edits, freshness, launch_record
from gemmbook.plan.launches import Plan
from gemmbook.runtime.device import Device
from gemmbook.store import RecordFormat, data_folder, slug

Ladder = tuple[Step, ...]
Planner = Callable[[Step, tuple[int, ...]], Plan]  # what a benchmark of a step launches on a shape
REACH = 1.25  # a winner serves shapes whose every size is within this factor of its own


@dataclass(frozen=True)
class Tuning:
    """`speedup` is over what "auto" runs with no tunings, measured in the same run."""

    op: str
    kernel: str
    dtype: str
    out_dtype: str
    shape: tuple[int, ...]
    parameters: dict[str, int]
    speedup: float
    code_hash: str

    def step(self, ladder: Ladder) -> Step:
        return find_step(ladder, self.kernel).with_parameters(**self.parameters)


def parse(fields: dict[str, Any]) -> Tuning:
    tuning = Tuning(**{**fields, "shape": tuple(fields["shape"]), "speedup": float(fields["speedup"])})
    if not all(type(size) is int and size > 0 for size in tuning.shape):
        raise ValueError("its shape is not made of positive integers")
    if not isinstance(tuning.code_hash, str):
        raise ValueError("its code_hash is not text")
    return tuning


FORMAT = RecordFormat("tuning", 1, parse)


def save(gpu: str, tuning: Tuning) -> Path:
    shape = "x".join(map(str, tuning.shape))
    path = _folder(gpu) / f"{tuning.op}-{tuning.kernel}-{tuning.dtype}-{tuning.out_dtype}-{shape}.json"
    launch_record.keep_own([tuning.code_hash])
    FORMAT.write(path, asdict(tuning))
    edits.forget()  # plans, and what `_load` has read
    return path


def saved(gpu: str, ladder: Ladder, dtype: str, out_dtype: str) -> list[Tuning]:
    """The winners for an op and its types on this GPU, stale or not."""
    return [t for t in _load(_folder(gpu), ladder) if (t.dtype, t.out_dtype) == (dtype, out_dtype)]


def best(
    device: Device, ladder: Ladder, dtype: str, out_dtype: str, shape: tuple[int, ...], plan: Planner
) -> Step | None:
    """The fresh winner that gains most on a shape like this one, if any gains at all."""
    by_name = {step.name for step in ladder if step.family == "triton"}
    useful = [
        tuning
        for tuning in saved(device.name, ladder, dtype, out_dtype)
        if len(tuning.shape) == len(shape)
        and tuning.speedup > 1
        and tuning.kernel not in by_name  # "auto" never waits for Triton to compile
        and passes.allows(find_step(ladder, tuning.kernel), device.arch)
        and all(abs(math.log(a / b)) <= math.log(REACH) for a, b in zip(tuning.shape, shape, strict=True))
    ]
    for tuning in sorted(useful, key=lambda tuning: -tuning.speedup):
        with contextlib.suppress(GemmbookError, TypeError, ValueError):  # it no longer takes its own shape
            if freshness.plan_is_fresh(tuning.code_hash, plan(tuning.step(ladder), tuning.shape)):
                return tuning.step(ladder)
    return None


def _folder(gpu: str) -> Path:
    return _folder_under(gpu, *map(os.environ.get, ("GEMMBOOK_DATA", "XDG_DATA_HOME", "HOME")))


@cache
def _folder_under(gpu: str, *environment: str | None) -> Path:
    """Every plan asks, and finding the folder takes a tenth of a plan's time."""
    return data_folder() / "tunings" / slug(gpu)


@edits.until_edited
def _load(folder: Path, ladder: Ladder) -> list[Tuning]:
    tunings = []
    for path in sorted(folder.glob("*.json")):
        try:
            tuning = FORMAT.read(path)
            if tuning.op == ladder[0].op:
                tuning.step(ladder)
                tunings.append(tuning)
        except (OSError, TypeError, ValueError) as error:
            warnings.warn(f"ignoring the tuning in {path}: {error}", stacklevel=2)
    return tunings
