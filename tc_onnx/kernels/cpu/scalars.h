/* What every kernel has, whichever vectors it uses. */
#define TC_INLINE static inline __attribute__((always_inline, unused))

TC_INLINE int64_t tc_min(int64_t a, int64_t b) { return a < b ? a : b; }
TC_INLINE int64_t tc_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* These addresses may lie outside their arrays, so they are worked out as integers. */
#define tc_address(base, offset) ((uintptr_t)(base) + sizeof *(base) * (offset))
#define tc_prefetch(base, offset) __builtin_prefetch((const void *)tc_address(base, offset), 0, 2)
#define tc_prefetch_urgent(base, offset) __builtin_prefetch((const void *)tc_address(base, offset), 0, 3)

/* `condition ? place : other`, with no branch to mispredict. */
TC_INLINE uintptr_t tc_either(_Bool condition, uintptr_t place, const void *other) {
    return (uintptr_t)other + ((place - (uintptr_t)other) & -(uintptr_t)condition);
}

/* A half or a bfloat16 is kept as its bits. Narrowing rounds to nearest, ties to even, and keeps NaN. */
typedef union { float value; uint32_t bits; } tc_word;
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
