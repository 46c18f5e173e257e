/* Vectors of TC_LANES floats. The few instructions that C cannot spell are named here. */
typedef float tc_floats __attribute__((vector_size(4 * TC_LANES)));
typedef int32_t tc_ints __attribute__((vector_size(4 * TC_LANES)));
typedef float tc_unaligned __attribute__((vector_size(4 * TC_LANES), aligned(4), may_alias));
typedef union { float value; uint32_t bits; } tc_word;

#define TC_INLINE static inline __attribute__((always_inline, unused))

TC_INLINE int64_t tc_min(int64_t a, int64_t b) { return a < b ? a : b; }
TC_INLINE int64_t tc_max(int64_t a, int64_t b) { return a > b ? a : b; }

TC_INLINE tc_floats tc_splat(float x) { return x - (tc_floats){0}; }
TC_INLINE tc_ints tc_splat_int(int32_t x) { return x - (tc_ints){0}; }
TC_INLINE tc_floats tc_load(const float *from) { return *(const tc_unaligned *)from; }
TC_INLINE void tc_store(float *to, tc_floats x) { *(tc_unaligned *)to = x; }

TC_INLINE void tc_prefetch(const float *base, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + sizeof(float) * offset), 0, 2);
}
TC_INLINE void tc_prefetch_urgent(const float *base, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + sizeof(float) * offset), 0, 3);
}

/* `condition ? base + offset : other`, with no branch to mispredict. */
TC_INLINE uintptr_t tc_either(_Bool condition, const float *base, int64_t offset, const float *other) {
    return (uintptr_t)other + (((uintptr_t)base - (uintptr_t)other + sizeof(float) * offset) & -(uintptr_t)condition);
}

TC_INLINE tc_ints tc_blend_int(tc_ints mask, tc_ints a, tc_ints b) { return (mask & a) | (~mask & b); }
TC_INLINE tc_floats tc_blend(tc_ints mask, tc_floats a, tc_floats b) {
    return (tc_floats)tc_blend_int(mask, (tc_ints)a, (tc_ints)b);
}

#if defined(__AVX2__) && defined(__FMA__) && TC_LANES * 32 <= (defined(__AVX512F__) ? 512 : 256)
#ifdef __clang__
#define TC_SOURCE "v" /* given the choice, clang always goes through memory */
#else
#define TC_SOURCE "vm"
#endif
TC_INLINE tc_floats tc_accumulate(tc_floats a, tc_floats b, tc_floats c) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), TC_SOURCE(b));
    return c;
}
TC_INLINE tc_floats tc_fma(tc_floats a, tc_floats b, tc_floats c) {
    __asm__("vfmadd213ps %2, %1, %0" : "+v"(a) : "v"(b), TC_SOURCE(c));
    return a;
}
TC_INLINE tc_floats tc_greater(tc_floats a, tc_floats b) {
    __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), TC_SOURCE(b));
    return a;
}
TC_INLINE tc_floats tc_lesser(tc_floats a, tc_floats b) {
    __asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), TC_SOURCE(b));
    return a;
}
TC_INLINE tc_floats tc_sqrt(tc_floats a) {
    __asm__("vsqrtps %1, %0" : "=v"(a) : "v"(a));
    return a;
}
#elif defined(__aarch64__) && TC_LANES == 4
TC_INLINE tc_floats tc_fma(tc_floats a, tc_floats b, tc_floats c) {
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
}
TC_INLINE _Bool tc_is_known_splat(tc_floats a) {
    tc_word w = {a[0]}, x = {a[1]}, y = {a[2]}, z = {a[3]};
    uint32_t unlike = (w.bits ^ x.bits) | (w.bits ^ y.bits) | (w.bits ^ z.bits);
    return __builtin_constant_p(unlike) && !unlike;
}
/* Multiplying by a lane spares the broadcast. The intrinsic would too, but gcc then moves accumulators about. */
TC_INLINE tc_floats tc_accumulate(tc_floats a, tc_floats b, tc_floats c) {
    if (!tc_is_known_splat(a)) return tc_fma(a, b, c);
    __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(c) : "w"(b), "w"(a[0]));
    return c;
}
/* These give b if either is NaN. fmax and fmin give the NaN, which is the same where a is known to be none. */
TC_INLINE _Bool tc_is_known_number(tc_floats a) {
    float sum = a[0] + a[1] + a[2] + a[3];
    return __builtin_constant_p(sum) && sum == sum;
}
TC_INLINE tc_floats tc_greater(tc_floats a, tc_floats b) {
    if (!tc_is_known_number(a)) return tc_blend(a > b, a, b);
    __asm__("fmax %0.4s, %1.4s, %2.4s" : "=w"(b) : "w"(a), "w"(b));
    return b;
}
TC_INLINE tc_floats tc_lesser(tc_floats a, tc_floats b) {
    if (!tc_is_known_number(a)) return tc_blend(a < b, a, b);
    __asm__("fmin %0.4s, %1.4s, %2.4s" : "=w"(b) : "w"(a), "w"(b));
    return b;
}
TC_INLINE tc_floats tc_sqrt(tc_floats a) {
    __asm__("fsqrt %0.4s, %1.4s" : "=w"(a) : "w"(a));
    return a;
}
#else
#if defined(__FP_FAST_FMAF) || defined(__clang__)
#define TC_FUSED TC_INLINE
#else
#define TC_FUSED static __attribute__((noinline, unused)) /* each lane is a call, and copies are slow to compile */
#endif
TC_FUSED tc_floats tc_fma(tc_floats a, tc_floats b, tc_floats c) {
    for (int n = 0; n < TC_LANES; n++) c[n] = __builtin_fmaf(a[n], b[n], c[n]);
    return c;
}
TC_INLINE tc_floats tc_accumulate(tc_floats a, tc_floats b, tc_floats c) { return tc_fma(a, b, c); }
TC_INLINE tc_floats tc_greater(tc_floats a, tc_floats b) { return tc_blend(a > b, a, b); }
TC_INLINE tc_floats tc_lesser(tc_floats a, tc_floats b) { return tc_blend(a < b, a, b); }
TC_INLINE tc_floats tc_sqrt(tc_floats a) {
    for (int n = 0; n < TC_LANES; n++) a[n] = __builtin_sqrtf(a[n]);
    return a;
}
#endif

