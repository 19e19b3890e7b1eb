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

def sb_coarseness(real):
    # How much finer than float64 this type is taken to be. Long double has 11 more bits on x86; 3 are kept in hand.
    return 256.0 if np.finfo(real).nmant >= 63 else 1.0

def sb_start(x):
    # Where the asymptotic series below reach the precision of x.
    return 8 if np.result_type(x) == float else 20

def sb_stirling(x):
    # log(x!) less Stirling's formula, for x >= 1: by recurrence, then the asymptotic series.
    x = np.array(x)
    total = np.zeros_like(x)
    while np.any(is_small := (x < sb_start(x)) & (x >= 1)):
        total[is_small] += (x[is_small] + 0.5) * np.log1p(1 / x[is_small]) - 1
        x[is_small] += 1
    t, series = 1 / (x * x), 43867 / 20349
    for coefficient in -3617 / 10200, 1 / 13, -691 / 30030, 1 / 99, -1 / 140, 1 / 105, -1 / 30, 1:
        series = series * t + coefficient
    return total + series / (12 * x)

def sb_deviance(k, mean):
    gap = k - mean
    return k * np.where(k < mean / 2, np.log(k / mean), np.log1p(gap / mean)) - gap

def sb_log_rising(x, step):
    # log(gamma(x + step) / gamma(x)), from Stirling's formula. Large arguments skip nothing.
    low, span = np.broadcast_arrays(np.minimum(x, x + step), np.abs(step) + 0 * x)
    start, skipped = np.array(low), np.zeros_like(low)
    while np.any(is_small := (start < sb_start(start)) & (start > 0)):
        skipped[is_small] += np.log1p(span[is_small] / start[is_small])
        start[is_small] += 1
    value = (start - 0.5) * np.log1p(span / start) - span + (sb_stirling(start + span) - sb_stirling(start))
    value = np.sign(step) * (span * np.log(start + span) + (value - skipped))
    if np.all(low > 0):
        return value
    return np.where(low > 0, value, sc.gammaln(np.float64(x + step)) - sc.gammaln(np.float64(x)))

def sb_log_gamma(x):
    if np.result_type(x) == float:
        return sc.gammaln(x)
    z = np.where(x < 1, x + 1, x)
    value = (z - 0.5) * np.log(z) - z + np.log(2 * np.arccos(z.dtype.type(-1))) / 2 + sb_stirling(z)
    return np.where((x == 1) | (x == 2), 0, np.where(x < 1, value - np.log(x), value))

def sb_digamma(x):
    if np.result_type(x) == float:
        return sc.digamma(x)
    z = x + 20
    t = 1 / (z * z)
    series = 1 - t * (1 / 10 - t * (1 / 21 - t * (1 / 20 - t * (1 / 11 - t * (691 / 2730 - t)))))
    return np.log(z) - 1 / (2 * z) - t * series / 12 - sum(1 / (x + k) for k in range(19, -1, -1))

def sb_log_gamma_density(shape, x):
    # log(x**(shape - 1) * exp(-x) / gamma(shape)), in Loader's saddle-point form.
    k = shape - 1
    value = -sb_deviance(k, x) - sb_stirling(k) - np.log(2 * np.pi * k) / 2
    return np.where(k < 1, sc.xlogy(k, x) - x - sc.gammaln(shape), value) if np.any(k < 1) else value

def sb_log_trials(a, b, x, y, extra):
    # log(x**(a - 1) * y**(b - 1) * gamma(a + b - 1 + extra) / gamma(a) / gamma(b)) for y = 1 - x, in Loader's form.
    k, j = a - 1, b - 1
    n = k + j
    front = np.log(n / k / j / (2 * np.pi) * (n + 1) ** (2 * extra)) / 2
    front = front + (sb_stirling(n) - sb_stirling(k) - sb_stirling(j))
    value = np.array(front - (sb_deviance(k, n * x) + sb_deviance(j, n * y)))
    if np.any(few := np.broadcast_to(np.minimum(k, j) < 1, value.shape)):
        a, b, x, y = (np.broadcast_to(each, value.shape)[few] for each in (a, b, x, y))
        k, j, low, high = a - 1, b - 1, np.minimum(a, b), np.maximum(a, b)
        powers = np.where(x < y, sc.xlogy(k, x) + sc.xlog1py(j, -x), sc.xlog1py(k, -y) + sc.xlogy(j, y))
        front = sb_log_rising(high, low + (extra - 1)) - sc.gammaln(low)
        value[few] = powers + np.where(low == 1, extra * np.log(high), front)
    return value

def sb_gamma_upper(a, x):
    # SciPy's own series for it loses two digits at shapes near 1/2.
    is_poor = (np.abs(a - 0.5) < 0.1) & (x <= 1.1)
    return np.where(is_poor, 1 - sc.gammainc(a, x), sc.gammaincc(a, x)) if np.any(is_poor) else sc.gammaincc(a, x)

def sb_beta_tail(a, b, x, y):
    # From the lesser of x and y. The slow betaincc is called only where a subtraction would cancel.
    a, b, x, y = np.broadcast_arrays(a, b, x, y)
    is_low = x <= y
    tail = sc.betainc(np.where(is_low, a, b), np.where(is_low, b, a), np.minimum(x, y))
    cancels, tail = ~is_low & (tail > 0.6), np.where(is_low, tail, 1 - tail)
    tail[cancels] = sc.betaincc(b[cancels], a[cancels], y[cancels])
    return tail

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
    lower, upper = np.float64(lower), np.float64(upper)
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
    # Over a long step the change says nothing of the slope, so that gives NaN.
    shift = 16 * np.finfo(real := np.result_type(x)).eps * error
    return np.where(shift <= np.maximum(0.5, np.abs(x) / 1024), x - np.copysign(shift, x), np.nan).astype(real)

