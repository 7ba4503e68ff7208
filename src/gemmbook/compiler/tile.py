"""The second half of compiling CUDA Tile code: `tileiras` turns NVRTC's Tile IR into machine code."""

import re
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from gemmbook.errors import CompileError, DeviceError
from gemmbook.gpus import first_with

OLDEST_ARCH = first_with("tile")
_OLDEST_NVRTC = 13, 5
WHEEL = "nvidia-cuda-tileiras"
_RESERVED_SHARED = 1024  # from sm_90 on, a kernel's section includes the system's share


class MissingCompiler(CompileError, DeviceError):
    """A kernel is not in the cache, and its compiler, CUDA Tile's or Triton, is not installed."""


class Assembly(NamedTuple):
    """Machine code, what it takes of a multiprocessor, and the compiler's remarks on its own choices."""

    cubin: bytes
    threads: int
    registers: int
    stack_bytes: int
    shared_bytes: int
    remarks: str


def not_emulated(name: str) -> DeviceError:
    return DeviceError(
        f"{name} is CUDA Tile code, which has no PTX for the emulator to run. "
        f"It needs a GPU of sm_{OLDEST_ARCH} or later."
    )


def why_no_compiler(nvrtc_version: tuple[int, int]) -> str | None:
    if nvrtc_version < _OLDEST_NVRTC:
        return "it needs NVRTC {}.{}, and this is {}.{}".format(*_OLDEST_NVRTC, *nvrtc_version)
    return None if any(metadata.distributions(name=WHEEL)) else "tileiras is not installed"


def missing_compiler(reason: str, arch: int) -> MissingCompiler:
    return MissingCompiler(
        f'there is no CUDA Tile compiler: {reason}. Run `pip install ".[tile]"` in a checkout of gemmbook '
        f"(CUDA 13 only), or set GEMMBOOK_CACHE to a folder that `gemmbook build --arch sm_{arch} --out DIR` "
        "filled on a machine that has it."
    )


def assemble(tile_ir: bytes, entry: str, arch: int) -> Assembly:
    tileiras = metadata.distribution(WHEEL).locate_file("nvidia/cu13/bin/tileiras")
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "kernel.tileir"), Path(folder, "kernel.cubin")
        source.write_bytes(tile_ir)
        command = [str(tileiras), f"--gpu-name=sm_{arch}", "--remarks=all", str(source), "-o", str(target)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        # The messages name a source file as if it lay in the working directory.
        log = re.sub(r'"[^"\n]*[/\\]([^"/\\\n]+)":(?=\d)', r'"\1":', done.stdout + done.stderr).strip()
        if done.returncode:
            raise CompileError(log or f"tileiras ended with status {done.returncode}")
        return _inspect(target.read_bytes(), entry, arch, log)


def _inspect(data: bytes, entry: str, arch: int, remarks: str) -> Assembly:
    from gemmbook.compiler.cubin import Cubin  # pyelftools is slow to import

    cubin = Cubin(data, entry)
    shared_bytes = max(0, cubin.shared_bytes - _RESERVED_SHARED * (arch >= 90))
    return Assembly(data, cubin.required_threads, cubin.registers, cubin.stack_bytes, shared_bytes, remarks)


_REMARK = re.compile(r'remark\[\w+\]: (.*)\n.*":(\d+):\d+\n((?:[ \t]+[|=].*(?:\n|$))*)')
_DETAIL = re.compile(r"= (?:reason: |note: Instruction = )(.*)")
_SHAPE = re.compile(r"= note: Shape = \[(.*)\]")
_PLACE = re.compile(r"loc\(.*?\): ")


class Remark(NamedTuple):
    """`detail` is the instruction that was chosen, or why one was not. `shape` is that instruction's."""

    line: int
    headline: str
    detail: str
    shape: tuple[int, ...]


def parse_remarks(log: str) -> list[Remark]:
    """The remarks on loads, stores and products, by line."""
    remarks = set()
    for headline, line, notes in _REMARK.findall(log):
        if detail := _DETAIL.search(notes):
            sizes = _SHAPE.search(notes)
            shape = tuple(map(int, re.findall(r"\d+", sizes[1]))) if sizes else ()
            remarks.add(Remark(int(line), headline, _PLACE.sub("", detail[1]), shape))
    return sorted(remarks)
