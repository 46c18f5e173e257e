/* Registers each region as a custom op. It follows runtime.h, ort.h and the generated tables, which define
 * TC_DOMAIN, TC_CPU_IS_CAPABLE and tc_regions. Running writes nothing shared, so calls may overlap. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define TRY(call) do { ort_status *failure = (call); if (failure) return failure; } while (0)

enum { REGION_COUNT = sizeof tc_regions / sizeof *tc_regions };

static ort_api ort;
static ort_op ops[REGION_COUNT];
static void *domain, *cpu_memory;

/* Kernels get ONNX Runtime's threads and memory. */
typedef struct {
    tc_runtime runtime;
    void *context, *allocator;
} host;

static int succeeded(ort_status *status) {
    if (status) ORT_ReleaseStatus(status);
    return !status;
}

static void parallel_for(const tc_runtime *runtime, void (*task)(void *, size_t), size_t count, void *data) {
    if (!succeeded(ORT_KernelContext_ParallelFor(((const host *)runtime)->context, task, count, 0, data)))
        for (size_t n = 0; n < count; n++) task(data, n); /* a task that runs twice writes the same again */
}

static void *allocate(const tc_runtime *runtime, size_t bytes) {
    void *memory;
    return succeeded(ORT_AllocatorAlloc(((const host *)runtime)->allocator, bytes, &memory)) ? memory : NULL;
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
    char message[256];
    snprintf(message, sizeof message, "%s in %s", causes[code], where);
    return ORT_CreateStatus(code == TC_OUT_OF_MEMORY ? ORT_FAIL : ORT_INVALID_ARGUMENT, message);
}

static ort_status *check_type(void *value, const tc_type *expected) {
    void *info;
    int element;
    size_t rank;
    int64_t shape[expected->rank + 1];
    TRY(ORT_GetTensorTypeAndShape(value, &info));
    int fits = succeeded(ORT_GetTensorElementType(info, &element)) && element == expected->element
        && succeeded(ORT_GetDimensionsCount(info, &rank)) && rank == expected->rank
        && succeeded(ORT_GetDimensions(info, shape, rank)) && !memcmp(shape, expected->shape, rank * sizeof *shape);
    ORT_ReleaseTensorTypeAndShapeInfo(info);
    return fits ? NULL : ORT_CreateStatus(ORT_INVALID_ARGUMENT, "an input differs from the shape that the bundle was built for");
}

static ort_status *find_ports(const tc_region *region, void *context, void **ports) {
    size_t inputs;
    TRY(ORT_KernelContext_GetInputCount(context, &inputs));
    if (inputs != region->inputs) return ORT_CreateStatus(ORT_FAIL, "the model does not belong to this library");
    for (size_t n = 0; n < inputs + region->outputs; n++) {
        const tc_type *type = &region->ports[n];
        void *value;
        if (n < inputs) TRY(ORT_KernelContext_GetInput(context, n, &value));
        else TRY(ORT_KernelContext_GetOutput(context, n - inputs, type->shape, type->rank, &value));
        if (!value) return ORT_CreateStatus(ORT_FAIL, "the model does not belong to this library");
        if (n < inputs && type->element) TRY(check_type(value, type));
        TRY(ORT_GetTensorMutableData(value, &ports[n]));
    }
    return NULL;
}

static ort_status *run_steps(const tc_region *region, void **ports, char *workspace, const tc_runtime *runtime) {
    for (const tc_step *step = region->steps; step < region->steps + region->step_count; step++) {
        void *tensors[step->arity];
        for (size_t n = 0; n < step->arity; n++) {
            tc_place place = step->places[n];
            tensors[n] = place.area == TC_PORT ? ports[place.at] : workspace + place.at;
        }
        int status = step->kernel(tensors, NULL, runtime);
        if (status) return fault(step->name, status);
    }
    return NULL;
}

static ort_status *compute(void *state, void *context) {
    const tc_region *region = state;
    void *ports[region->inputs + region->outputs];
    host call = {{parallel_for, allocate, release}, context, NULL};
    TRY(find_ports(region, context, ports));
    TRY(ORT_KernelContext_GetAllocator(context, cpu_memory, &call.allocator));
    char *workspace = region->workspace ? allocate(&call.runtime, region->workspace) : NULL;
    ort_status *status = region->workspace && !workspace
        ? fault(region->name, TC_OUT_OF_MEMORY)
        : run_steps(region, ports, workspace, &call.runtime);
    if (workspace) release(&call.runtime, workspace);
    ORT_ReleaseAllocator(call.allocator);
    return status;
}

/* Every op takes and gives any number of tensors of any types, on the CPU. */
static const char *name(const ort_op *op) { return tc_regions[op - ops].name; }
static const char *on_cpu(const ort_op *op) { return NULL; }
static size_t one_list(const ort_op *op) { return 1; }
static int any_type(const ort_op *op, size_t n) { return ORT_ANY_TYPE; }
static int variadic(const ort_op *op, size_t n) { return ORT_VARIADIC; }
static int default_memory(const ort_op *op, size_t n) { return ORT_DEFAULT_MEMORY; }
static int zero(const ort_op *op) { return 0; }
static int one(const ort_op *op) { return 1; }
static void destroy(void *state) {}

static ort_status *create(const ort_op *op, ort_api api, const void *info, void **state) {
    *state = (void *)&tc_regions[op - ops];
    return NULL;
}

static ort_status *create_domain(void) {
    void *created;
    if (!cpu_memory) TRY(ORT_CreateCpuMemoryInfo(ORT_ARENA_ALLOCATOR, ORT_DEFAULT_MEMORY, &cpu_memory));
    TRY(ORT_CreateCustomOpDomain(TC_DOMAIN, &created));
    for (ort_op *op = ops; op < ops + REGION_COUNT; op++) {
        *op = (ort_op){
            .version = ORT_API_VERSION, .name = name, .provider = on_cpu,
            .input_type = any_type, .input_count = one_list, .input_characteristic = variadic,
            .output_type = any_type, .output_count = one_list, .output_characteristic = variadic,
            .input_memory = default_memory, .fewest_inputs = zero, .fewest_outputs = one,
            .inputs_are_homogeneous = zero, .outputs_are_homogeneous = zero,
            .create = create, .compute = compute, .destroy = destroy,
        };
        TRY(ORT_CustomOpDomain_Add(created, op));
    }
    domain = created;
    return NULL;
}

/* Where the CPU or ONNX Runtime is too old, nothing is registered and the model runs its original nodes. */
ort_status *RegisterCustomOps(void *options, const ort_base *base) {
    static atomic_flag busy = ATOMIC_FLAG_INIT;
    ort_api api = base->get_api(ORT_API_VERSION);
    if (!api || !TC_CPU_IS_CAPABLE) return NULL;
    while (atomic_flag_test_and_set(&busy)) {}
    if (!ort) ort = api;
    ort_status *status = domain ? NULL : create_domain();
    atomic_flag_clear(&busy);
    return status ? status : ORT_AddCustomOpDomain(options, domain);
}

__attribute__((destructor)) static void unload(void) {
    if (domain) ORT_ReleaseCustomOpDomain(domain);
    if (cpu_memory) ORT_ReleaseMemoryInfo(cpu_memory);
}
