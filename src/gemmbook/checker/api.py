"""`check`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gemmbook.checker import traffic
from gemmbook.checker.files import Source
from gemmbook.checker.grids import GridFunction
from gemmbook.checker.judge import judge
from gemmbook.checker.launch_search import excuse, launched
from gemmbook.checker.python_files import is_python
from gemmbook.checker.report import Report
from gemmbook.checker.settings import Settings
from gemmbook.checker.submission import Submission, is_function
from gemmbook.checker.untyped import TypedForOp
from gemmbook.course import ReadyProblem
from gemmbook.errors import WorkLimitError
from gemmbook.ops import Spec
from gemmbook.runtime import Kernel, get_device
from gemmbook.runtime.launchable import Launchable, Shape, UntypedKernel


def check(
    kernel: Launchable | Callable[..., Any] | str | os.PathLike[str],
    op: str | Spec = "matmul",
    block: Shape | None = None,
    grid: GridFunction | str | None = None,
    shared_bytes: int = 0,
    multiple_of: int | Sequence[int] = 1,
    *,
    tile: Shape | None = None,
    device: str | None = None,
    square: bool = False,
    shapes: Sequence[Sequence[int]] = (),
    bind: Mapping[str, str | float] | None = None,
    tensor_maps: Mapping[str, Any] | None = None,
    launcher: str | None = None,
    column_major: str | Sequence[str] = (),
    estimate: bool | None = None,
    estimate_at: Sequence[int] | None = None,
    dtype: Any = None,
) -> Report:
    """Test a kernel on the emulator, on many awkward shapes, and return a `Report`.

    For example, `gb.check(kernel, op="softmax")`.

    - `kernel` is a `gb.Kernel`. It takes the op's inputs, results and sizes, as in `f(A, B, C, M, N, K)` for
      "matmul". It may instead be a Python function that takes the inputs, launches Triton, CuTe DSL or Numba
      kernels and returns the results, or the path of a .py file that has such a function.
    - `launcher` names a host function that launches the kernels. `kernel` is then the path of its file, whose
      host code runs with your permissions.
    - `op` is a `Problem`, or the name of one of the book's ops or ready problems.
    - `block`, `grid` and `shared_bytes` give the launch. `grid` is a function of the sizes. In its place you
      can give `tile`, the part of the result that a block covers. The checker works out what you leave out.
    - `bind` says what a parameter is, if its name does not: `{"rows": "M", "count": "M*N", "tile": 16}`.
    - `tensor_maps` gives the box of each array that the kernel takes as a tensor map.
    - `column_major` names the matrices that are stored column by column, as in "A,B".
    - `multiple_of` and `square` limit the shapes that are tried, and `shapes` adds to them.
    - `dtype` is the type of a Python function's inputs.
    - `estimate=False` leaves out the estimate of a passing kernel's time, and `estimate_at` gives its shape.
    - `device` says where to time a kernel that passes. With "emulator" it is not timed.
    """
    timed = get_device(device).kind == "gpu"
    more: dict[str, Any] = {"square": square, "shapes": shapes, "bind": bind, "tensor_maps": tensor_maps}
    settings = Settings.of(
        op,
        block,
        grid,
        shared_bytes,
        multiple_of,
        tile,
        column_major=column_major,
        estimate_at=estimate_at,
        dtype=dtype,
        **more,
    )
    if isinstance(settings.spec, ReadyProblem) and isinstance(kernel, str | os.PathLike):
        launcher = launcher or settings.spec.launcher
    if isinstance(kernel, UntypedKernel):
        kernel = TypedForOp(kernel, settings)
    if launcher is None and isinstance(kernel, Kernel):
        submissions = Submission.under(kernel, settings)
    elif launcher is None and is_function(kernel):
        if block or grid or tile or shared_bytes or tensor_maps:
            raise ValueError("a function chooses its own block, grid, shared memory and tensor maps")
        submissions = Submission.of_function(kernel, settings)  # type: ignore[arg-type]
    elif isinstance(kernel, str | os.PathLike) and (launcher is not None or is_python(Path(kernel))):
        submissions = Source(launcher=launcher).submissions(Path(kernel), settings)
    else:
        wanted = "with a launcher, give its file's path" if launcher else "the kernel must be a gb.Kernel"
        others = ", such as %%cuda defines, or a Python function that launches kernels"
        raise TypeError(f"{wanted}{'' if launcher else others}; got {kernel!r:.60}")
    if unknown := settings.bind.keys() - submissions[0].bound.keys():
        raise ValueError(f"bind names {unknown.pop()}; the parameters are {', '.join(submissions[0].bound)}")
    report, submission = assess(launched(submissions))
    report.estimated = report.ok and wants_estimate(estimate)
    if report.ok and timed:
        from gemmbook.checker.speed import add_speed

        add_speed(report, submission)
    return report


def wants_estimate(asked: bool | None) -> bool:
    return os.environ.get("GEMMBOOK_ESTIMATE") != "0" if asked is None else bool(asked)


def assess(submissions: Sequence[Submission]) -> tuple[Report, Submission]:
    """The verdict and, for a pass, the traffic."""
    report, submission = judge(submissions)
    excuse(report, submission)
    if report.ok:
        report.submission, report.estimate_at = submission, submission.settings.estimate_at
        try:
            report.traffic = traffic.beside_the_book(submission, otherwise=report.shapes[-1])
        except WorkLimitError:
            report.notes.append("It does too much work for its traffic to be counted.")
    return report, submission
