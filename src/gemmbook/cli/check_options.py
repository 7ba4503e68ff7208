"""The options of `gemmbook check`, and the reading of their text."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gemmbook.checker.marks import COUNTERS
from gemmbook.cli.options import OP_NAMES, split


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


_TASK, _KERNEL, _CLASS = "The task", "The kernel", "Grading"
Text = str | None
Texts = list[str] | None

Op = Annotated[
    str,
    _option(
        _TASK,
        f"What the kernels compute. {OP_NAMES} Or a name from `gemmbook problems`, or a Python file that "
        "makes a gb.Problem. That file is run.",
        "--op",
        "--problem",
    ),
]
MultipleOf = Annotated[
    str, _option(_TASK, "Try only multiples of this. 1,4,4 gives a multiple for each size.", metavar="N")
]
Square = Annotated[bool, _option(_TASK, "Try only sizes that are all equal.", "--square")]
ColumnMajor = Annotated[Texts, _option(_TASK, "Matrices that are stored column by column.", metavar="A,B")]
Dtype = Annotated[Text, _option(_TASK, "The type of a Python function's inputs.", metavar="TYPE")]
Shapes = Annotated[Texts, _option(_TASK, "A further shape to try.", metavar="MxNxK")]

Block = Annotated[
    Text,
    _option(_KERNEL, "The block's shape, in threads.", metavar="X,Y", show_default="found from the kernel"),
]
Tile = Annotated[
    Text,
    _option(
        _KERNEL,
        "The part of the result that a block covers.",
        metavar="X,Y",
        show_default="found from the kernel",
    ),
]
GridRule = Annotated[Text, _option(_KERNEL, "The grid, such as 'cdiv(N,16),M'.", metavar="FORMULA")]
SharedBytes = Annotated[int, _option(_KERNEL, "Bytes of dynamic shared memory for each block.", min=0)]
Name = Annotated[
    Text, _option(_KERNEL, "The function to check, if a file has several.", "--name", "--kernel")
]
Launcher = Annotated[
    Text, _option(_KERNEL, "A host function that launches the kernels. It runs with your permissions.")
]
Bind = Annotated[
    Texts, _option(_KERNEL, "What to pass for a parameter: rows=M, n=M*N or tile=16.", metavar="NAME=WHAT")
]
Maps = Annotated[
    Texts, _option(_KERNEL, "An array's tensor map: A=64x32,swizzle=128,dtype=float16.", metavar="ARRAY=BOX")
]
Define = Annotated[Texts, _option(_KERNEL, "Define a macro.", "--define", "-D", metavar="MACRO=VALUE")]
Include = Annotated[
    list[Path] | None,
    _option(
        _KERNEL, "A folder for #include.", "--include", "-I", metavar="DIR", exists=True, file_okay=False
    ),
]
Link = Annotated[
    list[Path] | None,
    _option(
        _KERNEL, "A source file to build with every answer.", metavar="FILE", exists=True, dir_okay=False
    ),
]
Timing = Annotated[
    Text,
    _option(
        _KERNEL,
        "With gpu, passing kernels are also timed. With emulator, they are not.",
        show_default="a GPU if present",
    ),
]

Points = Annotated[
    Text,
    _option(
        _CLASS,
        "The points for being right on easy sizes, right on every shape, and within budget.",
        metavar="A,B,C",
        show_default="1 each",
    ),
]
Budget = Annotated[
    Texts, _option(_CLASS, f"An upper limit on one of: {', '.join(COUNTERS)}.", metavar="COUNTER=N")
]
Estimate = Annotated[
    bool | None,
    _option(
        _TASK,
        "Estimate a passing kernel's time on an H100.",
        "--estimate/--no-estimate",
        show_default="estimate",
    ),
]
EstimateAt = Annotated[
    Text, _option(_TASK, "The size for the estimate.", metavar="MxNxK", show_default="one that fills a GPU")
]
TimeLimit = Annotated[float, _option(_CLASS, "The CPU time that a file may take.", metavar="SECONDS")]
MemoryLimit = Annotated[float, _option(_CLASS, "The memory that a file may take.", metavar="MB")]
Jobs = Annotated[
    int | None,
    _option(_CLASS, "How many files to check at once.", "--jobs", "-j", min=1, show_default="the cores"),
]
Out = Annotated[Path | None, _option(_CLASS, "Save the marks as JSON, after each file.", metavar="FILE")]
Csv = Annotated[Path | None, _option(_CLASS, "Save the marks as CSV, after each file.", metavar="FILE")]


def sizes(option: str, text: Text) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(map(int, text.lower().translate(_COMMAS).split(",")))
    except ValueError:
        raise ValueError(f"{option} takes sizes such as 16,16; got {text!r}") from None


_COMMAS = str.maketrans("x×", ",,")


def _pairs(option: str, form: str, texts: list[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise ValueError(f"{option} takes {form}; got {','.join(texts)!r}")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def bindings(texts: Texts) -> dict[str, str | float]:
    found: dict[str, str | float] = {}
    for name, value in _pairs("--bind", "PARAMETER=WHAT, as in rows=M", split(texts)).items():
        try:
            found[name] = _number(value)
        except ValueError:
            found[name] = value
    return found


def tensor_maps(texts: Texts) -> dict[str, dict[str, Any]]:
    found = {}
    for text in texts or ():
        form = "ARRAY=BOX, as in A=64x32,swizzle=128,dtype=float16"
        (name, box), *others = _pairs("--tensor-map", form, text.split(",")).items()
        if (more := dict(others)).keys() - {"swizzle", "dtype"} or not more.get("swizzle", "0").isdigit():
            raise ValueError(f"--tensor-map takes {form}; got {text!r}")
        found[name] = {**more, "box": sizes("--tensor-map", box), "swizzle": int(more.get("swizzle", 0))}
    return found


def points(text: Text, budgets: Texts) -> list[float]:
    try:
        found = list(map(_number, (text or "1,1,1").split(",")))
    except ValueError:
        raise ValueError(f"--points takes numbers such as 5,3,2; got {text!r}") from None
    if text and any(found[2:]) and not budgets:
        raise ValueError("the third of --points is for traffic, so give a --budget too")
    return found


def budget(texts: Texts) -> dict[str, int]:
    """A bare number is for all sectors."""
    named = [text if "=" in text else f"{COUNTERS[0]}={text}" for text in texts or ()]
    pairs = _pairs("--budget", "COUNTER=N, as in sectors=20000", named)
    if not all(value.isdigit() for value in pairs.values()):
        raise ValueError(f"--budget takes a whole number, as in sectors=20000; got {', '.join(named)}")
    return {name: int(value) for name, value in pairs.items()}
