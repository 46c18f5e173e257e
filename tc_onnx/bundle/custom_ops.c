/* Registers each region as a custom op. It follows ort.h and the generated tables, which define TC_DOMAIN and
 * tc_regions. Calls may overlap, since each has a workspace of its own. */
#include <pthread.h>
#include <stdio.h>

#define TRY(call) do { ort_status *failure = (call); if (failure) return failure; } while (0)

enum { REGION_COUNT = sizeof tc_regions / sizeof *tc_regions, LONGEST_MESSAGE = 512 };

/* One run of one op. */
typedef struct {
    const tc_region *region;
    void *context, **ports;
    int64_t *numbers;
} op_run;

/* The device's file follows this one, and defines these. */
static int has_obstacle(char *why, size_t size);
static const char *provider(const ort_op *op);
static ort_status *start(void); /* before the first node is created */
static void stop(void);         /* after the last is destroyed */
static ort_status *run(const op_run *call);

static ort_api ort;
static ort_op ops[REGION_COUNT];
static void *domain;
static size_t live_nodes;
static pthread_mutex_t setting_up = PTHREAD_MUTEX_INITIALIZER;

static int succeeded(ort_status *status) {
    if (status) ORT_ReleaseStatus(status);
    return !status;
}

static int64_t value_of(tc_number number, const op_run *call) { return number < 0 ? call->numbers[~number] : number; }

static ort_status *misfit(const op_run *call, const char *how) {
    char message[LONGEST_MESSAGE];
    snprintf(message, sizeof message, "the inputs of %s %s", call->region->name, how);
    return ORT_CreateStatus(ORT_INVALID_ARGUMENT, message);
}

static ort_status *get_input(const op_run *call, size_t n, void **value) {
    TRY(ORT_KernelContext_GetInput(call->context, n, value));
    return *value ? NULL : ORT_CreateStatus(ORT_FAIL, "the model does not belong to this library");
}

static ort_status *read_shape(const op_run *call, size_t n, int64_t *shape) {
    const tc_type *expected = &call->region->ports[n];
    void *value, *info;
    int element;
    size_t rank;
    TRY(get_input(call, n, &value));
    TRY(ORT_GetTensorTypeAndShape(value, &info));
    int fits = succeeded(ORT_GetTensorElementType(info, &element)) && element == expected->element
        && succeeded(ORT_GetDimensionsCount(info, &rank)) && rank == expected->rank
        && succeeded(ORT_GetDimensions(info, shape, rank));
    ORT_ReleaseTensorTypeAndShapeInfo(info);
    return fits ? NULL : misfit(call, "differ in type or rank from those that the bundle was built for");
}

static ort_status *work_out_numbers(const op_run *call) {
    const tc_numbers *numbers = &call->region->numbers;
    for (size_t n = 0; n < numbers->given; n++) {
        tc_dimension source = numbers->dimensions[n];
        int64_t shape[call->region->ports[source.port].rank];
        TRY(read_shape(call, source.port, shape));
        call->numbers[n] = shape[source.axis];
    }
    int verdict = numbers->work_out(call->numbers);
    if (verdict == TC_SIZES_TOO_SMALL) return misfit(call, "are too small: a result would have a negative size");
    if (verdict == TC_SIZES_DISAGREE)
        return misfit(call, "disagree: they do not broadcast, do not suit a layer, or give a Reshape a 0 to copy");
    if (verdict == TC_SIZES_TOO_LARGE)
        return misfit(call, "are too large: an open size must be below 2^31, as must an open tensor's count on a GPU");
    return NULL;
}

static ort_status *find_input(const op_run *call, size_t n, void **value) {
    const tc_type *type = &call->region->ports[n];
    int64_t shape[type->rank + 1];
    if (type->element) TRY(read_shape(call, n, shape));
    for (size_t axis = 0; axis < type->rank; axis++)
        if (shape[axis] != value_of(type->shape[axis], call))
            return misfit(call, "disagree with each other, or with the shape that the bundle was built for");
    return get_input(call, n, value);
}

static ort_status *make_output(const op_run *call, size_t n, void **value) {
    const tc_type *type = &call->region->ports[n];
    int64_t shape[type->rank + 1];
    for (size_t axis = 0; axis < type->rank; axis++) shape[axis] = value_of(type->shape[axis], call);
    TRY(ORT_KernelContext_GetOutput(call->context, n - call->region->inputs, shape, type->rank, value));
    return *value ? NULL : ORT_CreateStatus(ORT_FAIL, "the model does not belong to this library");
}

static void find_arguments(const op_run *call, const tc_step *step, char *workspace, void **tensors, int64_t *sizes) {
    for (size_t n = 0; n < step->arity; n++) {
        tc_place place = step->places[n];
        tensors[n] = place.area == TC_PORT ? call->ports[place.at] : workspace + value_of(place.at, call);
    }
    for (size_t n = 0; n < step->size_count; n++) sizes[n] = value_of(step->sizes[n], call);
}

static ort_status *compute(void *state, void *context) {
    const tc_region *region = state;
    void *ports[region->inputs + region->outputs], *value;
    int64_t numbers[region->numbers.count + 1];
    op_run call = {region, context, ports, numbers};
    size_t inputs;
    TRY(ORT_KernelContext_GetInputCount(context, &inputs));
    if (inputs != region->inputs) return ORT_CreateStatus(ORT_FAIL, "the model does not belong to this library");
    TRY(work_out_numbers(&call));
    for (size_t n = 0; n < inputs + region->outputs; n++) {
        TRY(n < inputs ? find_input(&call, n, &value) : make_output(&call, n, &value));
        TRY(ORT_GetTensorMutableData(value, &ports[n]));
    }
    return run(&call);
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
