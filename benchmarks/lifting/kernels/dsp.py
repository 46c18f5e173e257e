"""Vector and matrix routines of a library for signal processing."""

from itertools import product

import numpy as np


def matadd(a, b, c, rows, cols):
    for i in range(rows):
        for j in range(cols):
            c[i][j] = a[i][j] + b[i][j]


def matinit(a, value):
    rows, cols = a.shape
    for i, j in product(range(rows), range(cols)):
        a[i, j] = value


def matmul(a, b):
    assert a.shape[1] == b.shape[0]
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def matscal(a, scale, b, rows, cols):
    for i in range(rows):
        for j in range(cols):
            b[i * cols + j] = scale * a[i * cols + j]


def matsub(a, b):
    c = np.empty(a.shape)
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            c[i, j] = a[i, j] - b[i, j]
    return c


def vadd(a, b, c, n):
    for i in range(n):
        c[i] = a[i] + b[i]


def vcopy(a, b, n):
    i = 0
    while i < n:
        b[i] = a[i]
        i += 1


def vfill(a, value, n):
    for i in reversed(range(n)):
        a[i] = value


def vmul(a, b):
    c = np.zeros(len(a))
    for i in range(len(a)):
        c[i] = a[i] * b[i]
    return c


def vneg(a, n):
    for i in range(n - 1, -1, -1):
        a[i] = -a[i]


def voffset(a, offset):
    for i, value in enumerate(a):
        a[i] = value + offset


def vrecip(a, n):
    for i in range(n):
        a[i] = 1 / a[i]


def vscal(a, scale, n):
    for i in range(0, n):
        a[i] = scale * a[i]


def vsub(a, b, c):
    for i in range(c.shape[0]):
        c[i] = a[i] - b[i]


def w_vec(a, b, weight, c, n):
    for i in range(n):
        c[i] = weight * a[i] + b[i]
