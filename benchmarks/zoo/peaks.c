// The fastest that one thread multiplies and reads. LANES and SUMS are given by the caller.

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4)));

static float total(vector v) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += v[lane];
    return sum;
}

// steps * SUMS * LANES multiply-adds, in enough independent chains to hide their latency.
float multiply(const float *values, long steps) {
    const vector *start = (const vector *)values;
    vector sums[SUMS], factor = start[SUMS], term = start[SUMS + 1];
#pragma GCC unroll 32
    for (int n = 0; n < SUMS; n++) sums[n] = start[n];
    for (long step = 0; step < steps; step++)
#pragma GCC unroll 32
        for (int n = 0; n < SUMS; n++) sums[n] = sums[n] * factor + term;
#pragma GCC unroll 32
    for (int n = 1; n < SUMS; n++) sums[0] += sums[n];
    return total(sums[0]);
}

// Reads `count` floats as several streams side by side, which keeps more loads in flight on some processors.
float stream(const float *values, long count, long streams) {
    vector sum = {0};
    long length = count / streams / (4 * LANES) * (4 * LANES);
    for (long at = 0; at < length; at += 4 * LANES)
        for (long n = 0; n < streams; n++) {
            const vector *v = (const vector *)(values + n * length + at);
            sum += (v[0] + v[1]) + (v[2] + v[3]);
        }
    return total(sum);
}
