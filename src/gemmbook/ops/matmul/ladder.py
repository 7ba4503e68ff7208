"""The matmul kernels, in teaching order."""

from functools import partial
from types import SimpleNamespace

from gemmbook.compiler.tile import OLDEST_ARCH
from gemmbook.gpus import TENSOR_MEMORY_LANES as LANES
from gemmbook.gpus import first_with
from gemmbook.ops.hopper_model import ring_bytes
from gemmbook.ops.matmul import launch_blackwell, launch_hopper, launch_tiles
from gemmbook.ops.matmul.launch import Blocks, MatmulLauncher
from gemmbook.ops.matmul.launch_cute import CuteLauncher
from gemmbook.ops.matmul.launch_triton import TritonLauncher
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import FLOAT16, FLOAT32, FLOATS, HALVES


def _thread_tiles(p: SimpleNamespace) -> Blocks:
    return Blocks(p.BM, p.BN, (p.BM // p.TM * (p.BN // getattr(p, "TN", 1)),))


def _warp_tiles(p: SimpleNamespace) -> Blocks:
    ring = getattr(p, "STAGES", 0) * (p.BM + p.BN) * p.BK * 2
    return Blocks(p.BM, p.BN, (p.BM // p.WM * (p.BN // p.WN) * 32,), ring)


def _warpgroups(p: SimpleNamespace, staging: bool = False) -> Blocks:
    shared = ring_bytes(p.BM, p.BN, p.STAGES)
    if staging:
        shared += 2 * p.BM * 128  # two strips of C
    return Blocks(p.BM, p.BN, (2 * p.BM + 128,), shared)


# Written by hand, from the naive kernel to Hopper's

_matmul = partial(Step, "matmul")
_squares = partial(MatmulLauncher, lambda p: Blocks(32, 32, (32, 32)))
_tiles = partial(MatmulLauncher, lambda p: Blocks(p.TILE, p.TILE, (p.TILE, p.TILE)))
_floats = partial(MatmulLauncher, outputs=(FLOAT32,))
_mma = MatmulLauncher(_warp_tiles, (1, 8, 8))
_tma = partial(MatmulLauncher, multiples=(1, 8, 8), tensor_maps="AB")

_BLOCKS = {"BM": (64, 128, 256), "BN": (64, 128, 256)}
_THREAD_TILES = {"BM": (64, 128), "BN": (64, 128), "BK": (8, 16), "TM": (4, 8), "TN": (4, 8)}
_FLOAT_WARPS = {"BK": (8, 16), "WM": (32, 64), "WN": (32, 64), "TM": (8,), "TN": (8, 16)}
_TENSOR_WARPS = {**_BLOCKS, "BK": (32, 64), "WM": (64,), "WN": (32, 64)}
_RINGS = {"BM": (64, 128), "BN": (128, 256), "STAGES": (3, 4, 6)}
_BANDS = {**_RINGS, "GROUP": (1, 4, 8, 16)}

# fmt: off
HANDWRITTEN = (
    _matmul("naive", "simt", "One thread for each element of C", FLOATS, _squares(rows_on_x=True)),
    _matmul("coalesced", "simt", "Neighbouring threads read neighbouring addresses", FLOATS, _squares()),
    _matmul("tiled", "simt", "Tiles of A and B are reused from shared memory", FLOATS, _tiles()),
    _matmul("tiled_bt", "simt", "Tiling, with B stored transposed", FLOATS, _tiles(b_transposed=True),
            space={"PAD": (0, 1, 4)}),
    _matmul("registers_1d", "simt", "Each thread keeps a column of accumulators", (FLOAT32,),
            _floats(_thread_tiles), space={"BM": (64, 128), "BN": (32, 64), "BK": (8, 16), "TM": (8, 16)}),
    _matmul("registers_2d", "simt", "Each thread keeps a tile of accumulators", (FLOAT32,),
            _floats(_thread_tiles), space=_THREAD_TILES),
    _matmul("vectorized", "simt", "Loads and stores move 16 bytes", (FLOAT32,),
            _floats(_thread_tiles, (1, 4, 4)), space=_THREAD_TILES),
    _matmul("conflict_free", "simt", "A layout with no bank conflicts", (FLOAT32,),
            _floats(_thread_tiles, (1, 4, 4)), space=_THREAD_TILES),
    _matmul("warp_tiled", "simt", "Each warp takes a compact tile", (FLOAT32,),
            _floats(_warp_tiles, (1, 4, 4)), space={"BM": (64, 128), "BN": (64, 128), **_FLOAT_WARPS}),
    _matmul("hoisted", "simt", "Addresses are worked out before the loop", (FLOAT32,),
            _floats(_warp_tiles, (1, 4, 4))),
    _matmul("prefetched", "simt", "Global loads overlap the arithmetic", (FLOAT32,),
            _floats(_warp_tiles, (1, 4, 4))),
    _matmul("two_stage", "simt", "Two buffers in shared memory, and one barrier a turn", (FLOAT32,),
            _floats(_warp_tiles, (1, 4, 4))),
    _matmul("double_buffered", "simt", "Loads from shared memory overlap the arithmetic too", (FLOAT32,),
            _floats(_warp_tiles, (1, 4, 4)), space={**_BLOCKS, **_FLOAT_WARPS, "BLOCKS": (1, 2)}),
    _matmul("wmma", "wmma", "One warp for each 16×16 tile, on tensor cores", HALVES,
            _floats(lambda p: Blocks(p.BM, p.BN, (p.BM * p.BN // 8,)), (16, 16, 16))),
    _matmul("wmma_shared", "wmma", "Tensor cores fed from shared memory", HALVES,
            _floats(_warp_tiles, (16, 16, 8)), space=_TENSOR_WARPS),
    _matmul("mma", "mma", "ldmatrix and mma.sync by hand", HALVES, _mma, 80, _TENSOR_WARPS),
    _matmul("mma_swizzled", "mma", "A swizzle removes ldmatrix's bank conflicts", HALVES, _mma, 80,
            _TENSOR_WARPS),
    _matmul("mma_turing", "mma", "Double buffering through registers, for sm_75", (FLOAT16,), _mma, 75,
            _TENSOR_WARPS),
    _matmul("mma_pipelined", "mma", "A ring of tiles filled by cp.async", HALVES, _mma, 80,
            {**_TENSOR_WARPS, "STAGES": (3, 4)}),
    _matmul("tma_wgmma", "hopper", "TMA fetches, and a warpgroup multiplies", HALVES,
            _tma(lambda p: Blocks(p.BM, p.BN, (2 * p.BM,))), 90, {"BM": (64, 128), "BN": (64, 128, 192)}),
    _matmul("warp_specialized", "hopper", "A producer feeds consumers through a ring", HALVES,
            _tma(_warpgroups), 90, _RINGS),
    _matmul("persistent", "hopper", "One block a multiprocessor works through the tiles", HALVES,
            _tma(_warpgroups, persistent=True), 90, _BANDS),
    _matmul("clustered", "hopper", "Pairs of blocks share their loads of B", HALVES,
            _tma(_warpgroups, persistent=True), 90, _BANDS),
    _matmul("overlapped", "hopper", "C is stored while the next tile is multiplied", HALVES,
            _tma(partial(_warpgroups, staging=True), tensor_maps="ABC", persistent=True), 90,
            {**_BANDS, "BM": (128,)}),
    _matmul("hopper", "hopper", "Any layout, with a schedule to suit the shape", HALVES,
            launch_hopper.launch_hopper, 90,
            {"BM": (64, 128), "BN": (64, 128, 160, 192, 224, 256), "CLUSTER_M": (1, 2), "CLUSTER_N": (1, 2),
             "CLUSTER_K": (1, 2), "SPLITS": (1, 2, 4, 8)},
            flags=launch_hopper.FLAGS, passed=launch_hopper.PASSED),
)
# fmt: on


# What "auto" uses where it does not use `hopper`

_general = partial(Step, "matmul", launcher=launch_tiles.launch_tiles, passed=launch_tiles.PASSED)
_SPLITS = {"SPLITS": (1, 2, 4, 8)}

# fmt: off
_GENERAL = (
    _general("sgemm", "simt", "Plain cores on any layout, with a tile and split to suit", FLOATS,
             flags=launch_tiles.FLAGS,
             space={"BM": (64, 128), "BN": (64, 128), "WM": (32, 64), "TN": (8, 16), **_SPLITS}),
    _general("gemv", "simt", "A few rows times a matrix, at the speed of memory", FLOATS,
             flags=launch_tiles.FLAGS[1:],
             space={"BM": (1, 2, 4, 8), "BN": (16, 32, 128), **_SPLITS}),
    _general("hgemm", "mma", "mma.sync on any layout, with a tile and split to suit", HALVES,
             flags=launch_tiles.FLAGS, passed=launch_tiles.HGEMM_PASSED,
             space={"BM": (64, 128), "BN": (64, 128), "WN": (32, 64), "STAGES": (2, 3, 4), **_SPLITS}),
)
# fmt: on


# For Blackwell


def _roles(p: SimpleNamespace, blocks: int = 1) -> Blocks:
    return Blocks(LANES, p.BN, (192,), ring_bytes(LANES, p.BN // blocks, p.STAGES), blocks)


_blackwell = partial(Step, "matmul", family="blackwell", dtypes=HALVES, oldest_arch=first_with("tcgen05"))
_pairs = partial(_roles, blocks=2)
_PAIRED_RINGS = {"BN": (128, 256), "STAGES": (4, 5, 6)}

# fmt: off
_BLACKWELL = (
    _blackwell("tma_tcgen05", summary="One thread multiplies, into tensor memory",
               launcher=_tma(lambda p: Blocks(LANES, p.BN, (128,))), space={"BN": (64, 128)}),
    _blackwell("three_roles", summary="Warps that load, multiply and store",
               launcher=_tma(_roles), space={"BN": (128, 256), "STAGES": (3, 4)}),
    _blackwell("paired", summary="One instruction runs the tensor cores of two blocks",
               launcher=_tma(_pairs, rows_on_x=True), space=_PAIRED_RINGS),
    _blackwell("two_accumulators", summary="One tile is stored while the next is multiplied",
               launcher=_tma(_pairs, persistent=True), space={**_PAIRED_RINGS, "GROUP": (1, 4, 8)}),
    _blackwell("blackwell", summary="Any layout, with tiles handed out by the hardware",
               launcher=launch_blackwell.launch_blackwell, space={**_PAIRED_RINGS, "GROUP": (1, 4, 8)},
               flags=launch_blackwell.FLAGS, passed=launch_blackwell.PASSED),
)
# fmt: on


# In CuTe


def _cute_warp_tiles(p: SimpleNamespace) -> Blocks:
    ring = getattr(p, "STAGES", 1) * (p.BM + p.BN) * p.BK * 2
    return Blocks(p.BM, p.BN, (p.BM // p.WM * (p.BN // p.WN) * 32,), ring)


_cute = partial(Step, "matmul", flags=("A_TRANSPOSED", "B_TRANSPOSED"))
_cute_mma = CuteLauncher(_cute_warp_tiles, chunked=True)
_CUTE_TILES = {"BM": (128, 256), "BK": (32, 64)}  # few, since each is slow to compile

# fmt: off
_CUTE = (
    _cute("cute_naive", "cute", "One thread for each element, through any strides", (FLOAT32,),
          CuteLauncher(lambda p: Blocks(p.BM, p.BN, (p.BM * p.BN,)))),
    _cute("cute_tiled", "cute", "Shared tiles, cut up by thread layouts", (FLOAT32,),
          CuteLauncher(lambda p: Blocks(p.BM, p.BN, (p.THREADS,))), space={"BN": (64, 128), "BK": (8, 16)}),
    _cute("cute_mma", "cute", "A TiledCopy feeds a TiledMMA", HALVES, _cute_mma, 80, _CUTE_TILES),
    _cute("cute_pipelined", "cute", "The shared tiles gain a mode for the stage", HALVES, _cute_mma, 80,
          {**_CUTE_TILES, "STAGES": (3, 4)}),
    Step("matmul", "cute_hopper", "cute", "TMA atoms feed a wgmma atom", HALVES,
         MatmulLauncher(partial(_warpgroups, staging=True), (1, 8, 8), tensor_maps="ABC",
                        persistent=True), 90,
         {"BN": (128, 256), "STAGES": (3, 4), "GROUP": (8, 16)}, needs_wgmma=True),
)
# fmt: on


# In CUDA Tile C++

_tile = partial(Step, "matmul", family="tile", dtypes=(FLOAT16,), oldest_arch=OLDEST_ARCH)
# A block is launched as one thread. The driver starts as many as the compiler chose.
_tile_launcher = partial(MatmulLauncher, lambda p: Blocks(p.BM, p.BN, (1,)), outputs=(FLOAT32,))

_TILE = (
    _tile("tile_plain", summary="A block's code on whole tiles, with no threads", launcher=_tile_launcher()),
    _tile(
        "tile_tuned",
        summary="Promises and hints let the compiler use TMA and a pipeline",
        launcher=_tile_launcher((1, 8, 8)),
        space={
            "BM": (64, 128, 256),
            "BN": (64, 128, 256),
            "LOAD_LATENCY": (1, 2, 4, 7),
            "STORE_LATENCY": (1, 7),
        },
    ),
)


# In Triton

_TRITON = Step(
    "matmul",
    "triton_matmul",
    "triton",
    "A program on whole tiles, in Python",
    HALVES,
    TritonLauncher(lambda p: Blocks(p.BM, p.BN, (32 * p.WARPS,)), (1, 16, 16)),
    80,
    {"BM": (64, 128), "BN": (128, 256), "STAGES": (3, 4), "WARPS": (4, 8)},
)

STEPS = (*HANDWRITTEN, *_GENERAL, *_BLACKWELL, *_CUTE, *_TILE, _TRITON)
