"""The tails of the noncentral laws. A family writes each as a series or an integral, with one of these to compute it.

Below, wₖ = e^(−λ) λᵏ/k! for λ ≥ 0, and the sums are over k ≥ 0.
"""

from symbayes.special.base import Special


class NoncentralGammaP(Special):
    """Σ wₖ P(a + k, x), as NoncentralGammaP(a, λ, x)."""

    nargs = 3
    is_nonnegative = True


class NoncentralGammaQ(Special):
    """Σ wₖ Q(a + k, x), which is Marcum's Q_a(√(2λ), √(2x))."""

    nargs = 3
    is_nonnegative = True


class NoncentralBetaP(Special):
    """Σ wₖ I_x(a + k, b), as NoncentralBetaP(a, b, λ, x, y) with y = 1 − x."""

    nargs = 5
    is_nonnegative = True


class NoncentralBetaQ(Special):
    """Σ wₖ I_y(b, a + k), with the same arguments."""

    nargs = 5
    is_nonnegative = True


class NoncentralTP(Special):
    """P(Z + c ≤ t √(V/ν)) for a standard normal Z and a chi-squared V, as NoncentralTP(ν, c, t)."""

    nargs = 3
    is_nonnegative = True
