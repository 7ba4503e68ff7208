"""The driver's calls with which a script asks whether there is a GPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from cuda.bindings import driver

from gemmbook.frontends.languages import replaced
from gemmbook.scripts import stand_ins


@contextmanager
def hooked() -> Iterator[None]:
    success = driver.CUresult.CUDA_SUCCESS
    with ExitStack() as stack:
        if stand_ins.is_strict():  # otherwise gemmbook itself may be using a real GPU
            stack.enter_context(replaced(driver, "cuInit", lambda flags: (success,)))
            stack.enter_context(replaced(driver, "cuDeviceGetCount", lambda: (success, 1)))
        yield
