"""What to tell a reader whose program does not build."""

import re
from pathlib import Path

from gemmbook.compiler.signature import demangled
from gemmbook.errors import CompileError

_ERROR = re.compile(r"(?m)^.*(?:\b(?:error|fatal)\b[^\n:]*:|undefined reference|multiple definition).*")
_WHEELS = {
    "curand": "nvidia-curand",
    "cusparse": "nvidia-cusparse",
    "cusolver": "nvidia-cusolver",
    "cufft": "nvidia-cufft",
    "cublas": "nvidia-cublas",
    "npp": "nvidia-npp",
    "nvjpeg": "nvidia-nvjpeg",
    "nvtx3": "nvidia-nvtx",
    "nvToolsExt": "nvidia-nvtx",
    "cuda_profiler_api": "nvidia-cuda-profiler-api",
}
_ADVICE = {
    r"toolkit headers are incompatible|__cudaLaunch|Unsupported \.version": (
        "The parts of nvcc are of different CUDA releases. `gemmbook doctor` says what to install."
    ),
    r"fatal error: (?:torch|ATen|c10|pybind11)/": (
        "This file is a PyTorch extension, not a whole program. `gemmbook check` and `gb.Kernel.from_file` "
        "load its kernels."
    ),
    r"([^\s/]+):\d+:\d+: error: (?:stray '\\37[67]'|invalid preprocessing directive #\w\b)": (
        "If {0} is saved as UTF-16, save it as UTF-8."
    ),
    r"fatal error: (\S+): No such file": "If {0} is on this machine, name its folder with -I.",
    r"[uU]ndefined reference to [`'](?!main')(.*?)'": (
        "No file defines {0}. List all the program's source files. A library goes in NVCC_APPEND_FLAGS, "
        "as in -lpng."
    ),
    r"[mM]ultiple definition of [`'](.*?)'": (
        "Two files define {0}. Leave out one that another file #includes."
    ),
    r'__host__ function\("cudaDeviceSynchronize|cudaDeviceSynchronize" is undefined in device': (
        "Since CUDA 12 a kernel cannot wait for the kernels that it has launched. Move the work that follows "
        "the wait into another kernel, and launch that with <<<grid, block, 0, cudaStreamTailLaunch>>>."
    ),
    r'cudaDeviceProp" has no member "(\w+)"': (
        "CUDA 13 removed some fields of cudaDeviceProp. Ask cudaDeviceGetAttribute for {0}."
    ),
    r"tcgen05.*not supported on \.target '(\w+)'": (
        "A GPU of {0} has no tcgen05 instructions. With --gpu b200, the emulator runs them."
    ),
    r"wgmma.*not supported on \.target '(\w+)'": (
        "Only Hopper has wgmma, and {0} does not. With --gpu h100 --device emulator, the emulator runs it."
    ),
    r"(?i)c\+\+ ?20": "For C++20, set NVCC_APPEND_FLAGS=-std=c++20.",
    r"unsupported (?:GNU|clang) version": "Install an older g++, and name it in NVCC_CCBIN.",
}
_LACKING_BLAS = re.compile(r"""identifier "(cublas\w+|CUBLAS\w+)" is undefined|'(cublas\w+)' was not decl""")


def failure(log: str, emulated: bool) -> CompileError:
    """The first error and what to do about it, and then the whole of the compiler's message."""
    log = readable(log)
    first = _ERROR.search(log)
    opening = "\n".join(filter(None, [first and first[0].strip(), _advice(log, emulated)]))
    return CompileError(f"{opening}\n\nThe compiler's whole message:\n\n{log}" if opening else log, log=log)


def readable(log: str) -> str:
    """Without ptxas's report, or the files through which gemmbook includes the reader's."""
    log = re.sub(
        r"(?m)^(ptxas info|\s+\d+ bytes stack frame|.* from gemmbook_|.*Remark: The warn).*\n", "", log
    )
    log = re.sub(r"(?m)^nvlink info.*\n| in 'gemmbook_\d+\.o'|, first defined in 'gemmbook_.*", "", log)
    log = re.sub(r"(?m)^(nvlink .*?')(_Z\w+)", lambda found: found[1] + demangled(found[2]).name, log)
    log = re.sub(r'(?m)^\d+ errors? detected in the compilation of "gemmbook_.*', "", log)
    return log.replace(f"{Path.cwd()}/", "").strip() if Path.cwd().name else log.strip()


def _advice(log: str, emulated: bool) -> str:
    if emulated and (found := _LACKING_BLAS.search(log)):
        return f"The emulator's cuBLAS lacks {found[1] or found[2]}. Run this program on a GPU."
    if found := re.search(rf"fatal error: ({'|'.join(_WHEELS)})\S*: No such file", log):
        is_lacking = emulated and found[1] in ("cusparse", "cusolver", "cufft", "npp", "nvjpeg")
        more = " The emulator has none of that library's calls, so they need a GPU." * is_lacking
        return f"That header comes with `pip install {_WHEELS[found[1]]}`.{more}"
    matches = ((re.search(pattern, log), text) for pattern, text in _ADVICE.items())
    return next((text.format(*found.groups()) for found, text in matches if found), "")
