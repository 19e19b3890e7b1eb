"""The helpers of NumPy code."""

NUMPY = """
def sb_require(condition, message):
    if not np.all(condition):
        raise ValueError(message)

def sb_where(test, x, y):
    # np.where, with no copy if every point takes one case.
    if 0 < (count := np.count_nonzero(test)) < np.size(test):
        return np.where(test, x, y)
    return np.asarray(x if count else y, dtype=np.result_type(x, y))

def sb_pi(real):
    return np.arccos(real(-1))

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
    # Where the approximations of sb_stirling reach the precision of x.
    return 1 if np.result_type(x) == float else 20

def sb_polynomial(t, first, *coefficients):
    total = first * t
    for coefficient in coefficients[:-1]:
        total += coefficient
        total *= t
    return total + coefficients[-1]

def sb_stirling(x):
    # log(x!) less Stirling's formula, for x >= 1. In float64 it is a rational function, fitted to within 2e-17.
    if sb_start(x) == 1:
        t = 1 / (x * x)
        above = sb_polynomial(t, 0.0657034407441641, 4.196514739019456, 39.88799307968205, 118.57810483062893,
                              139.292206287236, 69.91424648165837, 14.551482441594318, 1)
        below = sb_polynomial(t, 1.382814034612525, 60.24364955388486, 516.1126710547619, 1472.6242350604473,
                              1698.0817066417385, 844.6905983796079, 175.01778929910975, 12)
        return above / (below * x)
    x = np.array(x)
    total = np.zeros_like(x)
    while np.any(is_small := (x < sb_start(x)) & (x >= 1)):
        total[is_small] += (x[is_small] + 0.5) * np.log1p(1 / x[is_small]) - 1
        x[is_small] += 1
    series = 43867 / 20349, -3617 / 10200, 1 / 13, -691 / 30030, 1 / 99, -1 / 140, 1 / 105, -1 / 30, 1
    return total + sb_polynomial(1 / (x * x), *series) / (12 * x)

def sb_patched(values, test, function, *arguments):
    # The values, with the function's own in their place where the test holds. It is given only those points.
    if not np.count_nonzero(test):
        return values
    values = np.array(values)
    test, *arguments = np.broadcast_arrays(test, *arguments, values)[:-1]
    places = np.nonzero(test) if test.ndim else np.True_
    values[places] = function(*(x[places] for x in arguments))
    return values

def sb_deviance(k, mean):
    # k log(k / mean) - (k - mean). The argument of log1p is never negative, so it loses no digits.
    gap = k - mean
    return k * np.copysign(np.log1p(np.abs(gap) / np.minimum(k, mean)), gap) - gap

def sb_log_rising(x, step):
    # log(gamma(x + step) / gamma(x)), from Stirling's formula. Small arguments are first raised by recurrence.
    low, span = np.minimum(x, x + step), np.abs(step)
    start, skipped = low, 0
    while np.any(is_small := (start < sb_start(start)) & (start > 0)):
        start, skipped = start + is_small, skipped + np.where(is_small, np.log1p(span / start), 0)
    end = start + span
    value = (start - 0.5) * np.log1p(span / start) - span + (sb_stirling(end) - sb_stirling(start))
    value = np.sign(step) * (span * np.log(end) + (value - skipped))
    return sb_patched(value, low <= 0, lambda x, h: sc.gammaln(np.float64(x + h)) - sc.gammaln(np.float64(x)), x, step)

def sb_log_gamma(x):
    if np.result_type(x) == float:
        return sc.gammaln(x)
    z = np.where(x < 1, x + 1, x)
    value = (z - 0.5) * np.log(z) - z + np.log(2 * sb_pi(z.dtype.type)) / 2 + sb_stirling(z)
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
    return sb_patched(value, k < 1, lambda shape, x: sc.xlogy(shape - 1, x) - x - sc.gammaln(shape), shape, x)

def sb_log_trials(a, b, x, y, extra):
    # log(x**(a - 1) * y**(b - 1) * gamma(a + b - 1 + extra) / gamma(a) / gamma(b)) for y = 1 - x, in Loader's form.
    k, j = a - 1, b - 1
    n = k + j
    front = np.log(n / k / j / (2 * np.pi) * (n + 1) ** (2 * extra)) / 2
    front = front + (sb_stirling(n) - sb_stirling(k) - sb_stirling(j))
    def few(a, b, x, y):
        k, j, low, high = a - 1, b - 1, np.minimum(a, b), np.maximum(a, b)
        near, far = np.log1p(-np.minimum(x, y)), np.log(np.minimum(x, y))
        logs = np.where(x < y, far, near), np.where(x < y, near, far)
        powers = sb_where(k == 0, 0, k * logs[0]) + sb_where(j == 0, 0, j * logs[1])
        front = sb_log_rising(high, low + (extra - 1)) - sc.gammaln(low)
        return powers + sb_where(low == 1, extra * np.log(high), front)
    return sb_patched(front - (sb_deviance(k, n * x) + sb_deviance(j, n * y)), np.minimum(k, j) < 1, few, a, b, x, y)

def sb_gamma_fraction(a, x):
    # The upper tail for x >= 1 and a small shape. Summed from its far end, Legendre's fraction keeps every digit.
    k = np.arange(110.0, 0, -1).reshape(-1, 1)
    rest = 0
    for above, below in zip(k * (k - a), x + (2 * k + 1 - a)):
        rest = above / (below - rest)
    return np.power(x, a) * np.exp(-x) * sc.rgamma(a) / (x + (1 - a) - rest)

def sb_gamma_tail(a, x, upper):
    # SciPy loses two digits in the upper tail at shapes near 1/2, and in both tails where its methods meet.
    tail = sc.gammaincc(a, x) if upper else sc.gammainc(a, x)
    tail = sb_patched(tail, upper and (np.abs(a - 0.5) < 0.1) & (x <= 1), lambda a, x: 1 - sc.gammainc(a, x), a, x)
    mended = sb_gamma_fraction if upper else lambda a, x: 1 - sb_gamma_fraction(a, x)
    return sb_patched(tail, (a < 1.5) & (a != 1) & (x > 1) & (x < 2), mended, a, x)

def sb_beta_tail(a, b, x, y):
    # SciPy is given the lesser of x and y, unless the tail would then be 1 less a number near 1.
    def from_below(a, b, y):
        # betaincc is slow. With moderate shapes, the density makes up for the rounding of 1 - y.
        x = 1 - y
        density = np.exp((a - 1) * np.log(x) + (b - 1) * np.log(y) - sc.betaln(a, b))
        tail = sc.betainc(a, b, x) + density * ((1 - x) - y)
        return sb_patched(tail, (y < 1e-4) | (a + b > 1e3), sc.betaincc, b, a, y)
    def from_above(a, b, y):
        other = sc.betainc(b, a, y)
        return sb_patched(1 - other, other > 0.6, from_below, a, b, y)
    tail = np.full(np.broadcast(a, b, x, y).shape, np.nan)
    tail = sb_patched(tail, x <= y, sc.betainc, a, b, x)
    tail = sb_patched(tail, (x > y) & (b * x < a * y), from_below, a, b, y)
    return sb_patched(tail, (x > y) & (b * x >= a * y), from_above, a, b, y)

def sb_log_tail(tail, other, precise, seems_large, *arguments):
    # Near 1 it comes from the other tail, and where it underflows from mpmath.
    def from_other(*point):
        return np.log1p(-other(*point))
    def from_tail(*point):
        logs = sb_patched(np.log(values := tail(*point)), values > 0.5, from_other, *point)
        return sb_patched(logs, values < 1e-290, lambda *x: sb_mpmath(lambda *z: mp.log(precise(*z)), *x), *point)
    logs = sb_patched(np.full(np.broadcast(*arguments).shape, np.nan), seems_large, from_other, *arguments)
    return sb_patched(logs, ~(logs > np.log(0.5)), from_tail, *arguments)

def sb_log_gamma_tail(a, x, upper):
    tail, other = lambda a, x: sb_gamma_tail(a, x, upper), lambda a, x: sb_gamma_tail(a, x, not upper)
    return sb_log_tail(tail, other, lambda a, x: mp_gamma_tail(a, x, upper), (x < a - 1 / 3) == upper, a, x)

def sb_log_beta_tail(a, b, x, y):
    def other(a, b, x, y):
        return sb_beta_tail(b, a, y, x)
    return sb_log_tail(sb_beta_tail, other, mp_beta_tail, b * x > a * y, a, b, x, y)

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

def sb_is_extreme(x):
    # A product of ten other numbers stays within the range of floats.
    size = np.abs(x)
    if size.min(initial=1) > 1e-30 and size.max(initial=1) < 1e30:
        return np.False_
    return ~((size < 1e30) & ((size > 1e-30) | (size == 0)))

def sb_precise(formula, point):
    with mp.workprec(53):
        values = mp_refined(formula, point, negligible=mp.ldexp(1, -1080))
    return [np.array(x.tolist() if isinstance(x, mp.matrix) else x, dtype=float) for x in values]

def sb_attempt(in_floats, point, scalars, real=np.float64, bounded=True):
    # The values and their bounds, with a row for each result. An illegal point is NaN, and its bound is negative.
    try:
        legal, values, bounds = in_floats(*(np.asarray(x, dtype=real) for x in point), real, bounded)
    except ValueError:
        legal, values, bounds = True, None, None
    count = max((point[k].size for k in scalars), default=1)
    def table(rows, otherwise):
        rows = [np.float64(sb_where(legal, row, otherwise)) for row in rows or [np.nan]]
        rows = [row if row.shape == (count,) else np.full(count, row) for row in rows]
        return np.array(rows) if len(rows) > 1 else rows[0][None]
    return table(values, np.nan), table(bounds, -1.0) if bounded else None

def sb_unsettled(bounds, scale):
    # The places where an error may be over 32 times the scale.
    is_settled = (bounds < 32 * scale) | (bounds < 2.0**-965)
    return np.flatnonzero(~(is_settled.all(axis=0) if len(is_settled) > 1 else is_settled))

def sb_picked(point, scalars, places):
    return [x[places] if k in scalars and x.ndim else x for k, x in enumerate(point)]

def sb_reconsidered(in_floats, point, scalars, values, bounds, places):
    # Allows for the error that rounding each input causes, then tries long double. Returns the places still unsettled.
    found = values.take(places, axis=1)
    scale = np.abs(found)
    # Whole numbers come last: they are often counts, which have no slope.
    for k in np.argsort([np.all(x.flat[:20] % 1 == 0) for x in point], kind="stable"):
        x = point[k]
        step = 2.0**-42 * (x if k in scalars else np.copysign(x, x * x.size - x.sum()))  # data move apart
        def change(y, places):
            moved = sb_picked([*point[:k], y, *point[k + 1 :]], scalars, places)
            return sb_attempt(in_floats, moved, scalars, bounded=False)[0] - found[:, places]
        # A slope counts where both sides agree on it, which they do not at a jump, a kink or an edge.
        # One side is enough for a gentle slope away from whole numbers.
        up = -(down := change(x - step, slice(None)))
        is_gentle = (np.abs(down) <= 2.0**-34 * np.abs(found)).all(axis=0) & (k in scalars and x != np.floor(x))
        if len(steep := np.flatnonzero(~is_gentle & np.isfinite(down).any(axis=0))):
            up[:, steep] = change(x + step, steep)
        least = np.minimum(np.abs(up), np.abs(down))
        scale += np.fmax((least * 2.0**42 - bounds * 2.0**-10) * (np.abs(up + down) < least), 0)
        if not len(left := sb_unsettled(bounds, scale)):
            return []
        point = sb_picked(point, scalars, left)
        places, found, bounds, scale = (each.take(left, axis=-1) for each in (places, found, bounds, scale))
    if (gain := sb_coarseness(np.longdouble)) > 1:
        values[:, places], bounds = sb_attempt(in_floats, point, scalars, np.longdouble)
        slopes = np.fmax(scale - np.abs(found) * (1 + 2.0**-50), 0)
        places = places[sb_unsettled(bounds / gain, slopes + np.abs(values[:, places]))]
    return list(places)

@np.errstate(all="ignore")
def sb_refined(in_floats, in_mpmath, arguments, scalars, outputs=1):
    # A result is kept where its error is within 32 times what rounding the inputs and the result causes.
    # The other points are computed again: in long double, and failing that in mpmath.
    arguments = [np.asarray(x, dtype=float) for x in arguments]
    shape = np.broadcast_shapes(*(arguments[k].shape for k in scalars))
    for k, x in ((k, arguments[k]) for k in scalars):
        arguments[k] = x.reshape(()) if x.size == 1 else np.broadcast_to(x, shape).reshape(-1)
    size, chunk = int(np.prod(shape)), 40000  # the steps of a chunk stay in the processor's cache
    if size > 1000 and len(varying := [k for k in scalars if arguments[k].ndim]) == 1:
        x = arguments[k := varying[0]]
        if x[0] % 1 == 0 and x.max() - (low := x.min()) < size / 4 and np.all(x == np.floor(x)):
            # Counts repeat, so each is computed once.
            offsets = (x - low).astype(int)
            is_present = np.bincount(offsets) > 0
            arguments[k], places = low + np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[offsets]
            return [row[places].reshape(shape) for row in sb_refined(in_floats, in_mpmath, arguments, scalars, outputs)]
    has_extreme_data = any(np.any(sb_is_extreme(x)) for k, x in enumerate(arguments) if k not in scalars)
    values, waiting, hard, known = np.empty((outputs, size)), [], [], {}
    for start in range(0, size, chunk):
        point = sb_picked(arguments, scalars, part := slice(start, start + chunk))
        values[:, part], bounds = sb_attempt(in_floats, point, scalars)
        left = sb_unsettled(bounds, np.abs(values[:, part]))
        for is_extreme in has_extreme_data, *(sb_is_extreme(point[k]) for k in scalars):
            if np.count_nonzero(is_extreme):
                extreme = np.flatnonzero(np.broadcast_to(is_extreme, bounds.shape[1]))
                left = np.setdiff1d(left, extreme)
                hard += list(start + extreme)
        if len(left):
            waiting.append((np.broadcast_to(bounds.take(left, axis=1), (outputs, len(left))), start + left))
        if waiting and (sum(len(places) for _, places in waiting) > chunk / 2 or start + chunk >= size):
            bounds, places = (np.concatenate(parts, axis=-1) for parts in zip(*waiting))
            hard += sb_reconsidered(in_floats, sb_picked(arguments, scalars, places), scalars, values, bounds, places)
            waiting = []
    # A lone illegal point raises the error that names its condition. In an array it is NaN.
    for place in [0] if not shape and np.isnan(values).any() else hard:
        point = sb_picked(arguments, scalars, place)
        if (key := tuple(float(point[k]) for k in scalars)) not in known:
            try:
                known[key] = np.nan if shape and np.isnan(key).any() else sb_precise(in_mpmath, point)
            except ValueError:
                if not shape:
                    raise
                known[key] = np.nan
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
    def attempt(point, bounded=False):
        legal, *found = in_floats(*point, np.float64, bounded)
        sb_require(legal, "a condition fails")
        return found
    def stirred(seed):
        random, point = np.random.default_rng(seed), list(arguments)
        for k, x in enumerate(arguments):
            point[k] = x * (1 + 2.0**-52 * random.choice([-2, -1, 1, 2], x.shape))
            if np.all(x == np.floor(x)):
                try:
                    attempt(point)
                except ValueError:  # it holds counts or sizes
                    point[k] = x
        sb_require(any(x is not y for x, y in zip(point, arguments)), "nothing can be stirred")
        return [sb_norm(x - y) for x, y in zip(attempt(point)[0], values)]
    try:
        values, errors = attempt(arguments, bounded=True)
        sb_require(not any(np.any(sb_is_extreme(x)) for x in arguments), "an input is extreme")
        if not within(errors, 2.0**20):
            sb_require(within(errors, 2.0**43) and all(within(stirred(k), 2e-11) for k in (0, 1)), "digits are lost")
    except ValueError:
        values = sb_precise(in_mpmath, arguments)
    return [np.array(x)[()] for x in values]
"""
