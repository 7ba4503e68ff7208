"""Triton's device and its timers, in a script."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any

from triton import testing
from triton._C.libtriton import nvidia

from gemmbook.frontends import emulation
from gemmbook.frontends.languages import replaced
from gemmbook.frontends.triton.driver import Driver
from gemmbook.scripts import clock
from gemmbook.scripts.cublas_products import CublasLt


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Any = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    **options: Any,
) -> Any:
    """In milliseconds, from one call."""
    for tensor in grad_to_none or ():
        tensor.grad = None
    milliseconds = 1e3 * clock.current().time(fn)
    if quantiles is not None:
        return milliseconds if len(quantiles) == 1 else len(quantiles) * [milliseconds]
    return [milliseconds] if return_mode == "all" else milliseconds


def _do_bench_in_a_graph(fn: Callable[[], object], rep: float = 20, *args: Any, **kwargs: Any) -> Any:
    return do_bench(fn, 0, rep, *args, **kwargs)


@contextlib.contextmanager
def hooked() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for owner, name, value in [
            (testing, "do_bench", do_bench),
            (testing, "do_bench_proton", do_bench),
            (testing, "do_bench_cudagraph", _do_bench_in_a_graph),
            (testing, "do_bench_cudagraph_proton", _do_bench_in_a_graph),
            (testing, "get_dram_gbps", lambda device=None: emulation.current().card.memory_bandwidth / 1e9),
            (nvidia.cublas, "CublasLt", CublasLt),
            (Driver, "get_active_torch_device", lambda _: import_module("torch").device("cuda", 0)),
        ]:
            stack.enter_context(replaced(owner, name, value))
        yield
