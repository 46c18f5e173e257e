/* Lends one pool and one workspace to all layers of a process, in turns. Follows runtime.h and pool.c. */
typedef int tc_layer(void *const *tensors, char *workspace, const tc_runtime *runtime);

/* All in one, since ctypes is slow to pass each argument. */
typedef struct {
    tc_layer *layer;
    size_t workspace_bytes, threads;
    void *tensors[];
} tc_request;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static tc_pool *shared_pool;
static char *shared_workspace;
static size_t room;

static void one_by_one(const tc_runtime *runtime, void (*task)(void *, size_t), size_t count, void *data) {
    (void)runtime;
    for (size_t n = 0; n < count; n++) task(data, n);
}

static const tc_runtime alone = {one_by_one, allocate, release};

/* A child has none of the pool's threads, and the fork may have come in the middle of a turn. */
static void start_afresh(void) {
    pthread_mutex_init(&turn, NULL);
    shared_pool = NULL;
    shared_workspace = NULL;
    room = 0;
}

__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, start_afresh); }

/* A caller that finds the pool busy does its own work, since the cores are taken anyway. */
static int call_alone(const tc_request *request) {
    char *workspace = allocate(&alone, request->workspace_bytes);
    int status = workspace ? request->layer(request->tensors, workspace, &alone) : TC_OUT_OF_MEMORY;
    release(&alone, workspace);
    return status;
}

int tc_call_layer(const tc_request *request) {
    if (pthread_mutex_trylock(&turn)) return call_alone(request);
    if (!shared_pool) shared_pool = tc_pool_create(request->threads);
    size_t bytes = request->workspace_bytes;
    if (room < bytes) {
        release(&alone, shared_workspace);
        shared_workspace = allocate(&alone, bytes);
        room = shared_workspace ? bytes : 0;
    }
    const tc_runtime *runtime = shared_pool ? &shared_pool->runtime : &alone;
    int status = room < bytes ? TC_OUT_OF_MEMORY : request->layer(request->tensors, shared_workspace, runtime);
    pthread_mutex_unlock(&turn);
    return status;
}
