/* What a kernel gets from its caller. */
#include <stddef.h>
#include <stdint.h>

enum { TC_OK, TC_INDEX_OUT_OF_RANGE, TC_DIVISION_BY_ZERO, TC_OUT_OF_MEMORY };

typedef struct tc_runtime tc_runtime;
struct tc_runtime {
    /* Calls task(data, n) for each n below count, on any threads, and returns when all have. */
    void (*parallel_for)(const tc_runtime *, void (*task)(void *data, size_t n), size_t count, void *data);
    void *(*allocate)(const tc_runtime *, size_t bytes);
    void (*release)(const tc_runtime *, void *memory);
};

/* Takes the inputs followed by the outputs, and the value of each size variable. Returns TC_OK or a fault. */
typedef int tc_kernel(void *const *tensors, const int64_t *sizes, const tc_runtime *runtime);
