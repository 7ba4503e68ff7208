"""Every registered kernel, run through its op."""

import hashlib
from dataclasses import dataclass

import numpy as np

import gemmbook as gb
from gemmbook.ops import Step, run, spec_of
from gemmbook.ops.registry import step as find_step

from .replay import seeded

RAGGED = {"matmul": (133, 70, 83), "transpose": (133, 70), "copy": (133, 70)}
WHOLE_TILES = {"matmul": (128, 256, 128), "transpose": (128, 256), "copy": (128, 256)}
PRODUCTS = ("matmul", "tf32_matmul", "split_matmul", "scaled_matmul")
RAGGED |= dict.fromkeys(PRODUCTS, RAGGED["matmul"])
SAMPLED = 23  # where results need not be identical, every 23rd element is kept

# Left alone, `hopper` asks a cost model for its schedule. These cover each kind, whatever the model prefers.
SCHEDULES = {
    "hopper": [
        "hopper(BM=128, BN=256, CLUSTER_M=2)",
        "hopper(BM=128, BN=224, CLUSTER_M=1)",
        "hopper(BM=64, BN=128, CLUSTER_M=1, CLUSTER_N=2)",
        "hopper(BM=128, BN=128, CLUSTER_M=1, CLUSTER_K=2)",
        "hopper(BM=64, BN=64, CLUSTER_M=1, SPLITS=2)",
        "hopper(BM=192, BN=72, CLUSTER_M=1, CLUSTER_N=2, SWAP=1)",
    ],
    "fp8_hopper": ["fp8_hopper", "fp8_hopper(ACCUMULATORS=1)"],
}
RAGGED["scaled_matmul"] = (133, 70, 403)  # long enough to be promoted


@dataclass(frozen=True)
class StepCase:
    step: Step
    shape: tuple[int, ...]
    dtype: np.dtype
    data: str  # "integers" or "random"
    counted: bool = False  # for its memory traffic, not for its result

    @property
    def name(self):
        return f"{self.step.op} {self.step.label} {self.dtype} {self.data}"

    @property
    def kind(self):
        """Tensor cores round in their own way, which shows unless all sums are exact. FP8's is emulated."""
        if self.counted:
            return "totals"
        plain = self.dtype == np.float32 and self.step.family not in ("mma", "hopper")
        return "exact" if self.data == "integers" or plain or self.step.name == "fp8_hopper" else "near"

    @property
    def facts(self):
        shapes = spec_of(self.step.op).shapes(self.shape)[: 2 if self.step.op in PRODUCTS else 1]
        return {"kind": self.kind, "inputs": {"shapes": shapes, "dtype": self.dtype.name, "data": self.data}}

    def run(self, device):
        options = {"out_dtype": np.float32} if self.step.op in PRODUCTS else {}
        return run(self.step.op, *seeded(**self.facts["inputs"]), kernel=self.step, device=device, **options)


def abridged(kind, result):
    """What is kept of a result: a digest if it should be exact, a sample if it need only be near, or all."""
    if kind == "exact":
        return np.frombuffer(hashlib.sha256(result.tobytes()).digest(), np.uint8)
    return result.ravel()[::SAMPLED] if kind == "near" else result


def _steps():
    """Each step with the types to try it on: float32 if it takes that, and otherwise all that it takes."""
    for step in gb.kernels():
        if step.emulated and step.family not in ("triton", "blackwell") and step.op in RAGGED:
            dtypes = [np.dtype(np.float32)] if np.float32 in step.dtypes else step.dtypes
            if step.family == "cute":  # each type is a slow compile
                dtypes = dtypes[:1]
            for label in SCHEDULES.get(step.name, [step.name]):
                yield find_step(step.op, label), dtypes


def output_cases():
    cases = []
    for step, dtypes in _steps():
        cases += [StepCase(step, RAGGED[step.op], dtype, "random") for dtype in dtypes]
        if step.op in PRODUCTS:
            cases.append(StepCase(step, RAGGED[step.op], dtypes[0], "integers"))
    return cases


def traffic_cases():
    counted = [(step, dtypes) for step, dtypes in _steps() if step.op in WHOLE_TILES]
    return [StepCase(step, WHOLE_TILES[step.op], dtypes[0], "integers", True) for step, dtypes in counted]
