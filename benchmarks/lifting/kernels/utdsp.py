"""Filters and transforms in the manner of the UTDSP suite."""

import numpy as np


def dct(block, cosines):
    """Transforms a square block in place, first along its rows and then along its columns."""
    size = len(block)
    half_done = np.zeros((size, size))
    for i in range(size):
        for j in range(size):
            total = 0.0
            for k in range(size):
                total += block[i][k] * cosines[j][k]
            half_done[i][j] = total
    for i in range(size):
        for j in range(size):
            total = 0.0
            for k in range(size):
                total += cosines[i][k] * half_done[k][j]
            block[i][j] = total


def fir_small(samples, coefficients):
    total = 0.0
    for sample, coefficient in zip(samples, coefficients):
        total += sample * coefficient
    return total


def histogram(image, counts, levels):
    for level in range(levels):
        counts[level] = 0
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            counts[image[i, j]] += 1


def lmsfir1(taps, samples, coefficients):
    total = 0.0
    for i in range(taps):
        total += samples[i] * coefficients[i]
    return total


def lmsfir2(taps, samples, coefficients, error):
    for i in range(taps):
        coefficients[i] += samples[i] * error


def mult_big(a_rows, a_cols, b_cols, a, b, c):
    for i in range(a_rows):
        for j in range(b_cols):
            total = 0.0
            for k in range(a_cols):
                total += a[i * a_cols + k] * b[k * b_cols + j]
            c[i * b_cols + j] = total
