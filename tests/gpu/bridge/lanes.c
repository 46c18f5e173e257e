/* One run of a node on the GPU. Runs that overlap use different lanes, and a lane keeps its addresses for replays. */
enum { MOST_RANK = 16, POISON = 0xFF };

typedef struct {
    int device, captures, skew;
} settings;

typedef struct {
    void *value;
    uint64_t address;
    size_t bytes, rank;
    int64_t shape[MOST_RANK];
} port;

typedef struct node node;

typedef struct lane {
    struct lane *next;
    node *node;
    void *stream, *graph, *start, *end;
    size_t runs;
    port ports[]; /* the inputs, and then the outputs, of which the last is the workspace */
} lane;

struct node {
    const ort_op *op;
    void *state, *context;
    settings settings;
    size_t inputs, outputs;
    pthread_mutex_t lock;
    lane *idle;
    int is_constant[];
};

static _Thread_local double gpu_seconds;

static ort_status *measure(port *port, size_t *bytes) {
    static const char sizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 0, 0, 2}; /* by ONNX's number for a type */
    void *info;
    int element;
    TRY(ORT_GetTensorTypeAndShape(port->value, &info));
    int fits = !ORT_GetTensorElementType(info, &element) && element < sizeof sizes && sizes[element]
        && !ORT_GetDimensionsCount(info, &port->rank) && port->rank <= MOST_RANK
        && !ORT_GetDimensions(info, port->shape, port->rank);
    ORT_ReleaseTensorTypeAndShapeInfo(info);
    REQUIRE(fits, "the bridge cannot copy a tensor of this type or rank");
    *bytes = sizes[element];
    for (size_t axis = 0; axis < port->rank; axis++) *bytes *= port->shape[axis];
    return NULL;
}

/* Memory from ONNX Runtime holds whatever was there before. */
static ort_status *poison(lane *lane, port *port) {
    if (port->address) CALL(cuMemsetD8Async, port->address, POISON, port->bytes, lane->stream);
    return NULL;
}

static ort_status *place(lane *lane, port *port, void *value) {
    size_t bytes;
    port->value = value;
    TRY(measure(port, &bytes));
    REQUIRE(!lane->runs || bytes == port->bytes, "the bridge cannot resize a tensor");
    if (lane->runs || !bytes) return NULL;
    CALL(cuMemAlloc_v2, &port->address, lane->node->settings.skew + bytes);
    port->address += lane->node->settings.skew;
    port->bytes = bytes;
    return poison(lane, port);
}

static ort_status *copy_in(lane *lane, void *context) {
    for (size_t n = 0; n < lane->node->inputs; n++) {
        port *port = &lane->ports[n];
        void *value, *host;
        TRY(ORT_KernelContext_GetInput(context, n, &value));
        TRY(place(lane, port, value));
        TRY(ORT_GetTensorMutableData(value, &host));
        if (port->bytes && !(lane->runs && lane->node->is_constant[n]))
            CALL(cuMemcpyHtoDAsync_v2, port->address, host, port->bytes, lane->stream);
    }
    for (size_t n = 0; n < lane->node->outputs; n++) TRY(poison(lane, &lane->ports[lane->node->inputs + n]));
    return NULL;
}

/* A replay has not asked for the outputs, so they are asked for again. */
static ort_status *copy_out(lane *lane, void *context) {
    for (size_t n = 0; n < lane->node->outputs; n++) {
        port *port = &lane->ports[lane->node->inputs + n];
        void *value, *host;
        TRY(ORT_KernelContext_GetOutput(context, n, port->shape, port->rank, &value));
        TRY(ORT_GetTensorMutableData(value, &host));
        if (port->bytes && n + 1 < lane->node->outputs)
            CALL(cuMemcpyDtoHAsync_v2, host, port->address, port->bytes, lane->stream);
    }
    CALL(cuStreamSynchronize, lane->stream);
    return NULL;
}

static ort_status *capture(lane *lane, void *context) {
    void *graph = NULL;
    CALL(cuStreamBeginCapture_v2, lane->stream, CUDA_CAPTURE_GLOBALLY);
    ort_status *status = lane->node->op->compute(lane->node->state, context);
    int error = cuda.cuStreamEndCapture(lane->stream, &graph);
    if (!status && !error) error = cuda.cuGraphInstantiateWithFlags(&lane->graph, graph, 0);
    if (graph) cuda.cuGraphDestroy(graph);
    return status || !error ? status : driver_failure("capture", error);
}

static ort_status *run(lane *lane, void *context) {
    float milliseconds;
    if (!lane->runs) {
        CALL(cuStreamCreate, &lane->stream, CUDA_NON_BLOCKING);
        CALL(cuEventCreate, &lane->start, 0);
        CALL(cuEventCreate, &lane->end, 0);
    }
    TRY(copy_in(lane, context));
    if (lane->node->settings.captures && lane->runs == 1) TRY(capture(lane, context));
    CALL(cuEventRecord, lane->start, lane->stream);
    if (lane->graph) CALL(cuGraphLaunch, lane->graph, lane->stream);
    else TRY(lane->node->op->compute(lane->node->state, context));
    CALL(cuEventRecord, lane->end, lane->stream);
    TRY(copy_out(lane, context));
    CALL(cuEventElapsedTime_v2, &milliseconds, lane->start, lane->end);
    gpu_seconds += milliseconds / 1e3;
    lane->runs++;
    return NULL;
}

static void discard(lane *lane) {
    if (lane->stream) cuda.cuStreamSynchronize(lane->stream);
    for (port *port = lane->ports; port < lane->ports + lane->node->inputs + lane->node->outputs; port++)
        if (port->address) cuda.cuMemFree_v2(port->address - lane->node->settings.skew);
    if (lane->graph) cuda.cuGraphExecDestroy(lane->graph);
    if (lane->start) cuda.cuEventDestroy_v2(lane->start);
    if (lane->end) cuda.cuEventDestroy_v2(lane->end);
    if (lane->stream) cuda.cuStreamDestroy_v2(lane->stream);
    free(lane);
}
