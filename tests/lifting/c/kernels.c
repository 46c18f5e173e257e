// Kernels in the styles of old numeric code. Each must read as gcc compiles it, and lift.
// `call_NAME`, where there is one, takes the lifted function's arguments and makes C's from them.
#include <assert.h>
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ROWS 4
#define COLUMNS (ROWS + 2)
#define AT(array, row, column, width) ((array)[(row) * (width) + (column)])
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define ROW_LENGTH 8  // what the tests give to an extent that is not stated

typedef float real;
enum { TAPS = 3 };
static const real HALF = 0.5f;

void product_with_leading_dimensions(int m, int n, int k, float alpha, float *A, int lda, float *B, int ldb, float *C,
                                     int ldc) {
    int i, j, p;
#pragma omp parallel for
    for (i = 0; i < m; ++i)
        for (p = 0; p < k; ++p) {
            register float scaled = alpha * A[i * lda + p];
            for (j = 0; j < n; ++j) C[i * ldc + j] += scaled * B[p * ldb + j];
        }
}

void product_by_macro(int m, int n, int k, const real *restrict A, const real *__restrict__ B, real *restrict C) {
    memset(C, 0, sizeof(real) * m * n);
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++)
            for (int p = 0; p < k; p++) AT(C, i, j, n) += AT(A, i, p, k) * AT(B, p, j, n);
}

void product_by_walking(int m, int n, int k, int *A, int *B, int *C) {
    int *a, *b, *c = C;
    for (int j = 0; j < n; j++) {
        a = &A[0];
        for (int i = 0; i < m; i++) {
            b = &B[j * k];
            *c = 0;
            for (int p = 0; p < k; p++) *c += *a++ * *b++;
            c++;
        }
    }
}

void product_with_peeled_ends(int m, int n, int *A, int *x, int *y) {
    for (int i = 0; i < m; i++) {
        int *p = x;
        *y = *A++ * *p++;
        for (int j = 0; j < n - 2; j++) *y += *A++ * *p++;
        *y++ += *A++ * *p++;
    }
}

void product_of_fixed_arrays(double A[ROWS][COLUMNS], double x[COLUMNS], double y[]) {
    for (int i = 0; i < ROWS; i++) {
        const double *row = A[i];
        y[i] = 0;
        for (int j = 0; j < COLUMNS; j++) y[i] += row[j] * x[j];
    }
}

void transpose_by_row_pointers(int m, int n, double (*A)[n], double (*T)[m]) {
    for (int i = 0; i < m; i++, A++)
        for (int j = 0; j < n; j++) T[j][i] = (*A)[j];
}

void scale_through_cast(int m, int n, float *data, float s) {
    float(*A)[n] = (float(*)[n])data;
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) A[i][j] *= s + j;
}

void clear_and_count(int m, int n, int A[m][n]) {
    int *p = &A[0][0];
    for (int i = 0; i < m * n; i++) *p++ = i;
}

float dot_counting_down(const float *a, const float *b, int n) {
    float sum = 0;
    while (n--) sum += *a++ * *b++;
    return sum;
}

void copy_counting_down(size_t n, const short *from, short *to) {
    while (n-- > 0) *to++ = *from++;
}

void negate_backwards(unsigned n, float *a) {
    for (unsigned i = n; i-- > 0;) a[i] = -a[i];
}

double sum_to_the_end(const double *a, size_t n) {
    double sum = 0;
    for (const double *p = a, *end = a + n; p < end; ++p) sum += *p;
    return sum;
}

void square_until_equal(int *a, int n) {
    for (int *end = a + n; a != end; a++) *a *= *a;
}

void offset_at_least_once(float *a, int n, float s) {
    int i = 0;
    do a[i] += s;
    while (++i < n);
}

void interleave(int n, const float *a, const float *b, float *both) {
    for (int i = 0, k = 0; i < n; i++) {
        both[k++] = a[i];
        both[k++] = b[i];
    }
}

void strided_update(int n, float alpha, float *x, int incx, float *y, int incy) {
    if (n <= 0) return;
    for (int i = 0; i < n; ++i) y[i * incy] += alpha * x[i * incx];
}

