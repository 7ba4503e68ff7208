"""The `%%cuda_run` cell magic: a whole program in a notebook."""

import codecs
import getopt
import io
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TextIO

from gemmbook.compiler.unit import parse_defines
from gemmbook.errors import CompileError, WorkLimitError
from gemmbook.programs.build import programs_folder
from gemmbook.programs.dependencies import digest
from gemmbook.programs.failures import ProgramError
from gemmbook.programs.nvcc import require_linux
from gemmbook.programs.running import run_program
from gemmbook.programs.timing_loops import DEFAULT_SECONDS

_FORM = (
    "%%cuda_run [FILE]... [-I DIR]... [-D MACRO=VALUE]... [--trace] [--estimate] [--gpu NAME] "
    "[--device gpu|emulator] [--gpu-count N] [--ignore KIND]... [--time-limit SECONDS] [-- ARGUMENTS]"
)


def cuda_run(line: str, cell: str) -> None:
    """Compile the cell as a whole CUDA program, with its `main`, and run it.

    The options are those of `gemmbook run`, and any FILE is compiled beside the cell. Headers are also
    looked for in the notebook's folder. The program has no input, and any exit status but 0 is an error.
    """
    from IPython.core.error import UsageError

    try:
        words = shlex.split(line)
        end = words.index("--") if "--" in words else len(words)
        pairs, files = getopt.gnu_getopt(
            words[:end],
            "I:D:",
            ["trace", "estimate", "gpu=", "device=", "gpu-count=", "ignore=", "time-limit="],
        )
        options = dict(pairs)
        seconds = float(options.get("--time-limit", DEFAULT_SECONDS))
        gpu_count = int(options["--gpu-count"]) if "--gpu-count" in options else None
    except (getopt.GetoptError, ValueError) as error:
        raise UsageError(f"{error}. The form is: {_FORM}") from None
    source = (
        f"\n{cell}".encode()
    )  # the first line stands for the magic's own, so that the numbers are the cell's
    path = programs_folder() / "cells" / digest(source) / "cell.cu"
    if not path.exists() or path.read_bytes() != source:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)

    def given(option: str) -> list[str]:
        return [value for name, value in pairs if name == option]

    def shorten(text: str) -> str:
        return text.replace(f"{path.parent}/", "")

    # A notebook shows what goes to sys.stdout, and not what a child process writes.
    (out, to_out), (err, to_err) = _terminal(), os.pipe()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(_relay, out, sys.stdout)
        pool.submit(_relay, err, sys.stderr)
        try:
            status = run_program(
                [path, *files],
                words[end + 1 :],
                include=[*given("-I"), "."],
                defines=parse_defines(given("-D")),
                device=options.get("--device"),
                on_trace=(lambda trace: os.write(to_out, f"{trace}\n".encode()))
                if "--trace" in options
                else None,
                estimate_for=options.get("--gpu", "h100") if "--estimate" in options else None,
                gpu=options.get("--gpu"),
                gpu_count=gpu_count,
                ignore=given("--ignore"),
                time_limit=seconds,
                say=lambda text: print(shorten(text), file=sys.stderr),
                streams=(subprocess.DEVNULL, to_out, to_err),
            )
        except CompileError as error:
            raise CompileError(shorten(str(error)), log=error.log) from None
        except WorkLimitError as error:
            raise ProgramError(str(error)) from None  # which a notebook shows without a traceback
        finally:
            os.close(to_out)
            os.close(to_err)
    if status:
        raise ProgramError(f"The program exited with status {status}.")


cuda_run._ipython_magic_no_var_expand = True  # type: ignore[attr-defined]  # arguments stay as written


def _terminal() -> tuple[int, int]:
    """Like a pipe, but C's `stdout` sends each line to a terminal at once, and keeps none back to be lost."""
    require_linux()
    import tty  # which Windows lacks

    ours, theirs = os.openpty()
    tty.setraw(theirs)
    return ours, theirs


def _relay(pipe: int, stream: TextIO) -> None:
    with io.FileIO(pipe) as source, suppress(OSError):  # with which a terminal tells that it is closed
        for text in codecs.iterdecode(iter(lambda: source.read(1 << 16), b""), "utf-8", "replace"):
            stream.write(text)
            stream.flush()
