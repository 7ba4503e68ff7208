"""An experiment's data for a notebook: from the reader's GPU, or else from the book's recording."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gemmbook.errors import DeviceError
from gemmbook.measure import digest, experiments, nsight
from gemmbook.measure.case import Case, ShapeLike
from gemmbook.measure.tools import ToolError
from gemmbook.runtime import get_device
from gemmbook.views.display import Display, remark, table, varies, verbatim


class Observation(NamedTuple):
    """An experiment's data, and a caption that says where they come from."""

    data: dict[str, Any]
    caption: str

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[object]], about: str = "") -> Display:
        return varies(table(headers, rows, caption=f"{about} {self.caption}".strip()))

    def listing(self, lines: Iterable[str]) -> Display:
        return varies(varies("\n".join(lines)) + remark(self.caption))


def finding(name: str) -> Observation:
    """Run an experiment on the GPU. Without one that can, look it up in the book's results."""
    device = get_device()
    if device.kind != "gpu":
        return recorded(name)
    try:
        recording = experiments.run(name)
    except (ToolError, RuntimeError, MemoryError) as error:  # CuPy's are the last two
        data, caption = recorded(name)
        return Observation(data, f"{caption} It could not be run on your {device.name}: {error}")
    return Observation(recording.data, f"Run just now on the {recording.provenance}.")


def recorded(name: str) -> Observation:
    """The book's own run of an experiment."""
    recording = experiments.recorded(name)
    stale = " Stale: the code has changed since." * recording.stale
    return Observation(recording.data, f"Recorded on the {recording.provenance}.{stale}")


def profile_here(kernel: str, shape: ShapeLike, dtype: Any = "float32") -> Display:
    """Profile a matmul on this machine, or say what stands in the way."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            launches = nsight.profile([(kernel, Case.of("matmul", shape, dtype))], Path(folder, "a.ncu-rep"))
    except (DeviceError, ToolError) as error:
        return varies(verbatim(f"No profile was made: {error}"))
    headers = ["", *(launch["function"] for launch in launches)]
    return varies(table(headers, digest.rows(launches), caption="Profiled just now, on your GPU."))
