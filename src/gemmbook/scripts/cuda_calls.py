"""An extension's calls of the CUDA runtime. Its pointers are the host's, and its work is done at once."""

import ctypes
import dataclasses
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from cuda.bindings.runtime import cudaDeviceAttr

from gemmbook.compiler.listing import written_parameters
from gemmbook.compiler.program import Program
from gemmbook.errors import DeviceError, KernelFault
from gemmbook.frontends import emulation, memory
from gemmbook.frontends.memory import Struct, View
from gemmbook.gpus import DEFAULT_SHARED_BYTES
from gemmbook.programs import properties
from gemmbook.programs.calls.tensor_maps import encoded
from gemmbook.programs.dependencies import digest
from gemmbook.programs.device_code import DeviceCode
from gemmbook.programs.failures import DriverRefused
from gemmbook.runtime.arrays import host_bytes
from gemmbook.runtime.choice import EMULATOR
from gemmbook.scripts import clock
from gemmbook.scripts.embedded import Embedding

_NEED_NO_ANSWER = (
    "__cudaRegisterFatBinaryEnd", "cudaDeviceSynchronize", "cudaGetLastError", "cudaPeekAtLastError",
    "cudaSetDevice", "cudaStreamCreate", "cudaStreamDestroy", "cudaStreamSynchronize", "cudaStreamQuery",
    "cudaStreamWaitEvent", "cudaEventDestroy", "cudaEventSynchronize", "cudaEventQuery",
    "cudaFuncSetSharedMemConfig", "cudaDeviceSetCacheConfig", "cudaDeviceSetLimit", "cudaStreamSetAttribute",
    "cudaMemPrefetch", "cudaMemAdvise", "cudaFuncSetCacheConfig", "cudaProfiler",
)  # fmt: skip
_MAX_DYNAMIC_SHARED = 8  # cudaFuncAttribute
_COOPERATIVE, _CLUSTER = 2, 4  # cudaLaunchAttributeID
_ELEMENTS = {"float": "float32", "double": "float64", "int": "int32", "int64_t": "int64", "half": "float16"}
_NO_ERROR = ctypes.create_string_buffer(b"no error")


@dataclass
class Module:
    """One .cu file: its device code, its text, and where that stands in the script."""

    code: DeviceCode
    name: str
    text: str
    embedding: Embedding | None
    _programs: dict[str, Program] = field(default_factory=dict)

    def program(self, entry: str) -> Program:
        if entry not in self._programs:
            program = self.code.kernel(entry).program
            if program.source.filename.endswith(self.name):
                source = dataclasses.replace(program.source, text=self.text)
                program = dataclasses.replace(program, source=source)
                program = self.embedding.applied(program) if self.embedding else program
            if written := written_parameters(self.text, program.source.name, len(program.parameters)):
                pairs = zip(program.parameters, written, strict=True)
                parameters = tuple(
                    dataclasses.replace(p, name=name or p.name, dtype=_element(kind))
                    for p, (kind, name) in pairs
                )
                program = dataclasses.replace(program, parameters=parameters)
            EMULATOR.share_variables(program, self.code.variables[0])
            self._programs[entry] = program
        return self._programs[entry]


def _element(declaration: str) -> str | None:
    return next(
        (_ELEMENTS[word] for word in declaration.replace("*", " ").split() if word in _ELEMENTS), None
    )


