/* A small thread pool that runs kernels outside ONNX Runtime. It deals out tasks as ONNX Runtime's does: each
 * thread starts on its own contiguous share, then helps with the others. One caller at a time. Follows runtime.h. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

enum { CACHE_LINE = 64, SPINS_BEFORE_YIELD = 1 << 10, SPINS_BEFORE_SLEEP = 1 << 16 };

typedef struct tc_pool tc_pool;

typedef struct {
    _Alignas(CACHE_LINE) atomic_size_t next;
    size_t end;
    tc_pool *pool;
    pthread_t thread;
} tc_share;

struct tc_pool {
    tc_runtime runtime;
    void (*task)(void *, size_t);
    void *data;
    size_t threads;
    atomic_int stopping;
    atomic_size_t round, busy;
    atomic_int is_open; /* a thread that comes too late for a round stays out, and is not waited for */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    tc_share shares[];
};

/* The thread that is waited for may be queued on this very core. */
static void relax(unsigned spins) {
    if (spins % SPINS_BEFORE_YIELD == SPINS_BEFORE_YIELD - 1) sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static void *allocate(const tc_runtime *runtime, size_t bytes) {
    (void)runtime;
    return aligned_alloc(CACHE_LINE, (bytes / CACHE_LINE + 1) * CACHE_LINE);
}

static void release(const tc_runtime *runtime, void *memory) {
    (void)runtime;
    free(memory);
}

static void work(tc_pool *pool, size_t home) {
    for (size_t step = 0; step < pool->threads; step++) {
        tc_share *share = &pool->shares[(home + step) % pool->threads];
        for (size_t n; (n = share->next++) < share->end;) pool->task(pool->data, n);
    }
}

static void *serve(void *argument) {
    tc_share *share = argument;
    tc_pool *pool = share->pool;
    for (size_t seen = 0;;) {
        for (unsigned spins = 0; spins < SPINS_BEFORE_SLEEP && pool->round == seen; spins++) relax(spins);
        if (pool->round == seen) {
            pthread_mutex_lock(&pool->lock);
            while (pool->round == seen) pthread_cond_wait(&pool->wake, &pool->lock);
            pthread_mutex_unlock(&pool->lock);
        }
        seen = pool->round;
        if (pool->stopping) return NULL;
        pool->busy++;
        if (pool->is_open) work(pool, share - pool->shares);
        pool->busy--;
    }
}

static void start_round(tc_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->round++;
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void parallel_for(const tc_runtime *runtime, void (*task)(void *, size_t), size_t count, void *data) {
    tc_pool *pool = (tc_pool *)runtime;
    pool->task = task;
    pool->data = data;
    for (size_t n = 0; n < pool->threads; n++) {
        pool->shares[n].next = n * count / pool->threads;
        pool->shares[n].end = (n + 1) * count / pool->threads;
    }
    pool->is_open = 1;
    start_round(pool);
    work(pool, 0);
    pool->is_open = 0;
    for (unsigned spins = 0; pool->busy; spins++) relax(spins);
}

/* The pool has fewer threads than asked for if the system refuses some. */
tc_pool *tc_pool_create(size_t threads) {
    tc_pool *pool = allocate(NULL, sizeof(tc_pool) + threads * sizeof(tc_share));
    if (!pool) return NULL;
    *pool = (tc_pool){.runtime = {parallel_for, allocate, release}, .threads = 1};
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (; pool->threads < threads; pool->threads++) {
        tc_share *share = &pool->shares[pool->threads];
        share->pool = pool;
        if (pthread_create(&share->thread, NULL, serve, share)) break;
    }
    return pool;
}

void tc_pool_destroy(tc_pool *pool) {
    pool->stopping = 1;
    start_round(pool);
    for (size_t n = 1; n < pool->threads; n++) pthread_join(pool->shares[n].thread, NULL);
    free(pool);
}

/* Calls a kernel once for each row of `arity` tensors. Gives the seconds that took, or a fault negated. */
double tc_pool_run(tc_pool *pool, tc_kernel *kernel, void *const *rows, size_t count, size_t arity, const int64_t *sizes) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (size_t n = 0; n < count; n++) {
        int status = kernel(rows + n * arity, sizes, &pool->runtime);
        if (status) return -status;
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}
