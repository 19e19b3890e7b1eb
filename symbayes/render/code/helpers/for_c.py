"""The helpers of C code."""

C = """
static int sb_close(long double x, long double y) { return fabsl(x - y) <= 1e-12 * fabsl(y); }

static long double sb_sign(long double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

static long double sb_max(long double x, long double y) { return x > y || isnan(x) ? x : y; }

/* Indices start at 1. The place in a row-major array, or NaN out of range. */
static long double sb_place(long double outer, long double index, size_t size) {
    return index >= 1 && index <= size && index == floorl(index) ? outer * size + index - 1 : NAN;
}

#define sb_entry(x, place) (isnan(place) ? NAN : (long double)x[(size_t)(place)])

static long double sb_gamma_sign(long double x) { return x < 0 && fmodl(floorl(x), 2) != 0 ? -1 : 1; }

/* log(x!) less Stirling's formula: by recurrence up to 20, then the asymptotic series. */
static long double sb_stirling(long double x) {
    long double total = 0;
    for (; x < 20; x++) total += (x + 0.5L) * log1pl(1 / x) - 1;
    long double t = 1 / (x * x), far = 1.L / 1188 - t * (691.L / 360360 - t / 156);
    return total + (1.L / 12 - t * (1.L / 360 - t * (1.L / 1260 - t * (1.L / 1680 - t * far)))) / x;
}

static long double sb_deviance(long double k, long double mean) {
    return k * (k < mean / 2 ? logl(k / mean) : log1pl((k - mean) / mean)) - (k - mean);
}

/* log(gamma(x + step) / gamma(x)), from Stirling's formula. */
static long double sb_log_rising(long double x, long double step) {
    if (!(x > 0 && x + step > 0)) return lgammal(x + step) - lgammal(x);
    if (step < 0) return -sb_log_rising(x + step, -step);
    long double skipped = 0;
    for (; x < 20; x++) skipped += log1pl(step / x);
    long double rest = (x - 0.5L) * log1pl(step / x) - step + (sb_stirling(x + step) - sb_stirling(x));
    return step * logl(x + step) + (rest - skipped);
}

/* log(x^(shape - 1) exp(-x) / gamma(shape)), in Loader's saddle-point form. */
static long double sb_log_gamma_density(long double shape, long double x) {
    long double k = shape - 1;
    if (k < 1) return (k ? k * logl(x) : 0) - x - lgammal(shape);
    return -sb_deviance(k, x) - sb_stirling(k) - logl(k) / 2 - 0.91893853320467274178L;
}

/* log(x^(a - 1) y^(b - 1) gamma(a + b - 1 + extra) / gamma(a) / gamma(b)) for y = 1 - x, in Loader's form. */
static long double sb_log_trials(long double a, long double b, long double x, long double y, long double extra) {
    long double k = a - 1, j = b - 1, n = k + j, low = fminl(a, b), high = fmaxl(a, b);
    if (low < 2) {
        long double powers = k ? k * (x < y ? logl(x) : log1pl(-y)) : 0;
        powers += j ? j * (x < y ? log1pl(-x) : logl(y)) : 0;
        return powers + (low == 1 ? extra * logl(high) : sb_log_rising(high, low + (extra - 1)) - lgammal(low));
    }
    long double front = logl(n / k / j * (extra ? (n + 1) * (n + 1) : 1)) / 2 - 0.91893853320467274178L;
    front += sb_stirling(n) - sb_stirling(k) - sb_stirling(j);
    return front - (sb_deviance(k, n * x) + sb_deviance(j, n * y));
}

/* By recurrence up to a large argument, then the asymptotic series. */
static long double sb_polygamma(long double order, long double x) {
    static const long double bernoulli[] = {1.L / 6, -1.L / 30, 1.L / 42, -1.L / 30, 5.L / 66, -691.L / 2730, 7.L / 6};
    long double total = 0;
    if (!(x > 0)) return NAN;
    for (; x < 30 + 4 * order; x++) total += tgammal(order + 1) / powl(x, order + 1);
    total += (order == 0 ? -logl(x) : tgammal(order) / powl(x, order)) + tgammal(order + 1) / (2 * powl(x, order + 1));
    for (int k = 2; k <= 14; k += 2)
        total += bernoulli[k / 2 - 1] * tgammal(k + order) / tgammal(k + 1) / powl(x, k + order);
    return fmodl(order, 2) == 0 ? -total : total;
}

static long double sb_log_phi(long double z) {
    long double term = 1, series = 1;
    if (!(z < -30)) return z > 0 ? log1pl(-erfcl(z / sqrtl(2)) / 2) : logl(erfcl(-z / sqrtl(2)) / 2);
    for (int k = 1; k < 30; k += 2) series += term *= -k / (z * z);
    return -z * z / 2 + logl(series / -z) - 0.91893853320467274178L;
}

/* Newton's method on the log of the tail. */
static long double sb_phi_inverse_of_log(long double log_p) {
    long double z = -sqrtl(-2 * log_p);
    for (int k = 0; k < 12 && isfinite(z); k++) {
        long double log_tail = sb_log_phi(z);
        z -= (log_tail - log_p) * (z < -1e3 ? -1 / z : expl(log_tail + z * z / 2 + 0.91893853320467274178L));
    }
    return z;
}

static long double sb_phi_inverse(long double p) {
    long double z = 0;
    if (p > 0.5) return -sb_phi_inverse(1 - p);
    if (p < 0.25) return sb_phi_inverse_of_log(logl(p));
    for (int k = 0; k < 8; k++) z -= (erfl(z / sqrtl(2)) / 2 - (p - 0.5)) * expl(z * z / 2 + 0.91893853320467274178L);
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
        value = logl(value * x) + sb_log_gamma_density(a, x);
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
        value = logl(value / a * x * y) + sb_log_trials(a, b, x, y, 1);
        return swapped ? log1pl(-expl(value)) : value;
    }
    return NAN;
}

/* First the sign is found, then the magnitude, then the digits. */
static long double sb_middle(long double lower, long double upper) {
    if (!(lower <= upper)) return NAN;
    if (lower < 0) return upper > 0 ? 0 : -sb_middle(-upper, -lower);
    if (isinf(upper)) return fminl(lower * lower + 2, LDBL_MAX);
    if (lower == 0) return fmaxl(fminl(upper / 2, upper * upper), LDBL_MIN);
    return upper > 4 * lower ? sqrtl(lower) * sqrtl(upper) : lower / 2 + upper / 2;
}

static long double sb_square(long double x) { return x * x; }

static long double sb_divide(long double x, long double y) { return y == 0 ? NAN : x / y; }

/* What rounding takes from x + y. */
static long double sb_lost(long double x, long double y) {
    long double total = x + y;
    return isinf(total) ? 0 : (x - (total - (total - x))) + (y - (total - x));
}

static long double sb_size(long double x) { return isinf(x) ? 0 : fabsl(x); }

static long double sb_spread(long double error, long double divisor) { return error ? error / sb_size(divisor) : 0; }

/* An overflow has some error, unlike a true infinity, so that its log is not trusted. */
static long double sb_spill(long double value, long double argument) {
    return isinf(argument) ? 0 : isinf(value) && argument != 0 ? 1 : LDBL_MIN;
}

/* Towards 0, by 64 times the error: the change in a function then shows above its own rounding.
   Over a long step the change says nothing of the slope, so that gives NaN. */
static long double sb_nudged(long double x, long double error) {
    long double shift = 32 * LDBL_EPSILON * error;
    return shift <= fmaxl(0.5L, fabsl(x) / 1024) ? x - copysignl(shift, x) : NAN;
}

static long double sb_change(long double moved, long double value) {
    return moved == value ? 0 : fabsl(moved - value) / (32 * LDBL_EPSILON);
}

/* Infinite where rounding may have changed the order of x and y. */
static long double sb_doubt(long double x, long double y, long double error) {
    return fabsl(x - y) >= error * LDBL_EPSILON || (x == y && error == 0) ? 0 : INFINITY;
}

typedef struct { long double value, error; } sb_bounded;
typedef sb_bounded SB_FORMULA(const long double *, const double **, const size_t *);
#define SB_ILLEGAL ((sb_bounded){NAN, -1})
#define SB_DOUBTFUL ((sb_bounded){0, INFINITY})

static int sb_is_accurate(sb_bounded x, long double slope) {
    return x.error * LDBL_EPSILON < 16 * DBL_EPSILON * (fabsl(x.value) + slope) + DBL_MIN;
}

/* At 0/0: the value that every legal approach agrees on, along each argument and along all at once. */
static double sb_limit(SB_FORMULA *formula, long double *at, int count, const double **data, const size_t *sizes) {
    long double moved[count + 1], sides[count + 1];
    double limit = NAN;
    for (int k = 0; k < count; k++) sides[k] = 0;
    for (int way = 0; way <= 2 * count; way++)
        for (int closer = 0; closer < 2; closer++) {
            for (int k = 0; k < count; k++) {
                long double side = way == 2 * count ? sides[k] * (k + 1) : way / 2 != k ? 0 : way % 2 ? 1 : -1;
                long double step = fabsl(at[k]) * LDBL_EPSILON * (closer ? 1 : 4);
                moved[k] = at[k] + side * (step ? step : ldexpl(1, closer ? -4800 : -2400));
            }
            sb_bounded near = formula(moved, data, sizes);
            if (near.error < 0) break;
            if (way < 2 * count) sides[way / 2] = way % 2 ? 1 : -1;
            if (isnan(near.value)) break;
            double value = near.value + 0.0;
            if (isnan(limit)) limit = value;
            int agrees = value == limit || fabs(value - limit) < 4 * DBL_EPSILON * fabs(value);
            if (!agrees || !sb_is_accurate(near, 0)) return NAN;
        }
    return limit;
}

/* A result is kept where its error is within 16 times what rounding the inputs and the result to double causes. */
static double sb_refined(SB_FORMULA *formula, long double *at, int count, const double **data, const size_t *sizes) {
    for (int k = 0; k < count; k++)
        if (isnan(at[k] += 0)) return NAN; /* the sum turns -0 into 0 */
    sb_bounded centre = formula(at, data, sizes);
    if (isnan(centre.value)) return centre.error < 0 ? NAN : sb_limit(formula, at, count, data, sizes);
    long double slope = 0, step = ldexpl(1, -30);
    for (int k = 0; k < count && !sb_is_accurate(centre, slope); k++) {
        long double x = at[k], slopes[2];
        for (int side = 0; side < 2; side++) {
            at[k] = x * (side ? 1 + step : 1 - step);
            slopes[side] = (formula(at, data, sizes).value - centre.value) / (side ? step : -step);
        }
        at[k] = x;
        /* A slope counts where both sides agree on it, which they do not at a jump, a kink or an edge. */
        long double least = fminl(fabsl(slopes[0]), fabsl(slopes[1]));
        if (fabsl(slopes[0] - slopes[1]) < least) slope += fmaxl(least - centre.error * LDBL_EPSILON / step, 0);
    }
    return sb_is_accurate(centre, slope) ? centre.value : NAN;
}
"""
