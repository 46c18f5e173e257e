/* `driver LIBRARY KERNEL` runs one call on one thread. Standard input has the numbers of sizes, tensors and inputs,
   the sizes, each tensor's bytes, and then the tensors. The outputs go to standard output. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void parallel_for(const tc_runtime *runtime, void (*task)(void *, size_t), size_t count, void *data) {
    while (count--) task(data, count);
}
static void *allocate(const tc_runtime *runtime, size_t bytes) { return aligned_alloc(64, bytes / 64 * 64 + 64); }
static void release(const tc_runtime *runtime, void *memory) { free(memory); }

static void require(int condition, const char *otherwise) {
    if (condition) return;
    fprintf(stderr, "%s\n", otherwise);
    exit(1);
}

/* What is read ends at a forbidden page. */
static void *take(size_t bytes) {
    size_t page = sysconf(_SC_PAGESIZE), room = (bytes + page - 1) / page * page;
    char *memory = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED && !mprotect(memory + room, page, PROT_NONE), "no memory");
    require(fread(memory + room - bytes, 1, bytes, stdin) == bytes, "the input is short");
    return memory + room - bytes;
}

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    tc_kernel *kernel = library ? (tc_kernel *)dlsym(library, argv[2]) : NULL;
    require(kernel != NULL, dlerror());
    const struct { int64_t sizes, tensors, inputs; } *count = take(sizeof *count);
    const int64_t *sizes = take(count->sizes * sizeof *sizes), *bytes = take(count->tensors * sizeof *bytes);
    void *tensors[count->tensors];
    for (int n = 0; n < count->tensors; n++) tensors[n] = take(bytes[n]);
    int status = kernel(tensors, sizes, &(tc_runtime){parallel_for, allocate, release});
    for (int n = count->inputs; n < count->tensors; n++) fwrite(tensors[n], 1, bytes[n], stdout);
    return status;
}
