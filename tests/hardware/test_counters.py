"""The emulator's counters against Nsight Compute's."""

import pytest

from . import execution_probes, sector_probes
from .fixtures import counters, each
from .nsight import TOTALS

pytestmark = pytest.mark.slow

# Some of these kernels' copies take longer than the rule says. The emulator finds this share of the whole.
SLOW_COPIES = {"mma_pipelined": 0.96, "cute_pipelined": 0.91}


def launches(case):
    return counters()[case.name]["launches"]


def leeway(probe, pattern, offsets):
    """The wavefronts by which a request may differ. docs/evidence.md explains the two cases."""
    if probe.name == "shared load 16" and offsets.min() < 0:
        return 1
    if probe.name.startswith("cp.async.ca") and pattern.startswith(("padded, from", "apart, from")):
        return int(probe.name.split()[-1]) // 4  # one a phase
    return 0


@each("execution")
def test_atomics_branches_instructions_and_repeated_loads(case):
    [counted] = launches(case)
    assert [row for row in execution_probes.compare(case, counted) if not row.agrees] == []


@each("sectors")
def test_sectors_of_each_pattern(case):
    [counted] = launches(case)
    assert sector_probes.emulate(case) == sector_probes.decode(case, counted)


@each("wavefronts")
def test_wavefronts_of_each_pattern(case):
    [counted], [trace] = launches(case), case.traces()
    # The first instruction clears the memory.
    pairs = zip(counted["wavefronts by instruction"][1:], counted["ideal by instruction"][1:], strict=True)
    wrong, lines, (table, _) = {}, case.facts["lines"], case.arrays()
    for (pattern, number), offsets, (taken, ideal) in zip(lines.items(), table, pairs, strict=True):
        line = trace.lines[number]
        errors = line.shared_wavefronts - taken, line.bank_conflicts - (taken - ideal)
        if max(map(abs, errors)) > leeway(case, pattern, offsets):
            wrong[pattern] = errors
    assert wrong == {}


@each("totals")
def test_totals_of_whole_kernels(case):
    for counted, trace in zip(launches(case), case.traces(), strict=True):
        assert {name: getattr(trace, name) for name in TOTALS} == {name: counted[name] for name in TOTALS}
        conflicts = counted["wavefronts"] - counted["ideal"]
        if case.name.startswith("matmul registers_2d"):  # ptxas merges four of its loads into one
            assert trace.bank_conflicts == 2 * conflicts > 0
        elif share := SLOW_COPIES.get(case.name.split()[1]):
            assert trace.bank_conflicts == 0
            assert trace.shared_wavefronts == counted["ideal"] >= share * counted["wavefronts"]
        else:
            assert trace.bank_conflicts == conflicts
