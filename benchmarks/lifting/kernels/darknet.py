"""Array routines of the kind that a small framework for neural networks has."""

import math

import numpy as np


def gemm_nn(M, N, K, alpha, A, B, C):
    for i in range(M):
        for k in range(K):
            part = alpha * A[i, k]
            for j in range(N):
                C[i, j] += part * B[k, j]


def gemm_nt(M, N, K, alpha, A, B, C):
    for i in range(M):
        for j in range(N):
            total = 0
            for k in range(K):
                total += alpha * A[i, k] * B[j, k]
            C[i, j] = total


def gemm_tn(M, N, K, alpha, A, B, C):
    for i in range(M):
        for k in range(K):
            part = alpha * A[k * M + i]
            for j in range(N):
                C[i * N + j] += part * B[k * N + j]


def gemm_tt(alpha, A, B):
    K, M = A.shape
    N = B.shape[0]
    C = np.empty((M, N), dtype=A.dtype)
    for i in range(M):
        for j in range(N):
            C[i, j] = sum(alpha * A[k, i] * B[j, k] for k in range(K))
    return C


def mag_array(a):
    total = 0
    for value in a:
        total += value * value
    return math.sqrt(total)


def matrix_add_matrix(source, target):
    for i in range(len(source)):
        for j in range(len(source[i])):
            target[i][j] += source[i][j]


def mse_array(a, n):
    total = 0.0
    for i in range(n):
        total += a[i] ** 2
    return math.sqrt(total / n)


def mult_add_into_cpu(n, x, y, z):
    for i in range(n):
        z[i] += x[i] * y[i]


def ol_l2_cpu1(n, predicted, truth, error):
    for i in range(n):
        difference = truth[i] - predicted[i]
        error[i] = difference * difference


def ol_l2_cpu2(predicted, truth):
    delta = np.empty_like(truth)
    for i in range(truth.size):
        delta[i] = truth[i] - predicted[i]
    return delta


def scale_array(a, n, s):
    for i in range(n):
        a[i] *= s


def scale_matrix(m, scale):
    for row in m:
        for j in range(len(row)):
            row[j] *= scale


def sum_array(a, n):
    total = 0
    for i in range(n):
        total += a[i]
    return total


def translate_array(a, s):
    for i in range(len(a)):
        a[i] += s
    return a
