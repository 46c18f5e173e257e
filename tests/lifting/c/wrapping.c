/* Integers that wrap, most of them only at sizes which a lift is not checked at. */
#include <stddef.h>

void countdown_halved(unsigned n, double *x) {
    for (unsigned i = 0; i < n; i++) x[i] = (40 - i) / 2;
}

void range_by_one_test(size_t n, double *x) {
    for (size_t i = 0; i < n; i++)
        if (30 - i < 4) x[i] = -1;
}

void neighbours_by_one_test(unsigned n, double *x) {
    for (unsigned i = 0; i < n; i++)
        if (i - 1 < n - 20) x[i - 1] = x[i];
}

void stepped_hash(int n, double *x) {
    unsigned hash = 0;
    for (int i = 0; i < 5 * n; i++) {
        hash += 15000000;
        x[i / 5] = hash;
    }
}

void narrowed_power(long n, double *x) {
    for (long i = 0; i < n; i++) x[i] = (int)(i * i * i * i * i * i);
}

void unsigned_offsets(unsigned n, double *x) {
    for (unsigned i = 0; i < n / 10; i++) {
        size_t at = i * 11;
        for (unsigned j = 0; j < 3; j++) x[at++] *= 2;
    }
}

void byte_counted_down(unsigned char n, double *x) {
    while (n--) *x++ = n;
}
