"""The microbenchmarks. Each is timed at `turns` and at twice as many, and the difference is what counts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks.estimate.launches import Data, KernelLaunch, Shape, integers

SMS = 132
_INSTRUCTIONS = {
    "fma": "fma.rn.f32 %0, %0, %2, %0;",
    "alu": "lop3.b32 %0, %0, %2, 0x55, 0x96; shf.l.wrap.b32 %0, %0, %2, 3;",  # two, which cannot be merged
    "imad": "mad.lo.u32 %0, %0, %0, %2;",
    "half": "fma.rn.f16x2 %0, %0, %2, %0;",
    "float64": "fma.rn.f64 %1, %1, %1, %1;",
    "special": "ex2.approx.ftz.f32 %0, %0;",
    "to integer": "cvt.rzi.s32.f32 %0, %0;",
    "to float": "cvt.rn.f32.s32 %0, %0;",
    "to float64 and back": "cvt.f64.f32 %1, %0; add.f64 %1, %1, %1; cvt.rn.f32.f64 %0, %1;",
    "popc": "popc.b32 %0, %0;",
    "shuffle": "shfl.sync.bfly.b32 %0, %0, %2, 31, 0xffffffff;",
    "redux": "redux.sync.add.u32 %0, %0, 0xffffffff;",
}
_MMAS = {
    "f16": "m16n8k16.row.col.f32.f16.f16.f32",
    "tf32": "m16n8k8.row.col.f32.tf32.tf32.f32",
    "s8": "m16n8k32.row.col.s32.s8.s8.s32",
}
_TYPES = {4: "u32", 8: "uint2", 16: "uint4"}
_LOAD, _STORE = "all += total(__ldcg(global + i))", "global[i] = value"
_BITS = integers(1 << 14, 1 << 32, "uint32")


def _probe(job: str, grid: Shape, block: int, args: tuple, shared: int = 0, **defines: Any) -> KernelLaunch:
    return KernelLaunch(job, "probe", grid, block, args, shared, "probes.cu", tuple(defines.items()))


def _twice(job: str, grid: int, block: int, data: Data, turns: int, *rest: int, **defines: Any) -> Iterator:
    for count in turns, 2 * turns:
        yield _probe(f"{job} ×{count}", grid, block, (data, count, *rest), **defines)


def _access(
    job: str, access: str, index: str, nbytes: int, turns: int, width: int = 4, grid: int = SMS
) -> Any:
    data, mask = Data(max(nbytes // 4, 64), "uint32"), nbytes // width - 1
    return _twice(job, grid, 1024, data, turns, mask, ACCESS=access, INDEX=index, TYPE=_TYPES[width])


def _starts() -> Iterator[KernelLaunch]:
    for threads in 32, 256, 1024:
        for blocks in 1, SMS, 100 * SMS:
            yield _probe("empty", blocks, threads, (_BITS, 0), EMPTY=1)
    for blocks in SMS, 100 * SMS:
        yield _probe("empty", blocks, 256, (_BITS, 0), 200_000, EMPTY=1)
    yield from _twice("loop", 1, 32, _BITS, 2000, LOOP=1)
    for threads in 32, 256, 1024:
        yield from _twice("barrier", 1, threads, _BITS, 50, INSTRUCTION='"bar.sync 0;"', CHAINS=1)
    yield from _twice("fence", 1, 32, _BITS, 4, INSTRUCTION='"membar.gl;"', CHAINS=1)


def _arithmetic() -> Iterator[KernelLaunch]:
    for name, text in _INSTRUCTIONS.items():
        yield from _twice(f"{name} latency", 1, 32, _BITS, 100, INSTRUCTION=f'"{text}"', CHAINS=1)
        yield from _twice(f"{name} rate", SMS, 1024, _BITS, 100, INSTRUCTION=f'"{text}"', CHAINS=4)
    for name, text in _MMAS.items():
        yield from _twice(f"mma {name} latency", 1, 32, _BITS, 200, MMA=f'"{text}"', CHAINS=1)
        for grid in 1, SMS:
            yield from _twice(f"mma {name} rate", grid, 512, _BITS, 1000, MMA=f'"{text}"', CHAINS=8)
    for n in 64, 128, 256:
        yield from _twice(f"wgmma {n} latency", 1, 128, _BITS, 200, WGMMA_N=n, DEPTH=1)
        for grid in 1, SMS:
            yield from _twice(f"wgmma {n} rate", grid, 256, _BITS, 100, WGMMA_N=n, DEPTH=16)


def _latencies() -> Iterator[KernelLaunch]:
    for name, load, nbytes in [
        ("shared", "shared[i]", 1 << 12),
        ("constant", "constants[i]", 1 << 10),
        ("L1", "data[i]", 1 << 12),
        ("L2", "__ldcg(data + i)", 1 << 14),
        ("DRAM", "data[i]", 1 << 24),
        ("atomic", "atomicAdd(data + i, at)", 1 << 14),
        ("shared atomic", "atomicAdd(shared + i, at)", 1 << 12),
        ("store and load", "(data[i + 1] = at, data[i])", 1 << 12),
    ]:
        yield from _twice(
            f"{name} latency", 1, 1, Data(nbytes // 4 + 8, "uint32"), 1000, nbytes // 4 - 1, CHASE=load
        )
    for job, grid, size, depth, nbytes in [
        ("TMA latency", 1, 128, 1, 1 << 10),
        ("TMA rate", 1, 8192, 5, 1 << 18),
        ("TMA rate", 4 * SMS, 8192, 5, 1 << 23),
    ]:
        data = Data(nbytes // 4, "uint32")
        yield from _twice(job, grid, 1, data, 100, nbytes // 4 - 1, BULK_BYTES=size, DEPTH=depth)


def _on_chip() -> Iterator[KernelLaunch]:
    lanes = {"in a row": "lane", "the same": "0", "in pairs": "lane / 2", "in eights": "lane / 8"}
    for width in _TYPES:
        for name, lane in (lanes | {"of 8": "lane % 8", "of 16": "lane % 16"}).items():
            index = f"(turn & 7) * 32 + k * 64 + {lane}"
            yield from _access(
                f"shared load {width}, {name}", "all += total(shared[i])", index, 1024 * width, 50, width
            )
        for name in "in a row", "the same":
            index = f"(turn & 7) * 32 + k * 64 + {lanes[name]}"
            yield from _access(
                f"L1 load {width}, {name}", "all += total(global[i])", index, 1024 * width, 50, width
            )
        yield from _access(
            f"shared store {width}", "shared[i] = value", "step * 32 + lane", 1024 * width, 50, width
        )
    for stride in 2, 8, 32, 33, 40, 64, 129, 256, 257:
        yield from _access(
            f"L1 load, stride {stride}", "all += global[i]", f"step + lane * {stride}", 1 << 16, 20
        )
    for stride in 1024, 1025, 4096:
        index = f"(step & 31) + lane * {stride}"
        yield from _access(f"L1 load, stride {stride}", "all += global[i]", index, 1 << 20, 20)
    yield from _access("L1 load, random", "all += global[i]", "mixed(n)", 1 << 15, 20)
    yield from _access("constant, 32 words", "all += constants[i]", "step + lane", 1 << 10, 4)
    for kind, access in {
        "one": "atomicAdd(shared + i, 1)",
        "int": "atomicAdd(shared + i, n)",
        "float": "atomicAdd((float*)shared + i, 1.f)",
    }.items():
        for name, index in {"apart": "n", "in fours": "n / 4", "together": "(n >> 31) + step"}.items():
            yield from _access(f"shared atomic {kind}, {name}", access, index, 1 << 12, 2)
    for words in 16, 128:
        for store in 0, 1:
            job = f"local {'store' if store else 'load'}, {words} words"
            yield from _twice(job, SMS, 1024, _BITS, 64, words - 1, LOCAL_WORDS=words, STORE=store)


def _off_chip() -> Iterator[KernelLaunch]:
    for name, access in {"load": _LOAD, "store": _STORE}.items():
        for grid in 1, SMS:
            nbytes = 1 << 23 if grid > 1 else 1 << 19
            yield from _access(f"L2 {name} 16", access, "n", nbytes, 32, 16, grid)
            for index in "n", "n * 8", "n * 32", "mixed(n)":
                yield from _access(f"L2 {name} at {index}", access, index, nbytes, 32, 4, grid)
        for power in 24, 25, 26:
            yield from _access(
                f"{name} within 2^{power}", access, "mixed(n / 32) * 32 + lane", 1 << power, 32, 16
            )
        for index in (
            "n",
            "n * 2",
            "n * 8",
            "n * 16",
            "n * 32",
            "n * 64",
            "mixed(n)",
            "mixed(n / 8) * 8 + n % 8",
        ):
            yield from _access(f"DRAM {name} at {index}", access, index, 1 << 30, 16 if len(index) < 6 else 2)
    yield from _access("L2 load, one line", _LOAD, "lane + (n >> 31)", 1 << 12, 8)
    yield from _access("L2 store, one line", "__stcg(global + i, n)", "lane + (n >> 31)", 1 << 12, 1)
    for kind, access in {
        "int": "atomicAdd(global + i, n)",
        "float": "atomicAdd((float*)global + i, 1.f)",
    }.items():
        for name, index, nbytes in [
            ("one word", "n", 4),
            ("one sector", "n", 32),
            ("one line", "n", 128),
            ("8 lines", "n", 1024),
            ("32 lines", "n", 4096),
            ("in a row", "n", 1 << 22),
            ("random in 1 KB", "mixed(n)", 1024),
            ("random in 16 KB", "mixed(n)", 1 << 14),
            ("random", "mixed(n)", 1 << 22),
        ]:
            yield from _access(f"atomic {kind}, {name}", access, index, nbytes, 1 if nbytes < 1 << 20 else 8)
        yield from _access(f"atomic {kind}, random", access, "mixed(n)", 1 << 18, 8, grid=1)
    passes = {
        "read": "KEEP(x->x ^ x->y ^ x->z ^ x->w)",
        "write": "*y = make_uint4(THREAD, 1, 2, 3)",
        "copy": "*y = *x",
    }
    for name, text in passes.items():
        for power in 12, 20, 22, 24, 26, 28:
            data = integers(1 << power - 2, 1 << 32, "uint32")
            yield _probe(
                f"{name} 2^{power}", 1 << power - 12, 256, (data, Data(data.size, "uint32")), STREAM=text
            )


def _queues() -> Iterator[KernelLaunch]:
    for space in "shared", "global":
        for width, name in _TYPES.items():
            for lane in "lane", "0", "lane / 8":
                job = f"fixed {space} load {width} at {lane}"
                yield from _twice(job, SMS, 1024, _BITS, 100, 0, FIXED=space, LANE=lane, TYPE=name)
    for name, power in {"DRAM": 28, "L2": 21}.items():
        data = Data(1 << power, "uint32")
        for blocks, threads, loads in (
            (1, 32, 1),
            (SMS, 32, 1),
            (SMS, 256, 1),
            *((SMS, 1024, 1 << i) for i in range(5)),
        ):
            yield from _twice(
                f"{name} with {loads} in flight", blocks, threads, data, 32, data.size - 1, IN_FLIGHT=loads
            )
    for threads in 32, 1024:
        data = Data(1 << 28, "uint32")
        yield from _twice("DRAM with 32 in flight", 1, threads, data, 16, data.size - 1, IN_FLIGHT=32)
    for stride in 1024, 1056, 4096, 4128:
        for grid in 1, SMS:
            index = f"n % 512 * {stride} + n / 512 % 128 * 8"
            yield from _access(f"L2 load, rows of {stride}", _LOAD, index, 1 << 24, 16, 4, grid)
    for stride in 32, 1024, 1056, 4096:
        for lines in 256, 1024:
            index = f"(step & 7) + threadIdx.x % {lines} * {stride} + (n >> 31)"
            yield from _access(
                f"L1 load, {lines} rows of {stride}", "all += global[i]", index, 1 << 24, 8, 4, 1
            )
    for length in 256, 2048, 8192:
        for turns in 1, 2, 3:
            yield _probe(f"{turns} turns of {length} instructions", SMS, 128, (_BITS, turns), LENGTH=length)


def _between_blocks() -> Iterator[KernelLaunch]:
    zeros = Data(1 << 13, "uint32")
    for grid in 2, SMS, 8 * SMS:
        for each in _twice("grid sync", grid, 128, zeros, 20, GRID_SYNC=1):
            yield replace(each, cooperative=True)
    yield from _twice("relay", SMS, 1, zeros, 1, RELAY=1)
    for name, threads, text in [
        ("sync", 32, "cluster.sync()"),
        ("sync", 1024, "cluster.sync()"),
        ("latency", 1, "all = remote[n + all & 2047]"),
        ("load", 1024, "all += remote[n & 2047]"),
        ("load, random", 1024, "all += remote[mixed(n) & 2047]"),
        ("store", 1024, "((volatile u32*)remote)[n & 2047] = n"),
        ("atomic", 1024, "atomicAdd(remote + (n & 2047), n)"),
        ("atomic, random", 1024, "atomicAdd(remote + (mixed(n) & 2047), n)"),
    ]:
        yield from _twice(f"cluster {name}", 2, threads, zeros, 8, IN_CLUSTER=text)


def _constants() -> Iterator[KernelLaunch]:
    zeros = Data(1 << 13, "uint32")
    shapes = [(1, 32), (SMS, 1024), *((blocks * SMS, 256) for blocks in (2, 4, 6, 8, 32))]
    for size, uses in (128, 1), (256, 1), (512, 1), (1024, 1), (4096, 1), (4096, 4), (4096, 16):
        job = f"constant table of {size}, {uses} uses"
        for grid, threads in *shapes, (8 * SMS, 1024), (32 * SMS, 32):
            yield _probe(job, grid, threads, (zeros, 64), TABLE_BYTES=size, USES=uses)
        yield _probe(f"{job}, once through", 64 * SMS, 256, (zeros, size // 64), TABLE_BYTES=size, USES=uses)
    for size in 2048, 4096:
        yield from _twice(
            f"constant latency, {size}",
            1,
            1,
            zeros,
            1000,
            1023,
            CHASE=f"constants[turn * 17 + at & {size // 4 - 1}]",
        )
        yield from _access(f"constant, random in {size}", "all += constants[i]", "mixed(n)", size, 4)


def _conflicts() -> Iterator[KernelLaunch]:
    """What lanes that meet in one bank, sector or value cost, with few warps and with many."""
    zeros = Data(1 << 14, "uint32")
    for space, name in ("shared", "shared"), ("data", "L1"):
        chase = f"{space}[i + threadIdx.x * 32 & 1023]"
        yield from _twice(f"{name} latency, 32 in a bank", 1, 32, zeros, 1000, 1023, CHASE=chase)
    for space in "shared", "global":
        for threads in 32, 64, 128, 1024:
            job = f"fixed {space} load, 32 in a bank"
            yield from _twice(job, SMS, threads, _BITS, 100, 0, FIXED=space, LANE="lane * 32", TYPE="u32")
    yield from _twice(
        "match rate", SMS, 1024, _BITS, 2, INSTRUCTION='"match.any.sync.b32 %0, %0, -1;"', CHAINS=4
    )
    yield from _access("atomic double, one line", "atomicAdd((double*)global + i, 1.0)", "n", 128, 1, 8)
    for nbytes in 64, 512:
        yield from _access(
            f"atomic float, random in {nbytes} bytes",
            "atomicAdd((float*)global + i, 1.f)",
            "mixed(n)",
            nbytes,
            1,
        )
    for words in 2, 3, 4, 8:
        store = f"EACH(j, {words}) data[{words} * i + j] = n"
        for threads in 32, 128, 1024:
            job, data = f"L2 store, {words} words a lane", Data(words << 18, "uint32")
            yield from _twice(job, SMS, threads, data, 8, (1 << 18) - 1, ACCESS=store, INDEX="n", TYPE="u32")


def _common_reads() -> Iterator[KernelLaunch]:
    data = Data(1 << 22, "uint32")
    yield from _twice(
        "DRAM latency, every SM", SMS, 32, data, 1000, data.size - 1, CHASE="data[turn * 16 + at]"
    )
    for power in 25, 26:
        yield from _access(f"load at random within 2^{power}", _LOAD, "mixed(n)", 1 << power, 16)


def probes() -> list[KernelLaunch]:
    return [
        *_starts(),
        *_arithmetic(),
        *_latencies(),
        *_on_chip(),
        *_off_chip(),
        *_queues(),
        *_between_blocks(),
        *_constants(),
        *_conflicts(),
        *_common_reads(),
    ]
