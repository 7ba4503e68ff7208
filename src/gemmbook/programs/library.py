"""Calling a file's own host functions, such as a kernel's launcher, on the emulator."""

import operator
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from gemmbook.emulator import Trace
from gemmbook.programs.build import Paths, build
from gemmbook.programs.calls.registration import Registered
from gemmbook.programs.debug_info import HostFunction, HostParameter, host_functions
from gemmbook.programs.failures import ProgramError
from gemmbook.programs.process import FLOATS, WORD_MASK, WORDS, HostProcess
from gemmbook.programs.session import OnLaunch, ProgramSession, SessionOptions, Watcher
from gemmbook.programs.unwritten import check_results


class HostLibrary:
    """The host functions of CUDA files, built with nvcc and called with their kernels on the emulator.

        library = HostLibrary("sgemm.cu", include=["headers"], defines={"TILE": 16})
        for function in library.functions:  # not main, and not the kernels
            print(function.name, [(p.name, p.type, p.kind, p.dtype, p.const) for p in function.parameters])
        traces = library.call("launch_sgemm", m, n, k, a, b, c, trace=True)

    Building takes seconds and is cached; it raises `CompileError`. A template is listed for each set of
    arguments that the file uses it with. The host code runs as any compiler's output would, with your
    permissions, in a new process for each call. `output` has what the last call printed.
    """

    def __init__(
        self,
        paths: str | os.PathLike[str] | Paths,
        *,
        include: Paths = (),
        defines: Mapping[str, object] | None = None,
    ) -> None:
        self._built = build([paths] if isinstance(paths, str | os.PathLike) else paths, include, defines)
        self.output = ""

    @cached_property
    def functions(self) -> list[HostFunction]:
        """In the order of their lines."""
        with self._session(SessionOptions()) as session:
            kernels = session.unit(Registered).kernels
        return [function for function in host_functions(self._built) if function.address not in kernels]

    def function(self, name: str) -> HostFunction:
        """The one function of that name. Its namespaces may be left out."""
        found = [each for each in self.functions if each.name == name]
        found = found or [each for each in self.functions if each.name.endswith(f"::{name}")]
        if len(found) != 1:
            problem = "more than one host function" if found else "no host function"
            listed = "; ".join(map(str, found or self.functions)) or "none at all"
            raise ValueError(f"There is {problem} called {name!r}. The file has {listed}.")
        return found[0]

    def call(
        self,
        function: str | HostFunction,
        *args: Any,
        trace: bool = False,
        ignore: Iterable[str] = (),
        watcher: Watcher | None = None,
        on_launch: OnLaunch | None = None,
        on_operator: Callable[[float], object] | None = None,
    ) -> list[Trace]:
        """Call a function. With `trace`, the result has the trace of each launch that it made.

        A pointer takes a C-contiguous NumPy array, which is device memory under the parameter's name, and is
        updated in place. None gives a null pointer, the default stream, or a cuBLAS handle.

        A kernel's bug, or a copy out of bounds, raises `KernelFault`, unless its kind is in `ignore`. Too
        large a launch raises `WorkLimitError`. A launch or call that CUDA would refuse, a call that the
        emulator lacks, a crash and `exit` raise `ProgramError`.
        """
        function = self.function(function) if isinstance(function, str) else function
        if len(args) != len(function.parameters):
            raise TypeError(f"{function} takes {len(function.parameters)} arguments; got {len(args)}")
        traces: list[Trace] = []
        options = SessionOptions(
            on_trace=traces.append if trace else None,
            ignore=ignore,
            watcher=watcher,
            on_launch=on_launch,
            on_operator=on_operator,
        )
        with self._session(options) as session:
            _call(session, function, args)
        return traces

    @contextmanager
    def _session(self, options: SessionOptions) -> Iterator[ProgramSession]:
        """A new process, held at the point where it would enter `main`."""
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            process = HostProcess(self._built.executable, ["library"], subprocess.DEVNULL, output, output)
            try:
                session = ProgramSession(self._built, process, options)
                session.serve("started")
                yield session
            except ConnectionError:
                raise ProgramError(f"The host code exited, with status {process.child.wait()}.") from None
            finally:
                process.close()
                output.seek(0)
                self.output = output.read(1 << 20)


def _call(session: ProgramSession, function: HostFunction, args: tuple[Any, ...]) -> None:
    words, floats, placed = [], [], dict[int, int]()
    for parameter, value in zip(function.parameters, args, strict=True):
        if parameter.kind == "scalar" and parameter.dtype in (np.float32, np.float64):
            floats.append(np.array(float(value), parameter.dtype).tobytes())
        elif parameter.kind == "scalar":
            words.append(_word(parameter, value))
        elif parameter.kind == "other" or (parameter.kind == "handle" and value is not None):
            raise TypeError(f"{value!r} cannot be passed as `{parameter.type} {parameter.name}`")
        elif value is None:
            words.append(0)
        else:
            data = _bytes(parameter, value)
            if id(value) not in placed:
                block = session.memory.adopt(data, "device", parameter.name)
                block.typed, placed[id(value)] = value, block.address
            words.append(placed[id(value)])
    if len(words) > WORDS or len(floats) > FLOATS:
        raise TypeError(f"{function.name} takes more than {FLOATS} floats, or {WORDS} other arguments")
    session.process.start_call(function.address, words, floats)
    session.serve("returned")
    session.flush()
    if "uninitialized" not in session.ignore:
        check_results(session)


def _word(parameter: HostParameter, value: Any) -> int:
    assert parameter.dtype is not None
    if parameter.dtype.kind in "iub":
        return int(np.array(operator.index(value), parameter.dtype)) & WORD_MASK
    return int(np.array(float(value), parameter.dtype).view(np.uint16))  # a half is a struct, to the host


def _bytes(parameter: HostParameter, value: Any) -> np.ndarray:
    subject = f"`{parameter.type} {parameter.name}`"
    if not isinstance(value, np.ndarray) or not value.flags.c_contiguous:
        raise TypeError(f"{subject} takes a C-contiguous NumPy array")
    if parameter.dtype is not None and value.dtype != parameter.dtype:
        raise TypeError(f"{subject} takes {parameter.dtype} data; got {value.dtype}")
    return value.reshape(-1).view(np.uint8)
