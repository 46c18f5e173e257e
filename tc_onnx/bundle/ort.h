/* The part of ONNX Runtime's C interface that a bundle uses. ONNX Runtime's wheels ship no header, and its
 * interface only ever grows at the end, so positions in its tables are all that is needed. */
enum { ORT_API_VERSION = 17 }; /* the first with ParallelFor */
enum { ORT_FAIL = 1, ORT_INVALID_ARGUMENT = 2 };
enum { ORT_ARENA_ALLOCATOR = 1, ORT_DEFAULT_MEMORY = 0, ORT_ANY_TYPE = 0, ORT_VARIADIC = 2 };

typedef struct ort_status ort_status; /* NULL means success */
typedef void (*const *ort_api)(void);

typedef struct {
    ort_api (*get_api)(uint32_t version);
    const char *(*get_version)(void);
} ort_base;

#define ORT_FUNCTION(slot, result, ...) ((result(*)(__VA_ARGS__))ort[slot])
#define ORT_CreateStatus ORT_FUNCTION(0, ort_status *, int, const char *)
#define ORT_CreateCustomOpDomain ORT_FUNCTION(26, ort_status *, const char *, void **)
#define ORT_CustomOpDomain_Add ORT_FUNCTION(27, ort_status *, void *, const void *)
#define ORT_AddCustomOpDomain ORT_FUNCTION(28, ort_status *, void *, void *)
#define ORT_GetTensorMutableData ORT_FUNCTION(51, ort_status *, void *, void **)
#define ORT_GetTensorElementType ORT_FUNCTION(60, ort_status *, void *, int *)
#define ORT_GetDimensionsCount ORT_FUNCTION(61, ort_status *, void *, size_t *)
#define ORT_GetDimensions ORT_FUNCTION(62, ort_status *, void *, int64_t *, size_t)
#define ORT_GetTensorTypeAndShape ORT_FUNCTION(65, ort_status *, void *, void **)
#define ORT_CreateCpuMemoryInfo ORT_FUNCTION(69, ort_status *, int, int, void **)
#define ORT_AllocatorAlloc ORT_FUNCTION(75, ort_status *, void *, size_t, void **)
#define ORT_AllocatorFree ORT_FUNCTION(76, ort_status *, void *, void *)
#define ORT_KernelContext_GetInputCount ORT_FUNCTION(88, ort_status *, void *, size_t *)
#define ORT_KernelContext_GetInput ORT_FUNCTION(90, ort_status *, void *, size_t, void **)
#define ORT_KernelContext_GetOutput ORT_FUNCTION(91, ort_status *, void *, size_t, const int64_t *, size_t, void **)
#define ORT_ReleaseStatus ORT_FUNCTION(93, void, ort_status *)
#define ORT_ReleaseMemoryInfo ORT_FUNCTION(94, void, void *)
#define ORT_ReleaseTensorTypeAndShapeInfo ORT_FUNCTION(99, void, void *)
#define ORT_ReleaseCustomOpDomain ORT_FUNCTION(101, void, void *)
#define ORT_ReleaseAllocator ORT_FUNCTION(132, void, void *)
#define ORT_KernelContext_GetGPUComputeStream ORT_FUNCTION(193, ort_status *, void *, void **)
#define ORT_KernelContext_GetAllocator ORT_FUNCTION(253, ort_status *, void *, void *, void **)
#define ORT_KernelContext_ParallelFor \
    ORT_FUNCTION(274, ort_status *, void *, void (*)(void *, size_t), size_t, size_t, void *)

typedef struct ort_op ort_op;
struct ort_op {
    uint32_t version;
    void *create_v1;
    const char *(*name)(const ort_op *);
    const char *(*provider)(const ort_op *);
    int (*input_type)(const ort_op *, size_t);
    size_t (*input_count)(const ort_op *);
    int (*output_type)(const ort_op *, size_t);
    size_t (*output_count)(const ort_op *);
    void *compute_v1;
    void (*destroy)(void *state);
    int (*input_characteristic)(const ort_op *, size_t);
    int (*output_characteristic)(const ort_op *, size_t);
    int (*input_memory)(const ort_op *, size_t);
    int (*fewest_inputs)(const ort_op *);
    int (*inputs_are_homogeneous)(const ort_op *);
    int (*fewest_outputs)(const ort_op *);
    int (*outputs_are_homogeneous)(const ort_op *);
    ort_status *(*create)(const ort_op *, ort_api, const void *info, void **state);
    ort_status *(*compute)(void *state, void *context);
    void *optional[7];
};
