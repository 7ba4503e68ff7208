"""The GPU's clock, which is a sum of estimates. Nothing is estimated until the script first reads it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

from gemmbook.frontends import emulation
from gemmbook.frontends.languages import replaced
from gemmbook.gpus import LEAST_SECONDS
from gemmbook.scripts.embedded import is_the_scripts


@dataclass
class Clock:
    """While it `is_dry`, work that would take long is only estimated."""

    seconds: float = 0
    is_running: bool = False
    is_dry: bool = False
    _has_told: bool = False
    _has_skipped: bool = False

    def read(self) -> float:
        self.is_running = True
        return self.seconds

    def tell(self) -> None:
        """Called before the script is given a time."""
        if self._has_told:
            return
        self._has_told = True
        if not emulation.current().card.is_timed:
            print(
                "There is no estimate for a B200, so this script's GPU times mean nothing.", file=sys.stderr
            )
        else:
            print(
                "Every time that this script takes of GPU work is an estimate for an "
                f"{emulation.current().gpu.upper()}, and not a measurement. A library's own operators are "
                "counted by their bytes and FLOPs alone, and the host's time is left out.",
                file=sys.stderr,
            )

    def tell_of_skipping(self) -> None:
        if not self._has_skipped:
            self._has_skipped = True
            print("A benchmark's larger kernels are only estimated, and leave no results.", file=sys.stderr)

    def add_operator(self, nbytes: int, flops: float = 0, tensor_core_bytes: int | None = None) -> None:
        card = emulation.current().card
        self.seconds += card.operator_seconds(nbytes, flops, tensor_core_bytes) if card.is_timed else 0

    def time(self, function: Callable[[], object]) -> float:
        """The seconds for one call, whose large kernels are not run."""
        start, was_dry = self.read(), self.is_dry
        self.tell()
        self.is_dry = True
        try:
            function()
        finally:
            self.is_dry = was_dry
        return max(self.seconds - start, LEAST_SECONDS)


class Event:
    """For PyTorch and CuPy. Work is over when its launch returns, so there is never anything to wait for."""

    done = True

    def __init__(self, *args: object, **options: object) -> None:
        self._at: float | None = None

    def record(self, stream: object = None) -> None:
        self._at = current().read()

    def elapsed_time(self, end: "Event") -> float:
        if self._at is None or end._at is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        current().tell()
        return 1e3 * ((end._at - self._at) or LEAST_SECONDS)

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def wait(self, stream: object = None) -> None:
        pass


class Stream(AbstractContextManager["Stream"]):
    cuda_stream = ptr = priority = 0
    done = True

    def __init__(self, *args: object, **options: object) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass

    def record(self, event: Event | None = None) -> Event:
        (event := event or Event()).record()
        return event

    def query(self) -> bool:
        return True

    def synchronize(self, other: object = None) -> None:
        pass

    record_event = record
    use = wait_stream = wait_event = synchronize


_clocks: list[Clock] = []


def current() -> Clock:
    return _clocks[-1]


@contextmanager
def new_clock() -> Iterator[Clock]:
    _clocks.append(Clock())
    try:
        yield current()
    finally:
        _clocks.pop()


@contextmanager
def as_the_time_of_day() -> Iterator[None]:
    """In the script's own code, two readings with GPU work between them differ by its time alone."""
    real = time.perf_counter
    start = before = real()
    passed = worked = 0.0

    def elapsed() -> float:
        nonlocal before, passed, worked
        seconds = current().read()
        if seconds > worked:
            current().tell()
        passed += seconds - worked if seconds > worked else real() - before
        before, worked = real(), seconds
        return passed

    def slowed(read: Callable[[], float], unit: int) -> Callable[[], float]:
        origin = read() - (real() - start) * unit

        def read_for_the_caller() -> float:
            caller = sys._getframe(1)
            if not is_the_scripts(caller.f_code.co_filename) and caller.f_globals.get("__name__") != "timeit":
                return read()
            return origin + elapsed() if unit == 1 else round(origin) + round(elapsed() * unit)

        return read_for_the_caller

    with ExitStack() as stack:
        for name in "time", "perf_counter", "monotonic":
            for suffix, unit in ("", 1), ("_ns", 10**9):
                stack.enter_context(replaced(time, name + suffix, slowed(getattr(time, name + suffix), unit)))
        sys.modules.pop("timeit", None)  # which keeps the timer that it finds
        yield
