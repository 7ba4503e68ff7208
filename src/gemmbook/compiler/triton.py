"""Triton's kernels as `Program`s. Importing this does not import Triton."""

import hashlib
import linecache
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gemmbook.compiler import toolchain
from gemmbook.compiler.cubin import Cubin
from gemmbook.compiler.program import Program, SourceMap, parse_target, resources
from gemmbook.compiler.ptx import inline_assembly_on_one_line
from gemmbook.compiler.signature import Parameter
from gemmbook.compiler.tile import MissingCompiler
from gemmbook.errors import CompileError
from gemmbook.gpus import WARP

TYPE_NAMES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
SCRATCH = "the scratch memory", "the profiler's scratch memory"  # the last two parameters of every kernel
_OWN_FILES = re.compile(r"/triton/(language|experimental|tools)/")


def require(name: str) -> None:
    """Refuse the step `name` unless Triton is installed."""
    if not find_spec("triton"):
        raise MissingCompiler(
            f"{name} is written in Triton, which `pip install 'gemmbook[triton]'` installs."
        )


def compile_file(source: str, path: Path, types: Mapping[str, object], arch: int) -> tuple[Program, int]:
    """The function that one of the book's files is named after, and the shared memory that it needs.

    `types` has Triton's name for the type of each argument, such as "*fp16" or "i32", with ":16" after it
    for a multiple of 16; or "None". The other parameters keep their defaults. The file sets `WARPS`, and may
    set `STAGES`.
    """
    require(path.stem)
    import triton
    from triton.backends.compiler import GPUTarget

    # Triton reads a function's text through linecache, and this text may differ from the file's.
    filename = f"/{hashlib.sha256(source.encode()).hexdigest()[:12]}/{path.name}"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    exec(compile(source, filename, "exec"), names := {"__name__": path.stem})
    function: Any = names[path.stem]
    given = {name: str(kind).partition(":") for name, kind in types.items() if kind != "None"}
    signature = {name: given[name][0] if name in given else "constexpr" for name in function.arg_names}
    constants = {
        p.name: None if p.name in types else p.default for p in function.params if p.name not in given
    }
    hints = {(function.arg_names.index(name),): [["tt.divisibility", 16]] for name in given if given[name][2]}
    options = {"num_warps": names["WARPS"], "num_stages": names.get("STAGES", 1), "enable_fp_fusion": True}
    try:
        compiled = triton.compile(
            triton.compiler.ASTSource(function, signature, constants, hints),
            GPUTarget("cuda", arch, WARP),
            options,
        )
    except (triton.TritonError, AssertionError) as error:
        raise CompileError(f"Triton cannot compile {path.name}: {error}") from None
    kinds = {name: kind for name, kind in signature.items() if name in given} | dict.fromkeys(SCRATCH, "u64")
    return program_of(compiled, [_parameter(*each) for each in kinds.items()]), compiled.metadata.shared


def _parameter(name: str, kind: str) -> Parameter:
    dtype, is_pointer = scalar_type(kind.lstrip("*")), kind.startswith("*")
    return Parameter(name, dtype.name, 8 if is_pointer else dtype.itemsize, is_pointer, const=False)


def program_of(compiled: Any, parameters: Sequence[Parameter]) -> Program:
    """From a `triton.compiler.CompiledKernel`. Its machine code is kept, since Triton's ptxas made it."""
    ptx, cubin, entry = inline_assembly_on_one_line(compiled.asm["ptx"]), compiled.asm["cubin"], compiled.name
    target = re.search(r"\.target\s+(\w+)", ptx)
    assert target
    (arch, suffix), machine_code = parse_target(target[1]), Cubin(cubin, entry)
    used = resources(ptx, entry, "")
    used.update(registers=machine_code.registers, spill_bytes=machine_code.stack_bytes)
    return Program(
        ptx=ptx,
        cubin=cubin,
        entry=entry,
        arch=arch,
        suffix=suffix,
        cuda_major=toolchain.nvrtc_version()[0],
        parameters=tuple(parameters),
        source=_source_map(compiled, ptx),
        **used,
    )


def _source_map(compiled: Any, ptx: str) -> SourceMap:
    """Lines are those of the kernel's file or notebook cell. Triton's own library is never quoted."""
    paths = re.findall(r'\.file\s+\d+\s+"([^"]*)"', ptx)
    language: Literal["triton", "gluon"] = "triton" if "ttir" in compiled.asm else "gluon"
    if not paths or not hasattr(compiled.src, "fn"):
        return SourceMap(compiled.name, f"{compiled.name}.ptx", ptx, is_ptx=True, triton=language)
    # Triton's cache finds a kernel by its text and first line, so the PTX may name another copy of the file.
    function = compiled.src.fn.fn
    headers = tuple((path, _text(path)) for path in paths[1:] if not _OWN_FILES.search(path))
    return SourceMap(
        function.__name__, paths[0], _text(function.__code__.co_filename), headers, triton=language
    )


def _text(path: str) -> str:
    return "".join(linecache.getlines(path))


def scalar_type(kind: str) -> np.dtype:
    """The type in which a number is passed, from Triton's name for it, such as "i32" or "fp16"."""
    bits = int(kind.lstrip("bfiup"))
    return np.dtype("bfloat16" if kind == "bf16" else f"{kind[0]}{max(bits // 8, 1)}")
