"""The helpers that generated code carries with it, where it uses them. A blank line ends a helper."""

import re

_NUMPY = """
def sb_require(condition, message):
    if not np.all(condition):
        raise ValueError(message)

def sb_close(x, y):
    return np.abs(x - y) <= 1e-12 * np.abs(y)

def sb_span(lower, upper, depth):
    # A loop's indices, along a new first axis, and which of them count.
    first, last = np.min(lower), np.max(upper)
    sb_require(last - first < 1e8, "a loop has too many terms")
    indices = np.arange(first, last + 1).reshape(-1, *[1] * depth)
    return indices, (lower <= indices) & (indices <= upper)

def sb_entry(x, *indices):
    # Indices start at 1. Out of range is NaN, which a case that does not apply may hold.
    inside = np.True_
    for index, size in zip(indices, x.shape, strict=True):
        inside = inside & (1 <= index) & (index <= size) & (np.floor(index) == index)
    places = tuple(np.where(inside, index - 1, 0).astype(int) for index in indices)
    return np.where(inside, x[places] if x.size else np.nan, np.nan)[()]

def sb_member(x, indices):
    sb_require([1 <= index <= size for index, size in zip(indices, x.shape)], "an index is out of range")
    return x[tuple(int(index) - 1 for index in indices)]

def sb_mpmath(function, *arguments):
    def one(*point):
        try:
            with mp.workdps(30):
                value = function(*map(mp.mpf, point))
        except (ValueError, ArithmeticError, mp.libmp.NoConvergence):
            return np.nan
        return float(value.real) if abs(value.imag) <= 1e-20 * abs(value.real) else np.nan
    return np.vectorize(one, otypes=[float])(*arguments)[()]

def sb_gamma_sign(x):
    return np.where((x < 0) & (np.floor(x) % 2 == 1), -1.0, 1.0)

def sb_beta_tail(a, b, x, y):
    return np.where(x <= y, sc.betainc(a, b, x), sc.betaincc(b, a, y))

def sb_log_tail(tail, wide, *arguments):
    # Where the tail underflows, mpmath gives its log.
    tail, *arguments = np.broadcast_arrays(tail, *arguments)
    logs, tiny = np.array(np.log(tail)), tail < 1e-290
    logs[tiny] = sb_mpmath(lambda *point: mp.log(wide(*point)), *(argument[tiny] for argument in arguments))
    return logs

def sb_log_gamma_tail(a, x, upper):
    def wide(a, x):
        return mp.gammainc(a, *((x, mp.inf) if upper else (0, x)), regularized=True)
    return sb_log_tail((sc.gammaincc if upper else sc.gammainc)(a, x), wide, a, x)

def sb_log_beta_tail(a, b, x, y):
    def wide(a, b, x, y):
        return x**a * y**b * mp.hyp2f1(a + b, 1, a + 1, x) / (a * mp.beta(a, b))
    return sb_log_tail(sb_beta_tail(a, b, x, y), wide, a, b, x, y)

def sb_middle(lower, upper):
    # As many floats lie below it as above, so 64 halvings reach any one. It creeps up on a far end, which may overflow.
    near, far = np.minimum(np.abs(lower), np.abs(upper)), np.maximum(np.abs(lower), np.abs(upper))
    middle = (far.view(np.int64) - (far.view(np.int64) - near.view(np.int64)) // 2).view(np.float64)
    middle = np.minimum(middle, near * near + 2)
    middle = np.where(lower < 0, np.where(upper > 0, 0, -middle), middle)
    return np.where(lower <= upper, middle, np.nan)

def sb_matrix(values):
    matrix = np.asarray(values, dtype=float)
    return matrix if matrix.ndim == 2 else matrix.reshape(-1, 1)

def sb_sized(matrix, rows, columns):
    sb_require(matrix.shape == (rows, columns), "a vector or matrix has the wrong shape")
    return matrix

def sb_placed(vector, index, value):
    vector[int(index) - 1] = value
    return vector

def sb_symmetric(matrix):
    return np.bool_(matrix.shape == matrix.T.shape and np.abs(matrix - matrix.T).max() <= 1e-12 * np.abs(matrix).max())

def sb_definite(matrix):
    return sb_symmetric(matrix) and np.linalg.eigvalsh(matrix)[0] > 0

def sb_result(value):
    sb_require(~np.isnan(value), "the answer is undefined at these values, or out of the reach of float64")
    return np.array(value)[()]
"""

