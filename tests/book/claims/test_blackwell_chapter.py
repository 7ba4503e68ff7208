"""The figures that chapter 34 works out by hand, from the records of the B200 and of the kernels."""

from claims import claim

import gemmbook as gb
from gemmbook.gpus import ARCHITECTURES, B200

CLOCK = 2250e12 / B200.multiprocessors / 8192


def test_the_data_sheet():
    claim(34, "7.7 TB/s from its memory", round(B200.memory_bandwidth / 1e12, 1) == 7.7)
    claim(34, "a clock of about 1.86 GHz", round(CLOCK / 1e9, 2) == 1.86)
    share = B200.memory_bandwidth / B200.multiprocessors / CLOCK
    claim(34, "about 28 bytes a cycle", round(share) == 28)
    claim(34, "some 2,300 cycles to leave", round(128 * 256 * 2 / share, -2) == 2300)
    most = [ARCHITECTURES[arch].max_shared_bytes >> 10 for arch in (100, 120)]
    claim(34, "up to 227 KiB | up to 99 KiB", most == [227, 99])


def test_the_rings():
    stages = [gb.step("matmul", name).constants.STAGES for name in ("paired", "three_roles")]
    claim(34, "holds six stages where it held four", stages == [6, 4])
