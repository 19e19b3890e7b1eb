"""Models for generated samplers: the text, its constants, and the options of `gibbs`."""

X = [[1, -1.3], [1, 0.2], [1, 0.9]]
S0 = [[1.2, 0.3], [0.3, 0.9]]
LDA = """vector alpha[K]; vector eta[V]
    theta[d] ~ Dirichlet(alpha) for d in 1..D; phi[k] ~ Dirichlet(eta) for k in 1..K
    z[i] ~ Categorical(theta[doc[i]]) for i in 1..n; w[i] ~ Categorical(phi[z[i]]) for i in 1..n; observe w"""
TOPICS = {"alpha": [0.5, 1.2], "eta": [0.4, 0.7, 1], "D": 2, "doc": [1, 1, 2, 2]}
MIXTURE = """vector alpha[K]; vector m[p]; matrix S0[p, p]
    w ~ Dirichlet(alpha); Sigma[k] ~ InverseWishart(nu, S0) for k in 1..K
    mu[k] ~ MvNormal(m, cov=Sigma[k] / kappa) for k in 1..K
    z[i] ~ Categorical(w) for i in 1..n; x[i] ~ MvNormal(mu[z[i]], cov=Sigma[z[i]]) for i in 1..n; observe x"""
CLUSTERS = {"alpha": [1.5, 1], "m": [0.5, 0], "S0": S0, "nu": 6, "kappa": 1}
SAMPLERS = {
    "hierarchy": (
        """mu ~ Normal(1, var=2); tau2 ~ InverseGamma(a, b); sigma2 ~ InverseGamma(4, 3)
        theta[j] ~ Normal(mu, var=tau2) for j in 1..J
        y[i] ~ Normal(theta[g[i]], var=sigma2) for i in 1..n; observe y""",
        {"a": 3, "b": 2, "J": 3, "g": [1, 3, 3, 1]},
        {},
    ),
    "lasso": (
        """matrix X[n, p]; sigma2 ~ InverseGamma(4, 3); tau2[j] ~ Exponential(rate=lambda^2 / 2) for j in 1..p
        beta ~ MvNormal(zeros(p), cov=sigma2 * diag(tau2)); y ~ MvNormal(X @ beta, cov=sigma2 * I(n)); observe y""",
        {"X": X, "lambda": 1.5},
        {},
    ),
    "mixture": (MIXTURE, CLUSTERS, {}),
    "lda": (LDA, TOPICS, {}),
    "chain": (
        """z[1] ~ Normal(0, var=2); z[t] ~ Normal(a * z[t - 1], var=1) for t in 2..T; v ~ InverseGamma(4, 3)
        y[t] ~ Normal(z[t], var=v) for t in 1..T; observe y""",
        {"a": 0.7},
        {},
    ),
    "unnamed": (
        """a ~ Gamma(4, rate=2); lam[i] ~ Gamma(a, rate=1) for i in 1..n; u[i] ~ Normal(0, sd=0.5) for i in 1..n
        y[i] ~ Poisson(lam[i] * exp(u[i])) for i in 1..n; observe y""",
        {},
        {},
    ),
    "probit": (
        """matrix X[n, p]; beta ~ MvNormal(zeros(p), cov=I(p)); z[i] ~ Normal(X[i] @ beta, var=1) for i in 1..n
        y[i] = 1 if z[i] > 0 else 0 for i in 1..n; observe y""",
        {"X": X},
        {},
    ),
    "spike and slab": (
        """matrix X[n, p]; beta[j] ~ Mixture([1 - w, w], [Point(0), Normal(0, var=2)]) for j in 1..p
        y ~ MvNormal(X @ beta, cov=I(n)); observe y""",
        {"X": X, "w": 0.4},
        {},
    ),
    "logistic": (
        """matrix X[n, p]; beta ~ MvNormal(zeros(p), cov=4 * I(p)); y[i] ~ Bernoulli(expit(X[i] @ beta)) for i in 1..n
        omega[i] ~ PolyaGamma(1, X[i] @ beta) for i in 1..n; observe y""",
        {"X": X},
        {},
    ),
    "factorisation": (
        """W[i, k] ~ Gamma(2, rate=2) for i in 1..N, k in 1..K; H[k, j] ~ Gamma(3, rate=2) for k in 1..K, j in 1..M
        s[i, j, k] ~ Poisson(W[i, k] * H[k, j]) for i in 1..N, j in 1..M, k in 1..K
        x[i, j] = sum(s[i, j, k] for k in 1..K) for i in 1..N, j in 1..M; observe x""",
        {"K": 2},
        {},
    ),
    "collapsed lda": (LDA, TOPICS, {"collapse": ["theta", "phi"]}),
    "collapsed mixture": (MIXTURE, CLUSTERS, {"collapse": ["w", "mu", "Sigma"]}),
    "blocked mixture": (MIXTURE, CLUSTERS, {"blocks": ["mu, Sigma"]}),
}
