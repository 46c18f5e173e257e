"""Functions as people write them. A parameter's name decides the argument that `python_data.arguments` gives it."""
# ruff: noqa

import copy
import itertools
import math
from math import sqrt as root

import numpy as np
import numpy as onp

WIDTH, SCALE = 3, 1 / 4
TAPS = [0.25, 0.5, 0.25]
OFFSETS = ((0, 1), (1, 0))


def ranges(x, y, n):
    for i in range(1, n, 2):
        y[i] = x[i - 1]
    for i in reversed(range(0, n, 3)):
        y[i] += i
    for i in range(n - 1, 0, -2):
        y[i] *= 2
    return i


def counter_is_changed(x, n):
    for i in range(n):
        n -= 1
        i += 0.5
        x[n] = i


def bound_is_changed(x, ids):
    for i in range(ids[0] + 1):
        ids[0] = 0
        x[i] = 1


def name_with_two_types(x, y):
    for i in range(len(x)):
        t = x[i] * 2
        y[i] = t
    for i in range(len(x) - 1):
        t = i + 1
        y[t] += x[i]


def read_in_the_next_iteration(x, y):
    for i, value in enumerate(x, 1):
        if i > 1:
            y[i - 1] = value - previous
        previous = value


def rows_and_zips(A, x):
    out = onp.zeros(len(A))
    for i, row in enumerate(A):
        for a, b in zip(row, reversed(x)):
            out[i] += a * b
    return out


def grids(A, B):
    for i, j in itertools.product(range(A.shape[0]), range(A.shape[1])):
        if i == j:
            continue
        B[i, j] = A[i, j]
    for place in np.ndindex(A.shape):
        B[place] += 1
    for i, j in np.ndindex(*A.shape):
        B[i][j] *= 2
    for (i, j), value in np.ndenumerate(A):
        B[i, j] -= value * j


def view_stays_on_its_row(A):
    i = 0
    while i < len(A) and i < 3:
        row = A[i]
        i += 1
        row[-1] = row[0] + i


def negative_subscripts(x, y):
    tail = x[2:]
    for i in range(len(tail)):
        y[i] = x[i - 1] + tail[i - 2] + x[-1]


