"""What a student is given: a ready problem's statement, and a file to start from."""

import textwrap

from gemmbook.course.ready import ReadyProblem

_STATEMENT = """\
# {name}

{task}

## What to hand in

Hand in one file of CUDA C++ that has your kernels, and this host function to launch them:

```cuda
{signature}
```

| Array | Elements | Use |
|---|---|---|
{arrays}

Every array is in the GPU's memory, is row-major, and starts on a 16-byte boundary. Every size is at least 1.
Do not change the inputs. A result starts as garbage, unless the task says otherwise.

`{launcher}` may launch any number of kernels, allocate scratch memory, and call `cudaMemset`.
Your own kernels must do the work, and not the host or a library such as Thrust or CUB.

## Marks

| Level | Points | Your answer |
|---|---|---|
| `right` | {points[0]} | Is right when the sizes are 128 or 256, with no race or other fault |
| `any_shape` | {points[1]} | Is right on every size that is tried, with no race or other fault |
| `traffic` | {points[2]} | Is also right with {sizes}, where it takes at most {budget} µs on an H100 |

The time is gemmbook's estimate.

## Checking your answer

This needs no GPU. It gives your marks, and tells you which size fails or what limits your speed.

```console
$ gemmbook check --op {name} {name}.cu
```

Chapter {chapter} of the book has the ideas that you need.
"""

_STARTER = """\
{task}
// To check this file: gemmbook check --op {name} {name}.cu

__global__ void {name}_kernel({parameters}) {{
  // Your code goes here. You may change the parameters, and add more kernels.
}}

{signature} {{
  dim3 grid(1), block(256);  // Choose these.
  {name}_kernel<<<grid, block>>>({arguments});
}}
"""


def statement(problem: ReadyProblem) -> str:
    """In Markdown."""
    arrays = (
        f"| `{name}` | {' × '.join(sizes) or 1} | {'input' if name in problem.inputs else 'result'} |"
        for name, sizes in problem.operands.items()
    )
    sizes = (f"{axis} = {size:,}" for axis, size in zip(problem.axes, problem.estimate_at, strict=True))
    return _STATEMENT.format(
        name=problem.name,
        task=textwrap.fill(problem.task, 110),
        signature=problem.signature,
        arrays="\n".join(arrays),
        launcher=problem.launcher,
        points=problem.points,
        budget=problem.budget,
        sizes=", ".join(sizes),
        chapter=problem.chapter,
    )


def starter(problem: ReadyProblem) -> str:
    """It compiles, and earns no points."""
    return _STARTER.format(
        name=problem.name,
        task=textwrap.fill(problem.task.replace("`", ""), 110, initial_indent="// ", subsequent_indent="// "),
        parameters=problem.signature.partition("(")[2].removesuffix(")"),
        signature=problem.signature,
        arguments=", ".join([*problem.operands, *problem.axes]),
    )
