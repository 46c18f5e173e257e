/* Asks an x86-64 processor what it can do. In a library that zig links, __builtin_cpu_supports denies everything. */
#include <cpuid.h>

/* The registers that the operating system must save for a feature to be of use, as bits of XCR0. */
enum { SAVES_AVX = 0x06, SAVES_AVX512 = 0xe6 };

/* A feature is a bit of ECX in leaf 1, or of EBX in leaf 7. */
#define FMA 1, bit_FMA, SAVES_AVX
#define AVX2 7, bit_AVX2, SAVES_AVX
#define AVX512F 7, bit_AVX512F, SAVES_AVX512
#define AVX512VL 7, bit_AVX512VL, SAVES_AVX512
#define AVX512DQ 7, bit_AVX512DQ, SAVES_AVX512
#define AVX512BW 7, bit_AVX512BW, SAVES_AVX512

static int cpu_has(unsigned leaf, unsigned bit, unsigned saved) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE)) return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & saved) != saved) return 0;
    return __get_cpuid_count(leaf, 0, &a, &b, &c, &d) && (leaf == 1 ? c : b) & bit;
}
