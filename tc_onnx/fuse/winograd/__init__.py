"""Winograd's identity: a convolution as a few independent products, between two transforms of small tiles.

With three taps and tiles of two places, `Y(y, n) +=! X(y + r, c) * W(n, c, r)` becomes

    U(a, c, n) +=! G(a, r) * W(n, c, r)                             ahead of time
    V(a, t, c) = a == 0 ? X(2 * t + 2, c) - X(2 * t, c) : ...
    M(a, t, n) +=! V(a, t, c) * U(a, c, n)                          four products in place of six
    O(t, p, n) = p == 0 ? M(1, t, n) + M(2, t, n) + M(0, t, n) : ...

and `Y(y, n)` is `O(y / 2, y % 2, n)`. It rounds otherwise, and spreads an infinity or a NaN over its tile.
"""
