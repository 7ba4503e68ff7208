"""Linking a program: against the stand-in runtime for the emulator, or NVIDIA's libraries for a GPU."""

import re
from functools import cache
from pathlib import Path

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from gemmbook.compiler import ptx_linking
from gemmbook.compiler.program import target_name
from gemmbook.errors import CompileError
from gemmbook.gpus import H100, Card, architecture
from gemmbook.programs import advice, properties
from gemmbook.programs.nvcc import own_flags, run_tool

NATIVE = Path(__file__).resolve().parent / "native"
_LIBRARIES = "cublasLt", "cublas", "curand", "cufft", "cusparse", "cusolver", "cudnn", "nccl", "nvrtc"
_NVIDIAS = re.compile(rf"__cuda\w+|(cu|cuda|npp[is]?|nvjpeg|nvml|{'|'.join(_LIBRARIES)})[A-Z]\w*")
_OWN_LIBRARY = re.compile(r"(?<!\S)(?:-L\S+|-l(?!ineinfo|ib\b|ink\b|to|cu(?!rl)|nv|npp|nccl)\S+)")
_WRAPPED = re.compile(r"(?:__wrap_|GENERATES\()(curand\w+)")
_LOOKED_UP = "cuTensorMapEncodeTiled"  # a program may ask the driver for it by name


@cache
def fingerprint() -> list[bytes]:
    """All of gemmbook's own that goes into an executable."""
    modules = [__file__, properties.__file__, ptx_linking.__file__, f"{NATIVE.parent}/device_linking.py"]
    paths = [*map(Path, modules), *sorted(NATIVE.glob("*.*"))]
    return [path.read_bytes() for path in paths]


def link(nvcc: Path, host: Path, folder: Path, objects: list[str], arch: int | None, card: Card) -> bool:
    """Make `folder / "program"`, and tell whether it has a `main`. Only a GPU's must."""
    listing = run_tool(["nm", "--portability", "--extern-only", *objects], folder).stdout
    symbols = re.findall(r"(?m)^(\S+) (\w)\b", listing)
    defined = {name for name, kind in symbols if kind != "U"}
    linked = sorted({name for name, _ in symbols if name.startswith("__cudaRegisterLinkedBinary")})
    wanted = sorted({name for name, _ in symbols if _NVIDIAS.fullmatch(name)} - {*defined, *linked})
    openmp = any(name.startswith(("GOMP_", "omp_")) for name, _ in symbols)
    libraries = ["-lpthread", "-ldl", *(["-lgomp"] * openmp)]
    if arch is None:
        libraries += _OWN_LIBRARY.findall(own_flags())  # on a GPU, nvcc links and reads them itself
        random = [name for name in wanted if name.startswith("curand")]
        lines = [_stubs(sorted({*wanted, _LOOKED_UP} - {*defined, *random, "cudaCreateChannelDesc"}), card)]
        lines += [f"LINKED({name})" for name in linked]
        if random:
            lines.append('#include "random.c"')
            wrapped = _WRAPPED.findall((NATIVE / "random.c").read_text())
            libraries += [*_real_libraries(random), *(f"-Wl,--wrap={name}" for name in wrapped)]
        (folder / "stubs.c").write_text("\n".join([*lines, ""]))
        flags = ["-ccbin", str(host), "-c", "stubs.c", "-I", str(NATIVE), "-Wno-deprecated-gpu-targets"]
        run_or_raise([nvcc, *flags], folder, True)
        # With fixed addresses, those in the debugging information are those of the running program.
        run_or_raise(
            [host, "-no-pie", "-Wl,--wrap=main", *objects, "stubs.o", *libraries, "-o", "program"],
            folder,
            True,
        )
    elif "main" in defined:
        flags = ["-ccbin", str(host), *gencode(arch), *objects, *_real_libraries(wanted)]
        flags += ["-L", str(nvcc.parents[1] / "lib")]  # the wheel of nvcc 13.0 looks only in lib64
        run_or_raise([nvcc, *flags, *libraries, "-o", "program"], folder, False)
    else:
        raise no_main()
    return "main" in defined


def no_main() -> CompileError:
    return CompileError(
        "No file defines main(), so this is not a whole program. List the file that does, or give the "
        "kernel to `gemmbook check` or `gb.Kernel.from_file`."
    )


def gencode(arch: int | None, card: Card = H100) -> list[str]:
    """nvcc's options for a GPU of `arch`, or for the emulator as that `card`."""
    target = target_name(arch or card.arch, "a" * architecture(arch or card.arch).has("tcgen05"))
    return ["-gencode", f"arch={target.replace('sm', 'compute')},code={target}"]


def run_or_raise(command: list[str | Path], folder: Path, emulated: bool) -> str:
    if (done := run_tool(command, folder)).returncode:
        raise advice.failure(done.stdout, emulated)
    return done.stdout


def _stubs(names: list[str], card: Card) -> str:
    """Every call of NVIDIA's gets one, so that a call that the emulator lacks matters only if it is made."""
    stubs = (f"{'PROPERTIES' if name.startswith('cudaGetDeviceProp') else 'STUB'}({name})" for name in names)
    return "\n".join(
        [f"#define FILL(p) {properties.assignments('p', card)}", '#include "stand_in.c"', *stubs, ""]
    )


def _real_libraries(wanted: list[str]) -> list[str]:
    """By their paths, for the wheels have no names such as libcublas.so for -l to find."""
    prefixes = {found[1] for name in wanted if (found := _NVIDIAS.fullmatch(name))}
    flags = ["-l:libcuda.so.1"] if "cu" in prefixes else []
    for name in filter(prefixes.__contains__, _LIBRARIES):
        try:
            path = Path(load_nvidia_dynamic_lib(name).abs_path or "")
        except DynamicLibNotFoundError:
            raise CompileError(f"The program calls {name}, which is not installed.") from None
        flags += ["-L", str(path.parent), f"-l:{path.name}", "-Xlinker", f"-rpath={path.parent}"]
    return flags
