"""Kernels in the manner of DSPstone, whose C walks through its arrays with pointers."""


def mat1x3(n, h, x, y):
    p = 0
    for i in range(n):
        y[i] = 0
        for f in range(n):
            y[i] += h[p] * x[f]
            p += 1


def matrix1(X, Y, Z, A, B, C):
    for k in range(Z):
        for i in range(X):
            C[k][i] = 0
            for f in range(Y):
                C[k][i] += A[i][f] * B[k][f]


def matrix2(X, Y, Z, A, B, C):
    for k in range(Z):
        for i in range(X):
            C[k][i] = A[i][0] * B[k][0]
            for f in range(1, Y):
                C[k][i] += A[i][f] * B[k][f]


def n_real_updates(n, a, b, c, d):
    for i in range(n):
        d[i] = c[i] + a[i] * b[i]


def pin_down(x, n):
    p = 0
    for _ in range(n):
        x[p] = 1
        p += 1
