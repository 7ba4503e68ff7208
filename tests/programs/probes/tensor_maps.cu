// Tensor maps in a parameter, in global and constant memory, and made or changed by a kernel. Then the
// driver's other calls.
#include <cuda.h>

#include "probe.h"

__constant__ CUtensorMap in_constant;

__device__ void fetch(const void* map, int* out) {
    __shared__ __align__(1024) int tile[32];
    __shared__ __align__(8) unsigned long long done;
    unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&done), ready = 0;
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" ::"r"(barrier) : "memory");
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %3}], [%2];"
                     ::"r"(to), "l"(map), "r"(barrier), "r"(0) : "memory");
    }
    __syncthreads();
    while (!ready)
        asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}"
                     : "=r"(ready) : "r"(barrier) : "memory");
    out[threadIdx.x] = tile[threadIdx.x];
}

__device__ const void* acquired(const void* map) {
    asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" ::"l"(map) : "memory");
    return map;
}

struct Arguments {
    int* out;
    CUtensorMap map;
};

__global__ void from_struct(const __grid_constant__ Arguments given) { fetch(&given.map, given.out); }
__global__ void from_constant(int* out) { fetch(&in_constant, out); }
__global__ void from_global(const CUtensorMap* map, int* out) { fetch(acquired(map), out); }

__global__ void moved(CUtensorMap* map, int* start, int* out) {
    if (threadIdx.x == 0) {
        asm volatile("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;" ::"l"(map), "l"(start) : "memory");
        asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
    }
    __syncthreads();
    fetch(acquired(map), out);
}

#define REPLACE(field, ...) \
    asm volatile("tensormap.replace.tile." field ";" ::"r"(draft_at), ##__VA_ARGS__ : "memory")

// Each block builds its own map from zeros, as Triton does.
__global__ void built(CUtensorMap* maps, int* start, int* out) {
    __shared__ __align__(128) int draft[32];
    unsigned draft_at = __cvta_generic_to_shared(draft);
    draft[threadIdx.x] = 0;
    __syncwarp();
    if (threadIdx.x == 0) {
        REPLACE("global_address.shared::cta.b1024.b64 [%0], %1", "l"(start + 4 * blockIdx.x));
        REPLACE("rank.shared::cta.b1024.b32 [%0], 1");
        REPLACE("box_dim.shared::cta.b1024.b32 [%0], 0, %1", "r"(8));
        REPLACE("box_dim.shared::cta.b1024.b32 [%0], 1, %1", "r"(4));
        REPLACE("global_dim.shared::cta.b1024.b32 [%0], 0, %1", "r"(6 + blockIdx.x));
        REPLACE("global_dim.shared::cta.b1024.b32 [%0], 1, %1", "r"(3));
        REPLACE("global_stride.shared::cta.b1024.b64 [%0], 0, %1", "l"(128L));
        REPLACE("element_stride.shared::cta.b1024.b32 [%0], 0, %1", "r"(1));
        REPLACE("element_stride.shared::cta.b1024.b32 [%0], 1, %1", "r"(1));
        REPLACE("elemtype.shared::cta.b1024.b32 [%0], 3");
        REPLACE("interleave_layout.shared::cta.b1024.b32 [%0], 0");
        REPLACE("swizzle_mode.shared::cta.b1024.b32 [%0], 0");
        REPLACE("fill_mode.shared::cta.b1024.b32 [%0], 0");
    }
    __syncwarp();
    asm volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
                 ::"l"(maps + blockIdx.x), "r"(draft_at) : "memory");
    fetch(acquired(maps + blockIdx.x), out + 32 * blockIdx.x);
}

void print(const char* label, int* out, int count = 32) {
    int host[64];
    printf("%s, %s:", label, cudaGetErrorName(cudaMemcpy(host, out, 4 * count, D2H)));
    for (int i = 0; i < count; ++i) printf(" %d", host[i]);
    puts(""), cudaMemset(out, 0, 4 * count);
}

void places() {
    int host[256], *in = zeros(), *out = zeros();
    for (int i = 0; i < 256; ++i) host[i] = i + 1;
    cudaMemcpy(in, host, sizeof host, H2D);
    CUtensorMap map, *maps = zeros<CUtensorMap>(2);
    cuuint64_t sizes[] = {16, 12}, strides[] = {64};
    cuuint32_t box[] = {8, 4}, steps[] = {1, 1};
    cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, in, sizes, strides, box, steps, {}, {}, {}, {});
    cudaMemcpy(maps, &map, sizeof map, H2D), cudaMemcpyToSymbol(in_constant, &map, sizeof map);
    from_struct<<<1, 32>>>({out, map}), print("in a struct", out);
    from_constant<<<1, 32>>>(out), print("in constant memory", out);
    from_global<<<1, 32>>>(maps, out), print("in global memory", out);
    moved<<<1, 32>>>(maps, in + 20, out), print("moved by a kernel", out);
    built<<<2, 32>>>(maps, in, out), print("built by a kernel", out, 64);
    cuTensorMapReplaceAddress(&map, in + 8);
    from_struct<<<1, 32>>>({out, map}), print("moved by the host", out);
}

// The driver's calls with which CUTLASS fills a workspace.
void memsets() {
    int* words = zeros();
    CUdeviceptr d = (CUdeviceptr)words;
    P(cuMemsetD8(d, 1, 3));
    P(cuMemsetD8Async(d + 5, 2, 2, 0));
    P(cuMemsetD16(d + 8, 300, 2));
    P(cuMemsetD16Async(d + 14, 3, 1, 0));
    P(cuMemsetD32(d + 16, 70000, 1));
    P(cuMemsetD32Async(d + 20, 5, 2, 0));
    P(cuMemsetD32(d + 2, 6, 1));
    for (int i = 0; i < 8; ++i) P(at(words, i));
}

int main(int count, char** arguments) { SECTION(places) SECTION(memsets) }
