"""`gemmbook doctor`."""

import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

import typer
from cuda.bindings import driver

from gemmbook import Kernel
from gemmbook.cli.options import Json
from gemmbook.cli.output import print_json, print_table, say
from gemmbook.compiler import nvrtc, tile, toolchain
from gemmbook.compiler.cache import cache_folder, why_unwritable
from gemmbook.compiler.toolchain import header_folders
from gemmbook.errors import GemmbookError
from gemmbook.measure import tools, verify
from gemmbook.programs import run_program
from gemmbook.programs.build import build
from gemmbook.programs.linking import NATIVE
from gemmbook.programs.nvcc import find_host_compiler, find_nvcc
from gemmbook.runtime import get_device, why_no_gpu
from gemmbook.runtime.choice import get_gpu
from gemmbook.store import data_folder

_FAILURES = (GemmbookError, OSError, RuntimeError, ValueError, MemoryError)
_BOOK_TOOLS = ("jupyter-book", "matplotlib", "numba", "numba-cuda")
_PROGRAM = NATIVE / "trial.cu"
DRIVER_SETTINGS = Path("/proc/driver/nvidia/params")
PROCESS_STATUS = Path("/proc/self/status")
_SYS_ADMIN, _PERFMON = 1 << 21, 1 << 38  # Linux capabilities


@dataclass(frozen=True)
class Finding:
    """Something "absent" is optional. Something "broken" stops kernels or programs from running."""

    name: str
    status: Literal["ok", "absent", "broken"]
    found: str
    advice: str | None = None


def doctor(as_json: Json = False) -> None:
    """Check the install, and say how to fix what is missing.

    It runs a small kernel on each device, and builds a small program. The exit code is 1 if something is
    broken. Having no GPU does not count as broken.
    """
    findings = [
        Finding("gemmbook", "ok", f"{metadata.version('gemmbook')}, Python {platform.python_version()}"),
        *_compiler(),
        _trial("emulator"),
        *_gpu(),
        _whole_programs(),
        *_profiling(),
        _book_tools(),
        _default_device(),
        _cache(),
        Finding("data", "ok", str(data_folder())),
    ]
    ok = all(finding.status != "broken" for finding in findings)
    if as_json:
        print_json({"ok": ok, "findings": [asdict(finding) for finding in findings]})
    else:
        print_table(["what", "status", "found"], ([f.name, f.status, f.found] for f in findings))
        for advice in dict.fromkeys(finding.advice for finding in findings if finding.advice):
            say(f"\n{advice}")
    raise typer.Exit(0 if ok else 1)


