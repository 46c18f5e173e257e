"""Comprehensions of each kind that a lift may hold. All their sizes are `n`, `m` and `k`."""

_VECTORS, _SQUARES = "double(n) x, double(n) y", "double(n, n) A, double(n, n) B"

CASES = {
    "gemm": """(double a, double b, double(n, m) C, double(n, k) A, double(k, m) B) -> (C_out) {
        S(i, j) +=! A(i, p) * B(p, j)
        C_out(i, j) = b * C(i, j) + a * S(i, j)""",
    "covariance": """(double(n, m) data, double(m, m) cov, double(m) mean) -> (data_out, cov_out, mean_out) {
        total(j) +=! data(i, j)
        mean_out(j) = total(j) / (n + 1)
        data_out(i, j) = data(i, j) - mean_out(j)
        S(i, j) +=! data_out(p, i) * data_out(p, j)
        cov_out(i, j) = S(i, j) / (n + 2)""",
    "products": """(double(n, m) A, double(n) x, double(m) y, double(k, n, m) T) -> (p, q, r, s, t, u, v, w) {
        p(j) +=! x(i) * A(i, j)
        q +=! x(i) * A(i, j) * y(j)
        r(j, i) +=! T(b, i, l) * T(b, c, j) * A(c, l)
        s(b, i, j) +=! T(b, i, l) * T(b, j, l)
        t(i) +=! A(i, j) * A(i, j)
        u(b, i, c) +=! T(b, i, j) * A(c, j)
        v(j, i) = x(i) * y(j)
        w(i) +=! x(i) where j in 0:m""",
    "triangles": f"""({_SQUARES}) -> (B_out, U, D, M, E) {{
        L(p, i) = p > i ? A(p, i) : 0
        S(i, j) +=! L(p, i) * B(p, j)
        B_out(i, j) = j <= i ? B(i, j) + S(i, j) : B(i, j)
        U(i, j) = j < i - 1 ? 0 : A(j, i) where i in 0:n, j in 0:n
        D(i) = A(i, i) + B(n - 1 - i, i) where i in 0:n
        M(i, j) = i <= j ? A(i, j) : A(j, i) where i in 0:n, j in 0:n
        E(i, j) = i == j ? 1 : i + j < n ? B(j, i) : 2 where i in 0:n, j in 0:n""",
    "stencils": f"""({_VECTORS}) -> (x_out, y_out) {{
        y_out(i) = i >= 1 && i < n - 1 ? (x(i - 1) + x(i) + x(i + 1)) / 3 : y(i) where i in 0:n
        x_out(i) = i < 2 || i >= n - 3 ? x(i) : x(i) + y_out(i - 2) * y_out(i + 3) where i in 0:n""",
    "borders": f"""({_SQUARES}) -> (A_out, B_out) {{
        A_out(i, j) = i == 0 ? B(1 - 1, j) : j == n - 1 ? A(i - 1, 0) : A(i, j) where i in 0:n, j in 0:n
        B_out(i, j) = i >= 1 && j >= 1 && j < n - 1 ? A(i - 1, j + 1) : B(i, j) where i in 0:n, j in 0:n""",
    "pieces": """(double(n) x, double(m) y) -> (joined, padded, skipping, mixed, inner) {
        joined(p) = p < n ? x(p) : y(p - n) where p in 0:n + m
        padded(p) = p >= 2 && p < n + 2 ? x(p - 2) : 7 where p in 0:n + 3
        skipping(p) = p == n ? 0.5 : p < n ? x(p) : y(p - n - 1) where p in 0:n + m + 1
        mixed(p) = p % 2 == 0 ? x(p / 2) : x((p - 1) / 2) + 1 where p in 0:2 * n
        inner(i, j) = i + j < n && j < m ? x(i + j) * y(j) : 0 where i in 0:n, j in 0:3""",
    "views": """(double(n) x, double(n * m) f, double(n, m) A) -> (x_out, odd, ends, folded, flat, third, lead) {
        x_out(i) = x(n - 1 - i) where i in 0:n
        odd(i) = x(2 * i + 1) where i in 0:n / 2
        ends(i) = x(i + 3) - x(i) + x(0) * x(n - 1) where i in 0:max(n - 3, 0)
        folded(j, i) = f(m * i + j) where i in 0:n, j in 0:m
        flat(p) = A(p / m, p % m) where p in 0:n * m
        third(p) = x(p / 3) + x((p + 1) % n) where p in 0:3 * n
        lead(i, j) = f(m * i + j) where i in 0:n, j in 0:min(m, 2)""",
    "windows": """(double(n) x, double(m) w, double(n, k) A) -> (x_out, back, strided, pooled, both) {
        s(i) +=! x(i + j) * w(j) where i in 0:max(n - m + 1, 0), j in 0:m
        x_out(i) = i < n - m + 1 ? s(i) : x(i) where i in 0:n
        back(i) +=! x(i + m - 1 - j) * w(j) where i in 0:max(n - m + 1, 0), j in 0:m
        strided(i, j) = x(3 * i + 2 * j) where i in 0:n / 3, j in 0:2
        pooled(i, j) max=! A(i + a, j + b) where i in 0:max(n - 1, 0), j in 0:max(k - 2, 0), a in 0:2, b in 0:3
        both(i, j) = A(i + j, j) where i in 0:max(n - k, 0), j in 0:k""",
    "padding": """(double(n, m) x, double(3, k) w) -> (y, lower) {
        P(i, j, a, b) = i + a >= 1 && i + a <= n && j - b >= 0 ? x(i + a - 1, j - b) : 0
            where i in 0:n, j in 0:m, a in 0:3, b in 0:k
        y(i, j) +=! P(i, j, a, b) * w(a, b)
        lower(i, j) = j < i && i < m + 1 ? x(i, j) : 1 where i in 0:n, j in 0:n""",
    "swap": f"""({_VECTORS}, double(n) z) -> (x_out, y_out, z_out, old, twice, same) {{
        x_out(i) = y(i)
        y_out(i) = x(i)
        z_out(i) = z(i) + x_out(i) * y_out(i)
        old(i) = z(i)
        twice +=! z(i) * z_out(i)
        same(i) = z_out(i)""",
    "folds": """(double(n, m) A, double s, int32(n) c) -> (high, low, seeded, all, tail, count, s_out) {
        high(i) max=! A(i, j)
        low min=! A(i, j)
        seeded = min(low, s)
        all(j) *=! A(i, j)
        tail(i) +=! j >= 2 && i < 3 ? A(i, j - 2) : 0 where i in 0:n, j in 0:m
        count +=! c(i) > 0 ? c(i) : 0
        s_out = s + count""",
    "gathers": """(double(n) x, int32(m) at, double(k, n) A) -> (guarded, rows, first) {
        guarded(i) = at(i) >= 0 && at(i) < n ? x(at(i)) : -1 where i in 0:m
        rows(j, i) = n > 0 ? A(j, at(i) % n) : 0 where i in 0:m, j in 0:k
        first = m > 0 ? (at(0) >= 0 && at(0) < n ? x(at(0)) : 0) : 1""",
    "scatters": """(double(n) x, int64(n) at, double(m) h, double(n, k) A) -> (h_out, top, rows, spread) {
        s(b) +=! at(i) == b ? x(i) : 0 where b in 0:m, i in 0:n
        h_out(b) = h(b) + s(b)
        top(b) max=! x(i) > 0 ? (at(i) + 1 == b ? x(i) : -inf) : -inf where b in 0:m, i in 0:n
        rows(b, j) +=! checked(at(i) % 3, 3) == b ? A(i, j) : 0 where b in 0:3, i in 0:n, j in 0:k
        spread(b) +=! i + j == b ? A(i, j) : 0 where b in 0:n + k, i in 0:n, j in 0:k""",
    "untaken": """(double(n) x, int32(n) c, double s) -> (root, quotient, scaled, mean) {
        root(i) = x(i) > 0 ? log(x(i)) : 0
        quotient(i) = c(i) != 0 ? 7 / c(i) + trunc_div(-7, c(i)) + 7 % c(i) : 0
        scaled(i) = x(i) > 9 ? 1 / (s - s) : x(i)
        mean(i) = x(i) * (1 / double(n))""",
    "narrow": """(half(n) h, bfloat16(n) b) -> (h_out, y, wide) {
        h_out(i) = half(h(i) * 3 + b(i))
        y(i) = bfloat16(h(i) > 0 ? h(i) / 4 : 1)
        wide +=! b(i) * b(i)""",
    "types": """(uint8(n) u, int32(n) c, float(n) f, float g, bool(n) b) -> (u_out, w, d, r, t, e, z) {
        u_out(i) = uint8(u(i) * 3 / 2 + 200)
        w(i) = u(i) + c(i) * i + shift_left(c(i), 2) + bit_and(c(i), 5)
        d(i) = double(f(i)) * g + c(i)
        r(i) = b(i) && !(c(i) > 0) ? round(f(i)) : f(i) * c(i)
        t +=! u(i)
        e max=! b(i)
        z(i) = b(i) ? 1 : 2""",
}
