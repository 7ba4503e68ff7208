// Stands in for the CUDA runtime in an extension. Each call goes to Python (cuda_calls.py) as its words.
#include <driver_types.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>

// Kernels are registered while the library loads, so the address cannot be handed over afterwards.
static long forward(const char* name, const long* words) {
    using Serve = long(const char*, const long*, const char**);
    static auto* serve = reinterpret_cast<Serve*>(strtoul(getenv("GEMMBOOK_SERVE"), nullptr, 10));
    const char* error = nullptr;
    long result = serve(name, words, &error);
    if (error) throw std::runtime_error(error);
    return result;
}

#define STUB(name)                                                                       \
    extern "C" long name(long a, long b, long c, long d, long e, long f, long g, long h, \
                         long i, long j, long k, long l) {                               \
        long words[] = {a, b, c, d, e, f, g, h, i, j, k, l};                             \
        return forward(#name, words);                                                    \
    }

// Python has ended by the time that a library is unloaded.
#define NOTHING(name) \
    extern "C" long name() { return 0; }

#define PROPERTIES(name)                           \
    extern "C" long name(cudaDeviceProp* p, int) { \
        memset(p, 0, sizeof *p);                   \
        FILL(p)                                    \
        return 0;                                  \
    }
