"""The steps of a transformer's forward pass for one token."""

from math import exp, sqrt

import numpy as np


def matmul(out, x, w, n, d):
    for i in range(d):
        value = 0.0
        for j in range(n):
            value += w[i * n + j] * x[j]
        out[i] = value


def rmsnorm_part1(x):
    squares = 0.0
    for j in range(len(x)):
        squares += x[j] * x[j]
    return squares


def rmsnorm_part2(out, x, weight, squares, size):
    scale = 1.0 / sqrt(squares / size + 1e-5)
    for j in range(size):
        out[j] = weight[j] * (scale * x[j])


def softmax_part1(x, size):
    largest = x[0]
    for i in range(1, size):
        if x[i] > largest:
            largest = x[i]
    return largest


def softmax_part2(x, size, largest):
    out = np.empty(size)
    for i in range(size):
        out[i] = exp(x[i] - largest)
    return out


def softmax_part3(x, size):
    total = 0.0
    for i in range(size):
        total += x[i]
    return total


def softmax_part4(x, size, total):
    for i in range(size):
        x[i] /= total


def transformer_part1(att, q, key_cache, layer_offset, pos, head, head_size, kv_dim):
    """One head's scores for the tokens up to `pos`."""
    for t in range(pos + 1):
        key = layer_offset + t * kv_dim + head * head_size
        score = 0.0
        for i in range(head_size):
            score += q[head * head_size + i] * key_cache[key + i]
        att[t] = score / sqrt(head_size)


def transformer_part2(xb, att, value_cache, layer_offset, pos, head, head_size, kv_dim):
    """One head's values, weighted by its attention."""
    for i in range(head_size):
        xb[head * head_size + i] = 0.0
    for t in range(pos + 1):
        value = layer_offset + t * kv_dim + head * head_size
        weight = att[t]
        for i in range(head_size):
            xb[head * head_size + i] += weight * value_cache[value + i]


def transformer_part3(hb, hidden_dim):
    for i in range(hidden_dim):
        value = hb[i]
        value *= 1.0 / (1.0 + np.exp(-value))
        hb[i] = value


def transformer_part4(hb, hb2, hidden_dim):
    for i in range(hidden_dim):
        hb[i] = hb[i] * hb2[i]
