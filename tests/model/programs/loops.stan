// One loop of each kind that has a summary.
data { int N; int J; int Q; vector[N] y; array[N] int<lower=1, upper=J> g; array[J] int sizes; array[N] int<lower=0, upper=1> seen; int use_trend; }
transformed data {
  int count = 0;
  vector[J] totals = rep_vector(0, J);
  array[J] int last = rep_array(1, J);
  vector[N - 1] change;
  real largest = y[1];
  for (n in 1:N) {
    if (seen[n]) count += 1;
    totals[g[n]] += y[n];
    last[g[n]] = n;
    if (y[n] > largest) largest = y[n];
  }
  for (n in 2:N) change[n - 1] = y[n] - y[n - 1];
  vector[count] kept;
  {
    int place = 0;
    for (n in 1:N) {
      if (!seen[n]) continue;
      place += 1;
      kept[place] = y[n];
    }
  }
}
parameters { real mu; real<lower=-1, upper=1> phi; vector[Q] theta; real<lower=0> s; vector[J] a; vector[N] level; real<lower=0, upper=1> w; }
transformed parameters {
  vector[N] error;
  vector<lower=0>[N] v;
  vector[N] backwards;
  vector[J] moved = rep_vector(mu, J);
  for (t in 1:N) {
    error[t] = y[t] - mu;
    for (q in 1:Q) if (t > q) error[t] -= theta[q] * error[t - q];
    v[t] = t == 1 ? s : s + w * v[t - 1] + 0.1 * square(error[t - 1]);
    backwards[N - t + 1] = phi * y[t];
  }
  moved[{2, 1}] = a[1:2];
}
model {
  real smooth = y[1];
  real product = 1;
  int start = 1;
  error ~ normal(0, sqrt(v));
  for (t in 2:N) {
    y[t] ~ normal(smooth, s);
    smooth = w * y[t] + (1 - w) * smooth;
    product *= inv_logit(phi * y[t]);
  }
  target += log(product) + smooth * mu;
  for (j in 1:J) {
    segment(y, start, sizes[j]) ~ normal(a[j], s);
    start += sizes[j];
    totals[j] ~ normal(moved[j] + y[last[j]], 2);
  }
  level[2:N] ~ normal(level[1:N - 1], s);
  if (use_trend) change ~ normal(mu, s); else change ~ cauchy(0, s);
  kept ~ normal(largest * phi, s);
  y ~ normal(level + backwards, 1);
  for (k in 1:5) {
    if (k > 3) break;
    mu ~ normal(k, 10);
  }
  int k = 0;
  while (k < Q) {
    k += 1;
    theta[k] ~ normal(0, 1.0 / k);
  }
}
