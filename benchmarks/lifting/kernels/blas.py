"""One routine of the first level of the BLAS, and two of the second."""


def dot(n, x, y):
    total = 0.0
    for i in range(n):
        total += x[i] * y[i]
    return total


def gemv(m, n, a, x, y):
    for i in range(m):
        total = 0.0
        for j in range(n):
            total += a[i, j] * x[j]
        y[i] = total


def ger(alpha, x, y, a):
    for j in range(len(y)):
        scaled = alpha * y[j]
        for i in range(len(x)):
            a[i, j] += x[i] * scaled
