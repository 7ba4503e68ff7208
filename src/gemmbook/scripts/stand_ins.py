"""What is changed in each library so that it finds a GPU. All of it is put back."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from gemmbook.frontends.languages import hooked_on_import
from gemmbook.runtime.choice import why_no_gpu
from gemmbook.scripts import cupy_modules
from gemmbook.scripts.clock import new_clock

_HOOKS = {
    "torch": "gemmbook.scripts.torch_cuda",
    "torch.utils.cpp_extension": "gemmbook.scripts.extensions",
    "torch.utils.benchmark": "gemmbook.scripts.torch_timer",
    "triton": "gemmbook.scripts.triton_testing",
    "cuda.bindings.driver": "gemmbook.scripts.driver_calls",
    "numba.cuda": "gemmbook.scripts.numba_events",
}


_strict = ContextVar("strict", default=False)
is_strict = _strict.get


@contextmanager
def installed(*, strict: bool) -> Iterator[None]:
    """Inside `gb.emulate()`. If `strict`, it is an error to mix up the host's memory and the GPU's."""
    token = _strict.set(strict)
    keeps_cupy = not why_no_gpu() and not strict  # for gemmbook's own use
    try:
        with new_clock(), hooked_on_import(_HOOKS), nullcontext() if keeps_cupy else cupy_modules.installed():
            yield
    finally:
        _strict.reset(token)
