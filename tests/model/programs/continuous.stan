// Each continuous distribution, as a prior, as a likelihood and through its tails.
data { int N; vector[N] y; array[N] real<lower=0> t; vector<lower=0, upper=1>[N] u; }
parameters { real m; real<lower=0> s; real<lower=0> a; real<lower=0, upper=1> p; real<upper=2> c; real<offset=m, multiplier=s> z; }
model {
  m ~ student_t(3, 1, 2.5);
  s ~ normal(1, 2);
  a ~ cauchy(m, s);  // a bound whose mass depends on parameters
  p ~ beta_proportion(0.4, 5);
  c ~ logistic(0, 1);
  z ~ normal(m, s) T[-5, ];
  z ~ std_normal();
  y ~ double_exponential(m, s);
  y ~ gumbel(c, a);
  y ~ skew_normal(m, s, c);
  y ~ exp_mod_normal(m, s, a);
  y ~ von_mises(m, a);
  y ~ pareto_type_2(c - 9, s, a);
  y ~ uniform(-9 - s, 9 + a);
  t ~ lognormal(m, s);
  t ~ chi_square(a);
  t ~ inv_chi_square(a);
  t ~ scaled_inv_chi_square(a, s);
  t ~ exponential(a);
  t ~ gamma(a, s);
  t ~ inv_gamma(a, s);
  t ~ weibull(a, s);
  t ~ frechet(a, s);
  t ~ rayleigh(s);
  t ~ loglogistic(a, s);
  t ~ pareto(p / 100, a);
  u ~ beta(a, s);
  for (n in 1:N) {
    y[n] ~ normal(m, s) T[-4, 6];
    t[n] ~ exponential(s) T[, 20];
  }
  target += normal_lcdf(y | m, s) + normal_lccdf(y[1] | c, a) + weibull_lccdf(t | a, s) + gamma_lcdf(t[2] | a, s);
  target += student_t_lccdf(0 | 3, m, s) + log(cauchy_cdf(y | m, s)) + frechet_lcdf(t | a, s) + beta_lccdf(u | a, s);
  target += exp_mod_normal_lcdf(y | m, s, a) + lognormal_lccdf(t | m, s) + logistic_lcdf(y | c, s);
}
