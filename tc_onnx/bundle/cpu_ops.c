/* Runs regions on the CPU. The generated tables define TC_CPU_IS_CAPABLE and TC_INSTRUCTIONS. */
static void *cpu_memory;

/* Kernels get ONNX Runtime's threads and memory. */
typedef struct {
    tc_runtime runtime;
    void *context, *allocator;
} host;

static void parallel_for(const tc_runtime *runtime, void (*task)(void *, size_t), size_t count, void *data) {
    if (!succeeded(ORT_KernelContext_ParallelFor(((const host *)runtime)->context, task, count, 0, data)))
        for (size_t n = 0; n < count; n++) task(data, n); /* a task that runs twice writes the same again */
}

static void *allocate(const tc_runtime *runtime, size_t bytes) {
    void *memory;
    size_t some = bytes ? bytes : 1; /* ONNX Runtime gives NULL for none */
    return succeeded(ORT_AllocatorAlloc(((const host *)runtime)->allocator, some, &memory)) ? memory : NULL;
}

static void release(const tc_runtime *runtime, void *memory) {
    succeeded(ORT_AllocatorFree(((const host *)runtime)->allocator, memory));
}

static ort_status *fault(const char *where, int code) {
    static const char *const causes[] = {
        [TC_INDEX_OUT_OF_RANGE] = "an index is out of range",
        [TC_DIVISION_BY_ZERO] = "an integer is divided by zero",
        [TC_OUT_OF_MEMORY] = "there is not enough memory",
    };
    char message[LONGEST_MESSAGE];
    snprintf(message, sizeof message, "%s in %s", causes[code], where);
    return ORT_CreateStatus(code == TC_OUT_OF_MEMORY ? ORT_FAIL : ORT_INVALID_ARGUMENT, message);
}

static ort_status *run_steps(const op_run *call, char *workspace, const tc_runtime *runtime) {
    const tc_region *region = call->region;
    for (const tc_step *step = region->steps; step < region->steps + region->step_count; step++) {
        void *tensors[step->arity];
        int64_t sizes[step->size_count + 1];
        find_arguments(call, step, workspace, tensors, sizes);
        int status = step->kernel(tensors, sizes, runtime);
        if (status) return fault(step->name, status);
    }
    return NULL;
}

static ort_status *run(const op_run *call) {
    host caller = {{parallel_for, allocate, release}, call->context, NULL};
    size_t bytes = value_of(call->region->workspace, call);
    TRY(ORT_KernelContext_GetAllocator(call->context, cpu_memory, &caller.allocator));
    char *workspace = bytes ? allocate(&caller.runtime, bytes) : NULL;
    ort_status *status = bytes && !workspace
        ? fault(call->region->name, TC_OUT_OF_MEMORY)
        : run_steps(call, workspace, &caller.runtime);
    if (workspace) release(&caller.runtime, workspace);
    ORT_ReleaseAllocator(caller.allocator);
    return status;
}

static int has_obstacle(char *why, size_t size) {
    return TC_CPU_IS_CAPABLE ? 0 : snprintf(why, size, "the kernels need " TC_INSTRUCTIONS ", which this CPU lacks");
}

static const char *provider(const ort_op *op) { return NULL; }
static ort_status *start(void) { return ORT_CreateCpuMemoryInfo(ORT_ARENA_ALLOCATOR, ORT_DEFAULT_MEMORY, &cpu_memory); }
static void stop(void) { ORT_ReleaseMemoryInfo(cpu_memory); }
