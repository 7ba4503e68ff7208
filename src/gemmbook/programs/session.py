"""One run of a program on the emulator: the state of its device, and the loop that serves its calls."""

import inspect
import itertools
import os
import platform
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NewType, Protocol, TypeVar

import numpy as np

from gemmbook.emulator import Trace
from gemmbook.errors import KernelFault, ignored_kinds
from gemmbook.programs.build import BuiltProgram
from gemmbook.programs.debug_info import LineTable, SourceLine
from gemmbook.programs.device_code import DeviceCode
from gemmbook.programs.failures import CallRefused, ProgramError
from gemmbook.programs.memory import DeviceMemory, MemoryBlock, MemoryMisuse
from gemmbook.programs.process import BadHostAddress, HostProcess, RuntimeCall
from gemmbook.programs.timing_loops import RepeatedLaunches, TimeBudget
from gemmbook.runtime.device import Launch

Word = NewType("Word", int)  # a pointer, a handle or a size_t; a parameter of type `int` is C's
Unit = TypeVar("Unit")
Serving = TypeVar("Serving", bound=Callable[..., int | None])

_HANDLERS: dict[str, tuple[Callable[..., int | None], list[Any]]] = {}
_VARIANT = re.compile(r"(_v\d|_ptsz|_ptds)+$")
_ALLOCATED = re.compile(r"[aA]lloc\w*\s*(?:<[^()]*>)?\(\s*(?:\([^()]*\)|\w+<[^()]*>)?[\s(]*&[\s(]*([\w.>-]+)")


def serves(*names: str) -> Callable[[Serving], Serving]:
    """The function answers these calls. It takes the session, and then as many arguments as it needs."""

    def register(handler: Serving) -> Serving:
        types = [each.annotation for each in inspect.signature(handler).parameters.values()][1:]
        _HANDLERS.update(dict.fromkeys(names, (handler, types)))
        return handler

    return register


def plain_name(call: RuntimeCall) -> str:
    return _VARIANT.sub("", call.name)


def c_int(word: int) -> int:
    """The upper half of its word is junk."""
    return (word + 2**31) % 2**32 - 2**31


def with_structs(s: "ProgramSession", *sizes: int) -> list[Any]:
    """The arguments of a call that takes structs by value, given the words in each. A struct is a tuple.

    x86-64 puts a struct of more than two words on the stack, and AArch64 passes its address.
    """
    if platform.machine() != "x86_64":
        pairs = zip(s.call.words, sizes, strict=False)
        return [word if size == 1 else s.process.get(word, f"{size}Q") for word, size in pairs]
    registers, stack = iter(s.call.words[:6]), iter(s.call.words[6:])
    return [next(registers) if size == 1 else tuple(itertools.islice(stack, size)) for size in sizes]


def served_calls() -> list[str]:
    return sorted(_HANDLERS)


# Is offered each launch, with a function that estimates it for a GPU, and says whether to run it.
OnLaunch = Callable[[Launch, Callable[[str], Any]], bool]


class Watcher(Protocol):
    """Sees each call while it is served, and each copy before it is made. It may raise to end the run."""

    def serving(self, s: "ProgramSession") -> AbstractContextManager[None]: ...

    def copying(self, s: "ProgramSession", address: int, data: np.ndarray) -> None: ...


@dataclass
class SessionOptions:
    """`say` takes remarks for the reader. Without it, a call that CUDA would refuse is an exception."""

    say: Callable[[str], object] | None = None
    on_trace: Callable[[Trace], object] | None = None
    ignore: Iterable[str] = ()
    time_limit: float | None = None
    watcher: Watcher | None = None
    estimate_for: str | None = None  # a GPU, whose estimated times `say` is told and events then show
    on_launch: OnLaunch | None = None
    on_operator: Callable[[float], object] | None = None  # is told the seconds of each copy or cuBLAS call
    gpu_count: int = 1


