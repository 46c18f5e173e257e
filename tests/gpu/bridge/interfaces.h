/* What the bridge needs of ONNX Runtime and the driver, beyond what a bundle declares. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ORT_KernelInfo_GetInputCount ORT_FUNCTION(230, ort_status *, const void *, size_t *)
#define ORT_KernelInfo_GetOutputCount ORT_FUNCTION(231, ort_status *, const void *, size_t *)
#define ORT_KernelInfoGetConstantInput_tensor ORT_FUNCTION(249, ort_status *, const void *, size_t, int *, void **)

enum { CUDA_NON_BLOCKING = 1, CUDA_CAPTURE_GLOBALLY = 0 }; /* both as in the CUDA provider */

#define BRIDGE_FUNCTIONS(X) \
    CUDA_FUNCTIONS(X) \
    X(cuDevicePrimaryCtxRetain, void **context, int device) \
    X(cuMemAlloc_v2, uint64_t *address, size_t bytes) \
    X(cuMemFree_v2, uint64_t address) \
    X(cuMemcpyHtoDAsync_v2, uint64_t address, const void *host, size_t bytes, void *stream) \
    X(cuMemcpyDtoHAsync_v2, void *host, uint64_t address, size_t bytes, void *stream) \
    X(cuStreamCreate, void **stream, unsigned flags) \
    X(cuStreamDestroy_v2, void *stream) \
    X(cuStreamSynchronize, void *stream) \
    X(cuStreamBeginCapture_v2, void *stream, int mode) \
    X(cuStreamEndCapture, void *stream, void **graph) \
    X(cuGraphInstantiateWithFlags, void **executable, void *graph, unsigned long long flags) \
    X(cuGraphLaunch, void *executable, void *stream) \
    X(cuGraphDestroy, void *graph) \
    X(cuGraphExecDestroy, void *executable) \
    X(cuEventCreate, void **event, unsigned flags) \
    X(cuEventDestroy_v2, void *event) \
    X(cuEventRecord, void *event, void *stream) \
    X(cuEventElapsedTime_v2, float *milliseconds, void *start, void *end)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
static struct { BRIDGE_FUNCTIONS(DECLARE) } cuda;
static ort_api ort;

static ort_status *driver_failure(const char *call, int error) {
    const char *meaning = NULL;
    char message[2048];
    cuda.cuGetErrorString(error, &meaning);
    snprintf(message, sizeof message, "the bridge's %s failed: %s", call, meaning ? meaning : "unknown error");
    return ORT_CreateStatus(ORT_FAIL, message);
}

#define TRY(call) do { ort_status *failure = (call); if (failure) return failure; } while (0)
#define REQUIRE(condition, text) do { if (!(condition)) return ORT_CreateStatus(ORT_FAIL, text); } while (0)
#define CALL(call, ...) \
    do { int error = cuda.call(__VA_ARGS__); if (error) return driver_failure(#call, error); } while (0)
