// Two spellings of the forward algorithm, a mixture, and sites that may be empty.
data { int T; int K; vector[T] y; matrix<lower=0>[K, K] prior; int M; int V; array[M, V] int<lower=0, upper=1> found; }
parameters { array[K] simplex[K] move; simplex[K] first; ordered[K] mu; positive_ordered[K] s; real<lower=0, upper=1> psi; vector<lower=0, upper=1>[2] p; }
transformed parameters {
  array[M] vector<lower=0, upper=1>[V] chance;
  for (m in 1:M) {
    chance[m, 1] = p[1];
    for (v in 2:V) chance[m, v] = found[m, v - 1] * p[2] + (1 - found[m, v - 1]) * p[1];
  }
}
model {
  array[T] vector[K] table;
  vector[K] running = first;
  matrix[K, K] A;
  for (k in 1:K) {
    move[k] ~ dirichlet(prior[k]');
    A[k] = move[k]';
    table[1, k] = log(first[k]) + normal_lpdf(y[1] | mu[k], s[k]);
  }
  mu ~ normal(0, 5);
  s ~ exponential(1);
  for (t in 2:T) for (k in 1:K) table[t, k] = log_sum_exp(table[t - 1] + log(A[, k])) + normal_lpdf(y[t] | mu[k], s[k]);
  target += log_sum_exp(table[T]);
  for (t in 1:T) running = (A' * running) .* exp(-square(y[t] - mu));
  target += log(sum(running));
  for (t in 1:T) {
    vector[K] parts = log(first);
    for (k in 1:K) parts[k] += normal_lpdf(y[t] | mu[k], s[k]);
    target += log_sum_exp(parts);
  }
  for (m in 1:M) {
    real present = log(psi) + bernoulli_lpmf(found[m] | chance[m]);
    target += sum(found[m]) > 0 ? present : log_sum_exp(present, log1m(psi));
  }
}
generated quantities {
  real gap = mu[K] - mu[1];
  vector[T] log_lik;
  for (t in 1:T) log_lik[t] = normal_lpdf(y[t] | mu[1], s[1]);
}