_MPMATH = """
def sb_require(condition, message):
    if not condition:
        raise ValueError(message)

def sb_close(x, y):
    return abs(x - y) <= 1e-12 * abs(y)

def sb_numbers(values):
    values = values.tolist() if hasattr(values, "tolist") else values
    return [sb_numbers(value) for value in values] if isinstance(values, (list, tuple)) else mp.mpmathify(values)

def sb_length(x, axis):
    return mp.mpf(len(x)) if axis == 1 or not x else sb_length(x[0], axis - 1)

def sb_entry(x, *indices):
    # Indices start at 1.
    for index in indices:
        sb_require(1 <= index <= len(x) and index == int(index), "an index is out of range")
        x = x[int(index) - 1]
    return x

def sb_beta_tail(a, b, x, y):
    if x * b <= y * a:
        return x**a * y**b * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6) / (a * mp.beta(a, b))
    return 1 - sb_beta_tail(b, a, y, x)

def sb_zeta(s, a):
    # mpmath's tolerance is absolute, and the value is near a ** -s.
    with mp.extraprec(max(0, int(s * mp.log(a, 2)))):
        return mp.zeta(s, a)

def sb_phi_inverse(p):
    if p <= 0 or p >= 1:
        return {0: -mp.inf, 1: mp.inf}.get(p, mp.nan)
    with mp.extraprec(10 - mp.mag(p)):
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)

def sb_faddeeva(x, y):
    with mp.extraprec(4 * max(0, mp.mag(mp.mpc(x, y)), -mp.mag(y))):
        return mp.exp(-mp.mpc(x, y) ** 2) * mp.erfc(mp.mpc(y, -x))

def sb_middle(lower, upper):
    # First the sign is found, then the magnitude, then the digits.
    if lower < 0:
        return mp.mpf(0) if upper > 0 else -sb_middle(-upper, -lower)
    if upper == mp.inf:
        sb_require(lower < mp.ldexp(1, 1 << 16), "the solution is too large")
        return max(2 * lower, lower**2, mp.mpf(1))
    if lower == 0:
        return max(min(upper / 2, upper**2), mp.ldexp(1, -(1 << 16)))
    return mp.sqrt(lower * upper) if upper > 4 * lower else (lower + upper) / 2

def sb_cell(matrix, row, column):
    sb_require(1 <= row <= matrix.rows and 1 <= column <= matrix.cols, "an index is out of range")
    return matrix[int(row) - 1, int(column) - 1]

def sb_sized(matrix, rows, columns):
    sb_require((matrix.rows, matrix.cols) == (rows, columns), "a vector or matrix has the wrong shape")
    return matrix

def sb_placed(vector, index, value):
    vector[int(index) - 1] = value
    return vector

def sb_symmetric(matrix):
    return matrix.rows == matrix.cols and mp.mnorm(matrix - matrix.T, 1) <= 1e-12 * mp.mnorm(matrix, 1)

def sb_definite(matrix):
    return sb_symmetric(matrix) and mp.eigsy(matrix, eigvals_only=True)[0] > 0

def sb_result(value):
    real = isinstance(value, mp.matrix) or (value.imag == 0 and not mp.isnan(value))
    sb_require(real, "the answer is undefined at these values")
    return value
"""

