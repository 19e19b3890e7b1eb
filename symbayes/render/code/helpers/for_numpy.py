"""The helpers of NumPy code."""

NUMPY = """
def sb_require(condition, message):
    if not np.all(condition):
        raise ValueError(message)

def sb_close(x, y):
    return np.abs(x - y) <= 1e-12 * np.abs(y)

def sb_range(lower, upper):
    sb_require(upper - lower < 1e8, "a loop has too many terms")
    return np.arange(lower, upper + 1, dtype=float)

def sb_span(lower, upper, depth):
    # A loop's indices, along a new first axis, and which of them count.
    indices = sb_range(np.min(lower), np.max(upper)).reshape(-1, *[1] * depth)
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

def sb_power_sign(x, power):
    return np.where(x < 0, np.power(-1.0, power), 1.0) if np.any(x < 0) else 1.0

def sb_stirling(x):
    # log(x!) less Stirling's formula, for x >= 1: by recurrence up to 8, then the asymptotic series.
    x = np.array(x, dtype=float)
    total = np.zeros_like(x)
    while np.any(is_small := (x < 8) & (x >= 1)):
        total[is_small] += (x[is_small] + 0.5) * np.log1p(1 / x[is_small]) - 1
        x[is_small] += 1
    series = (43867 / 244188, -3617 / 122400, 1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
    return total + np.polyval(series, 1 / (x * x)) / x

def sb_deviance(k, mean):
    gap = k - mean
    return k * np.where(k < mean / 2, np.log(k / mean), np.log1p(gap / mean)) - gap

def sb_log_rising(x, step):
    # log(gamma(x + step) / gamma(x)), from Stirling's formula at x + 8.
    low, span = np.minimum(x, x + step), np.abs(step)
    start, end = low + 8, low + 8 + span
    value = (start - 0.5) * np.log1p(span / start) - span + (sb_stirling(end) - sb_stirling(start))
    value = span * np.log(end) + (value - sum(np.log1p(span / (low + k)) for k in range(7, -1, -1)))
    value = np.where(step < 0, -value, value)
    return value if np.all(low > 0) else np.where(low > 0, value, sc.gammaln(x + step) - sc.gammaln(x))

def sb_log_gamma_density(shape, x):
    # log(x**(shape - 1) * exp(-x) / gamma(shape)), in Loader's saddle-point form.
    k = shape - 1
    value = -sb_deviance(k, x) - sb_stirling(k) - np.log(2 * np.pi * k) / 2
    return np.where(k < 1, sc.xlogy(k, x) - x - sc.gammaln(shape), value) if np.any(k < 1) else value

def sb_log_trials(a, b, x, y, extra):
    # log(x**(a - 1) * y**(b - 1) * gamma(a + b - 1 + extra) / gamma(a) / gamma(b)) for y = 1 - x, in Loader's form.
    k, j = a - 1, b - 1
    n = k + j
    value = np.log(n / k / j / (2 * np.pi) * (n + 1) ** (2 * extra)) / 2 - (sb_deviance(k, n * x) + sb_deviance(j, n * y))
    value = np.array(value + (sb_stirling(n) - sb_stirling(k) - sb_stirling(j)))
    if np.any(few := np.broadcast_to(np.minimum(k, j) < 1, value.shape)):
        a, b, x, y = (np.broadcast_to(each, value.shape)[few] for each in (a, b, x, y))
        powers = np.where(x < y, sc.xlogy(a - 1, x) + sc.xlog1py(b - 1, -x), sc.xlog1py(a - 1, -y) + sc.xlogy(b - 1, y))
        low, high = np.minimum(a, b), np.maximum(a, b)
        value[few] = powers + np.where(low == 1, extra * np.log(high), sb_log_rising(high, low + (extra - 1)) - sc.gammaln(low))
    return value

def sb_gamma_upper(a, x):
    # SciPy's own series for it loses two digits at shapes near 1/2.
    is_poor = (np.abs(a - 0.5) < 0.1) & (x <= 1.1)
    return np.where(is_poor, 1 - sc.gammainc(a, x), sc.gammaincc(a, x)) if np.any(is_poor) else sc.gammaincc(a, x)

def sb_beta_tail(a, b, x, y):
    return np.where(x <= y, sc.betainc(a, b, x), sc.betaincc(b, a, y))

def sb_log_tail(tail, other, precise, *arguments):
    # Near 1 it comes from the other tail, and where it underflows from mpmath.
    values, *arguments = np.broadcast_arrays(tail(*arguments), *arguments)
    logs, large, tiny = np.array(np.log(values)), values > 0.5, values < 1e-290
    logs[large] = np.log1p(-other(*(x[large] for x in arguments)))
    logs[tiny] = sb_mpmath(lambda *point: mp.log(precise(*point)), *(x[tiny] for x in arguments))
    return logs

def sb_log_gamma_tail(a, x, upper):
    tail, other = (sb_gamma_upper, sc.gammainc) if upper else (sc.gammainc, sb_gamma_upper)
    return sb_log_tail(tail, other, lambda a, x: mp_gamma_tail(a, x, upper), a, x)

def sb_log_beta_tail(a, b, x, y):
    return sb_log_tail(sb_beta_tail, lambda a, b, x, y: sb_beta_tail(b, a, y, x), mp_beta_tail, a, b, x, y)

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
    vector = vector.copy()
    vector[int(index) - 1] = value
    return vector

def sb_symmetric(matrix):
    return np.bool_(matrix.shape == matrix.T.shape and np.abs(matrix - matrix.T).max() <= 1e-12 * np.abs(matrix).max())

def sb_least_eigenvalue(matrix):
    return np.linalg.eigvalsh(matrix)[0] if sb_symmetric(matrix) else -np.inf

def sb_norm(x):
    return np.linalg.norm(np.ravel(x))

def sb_lost(x, y):
    # What rounding takes from x + y.
    total = x + y
    return (x - (total - (total - x))) + (y - (total - x))

def sb_sum(terms):
    # The leading parts of the terms, cut on one grid, add up exactly.
    grid = np.ldexp(1.0, np.frexp(2 * np.abs(terms).sum(axis=0))[1])
    leading = (terms + grid) - grid
    return leading.sum(axis=0) + (terms - leading).sum(axis=0)

def sb_nudged(x, error):
    # Towards 0, by 32 times the error: the change in a function then shows above its own rounding.
    return x - np.copysign(error * 2.0**-48, x)

def sb_change(moved, value):
    return np.abs(moved - value) * 2.0**48

def sb_doubt(x, y, error):
    # Infinite where rounding may have changed the order of x and y.
    return np.where((np.abs(x - y) >= error * 2.0**-52) | ((x == y) & (error == 0)), 0.0, np.inf)

def sb_is_ordinary(x):
    # A product of ten such numbers stays within the range of floats.
    size = np.abs(x)
    return (size < 1e30) & ((size > 1e-30) | (size == 0))

def sb_precise(formula, point):
    with mp.workprec(53):
        values = mp_refined(formula, point, negligible=mp.ldexp(1, -1080))
    return [np.array(x.tolist() if isinstance(x, mp.matrix) else x, dtype=float) for x in values]

@np.errstate(all="ignore")
def sb_refined(in_floats, in_mpmath, arguments, scalars):
    # Float64 results are kept where their error is within 32 times what rounding the inputs and the result causes.
    arguments = [np.asarray(x, dtype=float) for x in arguments]
    shape = np.broadcast_shapes(*(arguments[k].shape for k in scalars))
    def attempt(point, shape):
        legal, *parts = in_floats(*point)
        values, errors = (np.array([np.broadcast_to(x, shape).ravel() for x in part]) for part in parts)
        return values, errors if np.all(legal) else np.where(np.broadcast_to(legal, shape).ravel(), errors, np.inf)
    def picked(places):
        return [np.broadcast_to(x, shape).flat[places] if k in scalars else x for k, x in enumerate(arguments)]
    def unsettled(errors, scale):
        return ~np.all(errors < 32 * scale + 2.0**-965, axis=0)
    try:
        values, errors = attempt(arguments, shape)
    except ValueError:
        rows = [sb_precise(in_mpmath, picked(place)) for place in range(int(np.prod(shape)))]
        sb_require(len(rows), "there are no points")
        return [column.reshape(shape)[()] for column in np.array(rows).T]
    for k, x in enumerate(arguments):
        if not np.all(ordinary := sb_is_ordinary(x)):
            errors = np.where(np.broadcast_to(ordinary, shape).ravel() if k in scalars else False, errors, np.inf)
    places = np.flatnonzero(unsettled(errors, np.abs(values)))
    scale = np.abs(values[:, places])
    for k in scalars:
        if not len(places):
            break
        point, slopes = picked(places), []
        for step in (2.0**-30, -(2.0**-30)):
            try:
                moved, _ = attempt([*point[:k], point[k] * (1 + step), *point[k + 1 :]], places.shape)
            except ValueError:
                moved = np.nan
            slopes.append((moved - values[:, places]) / step)
        # A slope counts where both sides agree on it, which they do not at a jump, a kink or an edge.
        least = np.minimum(*np.abs(slopes))
        scale += np.where(np.abs(slopes[0] - slopes[1]) < least, np.fmax(least - errors[:, places] * 2.0**-22, 0), 0)
        left = unsettled(errors[:, places], scale)
        places, scale = places[left], scale[:, left]
    known = {}
    for place in places:
        point = picked(place)
        if (key := tuple(point[k] for k in scalars)) not in known:
            known[key] = sb_precise(in_mpmath, point)
        values[:, place] = known[key]
    return [row.reshape(shape)[()] for row in values]

@np.errstate(all="ignore")
def sb_refined_matrices(in_floats, in_mpmath, arguments, scalars):
    # Float64 results are kept where their error is within 1e-10 of their norm.
    arguments = [np.asarray(x, dtype=float) for x in arguments]
    sb_require(not any(arguments[k].ndim for k in scalars), "an answer that holds matrices takes one point at a time")
    try:
        _, values, errors = in_floats(*arguments)
        sb_require(all(np.all(sb_is_ordinary(x)) for x in arguments), "an input is extreme")
        sb_require([error < 2.0**20 * sb_norm(x) + 2.0**-965 for x, error in zip(values, errors)], "digits are lost")
    except ValueError:
        values = sb_precise(in_mpmath, arguments)
    return [np.array(x)[()] for x in values]
"""
