"""The autotuner: time every candidate that fits and is right, and keep the winner for "auto"."""

import datetime
from collections.abc import Callable
from typing import Any

from gemmbook.compiler import nvrtc, tile
from gemmbook.errors import GemmbookError
from gemmbook.measure import results
from gemmbook.measure.benchmark import ITERS, WARMUP, timing_gpu
from gemmbook.measure.case import Case, ShapeLike, verify
from gemmbook.measure.searches import Search, Trial
from gemmbook.measure.space import NOT_BUILT, Space, combinations, screen
from gemmbook.ops import passes, tunings
from gemmbook.ops.registry import named_step
from gemmbook.ops.steps import Step
from gemmbook.plan.launch_record import code_hash
from gemmbook.runtime.choice import EMULATOR
from gemmbook.runtime.device import Device

HEATS = 3  # rounds in which every candidate is timed
_FINALISTS = 4
_RAGGED = (259, 261, 133)  # a winner also serves shapes near its own, whose tiles may not be whole


def tune(
    op: str,
    kernel: str,
    shape: ShapeLike,
    dtype: Any = "float32",
    out_dtype: Any = None,
    *,
    space: Space | None = None,
    heats: int = HEATS,
    progress: Callable[[str, int, int], object] = lambda stage, done, total: None,
) -> Search:
    """Search `kernel`'s parameters on this GPU, and save the winner."""
    case = Case.of(op, shape, dtype, out_dtype)
    steps = combinations(named_step(op, kernel, case.dtype, EMULATOR), space)
    if heats < 1:
        raise ValueError(f"heats must be at least 1; got {heats}")
    gpu = timing_gpu()
    if not passes.allows(named_step(op, kernel, case.dtype, gpu), gpu.arch):
        raise GemmbookError(f"{kernel} has not passed on an sm_{gpu.arch}. Run `gemmbook qualify` first.")
    from gemmbook.measure.contest import contest, versions

    problems: dict[Step, str] = {}
    for done, candidate in enumerate(screen(steps, case, gpu), 1):
        if candidate.pruned:
            problems[candidate.step] = candidate.pruned
        progress("Compiling", done, len(steps))
    if all(problems.get(step) == NOT_BUILT for step in steps):
        raise tile.missing_compiler(str(nvrtc.why_no_tile_compiler()), gpu.arch)

    times: dict[Step, float] = {}
    if fitting := [step for step in steps if step not in problems]:
        progress(f"Timing {len(fitting)} candidates", 0, 2)
        timings, pacer = contest(case, fitting, gpu, warmup=1, iters=heats, validate=True)
        times = {step: timing.ms for step, timing in zip(fitting, timings, strict=True) if timing}
        problems |= {step: "wrong result" for step in fitting if step not in times}

    progress("Timing the leaders", 1, 2)
    finalists: list[Step] = []
    for step in sorted(times, key=times.__getitem__):
        if len(finalists) == _FINALISTS:
            break
        if verify(op, step, case.spec.fitted(_RAGGED), case.dtype, case.out_dtype, gpu).ok:
            finalists.append(step)
        else:
            problems[step] = "wrong result on a ragged shape"
            del times[step]
    if not finalists:
        raise GemmbookError(f"no candidate both fits and is right. {steps[0].label}: {problems[steps[0]]}")

    # The best of many short runs is partly luck, so the leaders meet again, beside what they would replace.
    finalists += _title_holder(case, steps[0].name, gpu)
    entrants = [*finalists, case.spec.untuned(gpu, case.dtype, case.shape)]
    finals, reference = contest(case, entrants, gpu, warmup=WARMUP, iters=ITERS, validate=False)
    *leaders, untuned = (timing.ms for timing in finals if timing)
    ms = min(leaders)
    winner = finalists[leaders.index(ms)]
    tuning = tunings.Tuning(
        op=op,
        kernel=winner.name,
        dtype=case.dtype.name,
        out_dtype=case.out_dtype.name,
        shape=case.shape,
        parameters=dict(winner.overrides),
        speedup=untuned / ms,
        code_hash=code_hash(case.plan(winner, gpu)),
    )
    path = tunings.save(gpu.name, tuning)
    trials = [Trial(dict(step.overrides), times.get(step), problems.get(step)) for step in steps]
    return Search(
        case=case,
        trials=trials,
        tuning=tuning,
        ms=ms,
        baseline=case.spec.baseline(case.dtype).name,
        share=reference.ms / ms,
        path=path,
        gpu=gpu.name,
        date=datetime.date.today().isoformat(),
        versions=versions(gpu),
        heats=heats,
        heats_baseline_ms=pacer.ms,
    )


def _title_holder(case: Case, kernel: str, gpu: Device) -> list[Step]:
    """The winner of an earlier search, if there was one, so that a narrower search cannot lose it."""
    ladder = case.spec.ladder
    return [
        tuning.step(ladder)
        for tuning in tunings.saved(gpu.name, ladder, case.dtype.name, case.out_dtype.name)
        if (tuning.kernel, tuning.shape) == (kernel, case.shape)
        and results.matching_plan(tuning.code_hash, case, tuning.step(ladder), gpu)
    ]
