// Each discrete distribution, and the linear models.
data { int N; int K; matrix[N, K] X; array[N] int<lower=0, upper=1> b; array[N] int k; array[N] int n; array[N] int label;
       array[3] int cells; vector[N] y; }
parameters { real alpha; vector[K] beta; real<lower=0> phi; real<lower=0, upper=1> p; ordered[2] cuts; simplex[3] w;
             matrix[K, 3] B; vector[3] shift; }
model {
  vector[N] eta = alpha + X * beta;
  to_vector(B) ~ normal(0, 2);
  w ~ dirichlet(rep_vector(phi, 3));
  b ~ bernoulli(p);
  b ~ bernoulli_logit(eta);
  b ~ bernoulli(Phi(eta));
  b ~ bernoulli_logit_glm(X, alpha, beta);
  k ~ binomial(n, p);
  k ~ binomial_logit(n, eta);
  k ~ binomial_logit_glm(n, X, alpha, beta);
  k ~ beta_binomial(n, phi, 1 + p);
  k ~ poisson(phi);
  k ~ poisson_log(eta);
  k ~ poisson_log_glm(X, y, beta);
  k ~ neg_binomial(phi, p);
  k ~ neg_binomial_2(exp(eta), phi);
  k ~ neg_binomial_2_log(eta, phi);
  k ~ neg_binomial_2_log_glm(X, alpha, beta, phi);
  k ~ beta_neg_binomial(phi, 2 + p, 1 + phi);
  y ~ normal_id_glm(X, alpha, beta, phi);
  label ~ categorical(w);
  label ~ categorical(softmax(shift));
  label ~ categorical_logit(shift);
  label ~ categorical_logit_glm(X, shift, B);
  label ~ ordered_logistic(eta, cuts);
  label ~ ordered_probit(eta, cuts);
  label ~ ordered_logistic_glm(X, beta, cuts);
  cells ~ multinomial(w);
  cells ~ multinomial_logit(shift);
  cells ~ dirichlet_multinomial(exp(shift));
  for (i in 1:N) {
    n[i] ~ poisson(phi) T[2, 12];
    if (k[i] == 0) target += log_sum_exp(bernoulli_lpmf(1 | p), bernoulli_lpmf(0 | p) + poisson_lpmf(0 | phi));
    else target += log1m(p) + poisson_lpmf(k[i] | phi);
  }
  target += poisson_lccdf(k | phi) + binomial_lcdf(k | n, p) + neg_binomial_2_lcdf(k[2] | 2, phi);
}
