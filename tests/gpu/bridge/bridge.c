/* Gives a bundle's library a patched copy of ONNX Runtime's interface, in which its ops meet a stream and device
 * memory, and registers those ops with the CPU provider. */
enum { SLOT_COUNT = 275 }; /* as far as a bundle reads */
enum { ADD_OP = 27, GET_DATA = 51, GET_OUTPUT = 91, GET_STREAM = 193 };

typedef struct {
    ort_op outer;
    const ort_op *inner;
} wrapper;

static void (*patched[SLOT_COUNT])(void);

/* For the session that this thread opens next. */
static _Thread_local char next_library[4096];
static _Thread_local settings next_settings;

static _Thread_local lane *running;

/* What the op sees. */

static ort_status *get_stream(void *context, void **stream) {
    *stream = running->stream;
    return NULL;
}

static ort_status *get_output(void *context, size_t n, const int64_t *shape, size_t rank, void **value) {
    REQUIRE(n < running->node->outputs, "the op asks for an output that its node lacks");
    TRY(ORT_KernelContext_GetOutput(context, n, shape, rank, value));
    return place(running, &running->ports[running->node->inputs + n], *value);
}

static ort_status *get_data(void *value, void **data) {
    for (port *port = running->ports; port < running->ports + running->node->inputs + running->node->outputs; port++)
        if (port->value == value) {
            *data = (void *)port->address;
            return NULL;
        }
    return ORT_CreateStatus(ORT_FAIL, "the op asks for a tensor that is not its own");
}

/* What ONNX Runtime sees. */

static const char *name(const ort_op *op) { return ((const wrapper *)op)->inner->name(((const wrapper *)op)->inner); }
static const char *on_cpu(const ort_op *op) { return NULL; }

static ort_status *create(const ort_op *op, ort_api api, const void *info, void **state) {
    size_t inputs, outputs;
    void *context, *value;
    int device;
    TRY(ORT_KernelInfo_GetInputCount(info, &inputs));
    TRY(ORT_KernelInfo_GetOutputCount(info, &outputs));
    CALL(cuDeviceGet, &device, next_settings.device);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    node *node = *state = malloc(sizeof *node + inputs * sizeof *node->is_constant);
    *node = (struct node){
        ((const wrapper *)op)->inner, NULL, context, next_settings, inputs, outputs, PTHREAD_MUTEX_INITIALIZER,
    };
    for (size_t n = 0; n < inputs; n++)
        TRY(ORT_KernelInfoGetConstantInput_tensor(info, n, &node->is_constant[n], &value));
    return node->op->create(node->op, patched, info, &node->state);
}

static lane *take_lane(node *node) {
    pthread_mutex_lock(&node->lock);
    lane *lane = node->idle;
    if (lane) node->idle = lane->next;
    pthread_mutex_unlock(&node->lock);
    if (!lane) lane = calloc(1, sizeof *lane + (node->inputs + node->outputs) * sizeof(port));
    lane->node = node;
    for (size_t n = 0; n < node->inputs + node->outputs; n++) lane->ports[n].value = NULL;
    return lane;
}

static void give_back(lane *lane) {
    pthread_mutex_lock(&lane->node->lock);
    lane->next = lane->node->idle;
    lane->node->idle = lane;
    pthread_mutex_unlock(&lane->node->lock);
}

static ort_status *compute(void *state, void *context) {
    node *node = state;
    void *popped;
    CALL(cuCtxPushCurrent_v2, node->context);
    ort_status *status = run(running = take_lane(node), context);
    (status ? discard : give_back)(running);
    cuda.cuCtxPopCurrent_v2(&popped);
    return status;
}

/* The CUDA provider makes no context current for destroying a node. */
static void destroy(void *state) {
    node *node = state;
    void *popped;
    cuda.cuCtxPushCurrent_v2(node->context);
    while (node->idle) discard(take_lane(node));
    cuda.cuCtxPopCurrent_v2(&popped);
    node->op->destroy(node->state);
    free(node);
}

static ort_status *add_op(void *domain, const ort_op *op) {
    const char *provider = op->provider(op);
    REQUIRE(provider && !strcmp(provider, "CUDAExecutionProvider"), "the bridge takes only CUDA ops");
    wrapper *wrapped = malloc(sizeof *wrapped); /* it lives as long as the library, which stays loaded */
    *wrapped = (wrapper){*op, op};
    wrapped->outer.name = name;
    wrapped->outer.provider = on_cpu;
    wrapped->outer.create = create;
    wrapped->outer.compute = compute;
    wrapped->outer.destroy = destroy;
    return ORT_CustomOpDomain_Add(domain, wrapped);
}

static ort_api get_patched_api(uint32_t version) { return version == ORT_API_VERSION ? patched : NULL; }

static ort_status *set_up(ort_api api) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    ort = api;
#define FIND(name, ...) REQUIRE(driver && (cuda.name = dlsym(driver, #name)), "the driver lacks " #name);
    BRIDGE_FUNCTIONS(FIND)
    memcpy(patched, ort, sizeof patched);
    patched[ADD_OP] = (void (*)(void))add_op;
    patched[GET_DATA] = (void (*)(void))get_data;
    patched[GET_OUTPUT] = (void (*)(void))get_output;
    patched[GET_STREAM] = (void (*)(void))get_stream;
    return NULL;
}

ort_status *RegisterCustomOps(void *options, const ort_base *base) {
    if (!patched[0]) TRY(set_up(base->get_api(ORT_API_VERSION)));
    void *library = dlopen(next_library, RTLD_NOW);
    REQUIRE(library, dlerror());
    ort_status *(*register_ops)(void *, const ort_base *) = dlsym(library, "RegisterCustomOps");
    return register_ops(options, &(ort_base){get_patched_api, base->get_version});
}

void configure(const char *library, int device, int captures, int skew) {
    snprintf(next_library, sizeof next_library, "%s", library);
    next_settings = (settings){device, captures, skew};
}

double take_gpu_seconds(void) {
    double seconds = gpu_seconds;
    gpu_seconds = 0;
    return seconds;
}

int replay_last_op(void) {
    void *popped;
    int error = cuda.cuCtxPushCurrent_v2(running->node->context);
    if (error) return error;
    error = cuda.cuGraphLaunch(running->graph, NULL);
    cuda.cuCtxPopCurrent_v2(&popped);
    return error;
}
