"""The joint law of several unknowns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sympy import Basic, Expr, Mul

from symbayes.errors import DomainError
from symbayes.families import Distribution
from symbayes.families.arguments import as_scalar
from symbayes.render.formulas import latex
from symbayes.special import replace


@dataclass(frozen=True)
class JointLaw:
    """A marginal law, then each further unknown's law given those before it."""

    factors: dict[Basic, Distribution]
    family = "Joint"

    def __getitem__(self, name: str | Basic) -> Distribution:
        return {str(node): law for node, law in self.factors.items()}[str(name)]

    def pdf(self, **point: Any) -> Expr:
        """The joint density. An unknown that is given no value stays a symbol."""
        nodes = {str(node): node for node in self.factors}
        if strays := point.keys() - nodes.keys():
            raise DomainError(f"{', '.join(sorted(strays))} is not among {', '.join(nodes)}")
        values = {nodes[name]: as_scalar(value) for name, value in point.items()}
        return replace(Mul(*(law.pdf(node) for node, law in self.factors.items())), values)

    def _latex(self, printer: Any = None) -> str:
        return latex(self)

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {latex(self)}$"

    def __repr__(self) -> str:
        names = list(map(str, self.factors))
        heads = [name + (f" | {', '.join(names[:k])}" if k else "") for k, name in enumerate(names)]
        return "\n".join(f"{head} ~ {law}" for head, law in zip(heads, self.factors.values(), strict=True))
