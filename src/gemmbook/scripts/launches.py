"""What happens around each of a script's launches: its trace, its estimate, and sparing its repeats."""

import hashlib
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gemmbook.emulator import Trace
from gemmbook.emulator.supervision import limited
from gemmbook.errors import WorkLimitError
from gemmbook.frontends import emulation
from gemmbook.runtime.choice import EMULATOR
from gemmbook.runtime.device import Address, Argument, Launch, MappedAddress, StructBytes, arrays_of
from gemmbook.scripts import clock

_BENCHMARK_SECONDS = 1.0  # that the emulator may spend on a launch that is only being timed
_MOST_BYTES = 2**27  # in the results that are kept


@dataclass
class Launches:
    """`run` is the emulator's. A launch that finds its memory as an earlier one did gets the same results."""

    run: Callable[..., Trace | None]
    shows_traces: bool
    shows_estimates: bool
    _seconds: dict[Hashable, float] = field(default_factory=dict)
    _results: dict[Hashable, list[np.ndarray]] = field(default_factory=dict)
    _seen: set[Hashable] = field(default_factory=set)
    _said: set[Hashable] = field(default_factory=set)

    def __call__(self, launch: Launch, args: Sequence[Argument], *, trace: bool) -> Trace | None:
        arrays, now = [array for _, array in arrays_of(launch, args)], clock.current()
        key = (
            launch.program,
            launch.grid,
            launch.block,
            launch.shared_bytes,
            *(_form(x, arrays) for x in args),
        )
        if (now.is_running or self.shows_estimates) and emulation.current().card.is_timed:
            now.seconds += self._estimate(key, launch, args)
        if now.is_dry and not trace:
            try:
                with limited(_BENCHMARK_SECONDS, ""):
                    return self._run(launch, args, trace)
            except WorkLimitError:
                now.tell_of_skipping()
                return None
        is_repeat, size = key in self._seen, sum(x.nbytes for x in arrays)
        self._seen.add(key)
        has_effects = "vprintf" in launch.program.ptx or EMULATOR.variables(launch.program).symbols
        if trace or self.shows_traces or not is_repeat or has_effects or size > _MOST_BYTES:
            return self._run(launch, args, trace)
        state = key, *(hashlib.sha1(x.data, usedforsecurity=False).digest() for x in map(_bytes, arrays))
        if state not in self._results:
            self._run(launch, args, False)
            if size + sum(x.nbytes for kept in self._results.values() for x in kept) > _MOST_BYTES:
                self._results.clear()
            self._results[state] = [_bytes(x).copy() for x in arrays]
        for array, result in zip(arrays, self._results[state], strict=True):
            if array.flags.writeable:
                _bytes(array)[:] = result
        return None

    def _run(self, launch: Launch, args: Sequence[Argument], trace: bool) -> Trace | None:
        traced = self.run(launch, args, trace=trace or self.shows_traces)
        if self.shows_traces:
            print(traced, file=sys.stderr)
        return traced if trace else None

    def _estimate(self, key: Hashable, launch: Launch, args: Sequence[Argument]) -> float:
        """A launch with the same kernel, shape and numbers as an earlier one is taken to last as long."""
        if key not in self._seconds:
            try:
                found = EMULATOR.estimate(launch, args, emulation.current().gpu)
            except ValueError as refusal:
                self._seconds[key] = 0
                print(f"The times leave out a launch: {refusal}.", file=sys.stderr)
                return 0
            self._seconds[key] = found.seconds
            if self.shows_estimates:
                print(
                    found.headline if (found.kernel, found.limit) in self._said else repr(found),
                    file=sys.stderr,
                )
                self._said.add((found.kernel, found.limit))
        return self._seconds[key]


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _form(arg: Argument, arrays: Sequence[np.ndarray]) -> Hashable:
    """An argument, apart from where its memory is and what that holds."""
    if isinstance(arg, Address):
        return next((n for n, x in enumerate(arrays) if x is arg.owner), None), arg.owner.nbytes, arg.value
    if isinstance(arg, MappedAddress):
        return _form(arg.address, arrays), arg.tiling
    if isinstance(arg, StructBytes):
        data = bytearray(arg.data)
        for at, _, _ in arg.pointers:
            data[at : at + 8] = bytes(8)
        return bytes(data), *(_form(address, arrays) for _, address, _ in arg.pointers)
    return arg
