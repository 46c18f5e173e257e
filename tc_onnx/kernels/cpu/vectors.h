/* Vectors of $lanes ${real}s. The few instructions that C cannot spell are named here. */
typedef $real tc_${real}s __attribute__((vector_size(4 * TC_LANES)));
typedef $integer tc_${int}s __attribute__((vector_size(4 * TC_LANES)));
typedef $real tc_unaligned$s __attribute__((vector_size(4 * TC_LANES), aligned(sizeof($real)), may_alias));

TC_INLINE tc_${real}s tc_splat$s($real x) { return x - (tc_${real}s){0}; }
TC_INLINE tc_${int}s tc_splat_$int($integer x) { return x - (tc_${int}s){0}; }
TC_INLINE tc_${real}s tc_load$s(const $real *from) { return *(const tc_unaligned$s *)from; }
TC_INLINE void tc_store$s($real *to, tc_${real}s x) { *(tc_unaligned$s *)to = x; }

TC_INLINE tc_${int}s tc_blend_$int(tc_${int}s mask, tc_${int}s a, tc_${int}s b) { return (mask & a) | (~mask & b); }
TC_INLINE tc_${real}s tc_blend$s(tc_${int}s mask, tc_${real}s a, tc_${real}s b) {
    return (tc_${real}s)tc_blend_$int(mask, (tc_${int}s)a, (tc_${int}s)b);
}

#if defined(__AVX2__) && defined(__FMA__) && TC_LANES * 32 <= (defined(__AVX512F__) ? 512 : 256)
#ifdef __clang__
#define TC_SOURCE "v" /* given the choice, clang always goes through memory */
#else
#define TC_SOURCE "vm"
#endif
TC_INLINE tc_${real}s tc_accumulate$s(tc_${real}s a, tc_${real}s b, tc_${real}s c) {
    __asm__("vfmadd231$packed %2, %1, %0" : "+v"(c) : "v"(a), TC_SOURCE(b));
    return c;
}
TC_INLINE tc_${real}s tc_fma$s(tc_${real}s a, tc_${real}s b, tc_${real}s c) {
    __asm__("vfmadd213$packed %2, %1, %0" : "+v"(a) : "v"(b), TC_SOURCE(c));
    return a;
}
TC_INLINE tc_${real}s tc_greater$s(tc_${real}s a, tc_${real}s b) {
    __asm__("vmax$packed %2, %1, %0" : "=v"(a) : "v"(a), TC_SOURCE(b));
    return a;
}
TC_INLINE tc_${real}s tc_lesser$s(tc_${real}s a, tc_${real}s b) {
    __asm__("vmin$packed %2, %1, %0" : "=v"(a) : "v"(a), TC_SOURCE(b));
    return a;
}
TC_INLINE tc_${real}s tc_sqrt$s(tc_${real}s a) {
    __asm__("vsqrt$packed %1, %0" : "=v"(a) : "v"(a));
    return a;
}
#elif defined(__aarch64__) && TC_LANES == 4
TC_INLINE tc_${real}s tc_fma$s(tc_${real}s a, tc_${real}s b, tc_${real}s c) {
    __asm__("fmla %0.$arrangement, %1.$arrangement, %2.$arrangement" : "+w"(c) : "w"(a), "w"(b));
    return c;
}
TC_INLINE _Bool tc_is_known_splat$s(tc_${real}s a) {
    union { $real value; $integer bits; } w = {a[0]}, x = {a[1]}, y = {a[$lanes - 2]}, z = {a[$lanes - 1]};
    $integer unlike = (w.bits ^ x.bits) | (w.bits ^ y.bits) | (w.bits ^ z.bits);
    return __builtin_constant_p(unlike) && !unlike;
}
/* Multiplying by a lane spares the broadcast. The intrinsic would too, but gcc then moves accumulators about. */
TC_INLINE tc_${real}s tc_accumulate$s(tc_${real}s a, tc_${real}s b, tc_${real}s c) {
    if (!tc_is_known_splat$s(a)) return tc_fma$s(a, b, c);
    __asm__("fmla %0.$arrangement, %1.$arrangement, %2.$element[0]" : "+w"(c) : "w"(b), "w"(a[0]));
    return c;
}
/* These give b if either is NaN. fmax and fmin give the NaN, which is the same where a is known to be none. */
TC_INLINE _Bool tc_is_known_number$s(tc_${real}s a) {
    $real sum = a[0] + a[1] + a[$lanes - 2] + a[$lanes - 1];
    return __builtin_constant_p(sum) && sum == sum;
}
TC_INLINE tc_${real}s tc_greater$s(tc_${real}s a, tc_${real}s b) {
    if (!tc_is_known_number$s(a)) return tc_blend$s(a > b, a, b);
    __asm__("fmax %0.$arrangement, %1.$arrangement, %2.$arrangement" : "=w"(b) : "w"(a), "w"(b));
    return b;
}
TC_INLINE tc_${real}s tc_lesser$s(tc_${real}s a, tc_${real}s b) {
    if (!tc_is_known_number$s(a)) return tc_blend$s(a < b, a, b);
    __asm__("fmin %0.$arrangement, %1.$arrangement, %2.$arrangement" : "=w"(b) : "w"(a), "w"(b));
    return b;
}
TC_INLINE tc_${real}s tc_sqrt$s(tc_${real}s a) {
    __asm__("fsqrt %0.$arrangement, %1.$arrangement" : "=w"(a) : "w"(a));
    return a;
}
#else
#if defined(__FP_FAST_FMAF) || defined(__clang__)
#define TC_FUSED TC_INLINE
#else
#define TC_FUSED static __attribute__((noinline, unused)) /* each lane is a call, and copies are slow to compile */
#endif
TC_FUSED tc_${real}s tc_fma$s(tc_${real}s a, tc_${real}s b, tc_${real}s c) {
    for (int n = 0; n < $lanes; n++) c[n] = __builtin_fma$f(a[n], b[n], c[n]);
    return c;
}
TC_INLINE tc_${real}s tc_accumulate$s(tc_${real}s a, tc_${real}s b, tc_${real}s c) { return tc_fma$s(a, b, c); }
TC_INLINE tc_${real}s tc_greater$s(tc_${real}s a, tc_${real}s b) { return tc_blend$s(a > b, a, b); }
TC_INLINE tc_${real}s tc_lesser$s(tc_${real}s a, tc_${real}s b) { return tc_blend$s(a < b, a, b); }
TC_INLINE tc_${real}s tc_sqrt$s(tc_${real}s a) {
    for (int n = 0; n < $lanes; n++) a[n] = __builtin_sqrt$f(a[n]);
    return a;
}
#endif

