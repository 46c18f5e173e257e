// The corners of C. Each function must read as gcc compiles it, whether or not it can be lifted.
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void promotions(int8_t *a, uint8_t *b, unsigned *u, int *i, long *out) {
    *out++ = a[0] * b[0] + (b[1] << 20) + ~b[2] + -b[3];
    *out++ = i[0] < u[0];
    *out++ = -1 < 1u;
    *out++ = -1L < 1u;
    *out++ = (u[1] - 200) / 3 + (i[1] - 200) / 3 + (i[1] - 200) % 7;
    *out++ = (i[2] - 200) >> 2L;
    *out++ = (u[2] - 200) >> 2;
    *out++ = i[3] > 0 ? -1 : 1u;
    *out++ = (a[0] < 0) + (a[1] < 0) - !a[2] * 3;
    *out++ = (size_t)i[4] % 7;
    b[4] += 250;
    a[4] *= 2.5;
    b[5] ^= 0x0F, b[6] |= 3, b[7] &= ~4, i[5] <<= 3, i[6] %= 4, i[7] /= -3;
}

void literals(long *out, double *real) {
    *out++ = 0x7FFFFFFF + 1L;
    *out++ = -0x80000000;
    *out++ = -2147483648;
    *out++ = 017 + 0b101 + 'a' + '\n' + '\377' + '\x41' + '\'';
    *out++ = 1ULL << 40;
    *out++ = -7 / 2 * 10 + -7 % 2;
    *out++ = sizeof(short) + sizeof(long long) + sizeof(double[3]) + sizeof out + sizeof *out + sizeof 1.f;
    *out++ = (long)INT_MIN + UINT_MAX + UINT8_MAX + SHRT_MIN + CHAR_BIT + RAND_MAX + -UINT16_MAX + SIZE_MAX;
    *out++ = (char)200 + (unsigned char)-1 + (int)-2.9 + (bool)0.25 + true;
    real[0] = 0.1f, real[1] = 0.1, real[2] = .5e1F, real[3] = 1.E-3, real[4] = 0x1.8p-1, real[5] = 1 / 3 + 1 / 3.f;
    real[6] = M_PI, real[7] = M_2_SQRTPI * M_SQRT1_2, real[8] = -INFINITY, real[9] = NAN, real[10] = FLT_EPSILON;
    real[11] = DBL_MIN, real[12] = FLT_MAX;
}

#define e 3
#define L 4
#define SCALED(f) (f * 1.f + 1e-2 + 1ULL)
#define SINGLE(x) x##f
#if defined(L) && L * e == 12 && INT_MAX > 65535 && !defined NOWHERE
#define CHOSEN /* a comment
                  of two lines */ 1
#else
#define CHOSEN 2
#endif
void macros(double *out) { out[0] = SCALED(out[1]) + e + L + SINGLE(0.1) + CHOSEN; }
#undef e
#undef L

void mathematics(float *x, double *out, int *i) {
    *out++ = sqrt(fabs(x[0])) + sqrtf(fabsf(x[0]));
    *out++ = fmaxf(x[1], NAN) + fmin(x[1], i[0]);
    *out++ = round(x[2] * 10) + lroundf(x[2] * 10) + lrint(2.5) + floorf(x[2]) + nearbyint(x[2]);
    *out++ = abs(i[1] - 50) + labs(-5L) + fdim(x[3], x[4]) + fdim(x[4], x[3]);
    *out++ = erf(x[5]) + pow(2, i[2] % 5) + fmod(x[5], 0.3) + __builtin_fabs(x[5]);
    *out++ = !!isnan(x[6]) + 2 * !!isfinite(x[6]) + 4 * !!isinf(x[6] / 0.0) + 8 * !!isnan(log(-1 - fabs(x[6])));
}

int side_effects(int n, int *a, float *x, unsigned char *b) {
    int i = 0, j, k;
    j = k = i++ + 2;
    a[i++] = ++j;
    a[5] = a[6]++ + --a[7];
    x[0] = x[1]++;
    a[8] = x[2] = a[9] = 2.75;
    b[0] = 255;
    a[10] = b[0]++, a[11] = ++b[1];
    a[12] = (i++, i++, i);
    a[13] = n > 2 && k++ > 0;
    a[14] = n > 2 || k++ > 0;
    a[15] = n < 2 && k++ > 0;
    a[16] = a[0] > 0 ? j++ : k--;
    a[20] = 20;
    a[17] = a[a[20]] = 21;
    while ((j -= 2) > 0) a[18] += j;
    return 100 * i + 10 * j + k;
}

int guarded_reads(int n, int a[n]) {
    int count = 0;
    for (int i = 0; i <= n; i++) count += (i < n && a[i] > 0) + (i == n || a[i] % 2) + (i ? 12 / i : 0);
    return count;
}