def sb_change(moved, value):
    return np.abs(moved - value) / (16 * np.finfo(np.result_type(value)).eps)

def sb_doubt(x, y, error):
    # Infinite where rounding may have changed the order of x and y.
    unit = 2.0**-52 / sb_coarseness(np.result_type(x, y))
    return np.where((np.abs(x - y) >= error * unit) | ((x == y) & (error == 0)), 0.0, np.inf)

def sb_is_ordinary(x):
    # A product of ten such numbers stays within the range of floats.
    size = np.abs(x)
    return (size < 1e30) & ((size > 1e-30) | (size == 0))

def sb_precise(formula, point):
    with mp.workprec(53):
        values = mp_refined(formula, point, negligible=mp.ldexp(1, -1080))
    return [np.array(x.tolist() if isinstance(x, mp.matrix) else x, dtype=float) for x in values]

@np.errstate(all="ignore")
def sb_refined(in_floats, in_mpmath, arguments, scalars, outputs=1):
    # A result is kept where its error is within 32 times what rounding the inputs and the result causes.
    # The other points are computed again: in long double, and failing that in mpmath.
    arguments = [np.asarray(x, dtype=float) for x in arguments]
    shape = np.broadcast_shapes(*(arguments[k].shape for k in scalars))
    def attempt(point, shape, real=np.float64):
        try:
            legal, *parts = in_floats(*(np.asarray(x, dtype=real) for x in point), real)
        except ValueError:
            legal, parts = False, [[np.nan] * outputs] * 2
        values, errors = (np.array([np.broadcast_to(x, shape).ravel() for x in part], dtype=float) for part in parts)
        if not np.all(legal):
            values[:, ~np.broadcast_to(legal, shape).ravel()] = np.nan
        return values, errors
    def picked(places):
        return [np.broadcast_to(x, shape).flat[places] if k in scalars else x for k, x in enumerate(arguments)]
    def unsettled(errors, scale):
        return ~np.all(errors < 32 * scale + 2.0**-965, axis=0)
    values, errors = attempt(arguments, shape)
    extreme = np.zeros(shape, dtype=bool)
    for k, x in enumerate(arguments):
        extreme |= ~(sb_is_ordinary(x) if k in scalars else np.all(sb_is_ordinary(x)))
    places = np.flatnonzero(unsettled(errors, np.abs(values)) & ~extreme.ravel())
    scale = np.zeros((len(values), len(places)))
    for k in range(len(arguments)):
        if not len(places):
            break
        point, slopes = picked(places), []
        x = point[k]
        change = x if k in scalars else np.copysign(x, x * x.size - x.sum())  # data move apart
        for step in (2.0**-30, -(2.0**-30)):
            moved, _ = attempt([*point[:k], x + step * change, *point[k + 1 :]], places.shape)
            slopes.append((moved - values[:, places]) / step)
        # A slope counts where both sides agree on it, which they do not at a jump, a kink or an edge.
        least = np.minimum(*np.abs(slopes))
        scale += np.where(np.abs(slopes[0] - slopes[1]) < least, np.fmax(least - errors[:, places] * 2.0**-22, 0), 0)
        left = unsettled(errors[:, places], scale + np.abs(values[:, places]))
        places, scale = places[left], scale[:, left]
    if len(places) and (gain := sb_coarseness(np.longdouble)) > 1:
        values[:, places], errors = attempt(picked(places), places.shape, np.longdouble)
        places = places[unsettled(errors / gain, scale + np.abs(values[:, places]))]
    known = {}
    for place in [*places, *np.flatnonzero(extreme)]:
        point = picked(place)
        if (key := tuple(point[k] for k in scalars)) not in known:
            known[key] = sb_precise(in_mpmath, point)
        values[:, place] = known[key]
    return [row.reshape(shape)[()] for row in values]

@np.errstate(all="ignore")
def sb_refined_matrices(in_floats, in_mpmath, arguments, scalars):
    # Float64 results are kept where their error is within 1e-10 of their norm. The bound is loose for large matrices,
    # so while it is below 1e-3 a result also counts if it survives a stir of the inputs' last digits.
    arguments = [np.asarray(x, dtype=float) for x in arguments]
    sb_require(not any(arguments[k].ndim for k in scalars), "an answer that holds matrices takes one point at a time")
    def within(errors, tolerance):
        return all(error < tolerance * sb_norm(x) + 2.0**-965 for x, error in zip(values, errors))
    def stirred(seed):
        random, point = np.random.default_rng(seed), list(arguments)
        for k, x in enumerate(arguments):
            point[k] = x * (1 + 2.0**-52 * random.choice([-2, -1, 1, 2], x.shape))
            if np.all(x == np.floor(x)):
                try:
                    in_floats(*point)
                except ValueError:  # it holds counts or sizes
                    point[k] = x
        sb_require(any(x is not y for x, y in zip(point, arguments)), "nothing can be stirred")
        return [sb_norm(x - y) for x, y in zip(in_floats(*point)[1], values)]
    try:
        _, values, errors = in_floats(*arguments)
        sb_require(all(np.all(sb_is_ordinary(x)) for x in arguments), "an input is extreme")
        if not within(errors, 2.0**20):
            sb_require(within(errors, 2.0**43) and all(within(stirred(k), 2e-11) for k in (0, 1)), "digits are lost")
    except ValueError:
        values = sb_precise(in_mpmath, arguments)
    return [np.array(x)[()] for x in values]
"""