def swaps(A, x):
    for i in range(len(x) // 2):
        x[i], x[-i - 1] = x[-i - 1], x[i]
    A[0], A[1] = A[1], A[0]  # which does not swap rows


def conditions(x, y):
    for i in range(len(x)):
        if -0.5 < x[i] <= 0.5 and not y[i] > 0:
            y[i] = 0
        elif i + 1 < len(x) and x[i + 1] > 0 or i in (0, 2):
            y[i] = x[i] if x[i] > 0 else -1
        else:
            y[i] = (x[i] > 0) + (i and x[i])


def mathematics(x, y, s):
    for i in range(len(x)):
        y[i] = root(abs(x[i])) + math.log(2 + x[i] ** 2, 3) + np.tanh(x[i]) + math.erf(s) + pow(2, x[i])
        y[i] += round(x[i] * 5) + int(x[i] * 5) + math.floor(x[i]) + np.sign(x[i]) + np.clip(x[i], 0, 0.5)
        y[i] += x[i] % 0.3 + x[i] // -0.3 + x[i] % s + x[i] // s + (-1) ** i + (i + 1) ** -1 + math.pi


def not_a_number(x):
    x[1] = float("nan")
    return max(x[0], x[1]), max(x[1], x[0]), np.maximum(x[0], x[1]), min(x), min(x[1:]), np.max(x)


def integers(ids, n):
    out = np.zeros(n, dtype=int)
    for i in range(n):
        out[i] = (ids[i] - 3) // 2 + (ids[i] - 3) % -3 + (ids[i] << 2 | 1) + (~i & 6) + math.ceil(i / 3) + int(-i / 2)
    return out


def bytes_wrap(u8):
    total, lowest, out = 0, 1000, np.empty_like(u8)
    for i in range(len(u8)):
        total += u8[i]
        lowest = min(lowest, u8[i])
        out[i] = u8[i] * 3 + (u8[i] < 300)
    return total, float(lowest), out, u8.sum(), u8[0] / 2


def singles_stay_single(f32, s):
    total, out = 0, np.zeros(len(f32), dtype=f32.dtype)
    for i in range(len(f32)):
        total += f32[i] * 0.1 * s
        out[i] = max(f32[i], 0) / (i + 1)
    return total, out, math.exp(total), np.exp(total), f32[0] * np.float64(2)


def masks(x, mask):
    total = 0.0
    for i in range(len(x)):
        if mask[i]:
            total += x[i]
    x[x < 0] *= 2
    return total


def makers(A, n):
    a, b, c, d = np.ones((n, 2), "float32"), np.full(n, 7), np.eye(n), np.full_like(A, 0.5)
    e = A.copy()
    for i in range(n):
        e[i, 0] = c[i, i] + b[i]
    return a, b, c, d, e, A, np.arange(1, n, 2)


def lists(A, x):
    m, n = len(A), len(A[0])
    sums, table = [0] * m, [[0.0] * m for _ in range(n)]
    for i in range(m):
        for j in range(n):
            sums[i] += A[i][j]
            table[j][i] = A[i][j]
    return sums, table, [[a * b for a in x] for b in x]


def appends(A):
    result = []
    for i in range(len(A)):
        row = []
        for value in A[i]:
            if value < 0:
                row.append(0)
            elif value > 1:
                row.append(1)
            else:
                row.append(value + i)
        result.append(row)
    return np.array(result)


def generators(A, x):
    positive = sum(v for v in x if v > 0)
    largest = max(A[i, j] for i in range(len(A)) for j in range(2))
    return positive, largest, sum([a * a for a in x], 1), min(abs(v) for v in x), any(v > 1 for v in x)


def slices(A, B, x, y, s):
    B *= s
    for i in range(len(A)):
        B[i, :i] = 0
        B[i, i:] += A[i, i:]
        y[i] = A[i] @ x + np.dot(A[:i, 0], x[:i]) + np.sum(x[max(i - 1, 0) : i + 2]) + x[i - 3 : -1].sum()
    return B[::-1, 1::2].T


def slices_that_shrink(A):
    out = np.zeros((5, 5))
    for i in range(5):
        out[i:, i] = out[i, i:] = A[:, i] @ A[:, i:]
        rest = A[0, i:] * 2
        for j in range(len(rest)):
            out[i, j] += rest[j - 1]
    return out


def columns(A):
    return [[sum(a * b for a, b in zip(u, v)) for u in zip(*A)] for v in zip(*A)]


def right_side_first(x, A):
    x[1:] = x[:-1]
    x[:] = x[::-1] - x[0]
    x /= x[1]
    A[:2, :2] += A[:2, :2].T


def whole_arrays(A, x):
    centred = A - A.mean(axis=0)
    scaled = centred / np.std(A, axis=1, keepdims=True)
    return centred.T @ centred, scaled, np.outer(x, x) + x[:, None], x @ A.T, np.linalg.norm(x), np.where(A > 0, A, 0)


def windows(A):
    padded, out = np.pad(A, 1), np.zeros(A.shape)
    kernel = np.array([[1, 2, 1], [2, 4, 2], [1, 2, 1]]) / 16
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            out[i, j] = (padded[i : i + WIDTH, j : j + WIDTH] * kernel).sum()
    return out


def copies(A, x, ids):
    table, flat, items = copy.deepcopy(A), x.flatten(), x.tolist()
    table[0, 0] = flat[0] = items[0] = 0
    return table, flat, items, x[:4].reshape(2, -1), np.ones(2, np.result_type(ids, np.float32))


def gathers(A, x, ids):
    out = np.zeros((len(ids), A.shape[1]))
    for i, row in enumerate(ids):
        out[i] = A[row]
    return out, x[ids]


def constants(A, x, y, *, gain=2.0):
    """Has a docstring."""
    assert len(x) > 2, "too short"
    if x.ndim != 1:
        raise ValueError("not a vector")
    for i in range(len(x) - 2):
        y[i] = gain * SCALE * sum(TAPS[k] * x[i + k] for k in range(WIDTH))
        for di, dj in OFFSETS:
            y[i] += A[di, dj]


def rebound_array(A):
    total = np.zeros(A.shape[1])
    for row in A:
        total = total + row
    total = total / len(A)
    return total


def _clamp(value, low=-0.5, high=0.5):
    if value < low:
        return low
    if value > high:
        if value > 1:
            return 2
    return value


def _take(values, i):
    values[i] += 1
    return values[i]


def helpers(x, y, s):
    def scaled(value):
        return value * s

    for i in range(len(x)):
        y[i] = scaled(_clamp(x[i], high=0.25)) + x[i] * _take(x, i)
        y[i] += _take(x, i) if y[i] > 0 else 0


def early_return(x, n):
    if n == 0:
        return 0, x
    for i in range(n):
        x[i] /= n
    return x[0], x