void normalize(float *out, float *x, float *weight, int n) {
    float squares = 0.0f;
    for (int j = 0; j < n; j++) squares += x[j] * x[j];
    squares = 1.0f / sqrtf(squares / n + 1e-5f);
    for (int j = 0; j < n; j++) out[j] = weight[j] * (squares * x[j]);
}

void softmax(float *x, int n) {
    float largest = -FLT_MAX, sum = 0;
    for (int i = 0; i < n; i++) largest = LARGER(largest, x[i]);
    for (int i = 0; i < n; i++) sum += x[i] = expf(x[i] - largest);
    for (int i = 0; i < n; i++) x[i] /= sum;
}

static inline float inner(const float *a, const float *b, int n) {
    float sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

void scores_by_helper(int m, int n, int k, float *queries, float *keys, float *scores) {
    for (int head = 0; head < m; head++) {
        float *query = queries + head * k, *out = scores + head * n;
        for (int t = 0; t < n; t++) out[t] = inner(query, keys + t * m * k + head * k, k) / sqrtf(k);
    }
}

static int smaller(int a, int b) { return a < b ? a : b; }

static float clamped(float x) {
    if (x < -HALF) return -HALF;
    if (x > HALF) return HALF;
    return x;
}

void clamp_common_part(int m, int n, float *a) {
    for (int i = 0; i < smaller(m, n); i++) a[i] = clamped(a[i]);
}

void moments(int n, const double *x, double *mean, double *variance) {
    double *centred = (double *)malloc(n * sizeof *centred);
    if (centred == NULL) return;
    *mean = *variance = 0;
    for (int i = 0; i < n; i++) *mean += x[i];
    *mean /= n;
    memcpy(centred, x, n * sizeof(double));
    for (int i = 0; i < n; i++) centred[i] -= *mean;
    for (int i = 0; i < n; i++) *variance += pow(centred[i], 2) / (n - 1);
    free(centred);
}

void smooth(int n, const float *x, float *y) {
    static const float weights[TAPS] = {0.25f, 0.5f, 0.25f};
    for (int i = 0; i + TAPS <= n; i++) {
        float sum = 0;
        for (int t = 0; t < TAPS; t++) sum += weights[t] * x[i + t];
        y[i] = sum;
    }
}

void screen(int n, const uint8_t *a, const uint8_t *b, uint8_t *out) {
    for (int i = 0; i < n; i++) out[i] = a[i] + b[i] - a[i] * b[i] / 255;
}

void add_old_style(a, b, n)
float a[], *b;
int n;
{
    register int i;
    for (i = 0; i < n; i++) a[i] += b[i];
}

float signal[COLUMNS], gain, energy;

void amplify_globals(float *out) {
    energy = 0;
    for (int i = 0; i < COLUMNS; i++) {
        out[i] = gain * signal[i];
        energy += signal[i] * signal[i];
    }
}

void square_by_rows(int n, double **A) {
    double **T = malloc(n * sizeof(double *));
    for (int i = 0; i < n; i++) T[i] = calloc(n, sizeof(double));
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            for (int k = 0; k < n; k++) T[i][j] += A[i][k] * A[k][j];
    for (int i = 0; i < n; i++) {
        memcpy(A[i], T[i], n * sizeof **T);
        free(T[i]);
    }
    free(T);
}

void call_square_by_rows(int n, double A[][ROW_LENGTH]) {
    double *rows[ROW_LENGTH];
    for (int i = 0; i < n; i++) rows[i] = A[i];
    square_by_rows(n, rows);
}

typedef struct grid {
    int m, n;
    const char *title;
    float **cells;
} grid;

void scale_grid(grid g, float s) {
    assert(g.m >= 0);
    for (int i = 0; i < g.m; i++)
        for (int j = 0; j < g.n; j++) g.cells[i][j] *= s;
}

void call_scale_grid(int m, int n, float cells[][ROW_LENGTH], float s) {
    float *rows[ROW_LENGTH];
    for (int i = 0; i < m; i++) rows[i] = cells[i];
    scale_grid((grid){m, n, "", rows}, s);
}
