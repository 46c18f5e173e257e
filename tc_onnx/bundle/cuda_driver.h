/* A CUDA kernel, and the part of NVIDIA's driver that a bundle uses. The driver is opened at run time, so building
 * needs no toolkit and loading needs no GPU. Contexts, modules, functions and streams are all pointers. */
#include <stddef.h>
#include <stdint.h>

typedef const struct {
    size_t position; /* in tc_kernels */
    const char *name, *cubin;
    unsigned threads, shared;
} tc_kernel;

enum { CUDA_INVALID_CONTEXT = 201 };
enum { CUDA_MAJOR = 75, CUDA_MINOR = 76, CUDA_MOST_SHARED = 97 }; /* attributes of a device */
enum { CUDA_DYNAMIC_SHARED = 8 };                                 /* an attribute of a function */

/* Each returns 0 or an error. */
#define CUDA_FUNCTIONS(X) \
    X(cuGetErrorName, int error, const char **name) \
    X(cuGetErrorString, int error, const char **text) \
    X(cuInit, unsigned flags) \
    X(cuDriverGetVersion, int *version) \
    X(cuDeviceGetCount, int *count) \
    X(cuDeviceGet, int *device, int ordinal) \
    X(cuDeviceGetAttribute, int *value, int attribute, int device) \
    X(cuCtxGetCurrent, void **context) \
    X(cuCtxPushCurrent_v2, void *context) \
    X(cuCtxPopCurrent_v2, void **context) \
    X(cuModuleLoadData, void **module, const void *cubin) \
    X(cuModuleUnload, void *module) \
    X(cuModuleGetFunction, void **function, void *module, const char *name) \
    X(cuFuncSetAttribute, void *function, int attribute, int value) \
    X(cuMemsetD8Async, uint64_t address, unsigned char byte, size_t count, void *stream) \
    X(cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, \
      unsigned block_y, unsigned block_z, unsigned shared, void *stream, void **arguments, void **extra)
