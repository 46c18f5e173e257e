/* The tables that describe a bundle's custom ops. They are generated. The device's header defines tc_kernel. */
typedef struct {
    int element; /* ONNX's number for the type, or 0 for a constant, which needs no checking */
    size_t rank;
    const int64_t *shape;
} tc_type;

typedef struct {
    enum { TC_PORT, TC_WORKSPACE } area;
    size_t at; /* among the op's inputs and then outputs, or in bytes */
} tc_place;

typedef struct {
    tc_kernel *kernel;
    const char *name;
    size_t arity;
    const tc_place *places;
} tc_step;

typedef struct {
    const char *name;
    size_t inputs, outputs;
    const tc_type *ports;
    size_t workspace;                    /* in bytes */
    struct { size_t at, bytes; } zeroed; /* the part of it that must be 0 before the first step */
    size_t step_count;
    const tc_step *steps;
} tc_region;
