/* What the loop IR's operators and intrinsics mean on a GPU. It includes nothing, so NVRTC needs no toolkit. */
#define TC_INLINE static __device__ __forceinline__
#define TC_NAN __int_as_float(0x7fc00000)
#define TC_INFINITY __int_as_float(0x7f800000)

typedef unsigned short tc_bits; /* of a half or a bfloat16 */

template <typename T, int N> struct alignas(sizeof(T) * N) tc_vector { T lane[N]; };
template <typename Vector> TC_INLINE Vector &tc_at(const void *first) { return *(Vector *)first; }

/* Integers */
template <typename T> struct tc_unsigned { typedef unsigned type; };
template <> struct tc_unsigned<long long> { typedef unsigned long long type; };
template <> struct tc_unsigned<unsigned long long> { typedef unsigned long long type; };
#define TC_WRAPPING(name, symbol) template <typename T> TC_INLINE T tc_wrapping_##name(T a, T b) { \
    return (T)((typename tc_unsigned<T>::type)a symbol (typename tc_unsigned<T>::type)b); }
TC_WRAPPING(add, +) TC_WRAPPING(sub, -) TC_WRAPPING(mul, *) TC_WRAPPING(shift_left, <<)
template <typename T> TC_INLINE T tc_wrapping_neg(T a) { return tc_wrapping_sub<T>(0, a); }
template <typename T> TC_INLINE T tc_wrapping_abs(T a) { return a > 0 ? a : tc_wrapping_neg<T>(a); }
template <typename T> TC_INLINE T tc_trunc_div(T a, T b) { return b ? a / b : 0; }
template <typename T> TC_INLINE T tc_trunc_mod(T a, T b) { return b ? a % b : 0; }
TC_INLINE int tc_quotient(unsigned a, unsigned b) { return b ? a / b : 0; }
TC_INLINE int tc_rest(unsigned a, unsigned b) { return b ? a % b : 0; }

/* The larger and the smaller of two values keep a NaN. */
template <typename T> TC_INLINE T tc_max(T a, T b) { return a > b || a != a ? a : b; }
template <typename T> TC_INLINE T tc_min(T a, T b) { return a < b || a != a ? a : b; }
#if __CUDA_ARCH__ >= 800
template <> __device__ __forceinline__ float tc_max(float a, float b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
template <> __device__ __forceinline__ float tc_min(float a, float b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#endif

TC_INLINE float tc_quick_exp(float x) { float y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * 1.442695f)); return y; }

/* Narrow floats. Each conversion rounds to nearest. */
TC_INLINE float tc_from_half(tc_bits x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
TC_INLINE tc_bits tc_to_half(float x) { tc_bits y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
TC_INLINE float tc_from_bfloat16(tc_bits x) { return __uint_as_float((unsigned)x << 16); }
TC_INLINE tc_bits tc_to_bfloat16(float x) {
#if __CUDA_ARCH__ >= 800
    tc_bits y; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y;
#else
    unsigned bits = __float_as_uint(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}
TC_INLINE unsigned tc_to_tf32(float x) { unsigned y; asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(y) : "f"(x)); return y; }
TC_INLINE unsigned tc_pack(tc_bits low, tc_bits high) { unsigned y; asm("mov.b32 %0, {%1, %2};" : "=r"(y) : "h"(low), "h"(high)); return y; }
TC_INLINE tc_bits tc_unpack(unsigned pair, int half) { tc_bits y[2]; asm("mov.b32 {%0, %1}, %2;" : "=h"(y[0]), "=h"(y[1]) : "r"(pair)); return y[half]; }

/* Threads and blocks */
TC_INLINE int tc_thread_index() { return threadIdx.x; }
TC_INLINE int tc_block_index() { return blockIdx.x; }
TC_INLINE void tc_barrier() { __syncthreads(); }

/* Any thread may note any fault, and one of them stays. */
#define tc_fail(fault) *(volatile unsigned *)state = fault

/* The value of the lane whose number differs from this one's in the bits of `distance`. */
template <typename T> TC_INLINE T tc_shuffle(T value, int distance) { return (T)__shfl_xor_sync(~0u, +value, distance); }

/* Counts this block among a tile's. The last to arrive sees what the others wrote, and leaves the counter at 0. */
#define tc_arrive(is_last, tile, blocks) is_last = tc_count(&state[1 + (tile)], blocks)
TC_INLINE bool tc_count(unsigned *counter, unsigned blocks) {
    __threadfence();
    __syncthreads();
    bool is_last = false;
    if (threadIdx.x == 0) {
        is_last = atomicInc(counter, blocks - 1) == blocks - 1;
        __threadfence();
    }
    return __syncthreads_or(is_last);
}

TC_INLINE unsigned tc_shared_address(const void *place) { return (unsigned)__cvta_generic_to_shared(place); }

/* Sixteen bytes at once. The compiler takes some plain stores to shared memory apart, which then meet in its banks. */
template <typename Vector> TC_INLINE void tc_store_shared(void *first, Vector value) {
    uint4 v;
    memcpy(&v, &value, 16);
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" :: "r"(tc_shared_address(first)), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
}

/* Copies into registers, and asynchronous ones into shared memory. One that is not real reads nothing, and gives zeros. */
template <typename T> TC_INLINE void tc_fetch(T &to, const T *from, bool is_real) { to = is_real ? *from : T{}; }
template <typename T> TC_INLINE void tc_copy(T *to, const T *from, bool is_real) {
    unsigned address = tc_shared_address(to), bytes = is_real ? sizeof(T) : 0;
    size_t source = __cvta_generic_to_global(from);
    if (sizeof(T) == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(address), "l"(source), "r"(bytes) : "memory");
    else asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" :: "r"(address), "l"(source), "r"(bytes), "n"(sizeof(T)) : "memory");
}
TC_INLINE void tc_commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
#define tc_await_copies(groups_left) asm volatile("cp.async.wait_group %0;" :: "n"(groups_left) : "memory")

/* Tensor cores. Lanes 8n to 8n + 7 point at the lines of the nth of four 8x8 matrices. */
#define TC_LOAD_MATRICES(name, modifier) TC_INLINE void name(tc_vector<unsigned, 4> &to, const tc_bits *line) { \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
        : "=r"(to.lane[0]), "=r"(to.lane[1]), "=r"(to.lane[2]), "=r"(to.lane[3]) : "r"(tc_shared_address(line)) : "memory"); }
TC_LOAD_MATRICES(tc_load_matrices, "")
TC_LOAD_MATRICES(tc_load_transposed, ".trans")

/* A warp adds the product of a tile of 16 rows and one of 8 columns to its accumulators. */
#define TC_TILES float &c0, float &c1, float &c2, float &c3, unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1
#define TC_MULTIPLY(shape, type) asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 " \
    "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
    : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))
#define TC_MULTIPLY_8(a0, a1, b0) asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 " \
    "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
    : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(b0))
#if __CUDA_ARCH__ >= 800
TC_INLINE void tc_multiply_tf32(TC_TILES) { TC_MULTIPLY("m16n8k8", "tf32"); }
TC_INLINE void tc_multiply_bfloat16(TC_TILES) { TC_MULTIPLY("m16n8k16", "bf16"); }
TC_INLINE void tc_multiply_half(TC_TILES) { TC_MULTIPLY("m16n8k16", "f16"); }
#else
TC_INLINE void tc_multiply_half(TC_TILES) { TC_MULTIPLY_8(a0, a1, b0); TC_MULTIPLY_8(a2, a3, b1); }
#endif
