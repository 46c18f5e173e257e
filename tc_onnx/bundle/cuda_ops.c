/* Runs regions on ONNX Runtime's CUDA stream. The generated tables define tc_kernels, TC_CAPABILITY, TC_MOST_SHARED
 * and TC_OLDEST_DRIVER. After its first run on a GPU an op only queues work, so a CUDA graph can capture it. */
#include <dlfcn.h>
#include <stdlib.h>

enum { KERNEL_COUNT = sizeof tc_kernels / sizeof *tc_kernels, ALIGNMENT = 16 };

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
static struct { CUDA_FUNCTIONS(DECLARE) } cuda;
static int has_driver;

/* The kernels as one context has them. ONNX Runtime uses one context on each GPU. */
typedef struct loaded {
    struct loaded *next;
    void *context, *modules[KERNEL_COUNT], *functions[KERNEL_COUNT];
} loaded;

static loaded *all_loaded;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

/* It is never closed, since it starts threads. */
static void open_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(name, ...) && (cuda.name = dlsym(library, #name))
    has_driver = library CUDA_FUNCTIONS(FIND);
}

static int explain(char *text, size_t size, const char *call, int error) {
    const char *name = NULL, *meaning = NULL;
    cuda.cuGetErrorName(error, &name);
    cuda.cuGetErrorString(error, &meaning);
    return name && meaning ? snprintf(text, size, "%s failed: %s (%s)", call, meaning, name)
                           : snprintf(text, size, "%s failed with error %d", call, error);
}

static ort_status *driver_failure(const char *call, int error, const char *where) {
    char cause[LONGEST_MESSAGE], message[2 * LONGEST_MESSAGE];
    explain(cause, sizeof cause, call, error);
    snprintf(message, sizeof message, "%s in %s", cause, where);
    return ORT_CreateStatus(ORT_FAIL, message);
}

/* Each calls the driver, and on an error returns it: as text in `why`, or as a status. */
#define ASK(call, ...) \
    do { int error = cuda.call(__VA_ARGS__); if (error) return explain(why, size, #call, error); } while (0)
#define CALL(where, call, ...) \
    do { int error = cuda.call(__VA_ARGS__); if (error) return driver_failure(#call, error, where); } while (0)

/* A cubin runs on later GPUs only within its major version. */
static int gpu_has_obstacle(int ordinal, char *why, size_t size) {
    int device, major, minor, shared;
    ASK(cuDeviceGet, &device, ordinal);
    ASK(cuDeviceGetAttribute, &major, CUDA_MAJOR, device);
    ASK(cuDeviceGetAttribute, &minor, CUDA_MINOR, device);
    ASK(cuDeviceGetAttribute, &shared, CUDA_MOST_SHARED, device);
    if (major != TC_CAPABILITY / 10 || minor < TC_CAPABILITY % 10)
        return snprintf(why, size, "the kernels are for sm_%d, and GPU %d is sm_%d%d",
                        TC_CAPABILITY, ordinal, major, minor);
    if (shared < TC_MOST_SHARED)
        return snprintf(why, size, "a kernel needs %d bytes of shared memory, and GPU %d has %d",
                        TC_MOST_SHARED, ordinal, shared);
    return 0;
}

/* Ops are registered before a session picks its GPU, so all that are visible must do. */
static int has_obstacle(char *why, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int version, count;
    pthread_once(&once, open_driver);
    if (!has_driver) return snprintf(why, size, "there is no NVIDIA driver");
    ASK(cuInit, 0);
    ASK(cuDriverGetVersion, &version);
    if (version < TC_OLDEST_DRIVER)
        return snprintf(why, size, "NVIDIA's driver is for CUDA %d, and the kernels need %d",
                        version / 1000, TC_OLDEST_DRIVER / 1000);
    ASK(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ordinal++)
        if (gpu_has_obstacle(ordinal, why, size)) return 1;
    return count ? 0 : snprintf(why, size, "there is no GPU");
}

/* Loads what is still missing. Asking for a function makes a lazy driver load it now, and not during a capture. */
static ort_status *load(loaded *into) {
    for (size_t n = 0; n < KERNEL_COUNT; n++) {
        tc_kernel *kernel = tc_kernels[n];
        void *module = into->modules[n], *function;
        if (into->functions[n]) continue;
        if (!module) CALL(kernel->name, cuModuleLoadData, &module, kernel->cubin);
        into->modules[n] = module;
        CALL(kernel->name, cuModuleGetFunction, &function, module, kernel->name);
        CALL(kernel->name, cuFuncSetAttribute, function, CUDA_DYNAMIC_SHARED, kernel->shared);
        into->functions[n] = function;
    }
    return NULL;
}

static ort_status *find_loaded(void *context, loaded **found) {
    loaded **link = &all_loaded;
    while (*link && (*link)->context != context) link = &(*link)->next;
    if (!*link && !(*link = calloc(1, sizeof **link))) return ORT_CreateStatus(ORT_FAIL, "there is not enough memory");
    (*link)->context = context;
    return load(*found = *link);
}

/* ONNX Runtime has made its GPU's context current on this thread. */
static ort_status *current_kernels(const tc_region *region, loaded **kernels) {
    void *context;
    CALL(region->name, cuCtxGetCurrent, &context);
    if (!context) return driver_failure("cuCtxGetCurrent", CUDA_INVALID_CONTEXT, region->name);
    pthread_mutex_lock(&loading);
    ort_status *status = find_loaded(context, kernels);
    pthread_mutex_unlock(&loading);
    return status;
}

/* Only memory that the caller has bound to an input or an output can be misaligned. */
static ort_status *check_alignment(const tc_region *region, void **ports) {
    for (size_t n = 0; n < region->inputs + region->outputs; n++)
        if ((uintptr_t)ports[n] % ALIGNMENT)
            return ORT_CreateStatus(ORT_INVALID_ARGUMENT, "a tensor on the GPU must start at a multiple of 16 bytes");
    return NULL;
}

static ort_status *launch(const op_run *call, const tc_step *step, const loaded *kernels, char *workspace, void *stream) {
    tc_kernel *kernel = step->kernel;
    void *tensors[step->arity], *arguments[step->arity + step->size_count];
    int64_t sizes[step->size_count + 1], blocks = value_of(step->blocks, call);
    find_arguments(call, step, workspace, tensors, sizes);
    for (size_t n = 0; n < step->arity; n++) arguments[n] = &tensors[n];
    for (size_t n = 0; n < step->size_count; n++) arguments[step->arity + n] = &sizes[n];
    if (blocks > INT32_MAX) return misfit(call, "are too large: a kernel would need 2^31 blocks");
    if (blocks)
        CALL(step->name, cuLaunchKernel, kernels->functions[kernel->position], blocks, 1, 1, kernel->threads, 1, 1,
             kernel->shared, stream, arguments, NULL);
    return NULL;
}

/* The last output is the workspace. Nothing reads a kernel's fault, since that would mean waiting for the GPU. */
static ort_status *run(const op_run *call) {
    const tc_region *region = call->region;
    char *workspace = call->ports[region->inputs + region->outputs - 1];
    size_t start = value_of(region->zeroed.at, call), bytes = value_of(region->zeroed.bytes, call);
    loaded *kernels;
    void *stream;
    TRY(check_alignment(region, call->ports));
    TRY(current_kernels(region, &kernels));
    TRY(ORT_KernelContext_GetGPUComputeStream(call->context, &stream));
    if (bytes) CALL(region->name, cuMemsetD8Async, (uintptr_t)workspace + start, 0, bytes, stream);
    for (const tc_step *step = region->steps; step < region->steps + region->step_count; step++)
        TRY(launch(call, step, kernels, workspace, stream));
    return NULL;
}

static const char *provider(const ort_op *op) { return "CUDAExecutionProvider"; }
static ort_status *start(void) { return NULL; }

/* Errors have nobody to go to here. */
static void stop(void) {
    while (all_loaded) {
        loaded *gone = all_loaded;
        if (!cuda.cuCtxPushCurrent_v2(gone->context)) {
            for (size_t n = 0; n < KERNEL_COUNT; n++)
                if (gone->modules[n]) cuda.cuModuleUnload(gone->modules[n]);
            cuda.cuCtxPopCurrent_v2(&gone->context);
        }
        all_loaded = gone->next;
        free(gone);
    }
}
