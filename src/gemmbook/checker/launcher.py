"""`OwnLauncher`: a file's host function, which is judged in place of a kernel and its grid."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gemmbook.checker.host_work import HostWatch
from gemmbook.compiler.signature import Parameter
from gemmbook.emulator import Counters
from gemmbook.programs import HostFunction, HostLibrary
from gemmbook.runtime.device import Launch

if TYPE_CHECKING:
    from gemmbook.estimator import Estimate

_MOST_LAUNCHES = 20_000
_ALWAYS_ESTIMATED = 4  # of the launches that are alike; after these, the 8th, the 16th and so on


class LaunchEstimates:
    """Of launches that follow one another, and of the copies and libraries' operators among them."""

    def __init__(self) -> None:
        self.operators: list[float] = []  # their seconds
        self._launches: list[Estimate] = []
        self._alike: dict[object, list[Estimate]] = defaultdict(list)

    def add(self, launch: Launch, estimate: Callable[[str], "Estimate"]) -> None:
        if len(self._launches) == _MOST_LAUNCHES:
            raise ValueError(f"it makes more than {_MOST_LAUNCHES:,} launches")
        same = self._alike[launch.program, launch.block, math.prod(launch.grid).bit_length()]
        if len(same) < _ALWAYS_ESTIMATED or (len(same) + 1).bit_count() == 1:
            same.append(estimate("h100"))
        else:
            reused = "Launches of one kernel on similar grids are taken to last as long as a few of them do."
            same.append(replace(same[-1], remarks=(reused,)))
        self._launches.append(same[-1])

    def total(self) -> "Estimate":
        from gemmbook.estimator import together  # which is slow to import
        from gemmbook.estimator.report import duration

        if not self._launches:
            raise ValueError("it launches no kernel")
        found, seconds = together(self._launches), sum(self.operators)
        remark = (
            f"{duration(seconds)} of the time is for copies, fills and libraries' operators, "
            "which are counted by their bytes and FLOPs alone."
        )
        return replace(
            found, seconds=found.seconds + seconds, remarks=found.remarks + (remark,) * bool(seconds)
        )


class OwnLauncher:
    """`parameters` leaves out streams and handles, which get the default."""

    def __init__(self, library: HostLibrary, function: HostFunction) -> None:
        self._library, self._function, self.name = library, function, function.name
        if others := [p for p in function.parameters if p.kind == "other"]:
            raise TypeError(
                f"{self.name} takes `{others[0].type} {others[0].name}`, and a launcher may take only "
                "pointers, numbers, a stream and a cuBLAS handle"
            )
        self.parameters = [
            Parameter(p.name, None if p.dtype is None else p.dtype.name, 0, p.kind == "pointer", p.const)
            for p in function.parameters
            if p.kind != "handle"
        ]

    def run(self, args: Sequence[Any], watch: HostWatch, *, trace: bool) -> Counters:
        """The sum of the counters of all its launches, if they are traced. Raises `HostWork`."""
        again = copy.deepcopy(args)
        total = self._call(args, watch, trace)
        watch.require_kernels(self._call(again, None, True) if watch.is_in_doubt and not trace else total)
        return total

    def estimate(self, args: Sequence[Any], *, run: bool) -> "Estimate":
        """For all its launches, one after another. Unless they are `run`, none of them changes any memory."""
        estimates = LaunchEstimates()

        def note(launch: Launch, estimate: Callable[[str], "Estimate"]) -> bool:
            estimates.add(launch, estimate)
            return run

        self._library.call(
            self._function, *self._with_handles(args), on_launch=note, on_operator=estimates.operators.append
        )
        return estimates.total()

    def _call(self, args: Sequence[Any], watch: HostWatch | None, trace: bool) -> Counters:
        total, values, on_launch = Counters(), self._with_handles(args), watch.launching if watch else None
        for each in self._library.call(
            self._function, *values, trace=trace, watcher=watch, on_launch=on_launch
        ):
            total.add(each)
        return total

    def _with_handles(self, args: Sequence[Any]) -> list[Any]:
        given = iter(args)
        return [None if p.kind == "handle" else next(given) for p in self._function.parameters]