#ifdef __clang__
#define tc_shuffle$s __builtin_shufflevector
#else
#define tc_shuffle$s(a, b, ...) __builtin_shuffle(a, b, (tc_${int}s){__VA_ARGS__})
#endif

/* 16 bytes from each of several places. */
TC_INLINE tc_${real}s tc_load_quads$s(const $real *from, int64_t stride) {
    tc_${real}s x;
#if (defined(__AVX512F__) && TC_LANES == 16) || (defined(__AVX2__) && TC_LANES == 8)
#define TC_QUAD(n) "m"(*(const char (*)[16])(from + n * stride))
#if TC_LANES == 8
    __asm__("vbroadcastf128 %1, %0" : "=x"(x) : TC_QUAD(0));
    __asm__("vinsertf128 $$1, %1, %0, %0" : "+x"(x) : TC_QUAD(1));
#else
    __asm__("vbroadcastf32x4 %1, %0" : "=v"(x) : TC_QUAD(0));
    __asm__("vinsertf32x4 $$1, %1, %0, %0" : "+v"(x) : TC_QUAD(1));
    __asm__("vinsertf32x4 $$2, %1, %0, %0" : "+v"(x) : TC_QUAD(2));
    __asm__("vinsertf32x4 $$3, %1, %0, %0" : "+v"(x) : TC_QUAD(3));
#endif
#else
    for (int n = 0; n < TC_LANES / 4; n++) __builtin_memcpy((char *)&x + 16 * n, from + n * stride, 16);
#endif
    return x;
}

/* The end of a row. Lanes from `count` on touch no memory. */
TC_INLINE tc_${int}s tc_first_lanes_$int(int64_t count) {
    tc_${int}s numbers;
    for (int n = 0; n < $lanes; n++) numbers[n] = n;
    return numbers < tc_splat_$int(count);
}
#if defined(__AVX512F__) && TC_LANES == 16
TC_INLINE tc_${real}s tc_load_first$s(const $real *from, int64_t count) {
    return __builtin_ia32_loadu${packed}512_mask(from, (tc_${real}s){0}, (1u << count) - 1);
}
TC_INLINE void tc_store_first$s($real *to, tc_${real}s x, int64_t count) {
    __builtin_ia32_storeu${packed}512_mask(to, x, (1u << count) - 1);
}
#elif defined(__AVX2__) && TC_LANES == 8
TC_INLINE tc_${real}s tc_load_first$s(const $real *from, int64_t count) {
    return __builtin_ia32_maskload${packed}256((const tc_${real}s *)from, tc_first_lanes_$int(count));
}
TC_INLINE void tc_store_first$s($real *to, tc_${real}s x, int64_t count) {
    __builtin_ia32_maskstore${packed}256((tc_${real}s *)to, tc_first_lanes_$int(count), x);
}
#else
TC_INLINE tc_${real}s tc_load_first$s(const $real *from, int64_t count) {
    tc_${real}s x = {0};
#pragma GCC unroll 4 /* or the vector goes through memory */
    for (int n = 0; n < $lanes; n++)
        if (n < count) x[n] = from[n];
    return x;
}
TC_INLINE void tc_store_first$s($real *to, tc_${real}s x, int64_t count) {
#pragma GCC unroll 4
    for (int n = 0; n < $lanes; n++)
        if (n < count) to[n] = x[n];
}
#endif