int continues(int n, int *a) {
    int i = 0, sum = 0;
    do {
        if (i % 2 == 0) continue;
        sum += a[i];
    } while (++i < n);
    while (i--) {
        if (a[i] < 0) continue;
        sum += i;
    }
    do sum++;
    while (0);
rows:
    for (i = 0; i < n; i++) {
        int sum = i, i = 2 * sum;
        a[i] = sum;
    }
    if (sum > 1000) return -1;
    return sum;
}

static void swap(float *a, float *b) {
    float t = *a;
    *a = *b;
    *b = t;
}

static int sign(float x, int *calls) {
    ++*calls;
    if (x != 0) {
        if (x > 0) return 1;
        x = -x;
    }
    x *= 2;
    return x > 0 ? -1 : 0;
}

static float *row_of(float *a, int n, int i) { return a + i * n; }
static char narrowed(short x) { return x * 3; }

static void add_bias(float *a, const float *bias, int n) {
    while (n--)
        if (bias) *a++ += *bias++;
        else *a++ += 1;
}

int helpers(int n, float *a) {
    int calls = 0;
    float low = a[0], high = a[1];
    swap(&low, &high);
    swap(a + 2, &a[3]);
    a[4] = sign(low, &calls) + 2 * sign(high, &calls) + narrowed(1000 * a[5]);
    for (int i = 0; i < n && sign(1, &calls); i++) row_of(a, n, 2)[i] = low;
    add_bias(a + 20, NULL, n);
    add_bias(a + 30, a, n);
    return calls + n;
}

long pointers(int n, double *a, double *b) {
    double *p = NULL, *q;
    p = a + n;
    while (p > a) *--p += 1;
    p = b;
    for (int i = 0; i < n; i++) {
        q = a + i;
        p[0] = *q;
        q = b + 20;
        q[i] = 2 [p];
        p += 2;
    }
    q = n > 2 ? b + 1 : b + 2;
    q[-1] = *(1 + q);
    return (p - b) * 10 + (&b[3] - q) + (p >= q);
}

long rows(int m, int n, int A[m][n], int B[2][3][4]) {
    int(*row)[n] = A + 1, (*plane)[4] = B[1];
    for (int *p = *row, *end = p + n; p < end; p++) *p = -*p;
    for (int i = 1; i < m; i++) {
        int *p = &A[i][1];
        *p++ = i, *p = plane[2][i];
    }
    return (row + 2 - A) + sizeof A[0] / sizeof A[0][0];
}

static void number(int n, int A[][n]) {
    for (int j = 0; j < n; j++) A[1][j] = j;
}

void views(int m, int n, int A[m][n], int B[m][n]) {
    number(n, A);
    number(2, (int(*)[2])B);
    memset(A[2], -1, n * sizeof(int));
    memcpy(B + 2, (void *)A, sizeof(int[2][n]));
}

static const short TABLE[][3] = {{1, 2}, {3}, 4, 5, 6};
enum level { LOW = -1, MIDDLE, HIGH = MIDDLE + 5, TOP };
typedef int pair[2];

void initialisers(int n, int *out) {
    enum { INNER = TOP * 2 };
    typedef unsigned char byte;
    const int width = 2;
    int copied, grown = n;
    double varying[grown][width];
    grown++;
    pair pairs[3] = {{n, 1}, 2, 3};
    int cube[2][2][2] = {{1, 2, {3}}, {{4}, {5, 6}}}, counts[4] = {0};
    for (int i = 0; i < 9; i++) *out++ = TABLE[i / 3][i % 3];
    for (int i = 0; i < 6; i++) *out++ = pairs[i / 2][i % 2] + counts[i % 4];
    for (int i = 0; i < 8; i++) *out++ = ((int *)cube)[i];
    for (int i = 0; i < 2; i++) {
        int fresh[2] = {0, i};
        *out++ = fresh[0] += fresh[1] + 1;
    }
    memcpy(&copied, &n, sizeof n);
    *out++ = sizeof varying + sizeof TABLE + (byte)LOW + INNER + copied;
}

float *returns_new_array(int n, float *a) {
    float *out;
    size_t bytes = n * sizeof(float);
    out = malloc(bytes);
    if (!out) return NULL;
    for (int i = 0; i < n; i++) out[i] = 2 * a[i];
    return out;
}

struct sizes {
    int n, unused;
};
typedef struct {
    struct sizes sizes;
    float *data, total, pair[2];
} state;

static float first(state s) { return s.data[0]; }

void members(state *s) {
    if (s == NULL) return;
    const struct sizes *sizes = &s->sizes;
    for (int i = 0; i < sizes->n; i++) (*s).total += s->data[i] * s->pair[i % 2] + first(*s);
}

void call_members(int n, float *data, float *total, float pair[2]) {
    state s = {{n, 0}, data, *total, {pair[0], pair[1]}};
    members(&s);
    *total = s.total;
}
