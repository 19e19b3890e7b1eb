functions {
  real clipped(real x, real top) { if (x > top) return top; else if (x < -top) return -top; return x; }
  real half(real x) { return x / 2; }
  int half(int n) { return n %/% 2; }
  int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
  vector centred(vector x) { return x - mean(x); }
  real wedge_lpdf(vector y, real m) { real total = 0; for (v in y) total -= abs(v - m); return total; }
  void shrink_lp(real x) { x ~ normal(0, 3); }
}
data { int N; vector[N] y; matrix[N, 2] X; array[N] int g; int odd; }
transformed data { real spread = sd(y) + variance(X) + max(y) - min(g); matrix[N, 3] Z = append_col(X, y); }
parameters { real a; real<lower=0> s; real<lower=0, upper=1> p; vector[3] b; row_vector[2] r; vector<lower=-s, upper=[1, 2]'>[2] h; }
transformed parameters {
  real precedence = -a ^ 2 + 2 ^ -s * 3 - 7 / 2 + odd / 2 - -odd / 2 + (-odd) % 3 + 6 * odd %/% 4 + 2 ^ 3 ^ 0.5 + (a < 0 || !(s > 1) && p > 0.5);
  real scalars = log1p(s) + expm1(a) + lgamma(s) + digamma(s) + trigamma(s) + erfc(a) + erf(a) + tanh(a) + tgamma(s) + lbeta(s, p)
    + beta(s, p) + inv_logit(a) + logit(p) + inv_Phi(p) + Phi_approx(a) + inv_cloglog(a) + log1p_exp(a) + log1m_exp(-s) + log10(s)
    + log2(s) + exp2(a) + cbrt(a) + inv(s) + inv_sqrt(s) + inv_square(s) + hypot(a, s) + atan2(a, s) + asin(p) + acos(p) + sinh(a)
    + cosh(a) + asinh(a) + atanh(p) + acosh(1 + s) + tan(p) + fmax(a, p) + fmin(a, p) + fdim(s, p) + fma(a, s, p) + lchoose(5 + s, 2)
    + log_inv_logit(a) + log1m_inv_logit(a) + log_diff_exp(s, -s) + lmultiply(a, s) + gamma_p(s, p) + inc_beta(s, 2, p) + pi() * e()
    + pow(s, a) + choose(odd, 2) + log_rising_factorial(s, 3) + binary_log_loss(1, p);
  real steps = floor(9 * a) + ceil(9 * a) + round(9 * a) + trunc(9 * a) + step(a) + fmod(9 * a, 2) + int_step(odd);
  vector[N] fitted = Z * b + b[g] .* y ./ (1 + square(y)) + (r * X')' + rows_dot_product(X, rep_matrix(r, N));
  matrix[2, 2] outer = h * r + diag_pre_multiply(h, crossprod(X)) - diag_post_multiply(block(Z, 2, 2, 2, 2), r) + to_matrix(append_row(h, r'), 2, 2);
  vector[N + 3] joined = reverse(append_row(cumulative_sum(fitted), log_softmax(b)));
  real parts = sum(head(fitted, 2)) * prod(tail(b, 2)) + dot_self(segment(joined, 2, 4)) + squared_distance(h, r') + norm1(b) + norm2(b)
    + sum(fitted[2:] - fitted[:N - 1]) + sum(col(Z, 3)) * row(Z, 2)[1] + sum(Z[{1, 3}, 2:3] * h) + to_vector(Z)[N + 2] + determinant(outer)
    + size(g) + num_elements(X) + rows(X) * cols(Z) + dims(Z)[2] + sum(linspaced_vector(4, 0, 1) .^ 2) + sum(diagonal(outer)) + columns_dot_self(X)[2];
  real own = clipped(3 * a, 1) + half(s) + half(odd) + fibonacci(6) + centred(fitted)[2] + spread;
}
model {
  y ~ wedge(a);
  shrink_lp(a);
  target += -square(b);
  target += log_mix(softmax(b), [normal_lpdf(a | 0, 1), normal_lpdf(a | 1, s), cauchy_lpdf(a | 0, s)]);
  target += sin(precedence) + sin(scalars) + sin(parts) + sin(own) - 0.01 * dot_self(joined);
  if (s > 1000) reject("too wide: ", s);
}
