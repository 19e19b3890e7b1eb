"""A linear Gaussian model by explicit linear algebra: each variable is a row of weights on 1 and on unit noises."""

import numpy as np
from scipy import stats

import symbayes as sb

WIDTH = 80


class Network:
    def __init__(self):
        self.used, self.rows, self.data = 0, [], []
        self.one = np.eye(WIDTH)[0]

    def normal(self, mean, variance):
        self.used += 1
        return (mean if np.ndim(mean) else mean * self.one) + np.sqrt(variance) * np.eye(WIDTH)[self.used]

    def observe(self, rows, data):
        self.rows += list(rows)
        self.data += list(data)

    def moments(self, *quantities):
        """The posterior mean vector and covariance matrix."""
        asked, seen = np.array(quantities), np.array(self.rows).reshape(-1, WIDTH)
        cross = asked[:, 1:] @ seen[:, 1:].T
        gain = cross @ np.linalg.inv(seen[:, 1:] @ seen[:, 1:].T)
        return asked[:, 0] + gain @ (self.data - seen[:, 0]), asked[:, 1:] @ asked[:, 1:].T - gain @ cross.T

    def mean(self, quantity):
        return self.moments(quantity)[0][0]

    def covariance(self, first, second=None):
        return self.moments(first, first if second is None else second)[1][0, 1]

    def log_evidence(self):
        seen = np.array(self.rows)
        return stats.multivariate_normal(seen[:, 0], seen[:, 1:] @ seen[:, 1:].T).logpdf(self.data)


def number(expression, values=None):
    return np.array(sb.evaluate(expression, values, digits=12, atol=1e-20), dtype=float)
