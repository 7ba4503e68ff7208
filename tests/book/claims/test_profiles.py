"""What chapter 17 says about the recordings."""

import numpy as np
import pytest
from claims import claim, experiment

import gemmbook as gb
from gemmbook.measure import digest


@pytest.fixture(scope="module")
def launches():
    return experiment("profiles")["launches"]


def busiest(launch):
    return max(digest.BUSY, key=launch.get)


def commonest_stall(launch):
    return next(iter(digest.stall_shares(launch)))


def test_what_is_busy(launches):
    naive, tiled, hopper = launches[:3]
    claim(17, "you are in good company, but it is all but idle", naive["dram_percent"] < 2)
    claim(17, "even that has little to do", naive["l2_percent"] < 10)
    claim(17, "stuck at the very first step, in **L1**", busiest(naive) == "l1_percent")
    claim(17, "only a few cycles out of a hundred", naive["issue_percent"] < 7)
    claim(17, "`tiled` is much faster", naive["nanoseconds"] > 5 * tiled["nanoseconds"])
    claim(17, "its longest bar is the same one", busiest(tiled) == busiest(naive))
    claim(17, "The tensor cores are the busiest part", busiest(hopper) == "tensor_percent")
    claim(17, "there is little left to win", hopper["tensor_percent"] > 80)
    share = tiled["shared_wavefronts"] / 132 / 1.98 / tiled["nanoseconds"]
    claim(17, "They account for most of it", 0.7 < share < 1)


def test_stalls_occupancy_and_lanes(launches):
    naive, tiled, hopper = launches[:3]
    sectors = [each["global_load_sectors"] / each["global_load_requests"] for each in (naive, tiled)]
    claim(17, "can't even issue their loads", commonest_stall(naive) == "lg_throttle")
    claim(17, "these loads average 16.5", sectors[0] == 16.5)
    claim(17, "`tiled` has the ideal 4", sectors[1] == 4)
    claim(17, "its warps queue for shared memory", commonest_stall(tiled) == "mio_throttle")
    claim(17, "nearly all the warps", min(naive["occupancy_percent"], tiled["occupancy_percent"]) > 88)
    claim(17, "the fast one has a seventh", round(100 / hopper["occupancy_percent"]) == 7)
    claim(17, "stalled most of the time, too", sum(digest.stall_shares(hopper).values()) > 0.7)
    claim(17, "The two simple kernels have none", naive["active_lanes"] == tiled["active_lanes"] == 32)
    claim(17, "`hopper` is just short of 32", 30 < hopper["active_lanes"] < 32)
    claim(17, "most of those are going spare", hopper["issue_percent"] < 35)


def test_the_emulator_beside_the_hardware(launches):
    differences = {}
    for launch in launches[3:]:
        a = np.ones((128, 128), launch["dtype"])
        trace = gb.trace("matmul", a, a, kernel=launch["kernel"])
        for counter, measured in digest.counters(launch).items():
            if measured != getattr(trace, counter):
                differences[launch["kernel"], counter] = getattr(trace, counter), measured
    stores, conflicts = ("naive", "global_store_sectors"), ("tiled_bt(PAD=0)", "bank_conflicts")
    claim(17, "agree to the last digit. Two rows do not", differences.keys() == {stores, conflicts})
    claim(17, "a few per cent away at most", abs(differences[stores][1] / differences[stores][0] - 1) < 0.06)
    claim(17, "which is exactly the H100's figure", differences[conflicts] == (512 * 128 * 31, 512 * 32 * 28))


def test_sass():
    kernels = experiment("sass")["kernels"]
    tiled, hopper, greedy = (kernels[name] for name in ("tiled", "hopper", "double_buffered(BLOCKS=3)"))
    counts, spilt = tiled["opcodes"], greedy["opcodes"]
    claim(17, "one `LDS.128` from `shared_a` for every four plain loads", counts["LDS"] == 40)
    claim(17, "there are more loads than FMAs", counts["LDS"] > counts["FFMA"])
    claim(17, "there are our merged loads", any(line.startswith("LDS.128") for line in tiled["excerpt"]))
    claim(17, "A prefix such as `@!P0`", any(line.startswith("@") for line in tiled["excerpt"]))
    claim(17, "There is no load in sight", not {"LDG", "LDS"} & hopper["opcodes"].keys())
    products = [line for line in hopper["excerpt"] if "HGMMA" in line]
    claim(17, "That is 64×256×16 multiply-adds", products and all("64x256x16.F32" in p for p in products))
    claim(17, "outnumber the loads from shared memory", spilt["LDL"] + spilt["STL"] > spilt["LDS"])


def test_the_sanitizer():
    found = experiment("sanitizer")["reports"]
    reports = {name: "\n".join(lines) for name, lines in found.items()}
    claim(17, "231 = 999$, the last one", "thread (231,0,0) in block (3,0,0)" in reports["memcheck"])
    claim(17, "A clean bill of health!", "0 errors" in reports["memcheck, pooled"])
    claim(17, "It finds the write and the read", "Race reported between Write" in reports["racecheck"])
