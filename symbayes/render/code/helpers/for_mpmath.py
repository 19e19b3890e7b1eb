"""The helpers of mpmath code, which NumPy code also calls."""

MPMATH = """
def mp_require(condition, message):
    if not condition:
        raise ValueError(message)

def mp_close(x, y):
    return abs(x - y) <= 1e-12 * abs(y)

def mp_numbers(values):
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, (list, tuple)):
        return [mp_numbers(value) for value in values]
    mp_require(not mp.isnan(number := mp.mpmathify(values)) and not number.imag, "an argument is NaN or complex")
    return number.real

def mp_length(x, axis):
    return mp.mpf(len(x)) if axis == 1 or not x else mp_length(x[0], axis - 1)

def mp_entry(x, *indices):
    # Indices start at 1.
    for index in indices:
        mp_require(1 <= index <= len(x) and index == int(index), "an index is out of range")
        x = x[int(index) - 1]
    return x

def mp_fraction(terms, tolerance):
    # 1 + d[1] / (1 + d[2] / (1 + ...)) by Lentz's method, where terms(k) gives d[2k] and d[2k + 1].
    value = above = 1 + terms(0)[1] or mp.eps**2
    below = 1
    for k in range(1, 10**6):
        before = value
        for term in terms(k):
            above, below = 1 + term / above or mp.eps**2, 1 / (1 + term * below or mp.eps**2)
            value *= above * below
        if abs(value - before) < tolerance * abs(value):
            return value
    raise ValueError("a continued fraction does not converge")

def mp_beta_tail(a, b, x, y):
    if not x or not y:
        return mp.mpf(not y)
    mp_require(min(a, b, x, y) > 0, "a beta tail needs positive arguments")
    with mp.extraprec(20 + max(0, -mp.mag(min(a, b)))):
        if x * (b + 1) > y * (a + 1):
            return 1 - mp_beta_tail(b, a, y, x)
        tolerance = +mp.eps
        with mp.extraprec(20 + max(0, mp.mag(a + b))):
            x, y = (x, 1 - x) if x < y else (1 - y, y)
            def terms(k):
                even = k * (b - k) * x / ((a + 2 * k - 1) * (a + 2 * k)) if k else 0
                return even, -(a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1))
            front = mp.loggamma(a + b) - mp.loggamma(a + 1) - mp.loggamma(b)
            logs = (mp.log(x), mp.log1p(-x)) if x < y else (mp.log1p(-y), mp.log(y))
            return mp.exp(a * logs[0] + b * logs[1] + front) / mp_fraction(terms, tolerance)

def mp_zeta(s, a):
    # mpmath's tolerance is absolute, and the value is near a ** -s.
    with mp.extraprec(max(0, int(s * mp.log(a, 2)))):
        return mp.zeta(s, a)

def mp_phi_inverse(p):
    if p <= 0 or p >= 1:
        return {0: -mp.inf, 1: mp.inf}.get(p, mp.nan)
    if p > 1e-9:
        with mp.extraprec(40):
            return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    z = -mp.sqrt(-2 * mp.log(p))
    with mp.extraprec(10 + 2 * mp.mag(z)):
        for _ in range(4 + mp.mp.prec.bit_length()):  # Newton's method on the log of the tail
            z -= mp.log((tail := mp.ncdf(z)) / p) * tail / mp.npdf(z)
    return z

def mp_faddeeva(x, y):
    with mp.extraprec(4 * max(0, mp.mag(mp.mpc(x, y)), -mp.mag(y))):
        return mp.exp(-mp.mpc(x, y) ** 2) * mp.erfc(mp.mpc(y, -x))

def mp_middle(lower, upper):
    # First the sign is found, then the magnitude, then the digits.
    if lower < 0:
        return mp.mpf(0) if upper > 0 else -mp_middle(-upper, -lower)
    if upper == mp.inf:
        mp_require(lower < mp.ldexp(1, 1 << 16), "the solution is too large")
        return max(2 * lower, lower**2, mp.mpf(1))
    if lower == 0:
        return max(min(upper / 2, upper**2), mp.ldexp(1, -(1 << 16)))
    return mp.sqrt(lower * upper) if upper > 4 * lower else (lower + upper) / 2

def mp_cell(matrix, row, column):
    mp_require(1 <= row <= matrix.rows and 1 <= column <= matrix.cols, "an index is out of range")
    return matrix[int(row) - 1, int(column) - 1]

def mp_sized(matrix, rows, columns):
    mp_require((matrix.rows, matrix.cols) == (rows, columns), "a vector or matrix has the wrong shape")
    return matrix

def mp_placed(vector, index, value):
    vector = vector.copy()
    vector[int(index) - 1] = value
    return vector

def mp_symmetric(matrix):
    return matrix.rows == matrix.cols and mp.mnorm(matrix - matrix.T, 1) <= 1e-12 * mp.mnorm(matrix, 1)

def mp_gamma_tail(a, x, upper):
    if not x or mp.isinf(x):
        return mp.mpf(upper == (not x))
    mp_require(min(a, x) > 0, "a gamma tail needs positive arguments")
    is_low = x < a + 1 or x < mp.mp.prec / 4
    with mp.extraprec(20 + max(0, -mp.mag(a)) + (int(3 * x) if is_low and x > a + 1 else 0)):
        tolerance = +mp.eps
        with mp.extraprec(20 + max(0, mp.mag(a + x))):
            def below(k):
                m = a + 2 * k
                return k and k * x / ((m - 1) * m), -(a + k) * x / (m * (m + 1))
            def above(k):
                return [j and j * (a - j) / ((x + 2 * j - a) ** 2 - 1) for j in (2 * k, 2 * k + 1)]
            front = mp.exp(a * mp.log(x) - x - mp.loggamma(a))
            tail = front / (a if is_low else x + 1 - a) / mp_fraction(below if is_low else above, tolerance)
            return 1 - tail if is_low == upper else tail

def mp_least_eigenvalue(matrix):
    return mp.eigsy(matrix, eigvals_only=True)[0] if mp_symmetric(matrix) else -mp.inf

def mp_range(lower, upper):
    mp_require(upper - lower < 1e8, "a loop has too many terms")
    return map(mp.mpf, range(int(lower), int(upper) + 1))

def mp_bounded(x):
    # Most functions of a larger number would exhaust the memory.
    return x if abs(x) < mp.ldexp(1, 4096) else x * mp.inf

def mp_gammas(function, x, y):
    # The arguments are added inside, so the lesser must not be lost.
    mp_require((bits := mp.mag(mp_size(x) + mp_size(y) + 1)) < 20000, "an argument of a gamma function is too large")
    with mp.extraprec(bits):
        return function(x, y)

def mp_digamma(x):
    # mpmath's own is slow near 0.
    return mp.digamma(x) if abs(x) > 1e-5 else mp.digamma(x + 1) - 1 / x

def mp_erfc(x):
    # mpmath's own overflows from about 1e154, where the first term of the asymptotic series has 300 digits.
    return mp.erfc(x) if x < 1e150 else mp.exp(-x * x) / x / mp.sqrt(mp.pi)

def mp_divide(x, y):
    return x / y if y else x * mp.inf

def mp_power(x, y):
    return mp.mpf(1) if not y else mp.inf if not x and y < 0 and y % 2 != 1 else x**y

def mp_size(x):
    # Nothing overflows, so an infinity is exact.
    size = mp.norm(list(x)) if isinstance(x, mp.matrix) else abs(x)
    return mp.mpf(0) if size == mp.inf else size

def mp_spread(error, divisor):
    return error and (error / abs(divisor) if divisor else mp.inf)

def mp_nudged(x, error):
    # Towards 0, by 32 times the error: the change in a function then shows above its own rounding.
    if not (shift := 32 * mp.eps * error) <= max(0.5, abs(x) / 1024):
        raise ArithmeticError  # over such a step the change says nothing of the slope
    return x + shift if x.real < 0 else x - shift

def mp_change(moved, value):
    return mp.mpf(0) if moved == value else abs(moved - value) / (32 * mp.eps)

def mp_gap(x, y, error):
    # x - y, if its sign is certain. What is still in doubt at 8192 bits is a tie.
    gap = mp.mpf(0) if x == y else x - y
    mp_require(not gap.imag, "the answer is undefined at these values")
    if abs(gap) >= 16 * mp.eps * error:
        return gap.real
    if mp.mp.prec >= 8192 and abs(gap) < 16 * mp.eps * error < mp.ldexp(1 + mp_size(x), -2048):
        return mp.mpf(0)
    raise ArithmeticError

def mp_settled(formula, point, negligible):
    # The precision rises until the errors are small. None if they never are, as at 0/0.
    goal, bits = mp.mp.prec, mp.mp.prec + 75
    last = max(8192, 4 * bits)
    while bits <= last:
        with mp.workprec(bits):
            try:
                pairs = [(value, error * mp.eps) for value, error in zip(*formula(*point))]
            except (ArithmeticError, ValueError) as failure:
                if isinstance(failure, ValueError) and "pole" not in str(failure):
                    raise
                pairs = [(mp.nan, mp.inf)]
            values = []
            for value, error in pairs:
                size = mp_size(value)
                if size == size and error <= mp.ldexp(size if size or not value else 1, -goal - 8) + negligible:
                    values.append(value)
                elif bits >= last and size < 16 * error < mp.ldexp(1, -2048):
                    values.append(0 * value)
        if len(values) == len(pairs):
            mp_require(all(not getattr(x, "imag", 0) for x in values), "the answer is undefined at these values")
            return [getattr(x, "real", x) for x in values]
        bits = 3 * bits if bits == last else min(3 * bits, last)
    return None

def mp_trend(far, near, nearest):
    # The limit of values at the distances h, h**2 and h**4, or NaN.
    first, second, third = map(mp_size, (far, near, nearest))
    if near == nearest or mp_size(near - nearest) < 16 * mp.eps * third:
        return nearest
    if third < second * 1e-4 < first * 1e-8:
        return 0 * nearest
    return nearest * mp.inf if third > second * 1e4 > first * 1e8 else mp.nan

def mp_limit(formula, point):
    # The values that every legal approach agrees on: along each argument, from each side, and along all at once.
    places = [k for k, x in enumerate(point) if not isinstance(x, list) and mp.isfinite(x)]
    depth = 2 * mp.mp.prec + max([abs(mp.mag(point[k])) for k in places if point[k]], default=0)
    limits, movable = [], {}
    def approach(steps):
        moved = [
            [mp.fadd(x, mp.ldexp(steps[k], -depth * n), exact=True) if k in steps else x for k, x in enumerate(point)]
            for n in (1, 2, 4)
        ]
        try:
            if mp_settled(formula, moved[0], 0):
                rows = [mp_settled(formula, each, 0) or [mp.nan] for each in moved]
                limits.append(list(map(mp_trend, *rows)))
        except ValueError:
            return False
        return True
    for k in places:
        movable.update({k: side * (2 * k + 3) for side in (-1, 1) if approach({k: side})})
    if len(movable) > 1:
        approach(movable)
    agree = [x == y or mp_size(x - y) < 64 * mp.eps * mp_size(x) for other in limits for x, y in zip(limits[0], other)]
    mp_require(limits and all(agree), "the answer is undefined at these values")
    return limits[0]

def mp_refined(formula, arguments, negligible=0):
    with mp.workprec(max(8192, 8 * mp.mp.prec)):
        point = [mp_numbers(x) for x in arguments]
    return [+x for x in mp_settled(formula, point, negligible) or mp_limit(formula, point)]
"""
