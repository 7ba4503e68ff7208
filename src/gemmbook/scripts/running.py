"""Running a script."""

import os
import re
import sys
import threading
import traceback
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType

from gemmbook.emulator.supervision import limited
from gemmbook.errors import IGNORABLE, DeviceError, GemmbookError, KernelFault
from gemmbook.frontends.emulation import emulate
from gemmbook.frontends.languages import replaced
from gemmbook.gpus import B200, card
from gemmbook.runtime.choice import EMULATOR
from gemmbook.scripts import clock, stand_ins
from gemmbook.scripts.embedded import is_the_scripts
from gemmbook.scripts.launches import Launches

_FOR_A_B200 = re.compile(rb"(?m)^[^#\n]*(tcgen05|nvidia\.blackwell|blackwell_helpers)")


def as_module(file: str, source: bytes, name: str) -> ModuleType:
    """Run it as Python runs a script. Unlike `runpy`'s, the module lives on, as its kernels need."""
    sys.modules[name] = module = ModuleType(name)
    module.__file__ = file
    sys.path.insert(0, str(Path(file).resolve().parent))
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module


def run_script(
    path: Path,
    arguments: Sequence[str] = (),
    *,
    device: str | None = None,
    gpu: str | None = None,
    trace: bool = False,
    estimate: bool = False,
    ignore: Collection[str] = (),
    time_limit: float | None = None,
) -> int:
    """Run a script in this process, and give its exit status. For a GPU, Python takes the process over.

    `trace`, `estimate`, `ignore` and "b200" choose the emulator. `time_limit` is a launch's seconds there.
    With no `gpu`, the emulator is a B200 to a script that names `tcgen05`, and otherwise an H100.
    """
    needs_emulator, is_b200 = bool(trace or estimate or ignore), card(gpu or "h100", estimate) is B200
    device = device or ("emulator" if needs_emulator or is_b200 else os.environ.get("GEMMBOOK_DEVICE"))
    if device == "gpu" and needs_emulator:
        raise ValueError(
            "Traces, estimates and faults come from the emulator, so they cannot be had on the GPU."
        )
    if device != "emulator" and _has_gpu():
        os.execv(sys.executable, [sys.executable, "--", str(path), *arguments])
    if device == "gpu":
        raise DeviceError("There is no GPU to run on. The script still runs with --device emulator.")
    gpu = gpu or ("b200" if not estimate and _FOR_A_B200.search(path.read_bytes()) else "h100")
    os.environ.update(CUDA_VISIBLE_DEVICES="", GEMMBOOK_DEVICE="emulator")
    with (
        emulate(gpu, ignore=ignore),
        stand_ins.installed(strict=True),
        clock.as_the_time_of_day(),
        replaced(EMULATOR, "run", Launches(EMULATOR.run, trace, estimate)),
        replaced(sys, "argv", [str(path), *arguments]),
        nullcontext() if time_limit is None else limited(time_limit, "--time-limit 0"),
    ):
        try:
            as_module(str(path.absolute()), path.read_bytes(), "__main__")
        except Exception as error:
            sys.stdout.flush()
            _show(error)
            return 1
        finally:
            for thread in threading.enumerate():
                if not thread.daemon and thread is not threading.current_thread() and not _is_pooled(thread):
                    thread.join()
    return 0


def _is_pooled(thread: threading.Thread) -> bool:
    """An executor's threads wait for work until Python ends."""
    return thread.name.startswith("ThreadPoolExecutor") or type(thread).__module__.startswith("concurrent")


def _has_gpu() -> bool:
    """The driver is asked, since a script needs no CuPy."""
    from cuda.bindings import driver

    try:
        return not driver.cuInit(0)[0] and driver.cuDeviceGetCount()[1] > 0
    except (RuntimeError, OSError):
        return False


def _show(error: Exception) -> None:
    """As Python would, without gemmbook's frames. An error of gemmbook's has only the script's."""
    report = traceback.TracebackException.from_exception(error)
    is_ours = isinstance(error, GemmbookError)
    own = str(Path(__file__).parents[1])
    kept = (
        x for x in report.stack if (is_the_scripts(x.filename) if is_ours else not x.filename.startswith(own))
    )
    report.stack = traceback.StackSummary.from_list(list(kept))
    print("".join(report.format(chain=not is_ours)), end="", file=sys.stderr)
    if isinstance(error, KernelFault) and error.kind in IGNORABLE:
        print(f"To run on past it, as a GPU would, add --ignore {error.kind}.", file=sys.stderr)
