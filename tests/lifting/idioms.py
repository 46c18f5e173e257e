"""Loops of each kind that the lifter takes, and of each that it refuses. `n` and `m` may be any sizes."""

import numpy as np


def window(n, m, x, w, y):
    for i in range(n):
        for k in range(m):
            y[i] += x[i + k] * w[k]


def window_by_its_ends(n, m, x, y):
    for i in range(n):
        total = 0.0
        for j in range(i, i + m):
            total += x[j]
        y[i] = total


def clamped_window(n, m, x, y):
    for i in range(n):
        y[i] = 0.0
        for j in range(max(0, i - m), min(n, i + m + 1)):
            y[i] += x[j]


def spread_window(n, m, x, w, y):
    for i in range(n):
        for k in range(m):
            y[i + k] += x[i] * w[k]


def padded_convolution(n, m, A, W, B):
    for i in range(n):
        for j in range(m):
            total = 0.0
            for u in range(3):
                for v in range(3):
                    if 0 <= i + u - 1 < n and 0 <= j + v - 1 < m:
                        total += A[i + u - 1, j + v - 1] * W[u, v]
            B[i, j] = total


def pooling(n, m, A, B):
    for i in range(n // 2):
        for j in range(m // 2):
            best = -np.inf
            for u in range(2):
                for v in range(2):
                    best = max(best, A[2 * i + u, 2 * j + v])
            B[i, j] = best


def stencil(n, m, A, B):
    for i in range(1, n - 1):
        for j in range(1, m - 1):
            B[i, j] = 0.25 * (A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1])


def shift_left(n, x):
    for i in range(n - 1):
        x[i] = x[i + 1]


def shift_right(n, x):
    for i in range(n - 1, 0, -1):
        x[i] = x[i - 1]


def difference_that_wraps(n, x, y):
    for i in range(n):
        y[i] = x[i] - x[i - 1]


def rotation(n, m, x, y):
    for i in range(n):
        y[(i + m) % n] = x[i]


def reversal(n, x):
    for i in range(n // 2):
        x[i], x[n - 1 - i] = x[n - 1 - i], x[i]


def transposition(n, A):
    for i in range(n):
        for j in range(i):
            A[i, j], A[j, i] = A[j, i], A[i, j]


def mirror_of_itself(n, A):
    for i in range(n):
        for j in range(n):
            A[i, j] = A[j, i]


def symmetric_product(n, A, x, y):
    for i in range(n):
        for j in range(i):
            y[i] += A[i, j] * x[j]
            y[j] += A[i, j] * x[i]
        y[i] += A[i, i] * x[i]


def tiled_product(n, m, A, B, C):
    for ii in range(0, n, 4):
        for kk in range(0, m, 4):
            for i in range(ii, min(ii + 4, n)):
                for k in range(kk, min(kk + 4, m)):
                    for j in range(n):
                        C[i, j] += A[i, k] * B[k, j]


def first_iteration_by_a_branch(n, m, A, x, y):
    for i in range(n):
        for k in range(m):
            if k == 0:
                y[i] = A[i, k] * x[k]
            else:
                y[i] += A[i, k] * x[k]


def stored_in_each_iteration(n, m, A, x, y):
    for i in range(n):
        total = 0.0
        for k in range(m):
            total += A[i, k] * x[k]
            y[i] = total


def loop_under_a_branch(n, m, A, x, y):
    for i in range(n):
        if x[i] > 0:
            total = 0.0
            for k in range(m):
                total += A[i, k]
            y[i] = total


def sparse_product(n, m, A, B, C):
    for i in range(n):
        for k in range(m):
            if A[i, k] <= 0:
                continue
            for j in range(n):
                C[i, j] += A[i, k] * B[k, j]


def softmax(n, m, A, B):
    for i in range(n):
        top = A[i, 0]
        for j in range(1, m):
            if A[i, j] > top:
                top = A[i, j]
        total = 0.0
        for j in range(m):
            B[i, j] = np.exp(A[i, j] - top)
            total += B[i, j]
        for j in range(m):
            B[i, j] /= total


def distances(n, m, A, B, C):
    for i in range(n):
        for j in range(n):
            total = 0.0
            for k in range(m):
                total += (A[i, k] - B[j, k]) ** 2
            C[i, j] = np.sqrt(total)


def statistics(n, x):
    low, count, product, found = np.inf, 0, 1.0, False
    for i in range(n):
        low = min(low, x[i])
        product *= x[i]
        if x[i] > 0.5:
            count += 1
            found = True
    return low, count, product, found


def last_positive(n, x):
    last = -1
    for i in range(n):
        if x[i] > 0:
            last = i
    return last


def gather(n, m, A, p, B):
    for i in range(n):
        for j in range(m):
            B[i, j] = A[p[i], j]


def histogram(n, p, x, y):
    for i in range(n):
        y[p[i]] += x[i]


def permutation(n, p, x, y):
    for i in range(n):
        y[p[i]] = x[i]


def integers(n, p, q):
    for i in range(n):
        q[i] = (p[i] * 7 - i) // 3 + (p[i] & 5) + p[i] % 4


def running_offset(n, m, A, x):
    at = 0
    for i in range(n):
        j = 0
        while j < m:
            x[at] = A[i, j]
            at += 1
            j += 1


def cleared_flat_product(n, m, x, y):
    z = np.zeros(n * m)
    for i in range(n):
        for j in range(m):
            z[i * m + j] += x[i] * y[j]
    return z


def centred_inside_the_product(n, m, A, C):
    mean = np.zeros(m)
    for j in range(m):
        for i in range(n):
            mean[j] += A[i, j]
        mean[j] /= n
    for i in range(m):
        for j in range(m):
            total = 0.0
            for k in range(n):
                total += (A[k, i] - mean[i]) * (A[k, j] - mean[j])
            C[i, j] = np.float64(total) / (n - 1)


def skewed_triangle(n, m, A, C):
    for i in range(n):
        for j in range(n - i):
            total = 0.0
            for k in range(m):
                total += A[k, i] * A[k, i + j]
            C[i, i + j] = total


def peeled_product(n, m, A, x, y):
    for i in range(n):
        total = A[i, 0] * x[0]
        for k in range(1, m):
            total += A[i, k] * x[k]
        y[i] = total


def value_of_the_iteration_before(n, x, y):
    previous = 0.0
    for i in range(n):
        if i > 0:
            y[i] = x[i] - previous
        previous = x[i]


def partly_cleared_histogram(n, m, p, y):
    for i in range(m):
        y[i] = 0.0
    for i in range(n):
        y[p[i]] += 1


def scatter_over_a_triangle(n, m, A, p, x):
    for i in range(m):
        for j in range(i + 1):
            A[j, i] = x[j] + A[i, j]
        for j in range(i, n):
            A[i, p[j]] = x[j]


def far_along(n, x):
    for i in range(n):
        x[i] = 1.0 if i > 500 else 2.0


def refused_running_sum(n, x, y):
    total = 0.0
    for i in range(n):
        total += x[i]  # refused: recurrence
        y[i] = total


def refused_prefix_sum(n, x):
    for i in range(1, n):
        x[i] += x[i - 1]  # refused: recurrence


def refused_horner(n, x, alpha):
    value = 0.0
    for i in range(n):
        value = value * alpha + x[i]  # refused: recurrence
    return value


def product_by_numbered_tiles(n, A, x, y):
    for a in range((n + 3) // 4):
        for b in range((n + 3) // 4):
            for i in range(min(4, n - 4 * a)):
                for k in range(min(4, n - 4 * b)):
                    y[4 * a + i] += A[4 * a + i, 4 * b + k] * x[4 * b + k]


def disc(n, m, A):
    for i in range(n):
        for j in range(m):
            if i * i + j * j < 3 * n:
                A[i, j] += 1


def until_either(n, m, x):
    i = m
    while i < n and i != 4:
        x[i] = 1
        i += 1


def flat_result_of_a_window(n, m, x, y):
    for i in range(n - m):
        for j in range(n - m):
            y[i * (n - m) + j] = x[i + j]


def refused_substitution(n, A, x):
    for i in range(n):
        for j in range(i):
            x[i] -= A[i, j] * x[j]  # refused: recurrence


def refused_time_steps(n, m, x, y):
    for _ in range(m):
        for i in range(1, n - 1):
            y[i] = x[i - 1] + x[i + 1]
        for i in range(1, n - 1):
            x[i] = y[i]  # refused: recurrence


def refused_far_along(x):
    for i in range(100000):
        x[i + 600] = x[i] + 1  # refused: recurrence


def refused_position_of_the_largest(n, x):
    best, place = -0.5, -1
    for i in range(n):
        if x[i] > best:
            best, place = x[i], i  # refused: still being accumulated
    return place


def refused_convergence(x):
    while x[0] > 1:  # refused: depends on the data
        x[0] /= 2


def refused_rows_of_a_sparse_matrix(n, p, x, y):
    for i in range(n):
        for k in range(p[i], p[i + 1]):  # refused: depends on the data
            y[i] += x[k]


def refused_compaction(n, x, y):
    kept = 0
    for i in range(n):
        if x[i] > 0:
            y[kept] = x[i]
            kept += 1  # refused: recurrence


def refused_overrun(x):
    for i in range(len(x)):
        x[i] = x[i + 1]  # refused: outside
