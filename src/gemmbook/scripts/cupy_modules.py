"""What `import cupy` gives a script that has no GPU."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from gemmbook.frontends import emulation
from gemmbook.programs import properties
from gemmbook.scripts import clock, cupy_arrays, cupy_kernels
from gemmbook.scripts.cupy_arrays import like
from gemmbook.scripts.embedded import is_the_scripts


class Device(contextlib.AbstractContextManager["Device"]):
    id = 0

    def __init__(self, device: object = None) -> None:
        self.attributes = properties.attributes(emulation.current().card)
        self.compute_capability = str(emulation.current().card.arch)
        self.mem_info = 2 * (emulation.current().card.memory_bytes,)

    def __exit__(self, *error: object) -> None:
        pass

    def use(self) -> None:
        pass

    synchronize = use


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _device_properties(device: int) -> dict[str, Any]:
    return {**properties.fields(emulation.current().card), "name": properties.NAME.encode()}


def _benchmark(
    func: Callable[..., Any], args: Any = (), kwargs: Any = None, n_repeat: int = 10_000, **more: Any
) -> Any:
    seconds = clock.current().time(lambda: func(*args, **(kwargs or {})))
    name = more.get("name") or getattr(func, "__name__", "function")
    text = f"{name}: GPU-0: {1e6 * seconds:.3f} us (estimated)"
    times = {"cpu_times": np.full(n_repeat, seconds), "gpu_times": np.full((1, n_repeat), seconds)}
    return type("Result", (SimpleNamespace,), {"__repr__": lambda _: text})(**times)


def _modules() -> dict[str, ModuleType]:
    stream, pool = clock.Stream(), SimpleNamespace(free_all_blocks=_nothing, used_bytes=int, total_bytes=int)
    contents: dict[str, tuple[Any, dict[str, Any]]] = {
        "cupy": (
            np,
            {
                "__version__": "14.0.0",
                "ndarray": cupy_arrays.ndarray,
                **dict.fromkeys(("asarray", "asanyarray", "from_dlpack"), cupy_arrays.asarray),
                "asnumpy": cupy_arrays.asnumpy,
                "RawKernel": cupy_kernels.RawKernel,
                "RawModule": cupy_kernels.RawModule,
                "is_available": lambda: True,
                "get_array_module": lambda *xs: (
                    sys.modules["cupy"] if cupy_arrays.ndarray in map(type, xs) else np
                ),
                **dict.fromkeys(("get_default_memory_pool", "get_default_pinned_memory_pool"), lambda: pool),
            },
        ),
        **{f"cupy.{name}": (getattr(np, name), {}) for name in ("random", "linalg", "fft", "testing")},
        "cupy.cuda": (
            None,
            {
                "Device": Device,
                "Event": clock.Event,
                "Stream": type("Stream", (clock.Stream,), {"null": stream}),
                "ExternalStream": clock.Stream,
                "get_current_stream": lambda *args: stream,
                "get_elapsed_time": clock.Event.elapsed_time,
                "is_available": lambda: True,
            },
        ),
        "cupy.cuda.device": (None, {"Device": Device}),
        "cupy.cuda.stream": (None, {"get_current_stream": lambda *args: stream}),
        "cupy.cuda.runtime": (
            None,
            {
                **dict.fromkeys(("deviceSynchronize", "setDevice"), _nothing),
                "getDevice": int,
                "getDeviceCount": lambda: 1,
                "getDeviceProperties": _device_properties,
                **dict.fromkeys(("runtimeGetVersion", "driverGetVersion"), lambda: 13000),
            },
        ),
        "cupyx": (None, {}),
        "cupyx.profiler": (None, {"benchmark": _benchmark}),
    }
    modules = {name: like(library, name, **own) for name, (library, own) in contents.items()}
    for name, module in modules.items():
        parent, _, last = name.rpartition(".")
        if parent:
            setattr(modules[parent], last, module)
    return modules


class _Importer:
    """Only for the script's own code. A library that looks for CuPy does better without."""

    def __init__(self) -> None:
        self._modules: dict[str, ModuleType] = {}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in ("cupy", "cupyx"):
            return None
        frame = sys._getframe(1)
        while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("importlib", "_frozen")):
            frame = frame.f_back
        if not self._modules and is_the_scripts(frame.f_code.co_filename):
            self._modules = _modules()
        return ModuleSpec(name, self, is_package=True) if name in self._modules else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        pass


@contextlib.contextmanager
def installed() -> Iterator[None]:
    """A real CuPy is hidden meanwhile."""

    def taken_out() -> dict[str, ModuleType]:
        return {
            name: sys.modules.pop(name)
            for name in list(sys.modules)
            if name.split(".")[0] in ("cupy", "cupyx")
        }

    real, importer = taken_out(), _Importer()
    sys.meta_path.insert(0, importer)
    try:
        yield
    finally:
        sys.meta_path.remove(importer)
        taken_out()
        sys.modules.update(real)
