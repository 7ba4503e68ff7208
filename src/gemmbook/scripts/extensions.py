"""`load` and `load_inline` of `torch.utils.cpp_extension`. The host code runs here, on CPU tensors."""

import contextlib
import ctypes
import importlib.util
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, wraps
from pathlib import Path
from types import BuiltinFunctionType
from typing import Any

import torch
from torch.utils import cpp_extension
from torch.utils._pytree import tree_leaves

from gemmbook.compiler import sources as source_files
from gemmbook.frontends import emulation, memory
from gemmbook.frontends.languages import replaced
from gemmbook.programs.device_code import DeviceCode
from gemmbook.scripts import extension_build
from gemmbook.scripts.cuda_calls import Module, Runtime
from gemmbook.scripts.embedded import Embedding
from gemmbook.scripts.extension_build import Recipe, Source

Texts = str | Sequence[str] | None
_WORDS = 12 * ctypes.c_uint64
_loaded: dict[Path, Any] = {}


@contextlib.contextmanager
def hooked() -> Iterator[None]:
    with replaced(cpp_extension, "load", load), replaced(cpp_extension, "load_inline", load_inline):
        yield


def load(
    name: str,
    sources: Texts,
    extra_cflags: Texts = None,
    extra_cuda_cflags: Texts = None,
    **options: Any,
) -> Any:
    paths = [Path(each).absolute() for each in _listed(sources)]
    files = [Source(source_files.read(path), path.name, path.parent) for path in paths]
    return _load(name, files, extra_cflags=extra_cflags, extra_cuda_cflags=extra_cuda_cflags, **options)


def load_inline(
    name: str,
    cpp_sources: Texts,
    cuda_sources: Texts = None,
    sycl_sources: Texts = None,
    functions: Texts | Mapping[str, str] = None,
    *,
    no_implicit_headers: bool = False,
    **options: Any,
) -> Any:
    host, device = "\n".join(_listed(cpp_sources)), "\n".join(_listed(cuda_sources))
    if functions is not None:
        bound = (f'm.def("{each}", torch::wrap_pybind_function({each}));' for each in _listed(functions))
        host += f"\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ {' '.join(bound)} }}"
    if not no_implicit_headers:
        host = f"#include <torch/extension.h>\n#line 1\n{host}"
    headers = "" if no_implicit_headers else "#include <torch/types.h>\n#include <cuda.h>\n#line 1\n"
    files = [Source(host, "main.cpp"), *[Source(headers + device, "cuda.cu")] * bool(device)]
    return _load(name, files, embedded=device, **options)


def _listed(texts: Any) -> list[str]:
    return [os.fspath(each) for each in ([texts] if isinstance(texts, str | os.PathLike) else texts or ())]


def _load(name: str, files: Sequence[Source], embedded: str = "", **options: Any) -> Any:
    extras = "extra_cflags", "extra_cuda_cflags", "extra_ldflags", "extra_include_paths"
    recipe = Recipe(name, emulation.current().card, *(_listed(options.get(each)) for each in extras))
    library, folders = recipe.build(files)
    if library in _loaded:
        return _loaded[library]
    for file, folder in zip(files, folders, strict=True):
        if (folder / "module.json").exists():
            fatbin, ptx, report = json.loads((folder / "module.json").read_bytes())
            code = DeviceCode(ptx, report, extension_build.headers_of(folder))
            _runtime().modules[fatbin] = Module(
                code, file.name, embedded or file.text, Embedding.of(embedded)
            )
    _runtime()
    if not options.get("is_python_module", True):
        torch.ops.load_library(str(library))
        return _loaded.setdefault(library, str(library))
    spec = importlib.util.spec_from_file_location(name, library)
    assert spec and spec.loader
    module = _loaded[library] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for key, value in list(vars(module).items()):
        if isinstance(value, BuiltinFunctionType):
            setattr(module, key, _watched(value))
    return module


def _watched(function: Callable[..., Any]) -> Callable[..., Any]:
    """An error crosses the C++ code as its text, and is raised here as what it was."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        runtime, tensors = _runtime(), [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        runtime.error = None
        with replaced(runtime, "tensors", [memory.view_of(x, "an argument") for x in tensors]):
            try:
                return function(*args, **kwargs)
            except RuntimeError:
                if runtime.error is None:
                    raise
        raise runtime.error

    return call


@ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p, ctypes.POINTER(_WORDS), ctypes.POINTER(ctypes.c_void_p))
def _serve(name: bytes, words: Any, message: Any) -> int:
    try:
        return _runtime().serve(name.decode(), list(words.contents))
    except BaseException as error:
        _runtime().error = error
        _message.value = str(error).encode()[: len(_message) - 1]
        message[0] = ctypes.addressof(_message)
        return 0


_message = ctypes.create_string_buffer(8192)


@cache
def _runtime() -> Runtime:
    """From here on PyTorch allocates through `allocator.cpp`."""
    os.environ["GEMMBOOK_SERVE"] = str(ctypes.cast(_serve, ctypes.c_void_p).value)
    allocator = ctypes.CDLL(str(extension_build.allocator_library()))
    allocator.list_blocks()

    def find_block(address: int) -> tuple[int, int]:
        found = (2 * ctypes.c_size_t)()
        allocator.find_block(ctypes.c_void_p(address), found)
        return found[0], found[1]

    return Runtime(find_block)