@dataclass
class Runtime:
    """`modules` are by the digest of their fat binaries. `tensors` are the arguments of the present call.

    `find_block` is the allocator's. `error` is the last that a call raised.
    """

    find_block: Callable[[int], tuple[int, int]]
    modules: dict[str, Module] = field(default_factory=dict)
    tensors: Sequence[View] = ()
    error: BaseException | None = None
    _handles: list[Any] = field(default_factory=lambda: [None])
    _symbols: dict[int, tuple[Module, str]] = field(default_factory=dict)
    _shared_limits: dict[int, int] = field(default_factory=dict)
    _configurations: list[Sequence[int]] = field(default_factory=list)
    _allocations: dict[int, np.ndarray] = field(default_factory=dict)

    def serve(self, name: str, words: Sequence[int]) -> int:
        a, b, c, d, e, _, g = words[:7]
        match name.removesuffix("Async").removesuffix("WithFlags"):
            case "__cudaRegisterFatBinary":
                _, header, size = _get(fatbin := _get(a, "QQ")[1], "6sHQ")
                return self._handle(self.modules[digest(ctypes.string_at(fatbin, header + size))])
            case "__cudaRegisterFunction" | "__cudaRegisterVar":
                self._symbols[b] = self._handles[a], ctypes.string_at(d).decode()
            case "__cudaInitModule":
                return 1
            case "__cudaGetKernel":
                _put(a, "Q", b)
            case "__cudaPushCallConfiguration":
                self._configurations.append(words)
            case "__cudaPopCallConfiguration":
                pushed = self._configurations.pop()
                for address, value in (a, pushed[:2]), (b, pushed[2:4]):
                    _put(address, "3I", *_dim3(*value))
                _put(c, "Q", pushed[4])
                _put(d, "Q", pushed[5])
            case "__cudaLaunchKernel" | "cudaLaunchKernel" | "cudaLaunchCooperativeKernel":
                self._launch(a, _dim3(b, c), _dim3(d, e), g, words[5], cooperative="Cooperative" in name)
            case "cudaLaunchKernelExC":
                *sizes, shared, _, first, count = _get(a, "6IQQQI")
                given = {each[0]: each[1:] for each in (_get(first + 72 * i, "i4x3I") for i in range(count))}
                options = {
                    "cluster": given.get(_CLUSTER),
                    "cooperative": any(given.get(_COOPERATIVE, ())[:1]),
                }
                self._launch(b, tuple(sizes[:3]), tuple(sizes[3:]), shared, c, **options)
            case "cudaFuncSetAttribute":
                self._shared_limits |= {a: _int(c)} if _int(b) == _MAX_DYNAMIC_SHARED else {}
            case "cudaMalloc" | "cudaMallocManaged" | "cudaMallocHost" | "cudaHostAlloc":
                block = np.full(b, 0xFF, np.uint8)
                self._allocations[block.ctypes.data] = block
                _put(a, "Q", block.ctypes.data)
            case "cudaFree" | "cudaFreeHost":
                self._allocations.pop(a, None)
            case "cudaMemcpy":
                self._bytes(name, a, c)[:] = self._bytes(name, b, c)
            case "cudaMemset":
                self._bytes(name, a, c)[:] = b & 0xFF
            case "cudaMemcpyToSymbol":
                self._variable(name, a, d, c)[:] = self._bytes(name, b, c)
            case "cudaMemcpyFromSymbol":
                self._bytes(name, a, c)[:] = self._variable(name, b, d, c)
            case "cudaGetErrorString" | "cudaGetErrorName":
                return ctypes.addressof(_NO_ERROR)
            case "cudaGetDevice" | "cudaGetDeviceCount":
                _put(a, "i", name.endswith("Count"))
            case "cudaDeviceGetAttribute":
                attribute = cudaDeviceAttr(_int(b)).name.removeprefix("cudaDevAttr")
                _put(a, "i", properties.attributes(emulation.current().card).get(attribute, 0))
            case "cudaOccupancyMaxActiveBlocksPerMultiprocessor":
                program = self._program(b)
                needs = _int(c), program.registers, d + program.static_shared_bytes
                _put(a, "i", emulation.current().card.resident_blocks(*needs))
            case "cuTensorMapEncodeTiled":  # whose first word, the address, a launch then finds
                _put(a, "128s", _tensor_map(words))
            case "cudaEventCreate":
                _put(a, "Q", self._handle(clock.Event()))
            case "cudaEventRecord":
                self._handles[a].record()
            case "cudaEventElapsedTime":
                _put(a, "f", self._handles[b].elapsed_time(self._handles[c]))
            case _ if not name.startswith(_NEED_NO_ANSWER):
                raise DeviceError(f"The extension calls {name}, which needs a GPU.")
        return 0

    def _handle(self, thing: Any) -> int:
        self._handles.append(thing)
        return len(self._handles) - 1

    def _program(self, function: int) -> Program:
        module, entry = self._symbols[function]
        return module.program(entry)

    def _variable(self, call: str, symbol: int, offset: int, size: int) -> np.ndarray:
        module, name = self._symbols[symbol]
        return _part(call, module.code.variables[0].storage(name).data, offset, size)

    def _bytes(self, call: str, address: int, size: int) -> np.ndarray:
        if view := self._find(address):
            low, high = view.storage.bounds()
            return _part(call, host_bytes(low, high), address - low, size)
        return host_bytes(address, address + size)

    def _find(self, address: int, dtype: str | None = None) -> View | None:
        """The tensor or allocation that an address is in, or just past."""
        blocks = [self.find_block(address), *((at, each.size) for at, each in self._allocations.items())]
        for past in 0, 1:
            for view in self.tensors:
                low, high = view.storage.bounds()
                if low <= address < high + past:
                    return view._replace(pointer=address)
            for start, size in blocks:
                if size and start <= address < start + size + past:
                    block = host_bytes(start, start + size)
                    block = block.view(dtype) if dtype and size % np.dtype(dtype).itemsize == 0 else block
                    return memory.view_of(block, "a tensor")._replace(pointer=address)
        return None

    def _launch(
        self, function: int, grid: Any, block: Any, shared: int, pointers: int, **options: Any
    ) -> None:
        program = self._program(function)
        limit = self._shared_limits.get(function, DEFAULT_SHARED_BYTES - program.static_shared_bytes)
        if shared > limit:
            raise ValueError(
                f"{program.source.name} asks for {shared:,} bytes of dynamic shared memory, and may have "
                f"{limit:,}. cudaFuncAttributeMaxDynamicSharedMemorySize raises that."
            )
        values: list[Any] = []
        for p, address in zip(program.parameters, _get(pointers, f"{len(program.parameters)}Q"), strict=True):
            data = ctypes.string_at(address, p.size)
            words = struct.unpack_from(f"{p.size // 8}Q", data)
            found = [
                (8 * i, view, p.name) for i, word in enumerate(words) if (view := self._find(word, p.dtype))
            ]
            values.append(data if not found else found[0][1] if p.size == 8 else Struct(data, found))
        emulation.current().launch(program, grid, block, values, shared_bytes=shared, **options)


def _tensor_map(words: Sequence[int]) -> bytes:
    try:
        return encoded(emulation.current().card, words, _get)
    except DriverRefused as refusal:
        raise ValueError(f"cuTensorMapEncodeTiled fails: {refusal}.") from None
    except NotImplementedError:
        raise DeviceError("These options of cuTensorMapEncodeTiled need a GPU.") from None


def _part(call: str, data: np.ndarray, offset: int, size: int) -> np.ndarray:
    if offset + size > data.size:
        message = f"{call} touches {size:,} bytes from byte {offset:,} of memory that has only {data.size:,}."
        raise KernelFault(message, "out-of-bounds", None, (0, 0, 0), (0, 0, 0))
    return data[offset : offset + size]


def _get(address: int, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def _put(address: int, layout: str, *values: Any) -> None:
    ctypes.memmove(address, struct.pack(layout, *values), struct.calcsize(layout))


def _int(word: int) -> int:
    return word & 0xFFFFFFFF


def _dim3(xy: int, z: int) -> tuple[int, int, int]:
    return _int(xy), xy >> 32, _int(z)
