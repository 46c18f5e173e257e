/* Registers each region as a custom op. It follows ort.h and the generated tables, which define TC_DOMAIN and
 * tc_regions. Calls may overlap, since each has a workspace of its own. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define TRY(call) do { ort_status *failure = (call); if (failure) return failure; } while (0)

enum { REGION_COUNT = sizeof tc_regions / sizeof *tc_regions, LONGEST_MESSAGE = 512 };

/* The device's file follows this one, and defines these. */
static int has_obstacle(char *why, size_t size);
static const char *provider(const ort_op *op);
static ort_status *start(void); /* before the first node is created */
static void stop(void);         /* after the last is destroyed */
static ort_status *run(const tc_region *region, void **ports, void *context);

static ort_api ort;
static ort_op ops[REGION_COUNT];
static void *domain;
static size_t live_nodes;
static pthread_mutex_t setting_up = PTHREAD_MUTEX_INITIALIZER;

static int succeeded(ort_status *status) {
    if (status) ORT_ReleaseStatus(status);
    return !status;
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
    if (fits) return NULL;
    return ORT_CreateStatus(ORT_INVALID_ARGUMENT, "an input differs from the shape that the bundle was built for");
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

static void find_tensors(const tc_step *step, void **ports, char *workspace, void **tensors) {
    for (size_t n = 0; n < step->arity; n++) {
        tc_place place = step->places[n];
        tensors[n] = place.area == TC_PORT ? ports[place.at] : workspace + place.at;
    }
}

static ort_status *compute(void *state, void *context) {
    const tc_region *region = state;
    void *ports[region->inputs + region->outputs];
    TRY(find_ports(region, context, ports));
    return run(region, ports, context);
}

static ort_status *create(const ort_op *op, ort_api api, const void *info, void **state) {
    pthread_mutex_lock(&setting_up);
    ort_status *status = live_nodes ? NULL : start();
    if (!status) live_nodes++;
    pthread_mutex_unlock(&setting_up);
    *state = (void *)&tc_regions[op - ops];
    return status;
}

static void destroy(void *state) {
    pthread_mutex_lock(&setting_up);
    if (!--live_nodes) stop();
    pthread_mutex_unlock(&setting_up);
}

/* Every op takes and gives any number of tensors of any types. */
static const char *name(const ort_op *op) { return tc_regions[op - ops].name; }
static size_t one_list(const ort_op *op) { return 1; }
static int any_type(const ort_op *op, size_t n) { return ORT_ANY_TYPE; }
static int variadic(const ort_op *op, size_t n) { return ORT_VARIADIC; }
static int default_memory(const ort_op *op, size_t n) { return ORT_DEFAULT_MEMORY; }
static int zero(const ort_op *op) { return 0; }
static int one(const ort_op *op) { return 1; }

static ort_status *create_domain(void) {
    void *created;
    TRY(ORT_CreateCustomOpDomain(TC_DOMAIN, &created));
    for (ort_op *op = ops; op < ops + REGION_COUNT; op++) {
        *op = (ort_op){
            .version = ORT_API_VERSION, .name = name, .provider = provider,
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

/* Where the machine or ONNX Runtime will not do, nothing is registered and the model runs its original nodes. */
ort_status *RegisterCustomOps(void *options, const ort_base *base) {
    ort_api api = base->get_api(ORT_API_VERSION);
    if (!api || has_obstacle(NULL, 0)) return NULL;
    pthread_mutex_lock(&setting_up);
    if (!ort) ort = api;
    ort_status *status = domain ? NULL : create_domain();
    pthread_mutex_unlock(&setting_up);
    return status ? status : ORT_AddCustomOpDomain(options, domain);
}

/* Whether the kernels cannot run on this machine, and if so why. */
int tc_onnx_obstacle(char *why, size_t size) { return has_obstacle(why, size); }

__attribute__((destructor)) static void unload(void) {
    if (domain) ORT_ReleaseCustomOpDomain(domain);
}
