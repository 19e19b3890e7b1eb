"""Names that appear only as a squared scale, like tau in `var=tau^2`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import sympy
from sympy import Add, Basic, Expr, Mul, S, oo

from symbayes.model.parents import owner
from symbayes.model.scope import Need
from symbayes.special import Element, Requirement, free


def squared_scales(needs: Iterable[Need], uses: dict[Basic, int]) -> Iterator[Need]:
    """That a constant is positive where it appears only as a squared scale. `uses` counts the parameters it is in."""
    scales: dict[Basic, list[Need]] = defaultdict(list)
    for need in needs:
        if need.rule.relation == ">" and need.rule.right == 0 and need.guard is S.true:
            for scale, strict in scales_in(need.rule.left):
                message = f"{scale} is a scale, so it must {'be positive' if strict else 'not be negative'}"
                rule = Requirement(scale, ">" if strict else ">=", 0, message)
                scales[owner(scale)].append(need._replace(rule=rule))
    for symbol, found in scales.items():
        if len(found) >= uses.get(symbol, oo):
            yield from found


def scales_in(value: Expr) -> Iterator[tuple[Expr, bool]]:
    """Each name that appears only squared in a positive term, and whether the value is 0 without it."""
    terms = Add.make_args(value)
    for term in terms:
        for factor in Mul.make_args(term) if not term.could_extract_minus_sign() else ():
            if factor.is_Add or (factor.is_Pow and not factor.exp.is_even):
                inner = list(scales_in(factor if factor.is_Add else factor.base))
            elif factor.is_Pow or isinstance(factor, sympy.Abs):
                base = factor.args[0]
                inner = [(base, True)] if base.is_Symbol or isinstance(base, Element) else []
            else:
                continue
            for scale, strict in inner:
                others = [*(part for part in terms if part != term), *(f for f in Mul.make_args(term) if f != factor)]
                if not any(owner(scale) in free(other) for other in others):
                    yield scale, strict and len(terms) == 1
