"""Time the schedules that the cost models think best, and some others, beside the one that they choose.

    python benchmarks/schedules.py FILE.json [--group TEXT]... [--each N] [--best N] [--others N] [--seed N]

Needs a Hopper GPU. The shapes are the fitting part of `measure.workloads`. Every time goes into the file, in
microseconds, for benchmarks/fit_costs.py.
"""

import argparse
import json
import random
import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np

import gemmbook as gb
from gemmbook.measure import workloads
from gemmbook.measure.compiling import precompile
from gemmbook.measure.contest import contest
from gemmbook.ops.matmul import hopper_model, tile_model
from gemmbook.ops.matmul.hopper_schedules import Traits, table
from gemmbook.runtime.choice import get_gpu

SQUARES = 256, 512, 768, 1024, 1280, 1536, 2048, 3072, 4096
LONG = 70  # microseconds. A brief sample of a longer call shows the clock's swings more than the schedule


def hopper_schedules(layer, gpu):
    """The model's inputs, and its schedules from the cheapest up, with their prices."""
    _, n, k = layer.shape
    straddles = k % 64 > 0, (k if layer.transposed else n) % 64 > 0
    traits = Traits(layer.batch, False, layer.transposed, *straddles, c_aligned=n % 8 == 0)
    every = table(*layer.shape, gpu.multiprocessors, traits)
    prices = hopper_model.microseconds(every, *layer.shape, gpu.multiprocessors, traits)
    rows = np.array(every).T.tolist()
    return traits, [
        (prices[i], "hopper", dict(zip(every._fields, rows[i], strict=True))) for i in prices.argsort()
    ]


def tile_schedules(layer, gpu, kernels, group):
    _, n, k = layer.shape
    aligned = k % group == 0 and (layer.transposed or n % group == 0)
    layouts = tile_model.Layouts(layer.batch, layer.transposed, aligned)
    return layouts, tile_model.ranked(kernels, layer.shape, layouts, gpu)


def contests(layer, gpu):
    """For each model that may be asked about the layer: its inputs and its schedules."""
    _, n, k = layer.shape
    if layer.dtype == np.float32:
        yield tile_schedules(layer, gpu, ("sgemm", "gemv"), 4)
        return
    aligned = k % 8 == 0 and (layer.transposed or n % 8 == 0)
    if aligned:
        yield hopper_schedules(layer, gpu)
    if layer.batch > 1 or (aligned and layer.shape[0] % 3):  # two thirds are plenty for its few constants
        yield tile_schedules(layer, gpu, ("hgemm",), 8)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--group", action="append", help="only groups whose name has this text")
    parser.add_argument("--kernel", help="only shapes for the model that chooses this kernel")
    for name, default in {"each": 30, "best": 16, "others": 24, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options, gpu = parser.parse_args(), get_gpu()
    rng, work, found = random.Random(options.seed), [], []
    groups = workloads.groups("fitting", options.each)
    first = next(iter(groups.values()))[0]
    groups["bfloat16, squares"] = [replace(first, shape=(side,) * 3) for side in SQUARES]
    for group, layers in groups.items():
        for layer in layers * any(text in group for text in options.group or [""]):
            for inputs, priced in contests(layer, gpu):
                if options.kernel not in (None, *(name for _, name, _ in priced)):
                    continue
                share = 3 if priced[0][1] == "hgemm" else 1
                best = options.best // share
                rest = [each for each in priced[best:] if each[0] < 1.6 * priced[0][0]]
                # Favour the cheaper ones.
                rest = [each for _, each in sorted(enumerate(rest), key=lambda e: (e[0] + 20) * rng.random())]
                work.append((group, layer, inputs, priced[:best] + rest[: options.others // share]))
    steps = [[gb.step("matmul", name).with_parameters(**p) for _, name, p in tried] for *_, tried in work]
    precompile(job[1].plan(step, gpu) for job, some in zip(work, steps, strict=True) for step in some)
    print("Compiled", flush=True)

    summary = {}
    for (group, layer, inputs, tried), some in zip(work, steps, strict=True):
        brief = tried[0][0] < LONG
        timings, cublas = contest(layer, some, gpu, warmup=0, iters=3, validate=True, brief=brief)
        if None in timings:
            print(f"WRONG: {some[timings.index(None)].label} on {layer}", flush=True)
            continue
        times = [(name, p, 1000 * timing.ms) for (_, name, p), timing in zip(tried, timings, strict=True)]
        found.append(
            {
                "group": group,
                "shape": layer.shape,
                "inputs": inputs,
                "cublas": 1000 * cublas.ms,
                "times": times,
            }
        )
        ratios = cublas.ms / timings[0].ms, cublas.ms / min(timing.ms for timing in timings)
        summary.setdefault(f"{group}{' (hgemm)' * (tried[0][1] == 'hgemm')}", []).append(ratios)
        if len(found) % 25 == 0:
            options.file.write_text(json.dumps(found))
    options.file.write_text(json.dumps(found))
    print(f"{gpu.name}: speed over cuBLAS, as geometric mean (worst)")
    for group, ratios in summary.items():
        chosen, best = (
            f"{statistics.geometric_mean(r):.3f} ({min(r):.2f})" for r in zip(*ratios, strict=True)
        )
        print(f"{group:42} chosen {chosen}, best tried {best}")


if __name__ == "__main__":
    main()
