"""The blend modes of an image editor. Full scale is 32."""

import numpy as np

FULL = 32


def _screen(a, b):
    return a + b - a * b / FULL


def color_burn_8(base, active, out):
    for row in range(len(base)):
        for col in range(len(base[0])):
            if active[row][col] == 0:
                out[row][col] = FULL
            else:
                out[row][col] = FULL - (FULL - base[row][col]) / active[row][col]


def color_dodge_8(base, active):
    rows, cols = base.shape
    out = np.empty((rows, cols))
    for row in range(rows):
        for col in range(cols):
            top = active[row, col]
            out[row, col] = FULL if top == FULL else base[row, col] / (FULL - top)
    return out


def darken_blend_8(base, active, out, m, n):
    for row in range(m):
        for col in range(n):
            if base[row][col] > active[row][col]:
                pixel = active[row][col]
            else:
                pixel = base[row][col]
            out[row][col] = pixel


def dissolve_blend_8(base, active, opacity, seed):
    out = np.zeros_like(base)
    for row in range(base.shape[0]):
        for col in range(base.shape[1]):
            chance = (seed % 100 + 1) / 100
            if opacity - chance >= 0:
                out[row, col] = active[row, col]
            else:
                out[row, col] = base[row, col]
    return out


def lighten_blend_8(base, active, out):
    for row, col in np.ndindex(out.shape[0], out.shape[1]):
        out[row, col] = max(base[row, col], active[row, col])


def linear_burn_8(base, active, out, m, n):
    for row in range(m):
        for col in range(n):
            out[row, col] = base[row, col] + active[row, col] - FULL


def linear_dodge_8(base, active):
    out = base.copy()
    for row, line in enumerate(active):
        for col, pixel in enumerate(line):
            out[row, col] += pixel
    return out


def multiply_blend_8(base, active, out, m, n):
    for row in range(m):
        for col in range(n):
            out[row][col] = base[row][col] * active[row][col] / FULL


def normal_blend_8(base, active, out, opacity):
    for i in range(len(base)):
        out[i] = opacity * active[i] + (FULL - opacity) * base[i]


def normal_blend_f(base, active, opacity):
    out = np.zeros(len(base))
    for i, (below, above) in enumerate(zip(base, active)):
        out[i] = opacity * above + (1.0 - opacity) * below
    return out


def overlay_blend_8(base, active, out):
    m, n = out.shape
    for row in range(m):
        for col in range(n):
            a, b = base[row, col], active[row, col]
            if a >= FULL // 2:
                out[row, col] = _screen(2 * a - FULL, b)
            else:
                out[row, col] = 2 * a * b / FULL


def screen_blend_8(base, active, out, m, n):
    for row in range(m):
        for col in range(n):
            out[row, col] = _screen(base[row, col], active[row, col])
