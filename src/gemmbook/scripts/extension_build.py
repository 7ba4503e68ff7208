"""Building a PyTorch extension for the emulator. A file takes up to a minute, so each is kept by itself."""

import json
import os
import re
import shlex
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from gemmbook.compiler import sources
from gemmbook.gpus import Card
from gemmbook.programs import linking, properties
from gemmbook.programs.build import programs_folder
from gemmbook.programs.dependencies import digest, stamp
from gemmbook.programs.nvcc import find_host_compiler, find_nvcc, has_newer_crt, run_tool

_NATIVE = Path(__file__).resolve().parent / "native"
_TORCH = Path(torch.__file__).resolve().parent
_REPLACED_HEADERS = (
    *(f"ATen/cuda/{name}.h" for name in ("CUDAContext", "CUDAContextLight", "Exceptions", "CUDAUtils")),
    *(f"c10/cuda/CUDA{name}.h" for name in ("Stream", "Guard", "Exception", "Functions", "Macros")),
)
# As PyTorch gives them.
_NVCC_FLAGS = [
    *(f"-D__CUDA_NO_{name}__" for name in ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS")),
    *("-D__CUDA_NO_HALF2_OPERATORS__", "--expt-relaxed-constexpr"),
]
# The emulator has its own target, and host code that is not optimised compiles twice as fast.
_DROPPED = re.compile(
    r"(?<!\S)(--?(gencode|generate-code|arch|gpu-architecture|code|gpu-code|std|ccbin)[= ]\S+|-G|-g)(?!\S)"
)
# What no macro can change.
_ON_THE_CPU = {r'"cuda(:0)?"': '"cpu"', r"DeviceType::CUDA\b": "DeviceType::CPU"}
_CALLS = re.compile(r"(?m)^((?:__cuda|cuda|cu[A-Z]|cublas|curand|cudnn|cufft|cusparse|cusolver)\w*) U")


class Source(NamedTuple):
    """A file's text, its name, and its folder if it has one."""

    text: str
    name: str
    folder: Path | None = None


@dataclass(frozen=True)
class Recipe:
    name: str
    card: Card
    cflags: Sequence[str]
    cuda_cflags: Sequence[str]
    ldflags: Sequence[str]
    include: Sequence[str]

    def build(self, files: Sequence[Source]) -> tuple[Path, list[Path]]:
        """The library, and each file's folder. That of a .cu file has `module.json`."""
        with ThreadPoolExecutor(int(os.getenv("MAX_JOBS") or os.cpu_count() or 1)) as pool:
            folders = list(pool.map(self._compile, files))
        objects = [str(folder / "object.o") for folder in folders]
        flags = [each for each in _split(self.ldflags) if not re.match(r"-l(cu|nv|\w+_cuda)", each)]
        stubs = f"#define FILL(p) {properties.assignments('p', self.card)}\n"
        stubs += (_NATIVE / "forwarding.h").read_text()
        library = _folder([*(stamp(Path(each)) for each in objects), objects, flags, stubs]) / "library.so"
        if not library.exists():
            names = set(_CALLS.findall(run_tool(["nm", "--portability", *objects], library.parent).stdout))
            own = run_tool(["nm", "--portability", "--defined-only", *objects], library.parent).stdout
            stubs += "".join(map(_stub, sorted(names - set(own.split()))))
            _link(
                library,
                stubs,
                ["-fvisibility=hidden", *objects, *flags, "-ltorch_cpu", "-ltorch", "-ltorch_python"],
            )
        return library, folders

    def _compile(self, file: Source) -> Path:
        is_cuda, text = file.name.endswith((".cu", ".cuh")), file.text
        for pattern, replacement in _ON_THE_CPU.items():
            text = re.sub(pattern, replacement, text)
        flags = _split([_DROPPED.sub("", " ".join(self.cuda_cflags if is_cuda else self.cflags))])
        flags = (
            [*flags, *linking.gencode(None, self.card), "-Xcompiler", "-O0"] if is_cuda else [*flags, "-O0"]
        )
        searched = [*([file.folder] if file.folder else []), *map(Path, self.include)]
        flags += [f"-I{each.resolve()}" for each in searched]
        if "TORCH_EXTENSION_NAME" in text or '#include "' in text:
            flags.append(f"-DTORCH_EXTENSION_NAME={self.name}")
        text = f'{_prelude(text)}#line 1 "{Path(file.name).name}"\n{text}\n'
        folder = _folder([text, flags, is_cuda])
        if _is_fresh(folder):
            return folder
        print(f"Compiling {Path(file.name).name} of {self.name}, which may take a minute.", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder) as name:
            scratch = Path(name)
            _write_headers(scratch)
            (source := scratch / ("source.cu" if is_cuda else "source.cpp")).write_text(text)
            command = [
                *_compiler(is_cuda),
                "-c",
                source.name,
                "-o",
                "object.o",
                "-MD",
                "-MF",
                "object.d",
                "-I.",
            ]
            log = linking.run_or_raise([*command, *flags, *_include_flags()], scratch, True)
            headers = _own_headers(scratch)
            if is_cuda:
                module = (
                    digest((scratch / "source.fatbin").read_bytes()),
                    sources.read(scratch / "source.ptx"),
                    log,
                )
                (scratch / "module.json").write_text(json.dumps(module))
            (scratch / "headers.json").write_text(json.dumps(headers))
            for made in ("object.o", *["module.json"] * is_cuda, "headers.json"):
                os.replace(scratch / made, folder / made)
        return folder


def allocator_library() -> Path:
    text = (_NATIVE / "allocator.cpp").read_text()
    if not (library := _folder([text]) / "library.so").exists():
        _link(library, text, [])
    return library


def headers_of(folder: Path) -> dict[str, str]:
    """The text of the script's own headers that a file was compiled with."""
    return json.loads((folder / "headers.json").read_bytes())


def _is_fresh(folder: Path) -> bool:
    try:
        return all(sources.read(Path(path)) == text for path, text in headers_of(folder).items())
    except OSError:
        return False


def _folder(parts: list[object]) -> Path:
    tools = [stamp(each) for each in (find_nvcc(False), find_host_compiler())]
    parts = [
        *parts,
        tools,
        torch.__version__,
        str(_TORCH),
        sys.version,
        (_NATIVE / "torch_cuda.h").read_text(),
    ]
    folder = programs_folder() / digest(repr(parts).encode())
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _split(flags: Sequence[str]) -> list[str]:
    return shlex.split(" ".join(flags))


def _prelude(text: str) -> str:
    """PyTorch's headers must come before the macros that change their names. The fewer, the quicker."""
    if not re.search(r'torch|ATen|c10|#\s*include\s*"', text):
        return ""
    headers = re.findall(r"#\s*include\s*[<\"]((?:torch|ATen|c10)/(?!cuda/)[^>\"]+\.h)", text)
    headers += ["torch/extension.h"] * bool(re.search(r'#\s*include\s*"', text))
    return "".join(f"#include <{each}>\n" for each in (*headers, "torch_cuda.h"))


def _write_headers(scratch: Path) -> None:
    for header in _REPLACED_HEADERS:
        (scratch / header).parent.mkdir(parents=True, exist_ok=True)
        (scratch / header).write_text("#include <torch_cuda.h>\n")
    if has_newer_crt(find_nvcc(False)):
        (scratch / "crt").mkdir()
        (scratch / "crt/host_runtime.h").write_bytes((linking.NATIVE / "host_runtime.h").read_bytes())


def _compiler(is_cuda: bool) -> list[str | Path]:
    host: list[str | Path] = [find_host_compiler(), "-fPIC", "-w", "-fvisibility=hidden"]
    common = [
        "-std=c++20" if torch.__version__ >= "2.12" else "-std=c++17",
        "-DTORCH_API_INCLUDE_EXTENSION_H",
    ]
    if not is_cuda:
        return [*host, *common]
    nvcc: list[str | Path] = [find_nvcc(False), "-ccbin", host[0], "-Xcompiler", ",".join(map(str, host[1:]))]
    return [*nvcc, *common, *_NVCC_FLAGS, "--keep", "-lineinfo", "-Xptxas", "-v"]


def _library_folders() -> list[Path]:
    folders = [_TORCH / "include", _TORCH / "include/torch/csrc/api/include", _NATIVE, linking.NATIVE]
    return [*folders, Path(sysconfig.get_path("include")), find_nvcc(False).parents[1] / "include"]


def _include_flags() -> list[str]:
    return [f"-I{folder}" for folder in _library_folders()]


def _own_headers(scratch: Path) -> dict[str, str]:
    listed = (scratch / "object.d").read_text().partition(":")[2].replace("\\\n", " ")
    foreign = [*_library_folders(), find_nvcc(False).parents[1], Path("/usr"), scratch]
    paths = {(scratch / name).resolve() for name in shlex.split(listed)}
    own = (path for path in paths if path.is_file() and not any(map(path.is_relative_to, foreign)))
    return {str(path): sources.read(path) for path in own}


def _stub(name: str) -> str:
    kind = "PROPERTIES" if "GetDeviceProp" in name else "NOTHING" if "Unregister" in name else "STUB"
    return f"{kind}({name})\n"


def _link(library: Path, text: str, flags: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=library.parent) as name:
        (Path(name) / "own.cpp").write_text(text)
        command = [
            find_host_compiler(),
            "-std=c++20",
            "-shared",
            "-fPIC",
            "own.cpp",
            *_include_flags(),
            *flags,
        ]
        command += [f"-L{_TORCH / 'lib'}", f"-Wl,-rpath,{_TORCH / 'lib'}", "-lc10", "-o", library.name]
        linking.run_or_raise(command, Path(name), True)  # type: ignore[arg-type]
        os.replace(Path(name) / library.name, library)
