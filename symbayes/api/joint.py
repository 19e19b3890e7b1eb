"""The joint law of several unknowns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sympy import Basic, Expr, MatrixSymbol, Mul

from symbayes.budget import budgeted_methods
from symbayes.errors import DomainError
from symbayes.families import Distribution
from symbayes.families.arguments import as_scalar
from symbayes.families.multivariate_base import read_matrix
from symbayes.render.formulas import latex
from symbayes.special import Member, replace
from symbayes.special import nodes as subexpressions


@budgeted_methods
@dataclass(frozen=True)
class JointLaw:
    """A marginal law, then each further unknown's law given those before it."""

    factors: dict[Basic, Distribution]
    family = "Joint"

    def __getitem__(self, name: str | Basic) -> Distribution:
        return {str(node): law for node, law in self.factors.items()}[str(name)]

    def pdf(self, **point: Any) -> Expr:
        """The joint density. An unknown that is given no value stays a symbol.

        >>> sb.Model("a ~ Uniform(0, 2); b ~ Uniform(0, a)").posterior("a", "b").pdf(a=1, b="0.5")
        1/2
        """
        nodes = {str(node): node for node in self.factors}
        if strays := point.keys() - nodes.keys():
            raise DomainError(f"{', '.join(sorted(strays))} is not among {', '.join(nodes)}")
        values = {nodes[name]: (read_matrix if nodes[name].is_Matrix else as_scalar)(v) for name, v in point.items()}
        density = Mul(*(law.pdf(values.get(n, n) if n.is_Matrix else n) for n, law in self.factors.items()))
        # Given values may have changed the names of a matrix's dimensions, so it is matched by its own name.
        named = (node for node in subexpressions(density) if isinstance(node, (MatrixSymbol, Member)))
        matrices = {node: values[nodes[str(node)]] for node in named if str(node) in point}
        sizes = {a: b for node, v in matrices.items() for a, b in zip(node.shape, v.shape, strict=True) if a.is_Symbol}
        return replace(density, values | matrices | sizes)

    def _latex(self, printer: Any = None) -> str:
        return latex(self)

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {latex(self)}$"

    def __repr__(self) -> str:
        names = list(map(str, self.factors))
        heads = [name + (f" | {', '.join(names[:k])}" if k else "") for k, name in enumerate(names)]
        return "\n".join(f"{head} ~ {law}" for head, law in zip(heads, self.factors.values(), strict=True))
