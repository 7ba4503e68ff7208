"""Time every op beside PyTorch's fastest, and print the worst gaps first. Needs a GPU, and PyTorch.

    python benchmarks/every_op [--seed N] [--each N] [--only TEXT ...] [--compile] [--json FILE]

The GPU's time is taken on inputs that are drawn from the seed, forward and backward. The host's time is taken
on small inputs, through each interface: every call has arrays of its own, and makes its own result.
"""

import argparse
import json
import random
import statistics
import time
import warnings
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cupy
import torch
from cases import WORK, Sizes

from gemmbook.measure.contest import timing_stream
from gemmbook.measure.timing import MOST_CALLS, time_interleaved
from gemmbook.plan.launches import in_parallel
from gemmbook.runtime.arrays import as_dtype
from gemmbook.runtime.choice import get_gpu

HOST_CALLS, HOST_ROUNDS = 100, 9  # few enough calls that the GPU's queue never fills and makes the host wait
GPU_ROUNDS = 5
MOST_ERROR = 0.02  # of a result's norm, from PyTorch's


class Row(NamedTuple):
    work: str
    how: str
    inputs: str
    ours: float  # microseconds
    theirs: float

    @property
    def speed(self):
        return self.theirs / self.ours


def check(ours, theirs):
    for got, expected in zip(*(x if isinstance(x, tuple) else (x,) for x in (ours, theirs)), strict=True):
        if not (got.float() - expected.float()).norm() <= MOST_ERROR * expected.float().norm():
            raise ValueError("our result is WRONG")


def forward(function, inputs):
    return partial(function, *inputs)


