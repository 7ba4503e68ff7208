"""The tests that a step must pass on a GPU before "auto" may choose it there."""

import multiprocessing
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from multiprocessing.connection import Connection

import numpy as np

from gemmbook import ops
from gemmbook.measure.case import Case, verify
from gemmbook.ops.steps import Step

# Less than a tile; ragged tiles; and enough steps to go round a ring.
SMALL = ((1, 1, 1), (135, 179, 83), (264, 136, 520))
# Several tiles for every multiprocessor, first short and then long.
LARGE = ((8200, 4104, 72), (4104, 4360, 1096))
PATIENCE = 600  # seconds for one step, with its compiles


def first_failure(step: Step, device: str, patience: float = PATIENCE) -> str | None:
    """What goes wrong first, if anything. A kernel may hang or fault, so it gets a process of its own."""
    context = multiprocessing.get_context("spawn")
    answers, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(sender, step.op, step.label, device))
    with sender:  # the process then holds the only copy, so its death ends the wait
        process.start()
    try:
        return answers.recv() if answers.poll(patience) else f"it hangs: no answer in {patience:g} s"
    except EOFError:
        process.join()
        return f"its process died, with exit code {process.exitcode}"
    finally:
        answers.close()
        process.kill()
        process.join()


def _answer(sender: Connection, op: str, kernel: str, device: str) -> None:
    sender.send(_first_failure(op, kernel, device))


def _first_failure(op: str, kernel: str, device: str) -> str | None:
    step = ops.step(op, kernel)
    found = trials(step, device, SMALL + LARGE * (device == "gpu"), step.dtypes)
    try:
        return next((f"wrong result on {name}" for name, right in found if not right), None)
    except Exception as error:  # whatever the driver raises, which may not survive pickling
        return f"{type(error).__name__}: {error}"


def trials(
    step: Step, device: str, shapes: Sequence[tuple[int, ...]], dtypes: Sequence[np.dtype]
) -> Iterator[tuple[str, bool]]:
    """What each call tries, and whether it was right."""
    spec = ops.spec_of(step.op)
    for dtype in dtypes:
        results = spec.result_types(dtype) if spec.converts else [None]
        for out_dtype, shape in product(results, shapes):
            case = Case.of(step.op, spec.fitted(shape), dtype, out_dtype)
            yield str(case), verify(step.op, step, case.shape, dtype, out_dtype, device).ok
        for name, right in spec.trials(step, partial(ops.run, step.op, kernel=step, device=device), dtype):
            yield f"{name} ({dtype})", right
