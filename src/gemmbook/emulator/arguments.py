"""What a kernel on the emulator can be given: pointers, tensor maps, structs, and values as raw bytes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Pointer:
    """The address `offset` bytes into `array`.

    `array` is C-contiguous and stands for one allocation: it is placed on a 256-byte boundary, as
    `cudaMalloc` would place it, and its size bounds every access. Pointers alias when they hold the same
    array object. `name` is what messages and pictures call it.
    """

    array: np.ndarray
    offset: int = 0
    name: str = ""


@dataclass(frozen=True, eq=False)
class TiledMap:
    """A tensor map, with the fields of `cuTensorMapEncodeTiled`: dimension 0 is the contiguous one.

    `strides` are in bytes, for dimensions 1 and up. `swizzle` is 0, 32, 64 or 128 bytes. With `tf32`, a load
    rounds float32 elements to TF32. With `nan_fill`, it gives NaN beyond the edges, and not 0.
    A swizzle moves units of `swizzle_unit` bytes. `padded` gives each 16 narrow elements 16 bytes in shared
    memory.
    """

    base: Pointer
    dtype: np.dtype
    dims: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int = 0
    tf32: bool = False
    nan_fill: bool = False
    swizzle_unit: int = 16
    padded: bool = False


@dataclass(frozen=True, eq=False)
class Struct:
    """A value that holds pointers: its bytes, and what to put at the offset of each pointer."""

    data: bytes
    pointers: tuple[tuple[int, Pointer], ...]


@dataclass(frozen=True, eq=False)
class Allocation:
    """An array that any raw pointer may reach, in an argument or in memory, from `address` on.

    The caller chooses the address: a multiple of 16 below 2**38 or from 2**42 up to 2**48, as the host's heap
    and mapped memory have. An overrun is seen only if it lands in no other allocation, so leave room.
    """

    address: int
    array: np.ndarray
    name: str = ""


KernelArgument = Pointer | TiledMap | Struct | bytes
