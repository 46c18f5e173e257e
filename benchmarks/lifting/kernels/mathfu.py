"""The operators of a game library's vectors and matrices."""

import math

import numpy as np


def diveq(a, b, n):
    for i in range(n):
        a[i] /= b[i]


def diveq_sca(a, s):
    for i in range(a.shape[0]):
        a[i] /= s


def len(a, n):
    return math.sqrt(len_sq(a, n))


def len_sq(a, n):
    total = 0.0
    for i in range(n):
        total = total + a[i] * a[i]
    return total


def lerp(a, b, share=0.5):
    out = np.zeros_like(a)
    for i in range(a.size):
        out[i] = share * a[i] + (1 - share) * b[i]
    return out


def matmul_sca(m, s):
    out = np.empty_like(m)
    rows, cols = m.shape
    for i in range(rows):
        for j in range(cols):
            out[i, j] = m[i, j] * s
    return out


def muleq(a, b, n):
    for i in range(n):
        a[i] *= b[i]


def muleq_sca(a, s, n):
    while n > 0:
        n -= 1
        a[n] *= s


def negate(a):
    for i in range(a.size):
        a[i] = -a[i]


def pluseq(a, b):
    for i, term in enumerate(b):
        a[i] += term


def subeq(a, b, n):
    for i in range(n):
        a[i] -= b[i]


def subeq_sca(a, s, n):
    for i in range(n):
        a[i] = a[i] - s