class ProgramSession:
    """Work is done as it is asked for, which is one of the orders that streams allow."""

    def __init__(self, built: BuiltProgram, process: HostProcess, options: SessionOptions) -> None:
        self.built, self.process, self.options = built, process, options
        self.ignore = ignored_kinds(options.ignore)
        self.memory, self.lines = DeviceMemory(process, built.card.memory_bytes), LineTable(built)
        if options.watcher:
            self.memory.on_write = partial(options.watcher.copying, self)
        self.call = RuntimeCall("", (), (), 0)
        self.last_errors: dict[int, int] = {}  # by thread
        self.devices: dict[int, int] = {}  # the current one of each thread that has chosen one
        self.budget = TimeBudget(options.time_limit)
        self.modules: dict[int, DeviceCode] = {}
        self.repeats = RepeatedLaunches[Any](self.memory, self._variables)
        self.printed: list[str] = []  # by kernels, and held until the host next waits for them
        self.last_printer = self.call  # the launch that added to that last
        self.handles = itertools.count(0x1000, 0x10)
        self._units: dict[Any, Any] = {}
        self._said: set[object] = set()

    @property
    def device(self) -> int:
        """The calling thread's current device."""
        return self.devices.get(self.call.thread, 0)

    def unit(self, kind: Callable[[], Unit]) -> Unit:
        """The session's one instance of a class that holds state for a family of calls."""
        if kind not in self._units:
            self._units[kind] = kind()
        return self._units[kind]

    def serve(self, until: str) -> RuntimeCall:
        """Answer calls up to the one named `until`, which is left waiting."""
        while (call := self.process.next_call()).name != until:
            self.call = call
            with self.options.watcher.serving(self) if self.options.watcher else nullcontext():
                answer = self._answer(call)
            self.process.resume(answer)
        return call

    def _answer(self, call: RuntimeCall) -> int:
        name = plain_name(call)
        if name not in _HANDLERS:
            raise ProgramError(f"The emulator lacks {name}.{self.place()}\nRun this program on a GPU.")
        handler, types = _HANDLERS[name]
        arguments = (
            c_int(word) if kind is int else word for kind, word in zip(types, call.words, strict=False)
        )
        try:
            return handler(self, *arguments) or 0
        except CallRefused as error:
            refusal = error.for_cublas() if name.startswith("cublas") else error
            what = "A launch" if name.startswith("__cuda") else name
            self.complain(f"{what} fails with {refusal.code}: {refusal}.", refusal.more)
            if refusal.is_last_error:
                self.last_errors[call.thread] = refusal.number
            return refusal.number
        except BadHostAddress as error:
            address, size = error.args
            where = f"at {address:#x}, where the host has fewer" if address else "through a null pointer"
            raise self.fault(f"{name} reaches for {size:,} bytes {where}.") from None
        except MemoryMisuse as error:
            raise self.fault(f"{name} {str(error).format(self.describe(error.block))}.") from None

    def fault(self, message: str, more: str = "") -> KernelFault:
        line = next((caller.number for caller in self.callers()), None)
        return KernelFault(message + self.place() + more, "out-of-bounds", line, (0, 0, 0), (0, 0, 0))

    def complain(self, message: str, more: str = "") -> None:
        """Programs often drop an error code, and then print zeros with no word of why."""
        if self.options.say is None:
            raise ProgramError(message + self.place() + more)
        if self.is_new(self.call.frames):
            self.options.say(message + self.place() + more)

    def is_new(self, topic: object) -> bool:
        """True once for each topic."""
        new = topic not in self._said
        self._said.add(topic)
        return new

    def callers(self, call: RuntimeCall | None = None) -> list[SourceLine]:
        """The reader's lines that led to a call. nvcc puts a launch's stub at the kernel's own line."""
        call = call or self.call
        callers = self.lines.callers(call.frames)
        stubs = call.name.startswith(("__cudaLaunch", "__cudaPop"))
        launch = next(
            (i for i, line in enumerate(callers) if stubs and re.search(r"<< *<|>> *>", line.text)), 0
        )
        return callers[launch or stubs :]

    def place(self, lead: str = "At", call: RuntimeCall | None = None) -> str:
        """Those lines, to follow a sentence."""
        return "".join(
            f"\n{'Called from' if depth else lead} {os.path.basename(path)}, line {number}:"
            f"\n  {number:>4} | {text}"
            for depth, (path, number, text) in enumerate(self.callers(call)[:3])
        )

    def describe(self, block: MemoryBlock | None) -> str:
        self.name_allocations([block] if block else [])
        return str(block)

    def name_allocations(self, blocks: Iterable[MemoryBlock]) -> None:
        """After the variable in `cudaMalloc(&d_a, ...)`, or else the line."""
        unnamed = [block for block in blocks if not block.name]
        self.lines.callers(frame for block in unnamed for frame in block.frames)  # in one look-up
        for block in unnamed:
            callers = self.lines.callers(block.frames)
            if callers and (found := _ALLOCATED.search(callers[0].text)):
                block.name = found[1]
            else:
                block.name = f"the allocation of line {callers[0].number}" if callers else "an allocation"

    def flush(self) -> None:
        if self.printed:
            self.process.print("".join(self.printed))
            self.printed.clear()

    def _variables(self) -> Iterator[np.ndarray]:
        for code in self.modules.values():
            yield from (each.storage(symbol).data for each in code.variables for symbol in each.symbols)
