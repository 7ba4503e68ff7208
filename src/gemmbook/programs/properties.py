"""What the emulator says of itself: an H100's or a B200's limits, under its own name."""

from gemmbook.gpus import DEFAULT_SHARED_BYTES, H100, MAX_BLOCK, MAX_GRID, MAX_THREADS, REGISTERS_PER_SM, Card

NAME = "gemmbook emulator"
MOST_GPUS = 16
PERSISTING_L2_BYTES = 32_768_000
TEXTURE_ALIGNMENT, TEXTURE_PITCH_ALIGNMENT = 512, 32
TEXTURE_SIZES = {
    "1D": {"Width": 131072},
    "2D": {"Width": 131072, "Height": 65536},
    "3D": {"Width": 16384, "Height": 16384, "Depth": 16384},
    "1DLayered": {"Width": 32768, "Layers": 2048},
    "2DLayered": {"Width": 32768, "Height": 32768, "Layers": 2048},
}
_SURFACE_SIZES = TEXTURE_SIZES | {"1D": {"Width": 32768}}


def _size_limits(kind: str, shapes: dict[str, dict[str, int]]) -> list[tuple[str, int, str]]:
    return [
        (f"Max{kind}{shape}{axis}", most, f"max{kind}{shape}" + f"[{i}]" * (len(sizes) > 1))
        for shape, sizes in shapes.items()
        for i, (axis, most) in enumerate(sizes.items())
    ]


# Each attribute, less its cudaDevAttr, with its value and its field of cudaDeviceProp. Any other is 0.
_FACTS: list[tuple[str, int, str]] = [
    ("WarpSize", 32, "warpSize"),
    ("MaxThreadsPerBlock", MAX_THREADS, "maxThreadsPerBlock"),
    *((f"MaxBlockDim{axis}", MAX_BLOCK[i], f"maxThreadsDim[{i}]") for i, axis in enumerate("XYZ")),
    *((f"MaxGridDim{axis}", MAX_GRID[i], f"maxGridSize[{i}]") for i, axis in enumerate("XYZ")),
    ("MaxThreadsPerMultiProcessor", H100.threads_per_sm, "maxThreadsPerMultiProcessor"),
    ("MaxBlocksPerMultiprocessor", H100.blocks_per_sm, "maxBlocksPerMultiProcessor"),
    ("MaxRegistersPerBlock", REGISTERS_PER_SM, "regsPerBlock"),
    ("MaxRegistersPerMultiprocessor", REGISTERS_PER_SM, "regsPerMultiprocessor"),
    ("MaxSharedMemoryPerBlock", DEFAULT_SHARED_BYTES, "sharedMemPerBlock"),
    ("MaxSharedMemoryPerBlockOptin", H100.max_shared_bytes, "sharedMemPerBlockOptin"),
    ("MaxSharedMemoryPerMultiprocessor", H100.shared_bytes_per_sm, "sharedMemPerMultiprocessor"),
    ("ReservedSharedMemoryPerBlock", H100.reserved_shared_bytes, "reservedSharedMemPerBlock"),
    ("TotalConstantMemory", 65536, "totalConstMem"),
    ("MaxPitch", 2**31 - 1, "memPitch"),
    ("TextureAlignment", TEXTURE_ALIGNMENT, "textureAlignment"),
    ("SurfaceAlignment", TEXTURE_ALIGNMENT, "surfaceAlignment"),
    ("TexturePitchAlignment", TEXTURE_PITCH_ALIGNMENT, "texturePitchAlignment"),
    *_size_limits(
        "Texture", TEXTURE_SIZES | {"2DLinear": {"Width": 131072, "Height": 65000, "Pitch": 2097120}}
    ),
    *_size_limits("Surface", _SURFACE_SIZES),
    ("MaxPersistingL2CacheSize", PERSISTING_L2_BYTES, "persistingL2CacheMaxSize"),
    ("MaxAccessPolicyWindowSize", 128 << 20, "accessPolicyMaxWindowSize"),
    ("ComputePreemptionSupported", 1, "computePreemptionSupported"),
    ("CanUseHostPointerForRegisteredMem", 1, "canUseHostPointerForRegisteredMem"),
    ("EccEnabled", 1, "ECCEnabled"),
    ("AsyncEngineCount", 3, "asyncEngineCount"),
    ("ConcurrentKernels", 1, "concurrentKernels"),
    ("CanMapHostMemory", 1, "canMapHostMemory"),
    ("UnifiedAddressing", 1, "unifiedAddressing"),
    ("ManagedMemory", 1, "managedMemory"),
    ("ConcurrentManagedAccess", 1, "concurrentManagedAccess"),
    ("StreamPrioritiesSupported", 1, "streamPrioritiesSupported"),
    ("GlobalL1CacheSupported", 1, "globalL1CacheSupported"),
    ("LocalL1CacheSupported", 1, "localL1CacheSupported"),
    ("CooperativeLaunch", 1, "cooperativeLaunch"),
    ("ClusterLaunch", 1, "clusterLaunch"),
    ("MemoryPoolsSupported", 1, "memoryPoolsSupported"),
    ("HostRegisterSupported", 1, "hostRegisterSupported"),
    ("MaxTexture1DLinearWidth", 1 << 28, ""),  # CUDA 13 has no field for these
    ("GpuOverlap", 1, ""),
    ("SingleToDoublePrecisionPerfRatio", 2, ""),
]


def facts(card: Card) -> list[tuple[str, int, str]]:
    """Those above, and those in which a B200 differs."""
    return [
        ("ComputeCapabilityMajor", card.arch // 10, "major"),
        ("ComputeCapabilityMinor", card.arch % 10, "minor"),
        ("MultiProcessorCount", card.multiprocessors, "multiProcessorCount"),
        ("L2CacheSize", card.l2_bytes, "l2CacheSize"),
        ("GlobalMemoryBusWidth", card.memory_bus_bits, "memoryBusWidth"),
        ("ClockRate", round(card.clock_hz / 1000), ""),
        ("MemoryClockRate", round(card.memory_clock_hz / 1000), ""),
        *_FACTS,
    ]


def fields(card: Card) -> dict[str, int]:
    """Those of its cudaDeviceProp."""
    return {field: value for _, value, field in facts(card) if field} | {"totalGlobalMem": card.memory_bytes}


def attributes(card: Card) -> dict[str, int]:
    return {name: value for name, value, _ in facts(card)}


def assignments(pointer: str, card: Card) -> str:
    """C that fills in a cudaDeviceProp, whose layout differs from one CUDA to the next."""
    numbers = " ".join(f"{pointer}->{field} = {value};" for field, value in fields(card).items())
    return f'strcpy({pointer}->name, "{NAME}"); {numbers}'