#ifdef __clang__
#define tc_shuffle __builtin_shufflevector
#else
#define tc_shuffle(a, b, ...) __builtin_shuffle(a, b, (tc_ints){__VA_ARGS__})
#endif

/* Four floats from each of several places. */
TC_INLINE tc_floats tc_load_quads(const float *from, int64_t stride) {
    tc_floats x;
#if (defined(__AVX512F__) && TC_LANES == 16) || (defined(__AVX2__) && TC_LANES == 8)
#define TC_QUAD(n) "m"(*(const float (*)[4])(from + n * stride))
#if TC_LANES == 8
    __asm__("vbroadcastf128 %1, %0" : "=x"(x) : TC_QUAD(0));
    __asm__("vinsertf128 $1, %1, %0, %0" : "+x"(x) : TC_QUAD(1));
#else
    __asm__("vbroadcastf32x4 %1, %0" : "=v"(x) : TC_QUAD(0));
    __asm__("vinsertf32x4 $1, %1, %0, %0" : "+v"(x) : TC_QUAD(1));
    __asm__("vinsertf32x4 $2, %1, %0, %0" : "+v"(x) : TC_QUAD(2));
    __asm__("vinsertf32x4 $3, %1, %0, %0" : "+v"(x) : TC_QUAD(3));
#endif
#else
    for (int n = 0; n < TC_LANES / 4; n++) __builtin_memcpy((float *)&x + 4 * n, from + n * stride, 4 * sizeof(float));
#endif
    return x;
}

/* The end of a row. Lanes from `count` on touch no memory. */
TC_INLINE tc_ints tc_first_lanes_int(int64_t count) {
    tc_ints numbers;
    for (int n = 0; n < TC_LANES; n++) numbers[n] = n;
    return numbers < tc_splat_int(count);
}
#if defined(__AVX512F__) && TC_LANES == 16
TC_INLINE tc_floats tc_load_first(const float *from, int64_t count) {
    return __builtin_ia32_loadups512_mask(from, (tc_floats){0}, (1u << count) - 1);
}
TC_INLINE void tc_store_first(float *to, tc_floats x, int64_t count) {
    __builtin_ia32_storeups512_mask(to, x, (1u << count) - 1);
}
#elif defined(__AVX2__) && TC_LANES == 8
TC_INLINE tc_floats tc_load_first(const float *from, int64_t count) {
    return __builtin_ia32_maskloadps256((const tc_floats *)from, tc_first_lanes_int(count));
}
TC_INLINE void tc_store_first(float *to, tc_floats x, int64_t count) {
    __builtin_ia32_maskstoreps256((tc_floats *)to, tc_first_lanes_int(count), x);
}
#else
TC_INLINE tc_floats tc_load_first(const float *from, int64_t count) {
    tc_floats x = {0};
#pragma GCC unroll 4 /* or the vector goes through memory */
    for (int n = 0; n < TC_LANES; n++)
        if (n < count) x[n] = from[n];
    return x;
}
TC_INLINE void tc_store_first(float *to, tc_floats x, int64_t count) {
#pragma GCC unroll 4
    for (int n = 0; n < TC_LANES; n++)
        if (n < count) to[n] = x[n];
}
#endif

/* A half or a bfloat16 is kept as its bits. Narrowing rounds to nearest, ties to even, and keeps NaN. */
#define TC_SCALAR static __attribute__((const, noinline, unused)) /* a copy for each lane is slow to compile */

TC_SCALAR float tc_from_bfloat16(uint16_t x) { return (tc_word){.bits = (uint32_t)x << 16}.value; }
TC_SCALAR uint16_t tc_to_bfloat16(float x) {
    uint32_t bits = (tc_word){x}.bits;
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

TC_SCALAR float tc_from_half(uint16_t x) {
    uint32_t size = x & 0x7fff, rebias = size < 0x7c00 ? 127 - 15 : 255 - 31;
    tc_word wide = size < 0x400 ? (tc_word){size * 0x1p-24f} : (tc_word){.bits = (size << 13) + (rebias << 23)};
    return (tc_word){.bits = (uint32_t)(x & 0x8000) << 16 | wide.bits}.value;
}
TC_SCALAR uint16_t tc_to_half(float x) {
    uint32_t sign = (tc_word){x}.bits >> 16 & 0x8000;
    tc_word size = {__builtin_fabsf(x)};
    if (!(size.value < 0x1p16f)) return sign | (x != x ? 0x7e00 : 0x7c00);
    /* The last place of 0.5f is that of a subnormal half, so the addition does the rounding. */
    if (size.value < 0x1p-14f) return sign | ((tc_word){size.value + 0.5f}.bits & 0x7ff);
    return sign | (size.bits - ((127 - 15) << 23) + 0xfff + (size.bits >> 13 & 1)) >> 13;
}

/* One call of a kernel, as its tasks see it. */
typedef struct {
    void *const *tensors;
    const int64_t *sizes;
    const tc_runtime *runtime;
    int status;
} tc_call;
