/* The tables that describe a bundle's custom ops. They are generated. The device's header defines tc_kernel. */

/* A number that is at least 0, or ~n for the nth of those that each run works out from its inputs' shapes. */
typedef int64_t tc_number;

typedef struct {
    int element; /* ONNX's number for the type, or 0 for a constant, which needs no checking */
    size_t rank;
    const tc_number *shape;
} tc_type;

typedef struct {
    enum { TC_PORT, TC_WORKSPACE } area;
    tc_number at; /* among the op's inputs and then outputs, or in bytes */
} tc_place;

typedef struct {
    tc_kernel *kernel;
    const char *name;
    size_t arity;
    const tc_place *places;
    size_t size_count;
    const tc_number *sizes;
    tc_number blocks; /* on a GPU */
} tc_step;

typedef struct {
    size_t port, axis;
} tc_dimension;

/* The first numbers of a run are dimensions of its inputs, and `work_out` adds the others. */
enum { TC_SIZES_FIT, TC_SIZES_TOO_SMALL, TC_SIZES_TOO_LARGE, TC_SIZES_DISAGREE };
typedef struct {
    size_t given, count;
    const tc_dimension *dimensions;
    int (*work_out)(int64_t *numbers);
} tc_numbers;

typedef struct {
    const char *name;
    size_t inputs, outputs;
    const tc_type *ports;
    tc_number workspace;                    /* in bytes */
    struct { tc_number at, bytes; } zeroed; /* the part of it that must be 0 before the first step */
    size_t step_count;
    const tc_step *steps;
    tc_numbers numbers;
} tc_region;

static inline int64_t tc_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tc_max(int64_t a, int64_t b) { return a > b ? a : b; }
