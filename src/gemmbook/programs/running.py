"""Running a whole program, from its `main`."""

import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from gemmbook.emulator import Trace
from gemmbook.errors import GemmbookError, ignored_kinds
from gemmbook.gpus import H100, card
from gemmbook.programs import linking
from gemmbook.programs.build import Paths, build
from gemmbook.programs.process import HostProcess, Stream
from gemmbook.programs.properties import MOST_GPUS
from gemmbook.programs.session import ProgramSession, SessionOptions
from gemmbook.programs.timing_loops import DEFAULT_SECONDS
from gemmbook.runtime import get_device


def _remark(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run_program(
    paths: Paths,
    arguments: Sequence[str] = (),
    *,
    include: Paths = (),
    defines: Mapping[str, object] | None = None,
    device: str | None = None,
    on_trace: Callable[[Trace], object] | None = None,
    estimate_for: str | None = None,
    gpu: str | None = None,
    gpu_count: int | None = None,
    ignore: Iterable[str] = (),
    time_limit: float = DEFAULT_SECONDS,
    say: Callable[[str], object] = _remark,
    streams: tuple[Stream, Stream, Stream] = (None, None, None),
) -> int:
    """Build the files, run them, and give the exit status as a shell would.

    `on_trace` is called after each launch. It and `ignore` choose the emulator. `time_limit` is the seconds
    that kernels and cuBLAS may take there, or 0. `say` takes the compiler's warnings and gemmbook's remarks.
    With `estimate_for`, "h100" or "h200", it also takes each launch's estimate, and events show those times.
    With `gpu="b200"`, the program is compiled for sm_100a and runs on the emulator, which says it is a B200.
    With no `gpu`, the emulator is a B200 if the program's code needs one, and otherwise an H100.
    `gpu_count` chooses the emulator too, and gives the program that many GPUs.
    `streams` are the program's standard ones, as `subprocess` takes them.
    """
    ignore, paths = ignored_kinds(ignore), list(paths)
    if gpu and card(gpu, bool(estimate_for)).arch == H100.arch:
        gpu = "h100"  # an H200 differs only in its times
    needs_emulator = on_trace or ignore or estimate_for or gpu_count or gpu == "b200"
    chosen = get_device(device or ("emulator" if needs_emulator else None))
    if on_trace and chosen.kind == "gpu":
        raise ValueError("A trace comes from the emulator, so it cannot be had on the GPU.")
    if gpu_count is not None and not 1 <= gpu_count <= MOST_GPUS:
        raise ValueError(f"The emulator can be from 1 to {MOST_GPUS} GPUs; got {gpu_count}.")
    if gpu_count and chosen.kind == "gpu":
        raise ValueError("The number of GPUs can be chosen only on the emulator.")
    if estimate_for:
        card(estimate_for, estimated=True)
        if chosen.kind == "gpu":
            raise ValueError("An estimate comes from the emulator, so it cannot be had on the GPU.")
    built = build(paths, include, defines, chosen.arch if chosen.kind == "gpu" else None, gpu)
    card(built.gpu, bool(estimate_for))
    if not built.has_main:
        raise linking.no_main()
    if built.warnings:
        say(built.warnings)
    command = [Path(paths[0]).stem, *arguments]
    if chosen.kind == "gpu":
        stdin, stdout, stderr = streams
        done = subprocess.run(command, executable=built.executable, stdin=stdin, stdout=stdout, stderr=stderr)
        status = done.returncode
    else:
        with closing(HostProcess(built.executable, command, *streams)) as process:
            options = SessionOptions(
                say,
                on_trace,
                ignore,
                time_limit,
                estimate_for=estimate_for,
                gpu_count=gpu_count or 1,
            )
            _serve(ProgramSession(built, process, options))
            status = process.child.wait()
    return 128 - status if status < 0 else status


def _serve(session: ProgramSession) -> None:
    with suppress(ConnectionError):
        try:
            session.serve("started")
            session.process.resume(0)
            session.serve("")
        except GemmbookError:
            with suppress(ConnectionError):
                session.flush()
            raise
