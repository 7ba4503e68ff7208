"""Compiling a program's files with nvcc, and keeping the result for the next run."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from gemmbook.compiler import blackwell, sources, stand_ins
from gemmbook.compiler.cache import cache_folder, why_unwritable
from gemmbook.compiler.toolchain import header_folders
from gemmbook.errors import CompileError
from gemmbook.gpus import CARDS, Card
from gemmbook.programs import advice, device_linking, linking
from gemmbook.programs.dependencies import Dependencies, digest, stamp
from gemmbook.programs.nvcc import find_host_compiler, find_nvcc, has_newer_crt, run_tool

SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".cxx", ".c")
_SETTINGS = "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"
_REMOVED_IN_13 = re.compile(
    r"cudaDeviceProp. has no member|cudaThread(Synchronize|Exit)|cudaMem(PrefetchAsync|Advise|Location)"
)
_REMOVED = {
    _REMOVED_IN_13: f'#include "{linking.NATIVE / "cuda12.h"}"\n',
    stand_ins.MASKLESS_REFUSAL: f"#ifdef __CUDACC__{stand_ins.MASKLESS}#endif\n",
}

Paths = Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class BuiltProgram:
    """An executable, and what the emulator needs beside it.

    `modules` has each file's PTX and ptxas's report, by the digest of the fat binary that the program
    registers. `sources` has the text of the reader's files and headers.
    """

    executable: str
    modules: dict[str, list[str]]
    sources: dict[str, str]
    warnings: str
    has_main: bool
    gpu: str  # which the emulator is to be

    @property
    def card(self) -> Card:
        return CARDS[self.gpu]

    @property
    def cuda_major(self) -> int:
        """That of the nvcc that built it, as its PTX tells. Some calls take other arguments before 13."""
        releases = (re.search(r"tools, release (\d+)", ptx[:500]) for ptx, _ in self.modules.values())
        return next((int(found[1]) for found in releases if found), 13)


def build(
    paths: Paths,
    include: Paths = (),
    defines: Mapping[str, object] | None = None,
    arch: int | None = None,
    gpu: str | None = None,
) -> BuiltProgram:
    """Build for a GPU of `arch` with NVIDIA's runtime, or with no `arch` for the emulator.

    That is an "h100" or a "b200", as `gpu` says. By default it is a B200 only if the code needs one.
    """
    recipe = _Recipe(paths, include, defines or {}, arch, gpu)
    folder = programs_folder() / recipe.key()
    try:
        program, needs = json.loads((folder / "build.json").read_bytes())
        if os.path.isfile(program["executable"]) and Dependencies(**needs).are_unchanged():
            return BuiltProgram(**program)
    except (OSError, ValueError, TypeError):
        pass
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="gemmbook-") as scratch:
        start = os.stat(scratch).st_ctime_ns
        built, dependencies = recipe.make(Path(scratch), folder)
        if not dependencies.changed_after(start):
            (Path(scratch) / "build.json").write_text(json.dumps([asdict(built), asdict(dependencies)]))
            _publish(Path(scratch) / "build.json", folder / "build.json")
    return built


def programs_folder() -> Path:
    folder = cache_folder().absolute() / "programs"
    return Path(_temporary_folder().name) if why_unwritable(folder) else folder


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gemmbook-")


class _Recipe:
    """nvcc hands its arguments to a shell, so the reader's paths and macros reach it only inside files."""

    def __init__(
        self, paths: Paths, include: Paths, defines: Mapping[str, object], arch: int | None, gpu: str | None
    ) -> None:
        # A link keeps its own folder, for that is where its `#include "..."` look first.
        real = {Path(path).resolve(strict=True): Path(path) for path in paths}
        self.files = [path.parent.resolve() / path.name for path in real.values()]
        self.include = [Path(folder).resolve(strict=True) for folder in include]
        if not self.files:
            raise ValueError("A program needs at least one source file.")
        for file in self.files:
            if file.suffix.lower() not in SUFFIXES or not file.is_file():
                raise ValueError(f"{file} is not a source file. Those end in {', '.join(SUFFIXES)}.")
            if re.search(r'["\n\\]', str(file)):
                raise ValueError(f"nvcc cannot take a path with a quote, a backslash or a new line: {file}")
            sources.refuse_wide_text(file.name, sources.read(file))
        for folder in self.include:
            if os.pathsep in str(folder) or not folder.is_dir():
                raise ValueError(f"An include path is a folder with no colon in its name; got {folder}")
        for name, value in defines.items():
            if not re.fullmatch(r"[A-Za-z_]\w*(\(.*\))?", name) or "\n" in str(value):
                raise ValueError(f"A macro has a name and a value of one line; got {name}={value}")
        self.macros = "".join(
            f"#define {name} {int(value) if isinstance(value, bool) else value}\n"
            for name, value in defines.items()
        )
        self.arch, self.host, self.nvcc = arch, find_host_compiler(), find_nvcc(arch is not None)
        self.may_change_gpu = gpu is None and arch is None
        is_named = self.may_change_gpu and any(blackwell.is_named_in(sources.read(f)) for f in self.files)
        self.gpu = gpu or ("b200" if is_named else "h100")
        own_path = [Path(each) for each in os.getenv("CPATH", "").split(os.pathsep) if each]
        self.search_path = [
            *self.include,
            *own_path,
            *_nvidias_folders(self.nvcc),
            *sources.library_folders(),
        ]

    @property
    def card(self) -> Card:
        return CARDS[self.gpu]

    def key(self) -> str:
        """Headers are not in it: `Dependencies` looks at those."""
        tools = [self.host, self.nvcc, self.nvcc.with_name("ptxas"), self.nvcc.parents[1] / "nvvm/bin/cicc"]
        parts: list[Any] = [self.files, self.search_path, self.macros, self.arch, *map(os.getenv, _SETTINGS)]
        parts += [self.gpu, self.may_change_gpu]
        parts += [(tool, stamp(tool)) for tool in tools if tool.exists()]
        parts += [file.read_bytes() for file in [*self.files, Path(__file__)]]
        return digest(repr([parts, *_REMOVED.values(), linking.fingerprint()]).encode())

    def make(self, scratch: Path, folder: Path) -> tuple[BuiltProgram, Dependencies]:
        if has_newer_crt(self.nvcc):
            (scratch / "crt").mkdir()  # beside the stubs that nvcc writes, which include it
            shutil.copy(linking.NATIVE / "host_runtime.h", scratch / "crt")
        stems = [f"gemmbook_{number}" for number in range(len(self.files))]
        logs, is_relocatable = self._compile_all(scratch, stems)
        dependencies = self._dependencies(scratch, stems)
        objects = [f"{stem}.o" for stem in stems]
        linked = None
        if is_relocatable and self.arch is None:
            linked = device_linking.for_emulator(
                self.nvcc, self.host, scratch, stems, "".join(logs), self.card
            )
        has_main = linking.link(self.nvcc, self.host, scratch, objects, self.arch, self.card)
        executable = folder / digest((scratch / "program").read_bytes())
        _publish(scratch / "program", executable)
        modules = {
            digest(fatbin.read_bytes()): linked or [sources.read(scratch / f"{stem}.ptx"), log]
            for stem, log in zip(stems, logs, strict=True)
            if self.arch is None and (fatbin := scratch / f"{stem}.fatbin").exists()
        }
        warnings = "\n".join(filter(None, map(advice.readable, logs)))
        built = BuiltProgram(str(executable), modules, dependencies.texts(), warnings, has_main, self.gpu)
        return built, dependencies

    def _compile_all(self, scratch: Path, stems: list[str]) -> tuple[list[str], bool]:
        """The logs, and whether the device code is relocatable.

        That makes kernels slower, so it is done only if the compiler shows the need. Likewise, an older
        program is given back what it fails for want of.
        """
        prelude, is_relocatable = "", device_linking.is_asked_for()
        while True:
            try:
                with ThreadPoolExecutor(os.cpu_count()) as pool:
                    compile_one = partial(self._compile, scratch, prelude, is_relocatable)
                    logs = list(pool.map(compile_one, stems, self.files))
                if is_relocatable or len(logs) == 1 or not any(map(device_linking.is_needed, logs)):
                    return logs, is_relocatable
                is_relocatable = True
            except CompileError as error:
                if self.may_change_gpu and self.gpu != "b200" and blackwell.is_asked_for_in(error.log):
                    self.gpu = "b200"
                    continue
                wanted = (text for sign, text in _REMOVED.items() if sign.search(error.log))
                more = "".join(text for text in wanted if text not in prelude)
                needs_linking = device_linking.is_needed(error.log)
                if not more and (is_relocatable or not needs_linking):
                    raise
                prelude, is_relocatable = prelude + more, is_relocatable or needs_linking

    def _compile(self, scratch: Path, prelude: str, is_relocatable: bool, stem: str, file: Path) -> str:
        name = stem + file.suffix.lower().replace(".cuh", ".cu")
        (scratch / name).write_bytes(os.fsencode(f'{prelude}{self.macros}#include "{file}"\n'))
        host_flags = "-g,-fkeep-static-functions,-fopenmp,-w"
        command: list[str | Path] = [self.nvcc, "-ccbin", self.host, "-c", name, "--keep", "-lineinfo"]
        command += ["-MD", "-MF", f"{stem}.d"]
        command += [*linking.gencode(self.arch, self.card), "-Xptxas", "-v", *["-rdc=true"] * is_relocatable]
        command += ["-Xcompiler", host_flags, "--expt-relaxed-constexpr", "--extended-lambda"]
        if self.arch is None:
            command += ["-I", linking.NATIVE]  # ahead of any real cuBLAS
        done = run_tool(command, scratch, {"CPATH": os.pathsep.join(map(str, self.search_path))})
        if done.returncode:
            raise advice.failure(done.stdout, self.arch is None)
        return done.stdout

    def _dependencies(self, scratch: Path, stems: list[str]) -> Dependencies:
        listed = "\n".join(
            os.fsdecode((scratch / f"{stem}.d").read_bytes()).partition(":")[2] for stem in stems
        )
        names = {line.removesuffix("\\").strip().replace("\\ ", " ") for line in listed.splitlines()}
        paths = {Path(name) for name in names if name.startswith("/")} | {*self.files}
        toolkit = self.nvcc.parents[1]
        foreign = [toolkit, *_nvidias_folders(self.nvcc), *filter(None, header_folders(13).values())]
        foreign += [Path("/usr/include"), Path("/usr/lib"), linking.NATIVE]
        own = {path for path in paths if not any(map(path.resolve().is_relative_to, foreign))} | {*self.files}
        settings = " ".join(os.getenv(name, "") for name in _SETTINGS)
        searched = [*self.search_path, *map(Path, re.findall(r"/[^\s:,'\"]+", settings))]
        searched += [toolkit / "include", Path("/usr/local/include")]
        return Dependencies.of(own, paths - own, searched, self.macros)


def _nvidias_folders(nvcc: Path) -> list[Path]:
    """CUTLASS, its utilities, and the folder where CUDA 13 keeps what was once <nvToolsExt.h>."""
    cute = header_folders(13)["cute"]
    folders = [cute, cute.parent / "tools/util/include"] if cute else []
    return [each for each in [*folders, nvcc.parents[1] / "include/nvtx3"] if each.is_dir()]


def _publish(source: Path, target: Path) -> None:
    """In one step, for other processes may be building or running the same program."""
    handle, name = tempfile.mkstemp(dir=target.parent)
    os.close(handle)
    os.replace(shutil.copy(source, name), target)