def backward(function, inputs):
    """Only the first three inputs have gradients. A fourth is attention's mask."""
    inputs = [x.detach().requires_grad_(x.is_floating_point() and n < 3) for n, x in enumerate(inputs)]
    result, leaves = function(*inputs), [x for x in inputs if x.requires_grad]
    dy = torch.randn(result.shape, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    return partial(torch.autograd.grad, result, leaves, dy.to(result.dtype), retain_graph=True)


def passes(work):
    return [forward, backward][: 1 + work.has_gradient]


def on_the_gpu(work, make, direction):
    """Our time, and that of PyTorch's fastest function that takes these inputs."""
    sets, gpu = [make()], get_gpu()
    copies = 3 * gpu.l2_bytes // sum(x.nbytes for x in sets[0])
    sets += [make() for _ in range(min(copies, MOST_CALLS))]
    able = []
    for function in work.theirs[1:] or work.theirs:  # of several, the first only chooses among the others
        with suppress(RuntimeError):
            expected = direction(function, sets[0])()
            able.append(function)
    if not able:
        raise ValueError("PyTorch does not take these inputs")
    check(direction(work.ours, sets[0])(), expected)
    calls = [[direction(function, inputs) for inputs in sets] for function in (work.ours, *able)]
    candidates = [lambda number, each=each: each[number % len(sets)]() for each in calls]
    ours, *theirs = time_interleaved(candidates, warmup=1, iters=GPU_ROUNDS, l2_bytes=gpu.l2_bytes)
    return 1000 * ours.ms, 1000 * min(timing.ms for timing in theirs)


def as_cupy(x):
    bits = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[x.element_size()]
    return cupy.asarray(x.view(bits)).view(as_dtype(x.dtype))


def both_passes(function, dy, *leaves):
    return torch.autograd.grad(function(*leaves), [x for x in leaves if x.requires_grad], dy)


def interfaces(work, with_compile):
    """Each one's name, and then our function and PyTorch's, each with its sets of inputs."""
    sets, ours, theirs = (
        [work.small() for _ in range(HOST_CALLS * (1 + HOST_ROUNDS))],
        work.ours,
        work.theirs[0],
    )
    check(ours(*sets[0]), theirs(*sets[0]))
    yield "PyTorch", (ours, sets), (theirs, sets)
    yield "CuPy", (ours, [tuple(map(as_cupy, inputs)) for inputs in sets]), (theirs, sets)
    if work.has_gradient:
        leaves = [[x.detach().requires_grad_(x.is_floating_point()) for x in inputs] for inputs in sets]
        yield "autograd", (ours, leaves), (theirs, leaves)
        dy = torch.randn_like(ours(*sets[0]))
        yield "both passes", *((partial(both_passes, each, dy), leaves) for each in (ours, theirs))
    if with_compile:
        torch.compiler.reset()
        yield "compiled", *((torch.compile(lambda *x, f=f: f(*x)), sets) for f in (ours, theirs))


def on_the_host(*sides):
    def sample(function, sets):
        torch.cuda.synchronize()
        start = time.perf_counter()
        _results = [function(*inputs) for inputs in sets]  # which are kept, so that each has its own memory
        return (time.perf_counter() - start) / len(sets) * 1e6

    rounds = [
        [sample(function, sets[n :: 1 + HOST_ROUNDS]) for function, sets in sides]
        for n in range(1 + HOST_ROUNDS)
    ]
    return [statistics.median(times[1:]) for times in zip(*rounds, strict=True)]


def warm_up(job):
    """Compile. Whatever fails here fails again when it is timed, and is reported then."""
    work, make = job
    with suppress(Exception), torch.autograd.set_multithreading_enabled(False):
        for direction in passes(work):
            direction(work.ours, make())()


def measure(chosen, drawn, with_compile):
    def attempt(name, how, inputs, timer, *arguments):
        try:
            yield Row(name, how, inputs, *timer(*arguments))
        except Exception as error:
            print(f"FAILED: {name}, {how}, {inputs}: {str(error).splitlines()[0]}", flush=True)

    for name, work in chosen.items():
        for how, *sides in interfaces(work, with_compile) if work.small else ():
            yield from attempt(name, f"host, {how}", "small", on_the_host, *sides)
    with timing_stream(get_gpu()) as stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        for name, inputs, make in drawn:
            for direction in passes(WORK[name]):
                yield from attempt(name, direction.__name__, inputs, on_the_gpu, WORK[name], make, direction)


def report(rows):
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.speed):
        groups[row.work, row.how].append(row)
    print(f"{'':45} mean  worst  and its µs, ours and PyTorch's")
    for (work, how), some in groups.items():
        mean, worst = statistics.geometric_mean(row.speed for row in some), some[0]
        times = f"{worst.ours:7.1f} {worst.theirs:7.1f}"
        print(f"{work:26}{how:19}{mean:5.2f}  {worst.speed:5.2f} {times}  {worst.inputs}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="by default, a fresh one")
    parser.add_argument("--each", type=int, default=12, help="how many inputs to draw for each kind of work")
    parser.add_argument("--only", nargs="+", default=[""], help="the kinds whose names hold any of these")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile, which takes minutes")
    parser.add_argument("--json", type=Path, help="add a line to this file for each measurement")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="cases")  # PyTorch says why a back end cannot take some inputs
    print(
        f"{get_gpu().name}, PyTorch {torch.__version__}, seed {options.seed}: speed over PyTorch's",
        flush=True,
    )

    chosen = {name: work for name, work in WORK.items() if any(text in name for text in options.only)}
    sizes = {name: Sizes(f"{name} {options.seed}") for name in chosen}
    drawn = [(name, *work.draw(sizes[name])) for _ in range(options.each) for name, work in chosen.items()]
    small = [(work, work.small) for work in chosen.values() if work.small]
    rows = []
    list(in_parallel(warm_up, small + [(WORK[name], make) for name, _, make in drawn]))
    with suppress(KeyboardInterrupt):  # the kinds take turns, so a short run still covers them all
        for row in measure(chosen, drawn, options.compile):
            rows.append(row)
            if options.json:
                with options.json.open("a") as file:
                    print(json.dumps(row._asdict()), file=file)
    report(rows)


if __name__ == "__main__":
    main()
