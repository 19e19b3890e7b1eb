data { int N; int K; array[N] vector[K] y; vector[K] m; cov_matrix[K] V; array[N] real x; vector[N] f; array[N] vector[K] points; }
parameters { vector[K] mu; cov_matrix[K] S; cov_matrix[K] P; real<lower=0> a; real<lower=0> rho; real<lower=-1, upper=1> r;
             array[2] vector[K] effect; }
transformed parameters {
  cov_matrix[2] C = quad_form_diag([[1, r], [r, 1]], [a, rho]');
}
model {
  S ~ inv_wishart(K + 2, V);
  P ~ wishart(K + 1, identity_matrix(K));
  mu ~ multi_normal(m, S / 2);
  effect ~ multi_normal_prec(mu, P);
  y ~ multi_normal(mu, S);
  y[1] ~ multi_student_t(4, effect[2], a * V);
  y[2] ~ multi_normal_cholesky(mu, cholesky_decompose(S));
  f[1:2] ~ multi_normal([0, r]', C);
  f ~ multi_normal_cholesky(zeros_vector(N), cholesky_decompose(add_diag(gp_exp_quad_cov(x, a, rho), 0.1)));
  f ~ multi_normal(rep_vector(r, N), gp_exp_quad_cov(points, a, rho) + diag_matrix(rep_vector(square(a), N)));
  f ~ multi_normal(rep_vector(0, N), add_diag(gp_exponential_cov(x, a, rho), rho));
  target += -0.5 * quad_form(inverse(V), mu) + log_determinant(S) - trace(P) + (V \ mu)[1] + sum(mu' / V);
  target += cholesky_decompose(C)[2, 2];
}
