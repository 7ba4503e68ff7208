"""Replaying launches leaves memory as running them would."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from gemmbook.programs import timing_loops
from gemmbook.programs.memory import DeviceMemory


@pytest.mark.parametrize("seed", range(5))
def test_random_loops_give_what_running_every_launch_gives(monkeypatch, seed):
    monkeypatch.setattr(timing_loops, "time", SimpleNamespace(process_time=itertools.count().__next__))
    rng, memory, runs = np.random.default_rng(seed), DeviceMemory(None, 1 << 20), []
    actual, expected = np.zeros((2, 4, 8), np.uint8)
    blocks = [memory.adopt(row, "variable" if i == 3 else "device") for i, row in enumerate(actual)]
    repeats = timing_loops.RepeatedLaunches(memory, lambda: [actual[3]])

    def kernel(arrays, target, source, step):
        arrays[target] = arrays[source] + step
        return int(arrays[target].sum())

    def launch(*arguments):
        return repeats.run(arguments, lambda: runs.append(arguments) or kernel(actual, *arguments))

    launches = 0
    for _ in range(40):
        body = rng.integers(0, 4, (rng.integers(1, 5), 4)).tolist()
        for kind, target, source, value in body * 8:
            if kind:
                launches += 1
                assert launch(target, source, value) == kernel(expected, target, source, value)
            else:
                size = 8 if source else 3
                memory.fill(blocks[target].address, size, value)
                expected[target, :size] = value
            np.testing.assert_array_equal(actual, expected)
    assert len(runs) < launches


def test_what_is_kept_fits_its_memory():
    recent = timing_loops.Recent()
    for key in "abacd":
        recent.keep(key, key.upper(), 190_000_000)
    assert [recent.get(key) for key in "abcd"] == ["A", None, "C", "D"]
