"""A value in two forms: one to read, and one to compute."""

from sympy import Basic, Expr

from symbayes.special.requirements import Either


class Shortcut(Either):
    """Shortcut(written, quick): a sum or an integral, and an equal form that only the oracle reads."""

    def _eval_derivative(self, symbol: Basic) -> Expr:
        return self.args[0].diff(symbol)