_C = """
static int sb_close(double x, double y) { return fabs(x - y) <= 1e-12 * fabs(y); }

static double sb_sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

static double sb_max(double x, double y) { return x > y || isnan(x) ? x : y; }

/* Indices start at 1. The place in a row-major array, or NaN out of range. */
static double sb_place(double outer, double index, size_t size) {
    return index >= 1 && index <= size && index == floor(index) ? outer * size + index - 1 : NAN;
}

static double sb_entry(const double *x, double place) { return isnan(place) ? NAN : x[(size_t)place]; }

static double sb_gamma_sign(double x) { return x < 0 && fmod(floor(x), 2) != 0 ? -1 : 1; }

static double sb_log_beta(double a, double b) { return lgammal(a) + lgammal(b) - lgammal((long double)a + b); }

/* By recurrence up to a large argument, then the asymptotic series. */
static double sb_polygamma(double order, double at) {
    static const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};
    long double x = at, total = 0;
    if (!(x > 0)) return NAN;
    for (; x < 30 + 2 * order; x++) total += tgammal(order + 1) / powl(x, order + 1);
    total += (order == 0 ? -logl(x) : tgammal(order) / powl(x, order)) + tgammal(order + 1) / (2 * powl(x, order + 1));
    for (int k = 2; k <= 14; k += 2)
        total += bernoulli[k / 2 - 1] * tgammal(k + order) / tgammal(k + 1) / powl(x, k + order);
    return fmod(order, 2) == 0 ? -total : total;
}

static double sb_log_phi(double z) {
    double term = 1, series = 1;
    if (!(z < -30)) return z > 0 ? log1p(-erfc(z / sqrt(2)) / 2) : log(erfc(-z / sqrt(2)) / 2);
    for (int k = 1; k < 24; k += 2) series += term *= -k / (z * z);
    return -z * z / 2 + log(series / -z) - 0.9189385332046728;
}

/* Newton's method on the log of the tail. */
static double sb_phi_inverse_of_log(double log_p) {
    double z = -sqrt(-2 * log_p);
    for (int k = 0; k < 12 && isfinite(z); k++) {
        double log_tail = sb_log_phi(z);
        z -= (log_tail - log_p) * (z < -1e3 ? -1 / z : exp(log_tail + z * z / 2 + 0.9189385332046728));
    }
    return z;
}

static double sb_phi_inverse(double p) {
    double z = 0;
    if (p > 0.5) return -sb_phi_inverse(1 - p);
    if (p < 0.25) return sb_phi_inverse_of_log(log(p));
    for (int k = 0; k < 8; k++) z -= (erf(z / sqrt(2)) / 2 - (p - 0.5)) * exp(z * z / 2 + 0.9189385332046728);
    return z;
}

/* The lower tail by its series, or the upper by its continued fraction. */
static long double sb_log_gamma_tail(long double a, long double x, int upper) {
    if (!(a > 0 && x >= 0)) return NAN;
    if (x == 0 || isinf(x)) return (x == 0) == upper ? 0 : -INFINITY;
    int low = x < a + 1;
    long double b = x + 1 - a, c = INFINITY, d = 1 / b, term = 1 / a, value = low ? term : d;
    for (long k = 1; k < 10000000; k++) {
        long double before = value;
        if (low) value += term *= x / (a + k);
        else b += 2, d = 1 / (b + k * (a - k) * d), c = b + k * (a - k) / c, value *= c * d;
        if (fabsl(value - before) > 4 * LDBL_EPSILON * value) continue;
        value = logl(value) + a * logl(x) - x - lgammal(a);
        return low == upper ? log1pl(-expl(value)) : value;
    }
    return NAN;
}

/* The continued fraction, on the side where it converges. */
static long double sb_log_beta_tail(long double a, long double b, long double x, long double y) {
    if (!(a > 0 && b > 0 && x >= 0 && y >= 0)) return NAN;
    int swapped = x * (b + 1) > y * (a + 1);
    long double swap;
    if (swapped) swap = a, a = b, b = swap, swap = x, x = y, y = swap;
    long double c = 1, d = 1 / (1 - (a + b) * x / (a + 1)), value = d;
    for (long k = 1; k < 10000000; k++) {
        long double even = k * (b - k) * x / ((a + 2 * k - 1) * (a + 2 * k));
        long double odd = -(a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1));
        d = 1 / (1 + even * d), c = 1 + even / c, value *= c * d;
        d = 1 / (1 + odd * d), c = 1 + odd / c, value *= c * d;
        if (fabsl(c * d - 1) > 4 * LDBL_EPSILON) continue;
        value = logl(value / a) + lgammal(a + b) - lgammal(a) - lgammal(b);
        value += x < y ? a * logl(x) + b * log1pl(-x) : a * log1pl(-y) + b * logl(y);
        return swapped ? log1pl(-expl(value)) : value;
    }
    return NAN;
}

/* As many doubles lie below it as above, so 64 halvings reach any one.
   It creeps up on a far end, which may overflow. */
static double sb_middle(double lower, double upper) {
    union { double real; long long rank; } low = {fabs(lower)}, high = {fabs(upper)}, middle;
    if (!(lower <= upper)) return NAN;
    if (lower < 0) return upper > 0 ? 0 : -sb_middle(-upper, -lower);
    middle.rank = high.rank - (high.rank - low.rank) / 2;
    return fmin(middle.real, lower * lower + 2);
}
"""

_HELPER = re.compile(r"\bsb_\w+")
_SOURCES = {"numpy": _NUMPY, "mpmath": _MPMATH, "c": _C}


def helpers_for(text: str, language: str) -> list[str]:
    """The sources of the helpers that the text calls, directly or not, each after those that it calls."""
    needed, found = set(_HELPER.findall(text)), []
    for source in reversed(_SOURCES[language].strip().split("\n\n")):
        name, *called = _HELPER.findall(source)
        if name in needed:
            found.append(source)
            needed.update(called)
    return found[::-1]