def driver_cuda() -> tuple[int, int] | None:
    """The newest CUDA that the NVIDIA driver supports, or None if there is no driver."""
    try:
        _, number = driver.cuDriverGetVersion()
    except RuntimeError:
        return None
    return (number // 1000, number % 1000 // 10) if number else None


def _install(extra: str = "") -> str:
    target = f'".[{extra}]"' if extra else "."
    return f"run `pip install {target}` in a checkout of gemmbook"


def _compiler() -> Iterator[Finding]:
    advice = f"To get the compiler and its headers, {_install()}."
    try:
        major, minor = nvrtc.version()
    except _FAILURES as error:
        yield Finding("NVRTC", "broken", str(error), advice)
        return
    yield Finding("NVRTC", "ok", f"{major}.{minor}")
    folders = header_folders(major)
    if missing := [name for name, folder in folders.items() if not (folder and folder.is_dir())]:
        yield Finding("headers", "broken", f"missing: {', '.join(missing)}", advice)
    else:
        try:
            Kernel.from_file(_PROGRAM, "count")
        except _FAILURES as error:
            yield Finding("headers", "broken", _first_line(error), _matching_wheels() or advice)
        else:
            yield Finding("headers", "ok", ", ".join(folders))
    if reason := nvrtc.why_no_tile_compiler():
        yield Finding(
            "CUDA Tile", "absent", reason, f"To compile CUDA Tile kernels (CUDA 13 only), {_install('tile')}."
        )
    else:
        yield Finding("CUDA Tile", "ok", f"tileiras {metadata.version(tile.WHEEL)}")


def _trial(device: str, advice: str | None = None) -> Finding:
    try:
        right = verify("matmul", "naive", (5, 7, 3), device=device).ok
    except _FAILURES as error:
        return Finding(device, "broken", str(error), advice)
    if not right:
        return Finding(device, "broken", "a small matmul gave a wrong result", advice)
    return Finding(device, "ok", "a small matmul compiled, ran and was right")


def _gpu() -> Iterator[Finding]:
    cuda = driver_cuda()
    if cuda is None:
        advice = "With no GPU, kernels run on the emulator. Only `bench` and `tune` need one."
        yield Finding("driver", "absent", "no NVIDIA driver", advice)
        return
    supported = f"supports CUDA {cuda[0]}.{cuda[1]}"
    if cuda[0] < 12:
        yield Finding("driver", "absent", supported, "To use the GPU, update its driver to CUDA 12 or later.")
        return
    yield Finding("driver", "ok", supported)
    advice = f"For this driver, {_install(f'cuda{min(cuda[0], 13)}')}. That brings CuPy and cuBLAS."
    with suppress(*_FAILURES):  # a missing NVRTC has its own finding
        if (major := nvrtc.version()[0]) > cuda[0] and not why_no_gpu():
            fresh = f"In a fresh environment, {_install(f'cuda{cuda[0]}')}."
            yield Finding("NVRTC and driver", "broken", f"the driver cannot load CUDA {major}'s code", fresh)
    if reason := why_no_gpu():
        yield Finding("gpu", "absent", reason, advice)
        return
    from gemmbook.measure.contest import versions

    gpu = get_gpu()
    yield Finding("card", "ok", f"{gpu.name}, sm_{gpu.arch}, {gpu.multiprocessors} multiprocessors")
    yield _trial("gpu", advice)
    try:
        found = versions(gpu)
    except _FAILURES as error:
        yield Finding("cuBLAS", "absent", str(error), advice)
    else:
        yield from (Finding(name, "ok", found[name]) for name in ("CuPy", "cuBLAS"))


def _whole_programs() -> Finding:
    """Build one as `gemmbook run` would, and with no GPU run it too."""
    name, arch = "nvcc and g++", None if why_no_gpu() else get_gpu().arch
    try:
        compilers = ", ".join(map(str, (find_nvcc(for_gpu=arch is not None), find_host_compiler())))
    except _FAILURES as error:
        return Finding(name, "absent", "only `run` needs them", str(error))
    try:
        if arch is not None:
            build([_PROGRAM], arch=arch)
        elif run_program([_PROGRAM], device="emulator", say=lambda remark: None):
            return Finding(name, "broken", f"a small program gave a wrong result, with {compilers}")
    except _FAILURES as error:
        return Finding(name, "broken", _first_line(error), _matching_wheels() or str(error))
    return Finding(name, "ok", f"a small program was built, with {compilers}")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _matching_wheels() -> str | None:
    """What to do if CUDA's wheels are of several releases. They follow the runtime, which PyTorch pins."""
    releases = toolchain.cuda_13_releases()
    wanted = releases.get("nvidia-cuda-runtime")
    others = " ".join(f'"{wheel}=={wanted}.*"' for wheel, release in releases.items() if release != wanted)
    if not (wanted and others):
        return None
    return f"CUDA's packages are of different releases. To match them, run `pip install {others}`."


def _profiling() -> Iterator[Finding]:
    """What `gemmbook profile` needs besides a GPU."""
    try:
        yield Finding("ncu", "ok", tools.find("ncu"))
    except tools.ToolError as error:
        yield Finding("ncu", "absent", "not on the PATH", f"Only `profile` needs Nsight Compute. {error}")
    restricted = _setting(DRIVER_SETTINGS, "RmProfilingAdminOnly")
    if restricted is None:
        yield Finding("GPU counters", "absent", "no driver's settings to read; `profile` will find out")
    elif not restricted:
        yield Finding("GPU counters", "ok", "open to all users")
    elif (_setting(PROCESS_STATUS, "CapEff") or 0) & (_SYS_ADMIN | _PERFMON):
        yield Finding("GPU counters", "ok", "for administrators, and this process has their capability")
    else:
        advice = (
            "`profile` needs permission to read the GPU's counters: be root, with --cap-add=SYS_ADMIN in a "
            "container, or load the driver with NVreg_RestrictProfilingToAdminUsers=0."
        )
        yield Finding("GPU counters", "absent", "for administrators only", advice)


def _setting(path: Path, name: str) -> int | None:
    """The hexadecimal number on a line `name: number`, if it can be read."""
    with suppress(OSError):
        if found := re.search(rf"(?m)^{name}:\s*([0-9a-f]+)$", path.read_text(errors="replace")):
            return int(found[1], 16)
    return None


def _cache() -> Finding:
    folder = cache_folder()
    if reason := why_unwritable(folder):
        advice = "Compiled code is not kept between runs. Set GEMMBOOK_CACHE to a folder that can be written."
        return Finding("cache", "absent", f"{folder} cannot be written: {reason}", advice)
    return Finding("cache", "ok", str(folder))


def _book_tools() -> Finding:
    if missing := [name for name in _BOOK_TOOLS if not any(metadata.distributions(name=name))]:
        advice = f"To run the chapters, {_install('book')}."
        return Finding("book tools", "absent", f"missing: {', '.join(missing)}", advice)
    return Finding("book tools", "ok", ", ".join(f"{name} {metadata.version(name)}" for name in _BOOK_TOOLS))


def _default_device() -> Finding:
    try:
        return Finding("default device", "ok", get_device().kind)
    except _FAILURES as error:
        return Finding(
            "default device", "broken", str(error), "Unset GEMMBOOK_DEVICE, or set it to emulator."
        )
